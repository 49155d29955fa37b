"""Answers a repeated POST from the record. The record shares the request's transaction."""

import hashlib
import json
import re

from flask import Flask, Response, g, request

from .clients import caller
from .database import connection
from .errors import ApiError, invalid


def install(app: Flask) -> None:
    """Call this last: Flask then runs `_record` before the hook that commits."""
    app.before_request(_replay)
    app.after_request(_record)


def _replay() -> Response | None:
    key = request.headers.get("Idempotency-Key")
    if request.method != "POST" or key is None:
        return None
    if not re.fullmatch(r"[A-Za-z0-9_-]{1,64}", key):
        raise invalid("A key has 1 to 64 letters, digits, hyphens or underscores.")
    query = "SELECT * FROM answers WHERE client_id = ? AND key = ?"
    row = connection().execute(query, (caller().id, key)).fetchone()
    if row is None:
        g.new_key = key
        return None
    if row["fingerprint"] != _fingerprint():
        raise ApiError(409, "key_reused", "This key was used for another request.")
    headers = {"Idempotent-Replay": "true"}
    if row["location"]:
        headers["Location"] = row["location"]
    return Response(row["body"], row["status"], headers, mimetype="application/json")


def _record(response: Response) -> Response:
    if "new_key" in g and response.status_code < 400:
        answer = (response.status_code, response.location, response.get_data())
        connection().execute(
            "INSERT INTO answers VALUES (?, ?, ?, ?, ?, ?)",
            (caller().id, g.new_key, _fingerprint(), *answer),
        )
    return response


def _fingerprint() -> str:
    text = json.dumps([request.path, request.get_json(silent=True)], sort_keys=True)
    return hashlib.sha256(text.encode()).hexdigest()
