from money import percent, show


def test_percent():
    assert percent(1000, 20) == 200


def test_show():
    assert show(1205) == "12.05"
