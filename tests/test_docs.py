"""The manual's examples work, and what it names exists."""

import re
import shlex
from pathlib import Path

import pytest
import typer

from proofmill.harness.cli.app import app
from proofmill.harness.record.result import Result
from proofmill.tasks.settings import Settings
from proofmill.tasks.settings_file import layer_from_project, merge
from support.backends import quickest
from support.repos import make_repo, write

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", page.read_text("utf-8"), re.DOTALL)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\(([^):#]*)#?([\w-]*)\)", page.read_text("utf-8")):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"(?m)^#+ (.*)", target.read_text("utf-8").lower())
            assert anchor in [re.sub(r"[^\w -]", "", h).replace(" ", "-") for h in headings]


def test_every_command_line_parses():
    commands = typer.main.get_command(app).commands
    scripts = "".join(block for page in PAGES for block in blocks(page, "sh")).replace("\\\n", "")
    lines = re.findall(r"(?m)^proofmill (.*)", scripts)
    assert len(lines) > 8
    for line in lines:
        name, *args = shlex.split(line, comments=True)
        commands[name].make_context(name, args)


def test_the_settings_page_loads_and_names_every_key():
    page = ROOT / "docs/settings.md"
    files = {"proofmill.toml": blocks(page, "toml")[0].encode()}
    assert merge(layer_from_project(files.get, "the docs")).limits.memory == 8 * 2**30
    assert [key for key in Settings.model_fields if key not in page.read_text("utf-8")] == []


def test_every_field_of_the_result_is_described():
    text = (ROOT / "docs/output.md").read_text("utf-8")
    assert [field for field in Result.model_fields if f"`{field}`" not in text] == []


def test_the_python_example(tmp_path, monkeypatch, capsys):
    repo = make_repo(tmp_path / "repo", {"test_a.py": "def test_a():\n    assert 1 + 1 == 2\n"})
    write(repo, {"test_a.py": ["", "\n\ndef test_b():\n    assert 1 + 1 == 3\n"]})
    monkeypatch.chdir(repo)
    monkeypatch.setenv("PROOFMILL_SANDBOX", quickest())
    exec(blocks(ROOT / "docs/output.md", "python")[0], {})
    assert capsys.readouterr().out == "failed\ntest_a.py 6 test_a.py::test_b does not pass\n"
