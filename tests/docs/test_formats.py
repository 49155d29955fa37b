"""The manual's settings, plans, specs and workflows are read by the code that reads a user's."""

import re

import pytest
from ruamel.yaml import YAML

from proofmill.harness.agents.agent_command import choose_agent
from proofmill.harness.models.providers import provider_of
from proofmill.tasks.benchmark.task_manifest import load_manifest
from proofmill.tasks.errors import InputError
from proofmill.tasks.plan.empty_checks import find_empty_checks
from proofmill.tasks.plan.io import parse_plan
from proofmill.tasks.plan.standing import dump_standing, parse_standing
from proofmill.tasks.settings.layers import layer_from_project, merge
from support.composite import ACTION
from support.specs import spec_from_text

from .cart import EXAMPLES
from .manual import ROOT, uses, uses_each

TASK = "benchmark-formats.md#your-own-tasks"


@uses_each("toml", but=[TASK])
def test_settings_load_and_name_real_models_and_agents(block, monkeypatch):
    for key in ("ANTHROPIC_API_KEY", "OPENAI_API_KEY", "MY_KEY", "HTTPS_PROXY"):
        monkeypatch.setenv(key, "never used")
    settings = merge(layer_from_project({"proofmill.toml": block.text.encode()}.get, block.name))
    assert settings != merge()
    for _, role in settings.roles:
        assert provider_of(role.model)[0]
        assert role.agent is None or choose_agent(role.agent, settings, role)
    assert all(choose_agent(name, settings) for name in settings.agents)


@uses(shown="plan-format.md#standing-checks")
def test_the_standing_checks_are_as_a_run_writes_them(shown):
    written = dump_standing(parse_standing(shown.text.encode(), "notes.yaml"))
    assert written.partition("\n")[2] == shown.text


@uses(manifest=TASK)
def test_the_task_manifest_loads(manifest, tmp_path):
    (tmp_path / "task.toml").write_text(manifest.text.replace("# commit", "commit"))
    loaded = load_manifest(tmp_path / "task.toml")
    assert (loaded.commit, loaded.settings.environment.python) == ("3f9a2c1", "3.11")


@uses(plan="plan-format.md#plans", error="plan-format.md#plans:2")
def test_the_plan_is_valid_and_a_slip_in_it_gives_the_message(plan, error):
    assert find_empty_checks(parse_plan(plan.text, "plan.yaml")) == []
    with pytest.raises(InputError) as refused:
        parse_plan(plan.text.replace("needs: store", "needs: stor"), "plan.yaml")
    assert str(refused.value) == error.text.strip()


@pytest.mark.parametrize("path", sorted(EXAMPLES.glob("*/plan.yaml")), ids=lambda p: p.parent.name)
def test_the_examples_plans_are_valid(path):
    assert find_empty_checks(parse_plan(path.read_text(), path.name)) == []


@uses(markdown="plan-format.md#specs")
def test_the_spec_gives_the_ids_that_the_page_says(markdown):
    spec = spec_from_text(markdown.text, "spec.md")
    assert (list(spec.requirements), list(spec.unknowns)) == (["FR-1", "FR-2", "FR-3"], ["FR-3"])


@uses(fragment="pull-requests.md#checking-pull-requests")
def test_the_workflows_fit_the_action(fragment):
    read = YAML(typ="safe").load
    files = [path.read_text() for path in ROOT.glob("docs/workflows/*.yml")]
    jobs = [job["steps"] for text in files for job in read(text)["jobs"].values()]
    for steps in (read(fragment.text), *jobs):
        [ours] = [step for step in steps if step["uses"].startswith("OWNER/proofmill@")]
        assert ours.get("with", {}).keys() <= ACTION["inputs"].keys()
        assert set(re.findall(r"\.outputs\.([\w-]+)", str(steps))) <= ACTION["outputs"].keys()
