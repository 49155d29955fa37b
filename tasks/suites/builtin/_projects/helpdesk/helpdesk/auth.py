"""Signing in and out. Every other page needs a user."""

from flask import Blueprint, abort, g, redirect, render_template, request, session, url_for
from flask.typing import ResponseReturnValue

from . import store
from .models import User

blueprint = Blueprint("auth", __name__)


def current_user() -> User:
    user: User = g.user
    return user


def require_staff() -> User:
    if not current_user().is_staff:
        abort(403)
    return current_user()


@blueprint.before_app_request
def load_user() -> ResponseReturnValue | None:
    g.user = store.user(session.get("user", 0))
    if g.user is None and request.endpoint not in ("auth.login", "static"):
        return redirect(url_for("auth.login"))
    return None


@blueprint.route("/login", methods=["GET", "POST"])
def login() -> ResponseReturnValue:
    if request.method == "GET":
        return render_template("login.html")
    user = store.authenticate(request.form.get("login", ""), request.form.get("password", ""))
    if user is None:
        return render_template("login.html", error="Wrong login or password."), 401
    session.clear()
    session["user"] = user.id
    return redirect(url_for("tickets.index"))


@blueprint.post("/logout")
def logout() -> ResponseReturnValue:
    session.clear()
    return redirect(url_for("auth.login"))
