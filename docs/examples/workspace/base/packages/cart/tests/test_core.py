from cart import total


def test_two_things_cost_their_sum():
    assert total([100, 250]) == 350


def test_the_discount_is_rounded_in_the_customers_favour():
    assert total([100, 100, 105]) == 274
