from flask import Blueprint
from flask.typing import ResponseReturnValue

from ..clients import caller
from ..database import connection

blueprint = Blueprint("reports", __name__)

_SALES = """
    SELECT sku, sum(quantity) AS units, sum(amount) AS revenue
    FROM order_lines JOIN orders ON orders.id = order_id
    WHERE status = 'shipped'
    GROUP BY sku ORDER BY sku
"""


@blueprint.get("/reports/sales")
def sales() -> ResponseReturnValue:
    caller("warehouse")
    rows = [dict(row) for row in connection().execute(_SALES)]
    return {"products": rows, "revenue": sum(row["revenue"] for row in rows)}
