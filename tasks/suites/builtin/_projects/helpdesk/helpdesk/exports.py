"""Tickets as files to download."""

import csv
import io

from flask import Blueprint, Response

from . import store
from .auth import current_user
from .tickets import requested_filter, visible_ticket

blueprint = Blueprint("exports", __name__)


@blueprint.get("/tickets/<int:ticket_id>/transcript.txt")
def transcript(ticket_id: int) -> Response:
    ticket = visible_ticket(ticket_id)
    parts = [f"#{ticket.id} {ticket.subject}", f"{ticket.customer}:\n{ticket.body}"]
    parts += [f"{reply.author}:\n{reply.body}" for reply in store.replies(ticket_id)]
    return Response("\n\n".join(parts) + "\n", mimetype="text/plain")


@blueprint.get("/tickets.csv")
def table() -> Response:
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(["id", "subject", "status", "replies"])
    for ticket in store.matching(current_user(), requested_filter()):
        writer.writerow([ticket.id, _as_text(ticket.subject), ticket.status, ticket.reply_count])
    return Response(text.getvalue(), mimetype="text/csv")


def _as_text(cell: str) -> str:
    """Keeps a spreadsheet from running the cell as a formula."""
    return f"'{cell}" if cell.startswith(("=", "+", "-", "@")) else cell
