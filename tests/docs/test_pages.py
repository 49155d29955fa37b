"""What the manual names exists, and what the product offers is named."""

import re
import runpy

import pytest
import typer

from proofmill.evaluators.codes import Code
from proofmill.harness.agents.presets import PRESETS
from proofmill.harness.cli.app import app
from proofmill.harness.models.providers import PROVIDERS
from proofmill.harness.record.result import Result
from proofmill.tasks.plan.model import RESERVED_KEYS, Command, ExampleCase, Item, Plan, Task
from proofmill.tasks.settings.layers import VARIABLE_SETTINGS
from proofmill.tasks.settings.model import CALLER_ONLY_SETTINGS, EnvironmentSettings, Settings

from .manual import PAGES, ROOT, anchor_of, text_of

LAYERS = ("tasks", "sandbox", "evaluators", "harness")
PLAN_FIELDS = [
    field for form in (Plan, Task, Item, ExampleCase, Command) for field in form.model_fields
]
PROGRAM = typer.main.get_command(app)
PINS = [pin for preset in PRESETS.values() for pin in (*preset.pip, *preset.npm)]
NAMED = {
    "settings.md": [
        *(f"`{key}" for key in Settings.model_fields if key != "environment"),
        *(f"`{key}" for key in EnvironmentSettings.model_fields),
        *(f"_{key.upper()}`" for key in VARIABLE_SETTINGS),
    ],
    "results.md": [f"`{field}`" for field in Result(outcome="passed").model_dump()],
    "plan-format.md": [
        f"`{word}`" for word in (*PLAN_FIELDS, *RESERVED_KEYS, *CALLER_ONLY_SETTINGS)
    ],
    "models.md": [
        *(f"`{prefix}NAME`" for prefix in PROVIDERS),
        *(re.sub(r"(.+)(?:==|@)(.+)", r"`\1` \2", pin) for pin in PINS),
    ],
    "commands.md": [f"## proofmill {name}\n" for name in PROGRAM.commands],
    "codes.md": [f"| `{code}` |" for code in Code],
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


def test_the_generated_pages_are_current():
    for path, text in runpy.run_path(ROOT / "scripts/write_reference.py")["pages"]().items():
        assert path.read_text("utf-8") == text, "Run `make reference`."


def test_the_commands_and_flags_in_sentences_exist():
    manual = "".join(map(text_of, PAGES))
    calls = re.findall(r"`proofmill ([a-z]+)([^`]*)`", manual)
    assert calls
    for name, arguments in calls:
        flags = {flag for parameter in PROGRAM.commands[name].params for flag in parameter.opts}
        assert set(re.findall(r"--[\w-]+", arguments)) <= flags, name


def test_troubleshooting_quotes_real_messages():
    files = [path for layer in LAYERS for path in (ROOT / layer).rglob("*.py")]
    source = re.sub(r'"\n +f?"', "", "".join(path.read_text("utf-8") for path in files))
    cells = re.findall(r"(?m)^\| (`.*?`) \|", text_of("troubleshooting.md"))
    parts = [part.strip() for cell in cells for part in re.split("[`…]", cell)]
    assert parts
    assert [part for part in parts if part not in source] == []


@pytest.mark.parametrize("page", ["architecture.md", "CONTRIBUTING.md"])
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
