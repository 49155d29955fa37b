import pytest

from proofmill.evaluators.web.http_steps import json_matches

ONE, MANY = True, False


@pytest.mark.parametrize(
    ("wanted", "found", "query", "expected"),
    [
        (1, [1.0], ONE, True),
        (1, [True], ONE, False),
        (None, [], ONE, False),
        (None, [None], ONE, True),
        ({"absent": True}, [None], ONE, False),
        ({"count": 2}, [["a", "b"]], ONE, True),
        ({"count": 1}, [["a", "b"]], ONE, False),
        ({"count": 0}, [], ONE, False),
        ({"count": 0}, [], MANY, True),
        ({"count": 1}, [["a", "b"]], MANY, True),
        ({"matches": "^a"}, ["ab", "ba"], MANY, False),
        ({"matches": "."}, [None], ONE, False),
        ({"matches": r"^\d+$"}, [12], ONE, True),
        ({"not": "x"}, [], ONE, False),
        ({"not": "x"}, ["y", "x"], MANY, False),
        ({"not": "x"}, ["y"], ONE, True),
        (["a", "b"], ["a", "b"], MANY, True),
        ("a", ["a", "b"], MANY, False),
        ({"count": 1, "name": "a"}, [{"count": 1, "name": "a"}], ONE, True),
    ],
)
def test_matchers(wanted, found, query, expected):
    assert json_matches(wanted, found, query) is expected
