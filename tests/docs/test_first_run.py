"""The README's commands and the guides' first steps, from top to bottom, with no settings."""

import json

import pytest

from support.backends import quickest
from support.repos import git, make_repo, write

from . import cart
from .manual import ROOT, uses

CHECK, BUILD = "check.md#try-it", "run.md#building-from-a-spec"
AMEND = "run.md#change-a-requirement"


def holds(whole, part):
    if isinstance(part, dict):
        return all(key in whole and holds(whole[key], value) for key, value in part.items())
    if isinstance(part, list):
        return all(any(holds(entry, wanted) for entry in whole) for wanted in part)
    return whole == part


@uses(check=CHECK, failure=f"{CHECK}:2", result="results.md#json")
def test_a_broken_function_fails(terminal, check, failure, result):
    terminal.cd(ROOT)
    terminal.assert_shows(terminal.type(check, codes=[1]), failure)
    [stored] = terminal.folder.glob(".git/proofmill/runs/*/result.json")
    assert holds(json.loads(stored.read_text()), json.loads(result.text))
    assert git(terminal.folder, "status", "--porcelain") == ""


@pytest.mark.thorough
@uses(spec=BUILD, build=f"{BUILD}:2", success=f"{BUILD}:3", take=f"{BUILD}:4")
@uses(amend=AMEND, take_again=f"{AMEND}:2")
def test_the_spec_is_built_merged_and_amended(
    tmp_path, terminal, model, spec, build, success, take, amend, take_again
):
    terminal.cd(repo := make_repo(tmp_path / "cart", cart.FILES))
    write(repo, {"spec.md": spec.text})
    terminal.enter("unset ANTHROPIC_API_KEY")
    terminal.assert_shows(terminal.type(build), success)
    assert (repo / "cart.py").read_text() == cart.FILES["cart.py"]
    terminal.type(take)
    assert (repo / "cart.py").read_text() == cart.SOLUTION
    assert terminal.newest_run() in (repo / "report.html").read_text()

    model.change_to_rounding_up()
    terminal.assert_shows(terminal.type(amend), success)
    terminal.type(take_again)
    assert (repo / "cart.py").read_text() == cart.ROUNDING_UP
    [standing] = repo.glob(".proofmill/checks/*.yaml")
    assert "returns: 180" in standing.read_text()


@pytest.mark.thorough
@uses(
    check="README.md#check-your-project",
    hook="README.md#check-your-agents-work",
    build="README.md#build-from-a-spec",
)
def test_the_readme(tmp_path, terminal, model, check, hook, build):
    terminal.cd(repo := make_repo(tmp_path / "cart", cart.FILES, {"spec.md": cart.SPEC}))
    git(repo, "branch", "-m", "trunk")
    terminal.export({"PROOFMILL_SANDBOX": quickest(browser=True)})
    terminal.enter("unset ANTHROPIC_API_KEY")
    assert "PASSED" in terminal.type(check)
    terminal.type(hook)
    assert "proofmill hook --agent claude" in (repo / ".claude/settings.json").read_text()
    terminal.type(build)
    assert "def discounted" in git(repo, "show", f"proofmill/{terminal.newest_run()}:cart.py")
