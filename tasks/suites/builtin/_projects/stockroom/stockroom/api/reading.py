"""Checks what clients send."""

from typing import Any

from flask import request

from ..errors import invalid

MAX_QUANTITY = 10_000


def body() -> dict[str, Any]:
    found = request.get_json(silent=True)
    if not isinstance(found, dict):
        raise invalid("Send a JSON object.")
    return found


def quantity(holder: dict[str, Any]) -> int:
    value = holder.get("quantity")
    if type(value) is not int or not 1 <= value <= MAX_QUANTITY:
        raise invalid(f"A quantity is a whole number from 1 to {MAX_QUANTITY}.")
    return value


def quantities() -> dict[str, int]:
    """The body's `lines`, by SKU. Lines for the same product add up."""
    lines = body().get("lines")
    if not isinstance(lines, list) or not lines:
        raise invalid("Give at least one line.")
    found: dict[str, int] = {}
    for line in lines:
        if not isinstance(line, dict) or not isinstance(line.get("sku"), str):
            raise invalid("Each line needs a sku.")
        found[line["sku"]] = found.get(line["sku"], 0) + quantity(line)
    return found


def optional_text(name: str) -> str | None:
    value = body().get(name)
    if value is not None and not isinstance(value, str):
        raise invalid(f"{name} must be text.")
    return value


def query_number(name: str, default: int, lowest: int, highest: int) -> int:
    text = request.args.get(name, str(default))
    if not text.isdecimal() or not lowest <= int(text) <= highest:
        raise invalid(f"{name} is a whole number from {lowest} to {highest}.")
    return int(text)
