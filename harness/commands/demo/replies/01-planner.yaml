# The planner reads the shop, then submits its plan.
- - type: text
    text: I will look at how the shop is put together and how it is tested.
  - {type: tool_use, name: view, input: {path: shop/__init__.py}}
  - {type: tool_use, name: view, input: {path: shop/database.py}}
  - {type: tool_use, name: view, input: {path: shop/templates/base.html}}
  - {type: tool_use, name: view, input: {path: tests/conftest.py}}
  - {type: tool_use, name: search, input: {text: CREATE TABLE}}

- - type: text
    text: The store comes first, then the page that uses it, then the signed-in state.
  - type: tool_use
    name: submit
    input:
      version: 1
      title: Sign-up
      requirements:
        R1: A visitor can sign up at /register with an e-mail address and a password.
        R2: Addresses that differ only in case or surrounding space share one account.
        R3: The password itself is never stored.
        R4: An empty or malformed address is refused with 422 and a reason.
        R5: A short password or a taken address is refused with 422 and a reason.
        R6: A new customer is signed in, and only they can see their address at /account.
        R7: The header links to the sign-up page or to the account, whichever applies.
        R8: The catalogue stays open to everyone.
      app: {start: python -m flask --app shop run --port $PORT, ready: /}
      files:
        tests/test_customers.py: |
          import pytest
          from flask import Flask

          from shop import customers


          def test_finds_a_stored_customer(app: Flask) -> None:
              with app.app_context():
                  customer_id = customers.add("Buyer@Example.com", "two spoons of tea")
              with app.app_context():
                  assert customers.email_of(customer_id) == "buyer@example.com"
                  assert customers.email_of(customer_id + 1) is None


          def test_an_address_has_one_account(app: Flask) -> None:
              with app.app_context():
                  customers.add("buyer@example.com", "two spoons of tea")
                  with pytest.raises(customers.EmailTaken):
                      customers.add(" BUYER@example.com ", "another password")
      hidden_files:
        tests/test_password_storage.py: |
          from flask import Flask

          from shop import customers


          def test_the_database_file_holds_no_password(app: Flask) -> None:
              with app.app_context():
                  customers.add("stored@example.net", "kettle-on-the-hob")
              stored = app.config["DATABASE"].read_bytes()
              assert b"stored@example.net" in stored
              assert b"kettle-on-the-hob" not in stored
      flows:
        signed-up:
          - request: POST /register
            form: {email: buyer@example.com, password: two spoons of tea}
            status: 200
      tasks:
        - key: customers
          goal: >-
            Store customers, with hashed passwords.
            In `shop.customers`, `normalise_email(email)` trims and lower-cases an address.
            `add(email, password)` stores a customer under the normalised address and returns
            their id, or raises `EmailTaken`. `email_of(customer_id)` returns the address, or None.
          checklist:
            - key: stores-customer
              text: A customer is stored, and an address has one account
              covers: [R2]
              pytest:
                - tests/test_customers.py::test_finds_a_stored_customer
                - tests/test_customers.py::test_an_address_has_one_account
            - key: normalises
              text: Addresses are trimmed and lower-cased
              covers: [R2]
              examples:
                call: shop.customers:normalise_email
                cases:
                  - {args: [" Buyer@Example.com "], returns: buyer@example.com}
            - key: normalises-others
              text: Any surrounding white space goes, and dots and plus signs stay
              covers: [R2]
              hidden: true
              examples:
                call: shop.customers:normalise_email
                cases:
                  - {args: ["\tORDERS@EXAMPLE.ORG\n"], returns: orders@example.org}
                  - {args: [Green.Tea+Gifts@example.org], returns: green.tea+gifts@example.org}
            - key: hashes-password
              text: The database holds the address, but not the password
              covers: [R3]
              hidden: true
              pytest: [tests/test_password_storage.py::test_the_database_file_holds_no_password]
            - key: catalogue-open
              text: A visitor can still read the catalogue
              covers: [R8]
              guard: true
              http:
                - {request: GET /, status: 200, body_contains: Sencha}

        - key: register
          needs: [customers]
          goal: >-
            Add the sign-up page at /register.
            Its form posts `email` and `password`, labelled "E-mail" and "Password", with the
            button "Sign up". Success answers 200, with the heading "Welcome" and the address.
            A refusal answers 422 and shows the form again, with the reason in a `role="alert"`
            element: "Enter your e-mail address", "does not look like an e-mail address",
            "at least 10 characters" or "already has an account". The server does all validation.
          checklist:
            - key: signs-up
              text: A sign-up is welcomed, and its address is still taken after a restart
              covers: [R1, R5]
              http:
                - request: POST /register
                  form: {email: buyer@example.com, password: two spoons of tea}
                  status: 200
                  body_contains: Welcome
                - restart: app
                - request: POST /register
                  form: {email: BUYER@example.com, password: another password}
                  status: 422
                  body_contains: already has an account
            - key: bad-input
              text: A malformed address and a short password are refused
              covers: [R4, R5]
              http:
                - request: POST /register
                  form: {email: buyer.example.com, password: two spoons of tea}
                  status: 422
                  body_contains: does not look like an e-mail address
                - request: POST /register
                  form: {email: buyer@example.com, password: nine long}
                  status: 422
                  body_contains: at least 10 characters
            - key: empty-email
              text: An empty e-mail address is refused
              covers: [R4]
              http:
                - request: POST /register
                  form: {email: "", password: two spoons of tea}
                  status: 422
                  body_contains: Enter your e-mail address
            - key: form-shows-error
              text: The form asks for the missing address
              covers: [R4]
              browser:
                - goto: /register
                - fill: {label: Password, value: two spoons of tea}
                - click: {role: button, name: Sign up}
                - expect: {role: alert, contains: Enter your e-mail address}

        - key: account
          needs: [register]
          goal: >-
            Sign new customers in, and show them their account.
            /account shows a signed-in customer their address, and redirects anyone else to
            /register with 302. The header has the link "Your account" for a customer, and the
            link "Sign up" for anyone else.
          checklist:
            - key: own-account
              text: Only the new customer sees their account
              covers: [R6]
              given: [signed-up]
              http:
                - {request: GET /account, status: 200, body_contains: buyer@example.com}
                - session: visitor
                - {request: GET /account, status: 302, body_contains: /register}
            - key: whole-visit
              text: A visitor gets from the catalogue to their account by the header's links
              covers: [R1, R6, R7]
              browser:
                - goto: /
                - click: {role: link, name: Sign up}
                - fill: {label: E-mail, value: Buyer@Example.com}
                - fill: {label: Password, value: two spoons of tea}
                - click: {role: button, name: Sign up}
                - click: {role: link, name: Your account}
                - expect: {url: /account}
                - expect: {role: main, contains: buyer@example.com}
                - expect: {role: link, name: Sign up, visible: false}
