from django.test import TestCase


class TokenTests(TestCase):
    def post(self, path, password):
        given = {"username": "ada", "password": password}
        return self.client.post(path, given, content_type="application/json")

    def test_only_the_right_password_gets_a_token(self):
        self.post("/api/users", "right")
        assert "token" in self.post("/api/tokens", "right").json()
        assert self.post("/api/tokens", "wrong").status_code == 401
