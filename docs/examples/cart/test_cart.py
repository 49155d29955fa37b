from cart import total


def test_total():
    assert total([250, 100]) == 350
