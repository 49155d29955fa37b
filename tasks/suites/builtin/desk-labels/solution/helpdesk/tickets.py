"""The list of tickets, and the page of one."""

import re

from flask import Blueprint, abort, redirect, render_template, request, url_for
from flask.typing import ResponseReturnValue

from . import store
from .auth import current_user, require_staff
from .models import STATUSES, Filter, Ticket

blueprint = Blueprint("tickets", __name__)


def visible_ticket(ticket_id: int) -> Ticket:
    return store.ticket(current_user(), ticket_id) or abort(404)


def requested_filter() -> Filter:
    label = request.args.get("label", "") if current_user().is_staff else ""
    return Filter(request.args.get("q", "").strip(), request.args.get("status", ""), label)


@blueprint.get("/")
def index() -> str:
    wanted = requested_filter()
    number = max(request.args.get("page", 1, type=int), 1)
    page = store.page(current_user(), wanted, number)
    query = {"q": wanted.words, "status": wanted.status, "label": wanted.label}
    return render_template(
        "index.html",
        page=page,
        labels={ticket.id: store.labels(current_user(), ticket.id) for ticket in page.tickets},
        wanted=wanted,
        query={name: value for name, value in query.items() if value},
        statuses=STATUSES,
    )


@blueprint.route("/tickets/new", methods=["GET", "POST"])
def new() -> ResponseReturnValue:
    if request.method == "GET":
        return render_template("new.html")
    subject, body = (request.form.get(name, "").strip() for name in ("subject", "body"))
    if not subject or not body:
        return render_template("new.html", error="Give a subject and a description."), 422
    return _back_to(store.open_ticket(current_user(), subject, body))


@blueprint.get("/tickets/<int:ticket_id>")
def show(ticket_id: int, error: str | None = None) -> str:
    return render_template(
        "ticket.html",
        ticket=visible_ticket(ticket_id),
        replies=store.replies(ticket_id),
        history=store.history(ticket_id),
        labels=store.labels(current_user(), ticket_id),
        staff=store.staff(),
        error=error,
    )


@blueprint.post("/tickets/<int:ticket_id>/replies")
def reply(ticket_id: int) -> ResponseReturnValue:
    ticket = visible_ticket(ticket_id)
    body = request.form.get("body", "").strip()
    if not body:
        return show(ticket_id, "Write a message first."), 422
    store.add_reply(current_user(), ticket, body)
    return _back_to(ticket_id)


@blueprint.post("/tickets/<int:ticket_id>/close")
def close(ticket_id: int) -> ResponseReturnValue:
    store.set_status(current_user(), visible_ticket(ticket_id), "closed")
    return _back_to(ticket_id)


@blueprint.post("/tickets/<int:ticket_id>/assignee")
def assign(ticket_id: int) -> ResponseReturnValue:
    actor = require_staff()
    assignee = store.user(request.form.get("assignee", 0, type=int))
    if assignee and not assignee.is_staff:
        return show(ticket_id, "Only staff can be assigned."), 422
    store.assign(actor, visible_ticket(ticket_id), assignee)
    return _back_to(ticket_id)


@blueprint.post("/tickets/<int:ticket_id>/labels")
def add_label(ticket_id: int) -> ResponseReturnValue:
    require_staff()
    label = request.form.get("label", "").strip().lower()
    if not re.fullmatch(r"[a-z0-9-]{1,20}", label):
        return show(ticket_id, "A label has 1 to 20 letters, digits or hyphens."), 422
    store.add_label(visible_ticket(ticket_id), label)
    return _back_to(ticket_id)


@blueprint.post("/tickets/<int:ticket_id>/labels/<label>/remove")
def remove_label(ticket_id: int, label: str) -> ResponseReturnValue:
    require_staff()
    store.remove_label(visible_ticket(ticket_id), label)
    return _back_to(ticket_id)


def _back_to(ticket_id: int) -> ResponseReturnValue:
    return redirect(url_for("tickets.show", ticket_id=ticket_id))
