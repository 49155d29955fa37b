"""Every failure reaches the client in the same shape."""

from flask import Flask
from flask.typing import ResponseReturnValue
from werkzeug.exceptions import HTTPException


class ApiError(Exception):
    def __init__(self, status: int, code: str, message: str) -> None:
        super().__init__(message)
        self.status = status
        self.code = code


def invalid(message: str) -> ApiError:
    return ApiError(422, "invalid", message)


def not_found(what: str) -> ApiError:
    return ApiError(404, "not_found", f"There is no {what}.")


def install(app: Flask) -> None:
    @app.errorhandler(ApiError)
    def ours(error: ApiError) -> ResponseReturnValue:
        return {"error": {"code": error.code, "message": str(error)}}, error.status

    @app.errorhandler(HTTPException)
    def flasks(error: HTTPException) -> ResponseReturnValue:
        code = error.name.lower().replace(" ", "_")
        return {"error": {"code": code, "message": error.description}}, error.code or 500
