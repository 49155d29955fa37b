from dataclasses import asdict

from flask import Blueprint, request, url_for
from flask.typing import ResponseReturnValue

from .. import orders, pricing
from ..clients import caller
from ..errors import invalid
from . import reading

blueprint = Blueprint("orders", __name__)


@blueprint.post("/quotes")
def quote() -> ResponseReturnValue:
    caller("shop")
    return _quote_json(_requested_quote())


@blueprint.post("/orders")
def place() -> ResponseReturnValue:
    shop = caller("shop")
    may_wait = reading.body().get("wait", False)
    if not isinstance(may_wait, bool):
        raise invalid("wait is true or false.")
    order = orders.place(shop, _requested_quote(), may_wait)
    return _order_json(order), 201, {"Location": url_for("orders.show", order_id=order.id)}


@blueprint.get("/orders")
def index() -> ResponseReturnValue:
    status = request.args.get("status")
    if status not in (None, *orders.STATUSES):
        raise invalid(f"status is one of {', '.join(orders.STATUSES)}.")
    limit = reading.query_number("limit", 20, 1, 100)
    after = reading.query_number("after", 0, 0, 2**62)
    found = orders.listed(caller(), status, after, limit + 1)
    return {
        "orders": [_order_json(order) for order in found[:limit]],
        "next": found[limit - 1].id if len(found) > limit else None,
    }


@blueprint.get("/orders/<int:order_id>")
def show(order_id: int) -> ResponseReturnValue:
    return _order_json(orders.find(caller(), order_id))


@blueprint.post("/orders/<int:order_id>/cancel")
def cancel(order_id: int) -> ResponseReturnValue:
    return _order_json(orders.cancel(orders.find(caller(), order_id)))


@blueprint.post("/orders/<int:order_id>/ship")
def ship(order_id: int) -> ResponseReturnValue:
    return _order_json(orders.ship(orders.find(caller("warehouse"), order_id)))


def _requested_quote() -> pricing.Quote:
    return pricing.quote(reading.quantities(), reading.optional_text("coupon"))


def _quote_json(quote: pricing.Quote) -> dict[str, object]:
    return asdict(quote) | {"total": quote.total}


def _order_json(order: orders.Order) -> dict[str, object]:
    return {"id": order.id, "status": order.status} | _quote_json(order.quote)
