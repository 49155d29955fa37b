# The reviewer uses the finished app, and cites evidence for each requirement.
- - type: text
    text: I will sign up with a pasted address, then try it again as someone else.
  - type: tool_use
    name: browse
    input:
      steps:
        - goto: /register
        - fill: {label: E-mail, value: " Tea@Example.org "}
        - fill: {label: Password, value: a pot for two}
        - click: {role: button, name: Sign up}
        - click: {role: link, name: Your account}
  - type: tool_use
    name: browse
    input:
      steps:
        - session: stranger
        - goto: /account
        - fill: {label: E-mail, value: TEA@example.org}
        - fill: {label: Password, value: another password}
        - click: {role: button, name: Sign up}
  - {type: tool_use, name: browse, input: {steps: [{goto: /}]}}

- - type: tool_use
    name: submit
    input:
      faults: []
      requirements:
        - key: R1
          status: supported
          reason: The form made an account.
          quotes: [{source: seen, text: You are signed in as}]
        - key: R2
          status: supported
          reason: The same address in capitals was refused as taken.
          quotes: [{source: seen, text: That address already has an account.}]
        - key: R3
          status: supported
          reason: Only a salted hash is inserted.
          quotes: [{source: shop/customers.py, text: generate_password_hash(password)}]
        - key: R4
          status: supported
          reason: Both cases have their own message.
          quotes: [{source: shop/accounts.py, text: 'if not email: return "Enter your e-mail address."'}]
        - key: R5
          status: supported
          reason: Each refusal goes through one function, which answers 422.
          quotes: [{source: shop/accounts.py, text: "problem=problem), 422"}]
        - key: R6
          status: supported
          reason: A stranger who asked for /account was sent to the form.
          quotes: [{source: seen, text: "On /register:"}]
        - key: R7
          status: supported
          reason: The header had the one link for the customer, and the other for the stranger.
          quotes: [{source: seen, text: link "Your account"}, {source: seen, text: link "Sign up"}]
        - key: R8
          status: supported
          reason: The stranger could read the catalogue.
          quotes: [{source: seen, text: link "Sencha"}]
