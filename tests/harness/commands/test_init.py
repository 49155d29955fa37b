"""`proofmill init`, and the choices that it shares with `doctor` and the result."""

import tomllib

import pytest

from proofmill.evaluators.verdict import Choice, ChosenEnvironment
from proofmill.harness.commands.init import render_settings
from support.repos import git, make_repo, write
from support.runs import CALC, command

PROJECT = CALC | {
    "test_calc.py": "import os\n\nimport calc\n\n\n"
    "def test_one():\n    assert calc.one() == int(os.environ['ONE'])\n",
    ".python-version": "3.11\n",
    "Makefile": "test:\n\tONE=1 pytest -q\n",
}
NOTHING = Choice(value=[], source="default")


def test_the_written_settings_give_the_choices_that_were_detected(tmp_path):
    repo = make_repo(tmp_path / "repo", PROJECT)

    written = command(repo, "init")
    text = (repo / "proofmill.toml").read_text()
    write(repo, {"Makefile": None, ".python-version": None})
    git(repo, "add", "-A")
    git(repo, "commit", "-qm", "Keep only the settings")
    checked = command(repo, "check")

    assert written["environment"]["python"] == {"value": "3.11", "source": ".python-version"}
    assert 'test_command = "ONE=1 pytest -q"  # from Makefile\n' in text
    assert (checked.code, checked["tests"]["passed"]) == (0, 1)
    assert "test command: ONE=1 pytest -q (from settings)" in checked.said


@pytest.mark.parametrize(
    ("name", "text"),
    [("proofmill.toml", "# Mine.\n"), ("pyproject.toml", "[tool.proofmill]\ntimeout = 9\n")],
)
def test_existing_settings_are_neither_overwritten_nor_hidden(tmp_path, name, text):
    repo = make_repo(tmp_path / "repo", PROJECT, {name: text})

    ran = command(repo, "init")

    assert (ran.code, git(repo, "status", "--porcelain")) == (2, "")
    assert "proofmill doctor" in ran["error"]


def test_a_project_without_python_gets_no_choices():
    assert tomllib.loads(render_settings(None)) == {"version": 1}


def test_text_from_the_project_stays_text_and_defaults_stay_unset():
    line = "pytest -k 'a \"b\"\n\\c'"
    chosen = ChosenEnvironment(
        python=Choice(value="3.11", source="default"),
        extras=Choice(value=["tést"], source="x\naccept = ['tests']\x7f.yml"),
        groups=NOTHING,
        requirements=NOTHING,
        test_command=Choice(value=line, source="tox.ini"),
    )

    settings = tomllib.loads(render_settings(chosen))

    assert settings == {"version": 1, "environment": {"extras": ["tést"], "test_command": line}}
