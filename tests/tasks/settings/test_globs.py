"""A glob that could match no file is refused."""

import pytest

from proofmill.tasks.errors import InputError
from proofmill.tasks.plan.io import plan_from_data
from proofmill.tasks.settings.layers import merge
from support.runs import plan_of, task


@pytest.mark.parametrize(
    "glob",
    [
        "",
        "/",
        ".",
        "./a/**",
        "a//b",
        " a",
        "a\\b",
        "a\\*.py",
        "C:/a",
        "~/a",
        "*.{py,md}",
        "#a",
        "[a",
    ],
)
def test_a_glob_that_could_match_nothing_is_refused(glob):
    with pytest.raises(InputError, match=r"scope\[1\]: should"):
        plan_from_data(plan_of(task("a", scope=["b", glob])))
    with pytest.raises(InputError, match=r"protected\[0\]: should"):
        merge({"protected": [glob]})


def test_valid_globs():
    globs = ["**", "/README.md", "shop/", "!shop/old/**", r"web/\[id\].js", "t[ab]?.py", "a b/é"]
    assert plan_from_data(plan_of(task("a", scope=globs))).tasks[0].scope == globs
