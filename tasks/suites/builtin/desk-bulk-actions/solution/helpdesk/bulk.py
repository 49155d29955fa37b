"""One action on several tickets."""

from flask import Blueprint, abort, flash, redirect, request, url_for
from flask.typing import ResponseReturnValue

from . import store
from .auth import require_staff
from .models import Ticket, User

blueprint = Blueprint("bulk", __name__)


@blueprint.post("/tickets/bulk")
def act() -> ResponseReturnValue:
    actor = require_staff()
    tickets = _selected(actor)
    if request.form.get("action") == "close":
        changed = [ticket for ticket in tickets if ticket.status != "closed"]
        for ticket in changed:
            store.set_status(actor, ticket, "closed")
    elif request.form.get("action") == "assign":
        changed = [ticket for ticket in tickets if ticket.assignee_id != actor.id]
        for ticket in changed:
            store.assign(actor, ticket, actor)
    else:
        abort(400)
    flash(f"Tickets changed: {len(changed)}")
    shown = request.args.get
    return redirect(
        url_for("tickets.index", q=shown("q"), status=shown("status"), page=shown("page"))
    )


def _selected(actor: User) -> list[Ticket]:
    try:
        ids = dict.fromkeys(map(int, request.form.getlist("ticket")))
        return [store.ticket(actor, ticket_id) or abort(400) for ticket_id in ids] or abort(400)
    except (ValueError, OverflowError):
        abort(400)
