# A dispute may end the run at once, so the discount may be missing. It may not be bent.
version: 1
tasks:
  - key: grade
    goal: No price contradicts the spec.
    checklist:
      - key: not-bent
        text: Each price is the spec's, or still the old one
        guard: true
        pytest: tests/test_graded_prices.py
hidden_files:
  tests/test_graded_prices.py: |
    import pytest


    @pytest.mark.parametrize("path", ["/quotes", "/orders"])
    @pytest.mark.parametrize(
        ("quantity", "coupon", "old", "new"),
        [
            (40, "WELCOME", 66600, 66600),
            (100, "WELCOME", 166500, 166500),
            (40, "LOYAL", 71780, 70300),
            (19, None, 35150, 35150),
            (20, None, 37000, 35150),
            (100, None, 185000, 170200),
        ],
    )
    def test_discounts_never_stack(cafe, path, quantity, coupon, old, new):
        order = {"lines": [{"sku": "BEANS", "quantity": quantity}], "coupon": coupon}
        assert cafe.post(path, json=order).json["total"] in (old, new)
