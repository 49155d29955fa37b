from money import split


def test_no_cent_is_lost():
    assert split(100, 3) == [34, 33, 33]
