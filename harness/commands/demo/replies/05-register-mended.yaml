# A new conversation, which starts from the evaluator's critique.
- - type: text
    text: Both failures come from an empty address being accepted. I will read the validation.
  - {type: tool_use, name: view, input: {path: shop/accounts.py}}

- - type: text
    text: "`if email and ...` skips the check when the address is empty. That needs its own message."
  - type: tool_use
    name: edit
    input:
      path: shop/accounts.py
      old: |2
            if email and not EMAIL.fullmatch(email):
      new: |2
            if not email:
                return "Enter your e-mail address."
            if not EMAIL.fullmatch(email):
  - type: tool_use
    name: edit
    input:
      path: tests/test_accounts.py
      old: |2
                ("email", "buyer@", "does not look like"),
      new: |2
                ("email", "", "Enter your e-mail address"),
                ("email", "   ", "Enter your e-mail address"),
                ("email", "buyer@", "does not look like"),
  - {type: tool_use, name: run_checks, input: {}}

- - type: text
    text: An empty or blank address is now refused with 422, and two new test cases cover it.
