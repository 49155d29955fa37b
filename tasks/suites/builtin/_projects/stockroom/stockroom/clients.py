"""Who is calling."""

import hashlib
from dataclasses import dataclass

from flask import g, request

from .database import connection
from .errors import ApiError


@dataclass(frozen=True)
class Client:
    id: int
    role: str


def hash_token(token: str) -> str:
    return hashlib.sha256(token.encode()).hexdigest()


def authenticate() -> None:
    token = request.headers.get("Authorization", "").removeprefix("Bearer ")
    query = "SELECT id, role FROM clients WHERE token_hash = ?"
    row = connection().execute(query, (hash_token(token),)).fetchone()
    if row is None:
        raise ApiError(401, "unauthorized", "Send a valid token.")
    g.client = Client(**row)


def caller(role: str | None = None) -> Client:
    """The calling client, who must have the role if one is given."""
    client: Client = g.client
    if role not in (None, client.role):
        raise ApiError(403, "forbidden", f"Only a {role} may do this.")
    return client
