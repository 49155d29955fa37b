"""What the manual names exists, and what the product offers is named."""

import re

import pytest
import typer

from proofmill.evaluators.codes import Code
from proofmill.harness.agents.presets import PRESETS
from proofmill.harness.cli.app import app
from proofmill.harness.models.providers import PROVIDERS
from proofmill.harness.record.result import Result
from proofmill.tasks.plan.model import RESERVED_KEYS, Command, ExampleCase, Item, Plan, Task
from proofmill.tasks.settings.layers import VARIABLE_SETTINGS
from proofmill.tasks.settings.model import CALLER_ONLY_SETTINGS, Settings

from .manual import PAGES, ROOT, anchor_of, text_of

LAYERS = ("tasks", "sandbox", "evaluators", "harness")
PLAN_FIELDS = [
    field for form in (Plan, Task, Item, ExampleCase, Command) for field in form.model_fields
]
PINS = [pin for preset in PRESETS.values() for pin in (*preset.pip, *preset.npm)]
NAMED = {
    "settings.md": [
        *(f"`{key}" for key in Settings.model_fields if key != "environment"),
        *(f"_{key.upper()}`" for key in VARIABLE_SETTINGS),
    ],
    "output.md": [f"`{field}`" for field in Result(outcome="passed").model_dump()],
    "plan.md": [f"`{word}`" for word in (*PLAN_FIELDS, *RESERVED_KEYS, *CALLER_ONLY_SETTINGS)],
    "models.md": [f"`{prefix}NAME`" for prefix in PROVIDERS],
    "agents.md": [re.sub(r"(.+)(?:==|@)(.+)", r"`\1` \2", pin) for pin in PINS],
    "README.md": [
        f"({path.relative_to(ROOT)})" for name, path in PAGES.items() if name != "README.md"
    ],
}


@pytest.mark.parametrize("page", PAGES)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\(([^):#]*)#?([\w-]*)\)", text_of(page)):
        target = PAGES[page].parent / path if path else PAGES[page]
        assert target.exists(), path
        if anchor:
            assert anchor in map(anchor_of, re.findall(r"(?m)^#+ (.*)", target.read_text("utf-8")))


@pytest.mark.parametrize("page", NAMED)
def test_a_reference_page_leaves_nothing_out(page):
    assert [name for name in NAMED[page] if name not in text_of(page)] == []


def test_every_command_and_flag_is_named():
    manual = "".join(map(text_of, PAGES))
    commands = typer.main.get_command(app).commands
    flags = {flag for c in commands.values() for p in c.params for flag in p.opts if "--" in flag}
    assert [name for name in commands if f"proofmill {name}" not in manual] == []
    assert flags - set(re.findall(r"--[\w-]+", manual)) == set()


@pytest.mark.parametrize("page", ["architecture.md", "concepts.md", "CONTRIBUTING.md"])
def test_a_developers_page_names_real_files_and_definitions(page):
    text = text_of(page)
    paths = re.findall(r"`((?:tasks|sandbox|evaluators|harness|tests|scripts)/[\w/.]*)`", text)
    to_write = ("NAME", "COMMIT", "repeatable")
    assert [p for p in paths if not (ROOT / p).exists() and not any(w in p for w in to_write)] == []
    definitions = re.findall(r"`(\w+)` in `([\w/]+\.py)`", text)
    assert definitions
    for name, path in definitions:
        assert re.search(rf"(?m)^(class |def )?{name}\b", (ROOT / path).read_text("utf-8")), name


def test_the_architecture_maps_every_package():
    markers = [path for layer in LAYERS for path in (ROOT / layer).rglob("__init__.py")]
    folders = [f"`{path.parent.relative_to(ROOT)}/`" for path in markers]
    packages = [name for name in folders if not re.search("/inside/|/suites/|/project/", name)]
    assert [name for name in packages if name not in text_of("architecture.md")] == []


def test_the_codes_are_listed_as_the_source_describes_them():
    source = (ROOT / "evaluators/codes.py").read_text("utf-8")
    described = re.findall(r'= "([\w-]+)"\n +"""(.*)"""', source)
    assert len(described) == len(Code)
    assert re.findall(r"(?m)^\| `([\w-]+)` \| (.*) \|$", text_of("codes.md")) == described
