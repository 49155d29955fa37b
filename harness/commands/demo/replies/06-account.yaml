# The last task passes at the first attempt.
- - type: text
    text: I will read the sign-up code and the header.
  - {type: tool_use, name: view, input: {path: shop/accounts.py}}
  - {type: tool_use, name: view, input: {path: shop/__init__.py}}
  - {type: tool_use, name: view, input: {path: shop/templates/base.html}}

- - type: text
    text: Flask's signed session cookie can hold the customer's id. It needs a secret key.
  - type: tool_use
    name: edit
    input:
      path: shop/__init__.py
      old: "from pathlib import Path\n"
      new: "import os\nimport secrets\nfrom pathlib import Path\n"
  - type: tool_use
    name: edit
    input:
      path: shop/__init__.py
      old: |2
            app = Flask(__name__)
      new: |2
            app = Flask(__name__)
            # Without a configured key, a restart signs everyone out.
            app.secret_key = os.environ.get("SHOP_SECRET_KEY") or secrets.token_hex()
  - type: tool_use
    name: edit
    input:
      path: shop/accounts.py
      old: from flask import Blueprint, render_template, request
      new: |-
        from flask import Blueprint, redirect, render_template, request, session, url_for
        from flask.typing import ResponseReturnValue
  - type: tool_use
    name: edit
    input:
      path: shop/accounts.py
      old: customers.add(email, password)
      new: session["customer"] = customers.add(email, password)
  - type: tool_use
    name: edit
    input:
      path: shop/accounts.py
      old: "def _problem_with("
      new: |-
        @pages.get("/account")
        def account() -> ResponseReturnValue:
            email = customers.email_of(session["customer"]) if "customer" in session else None
            if email is None:
                return redirect(url_for("accounts.form"))
            return render_template("account.html", email=email)


        def _problem_with(
  - type: tool_use
    name: write
    input:
      path: shop/templates/account.html
      content: |
        {% extends "base.html" %}
        {% block title %}Your account{% endblock %}
        {% block content %}
        <p class="card">You are signed in as <strong>{{ email }}</strong>.</p>
        {% endblock %}
  - type: tool_use
    name: edit
    input:
      path: shop/templates/base.html
      old: |2
            </nav>
      new: |2
              {% if "customer" in session %}
              <a href="{{ url_for('accounts.account') }}">Your account</a>
              {% else %}
              <a href="{{ url_for('accounts.form') }}">Sign up</a>
              {% endif %}
            </nav>
  - type: tool_use
    name: edit
    input:
      path: tests/test_accounts.py
      old: "@pytest.mark.parametrize("
      new: |-
        def test_the_account_opens_after_signing_up(client: FlaskClient) -> None:
            assert client.get("/account").location == "/register"
            client.post("/register", data=VALID)
            assert "buyer@example.com" in client.get("/account").text


        @pytest.mark.parametrize(
  - {type: tool_use, name: shell, input: {command: python -m pytest -q}}

- - type: text
    text: A new customer is signed in and can open /account, and the header links to the right page.
