"""Escaping and shortening text."""

import pytest

from proofmill.harness.escape_and_fit_text import (
    escape_unprintable,
    fair_share,
    format_duration,
    render_within,
)


def test_unprintable_characters_are_escaped():
    assert escape_unprintable("a\x1b[2J\u202eb\udc80\r\n\tc") == "a\\x1b[2J\\u202eb\\udc80\n\tc"


def test_a_very_long_text_leaves_short_ones_whole():
    assert fair_share([10, 1_000_000, 30], 100) == 60
    assert fair_share([10, 30], 100) == 30


def test_entries_are_dropped_until_the_text_fits():
    assert render_within(10, 100, lambda count: "é" * count) == "é" * 5
    assert render_within(1, 3, lambda count: "header" + "x" * count) == "header"


@pytest.mark.parametrize(
    ("seconds", "text"), [(1.54, "1.5 s"), (9.96, "10 s"), (125, "2 min 5 s"), (5400, "1 h 30 min")]
)
def test_a_duration_uses_the_units_that_fit(seconds, text):
    assert format_duration(seconds) == text
