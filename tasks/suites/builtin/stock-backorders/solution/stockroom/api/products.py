from dataclasses import asdict

from flask import Blueprint
from flask.typing import ResponseReturnValue

from .. import orders, stock
from ..clients import caller
from ..errors import not_found
from . import reading

blueprint = Blueprint("products", __name__)


@blueprint.get("/products")
def index() -> ResponseReturnValue:
    return {"products": [asdict(product) for product in stock.products()]}


@blueprint.get("/products/<sku>")
def show(sku: str) -> ResponseReturnValue:
    return asdict(_product(sku))


@blueprint.post("/products/<sku>/deliveries")
def deliver(sku: str) -> ResponseReturnValue:
    caller("warehouse")
    stock.move(_product(sku).sku, reading.quantity(reading.body()), "delivery")
    orders.fill_waiting()
    return asdict(_product(sku)), 201


@blueprint.get("/products/<sku>/movements")
def movements(sku: str) -> ResponseReturnValue:
    caller("warehouse")
    return {"movements": [asdict(movement) for movement in stock.movements(_product(sku).sku)]}


def _product(sku: str) -> stock.Product:
    product = stock.product(sku)
    if product is None:
        raise not_found(f"product {sku}")
    return product
