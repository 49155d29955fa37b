# A separate conversation holds the plan against the spec.
- - type: text
    text: Each sentence of the spec has an item, and the goals name all that the checks rely on.
  - {type: tool_use, name: submit, input: {objections: []}}
