"""References to captured values are replaced in text and in JSON."""

from proofmill.tasks.plan.steps import substitute, substitute_text

CAPTURED = {"id": 7, "ok": True, "none": None, "token": r"$id\1"}


def test_only_captured_names_are_replaced_once():
    text = "/$id/${id}x $idx $5 $.email ${other} $ok $token"
    assert substitute_text(text, CAPTURED) == r"/7/7x $idx $5 $.email ${other} true $id\1"


def test_a_whole_reference_keeps_its_type():
    value = {"a": ["$id", "${ok}", "$none", "n$id", 1.5], "key-$id": "$other"}
    assert repr(substitute(value, CAPTURED)) == repr(
        {"a": [7, True, None, "n7", 1.5], "key-7": "$other"}
    )
