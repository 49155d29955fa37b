from invoice import last_line


def test_tax_is_added():
    assert last_line([1000], 20) == "To pay: 12.00"


def test_an_empty_cart_costs_nothing():
    assert last_line([], 20) == "To pay: 0.00"
