"""The teas that are for sale."""

from flask import Blueprint, abort, render_template

from shop.database import connection

pages = Blueprint("catalogue", __name__)


@pages.app_template_filter()
def price(cents: int) -> str:
    return f"€{cents // 100}.{cents % 100:02}"


@pages.get("/")
def index() -> str:
    products = connection().execute("SELECT * FROM products ORDER BY name").fetchall()
    return render_template("index.html", products=products)


@pages.get("/teas/<int:product_id>")
def detail(product_id: int) -> str:
    product = connection().execute("SELECT * FROM products WHERE id = ?", [product_id]).fetchone()
    if product is None:
        abort(404)
    return render_template("product.html", product=product)
