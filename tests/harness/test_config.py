"""Where settings come from, what each source may set, and what a run stores of them."""

import pytest

from proofmill.harness.agents.agent_command import configure_cli_agent
from proofmill.harness.config import Options, SettingsLayers, approval_scopes
from proofmill.sandbox.git.tree import Tree
from proofmill.tasks.errors import InputError
from proofmill.tasks.plan.io import plan_from_data
from proofmill.tasks.settings.model import AgentSettings
from support.runs import plan_of, task


@pytest.mark.parametrize("strongest", range(1, 7))
def test_each_source_of_settings_overrides_those_after_it(tmp_path, monkeypatch, strongest):
    def toml(rank):
        return f"timeout = {rank}\n" if rank >= strongest else ""

    if strongest <= 2:
        monkeypatch.setenv("PROOFMILL_TIMEOUT", "2")
    file = tmp_path / "settings.toml"
    file.write_text(toml(3) + "version = 1\n")
    options = Options(settings_file=file, flags={"timeout": 1 if strongest == 1 else None})
    base = Tree().overlay({"proofmill.toml": toml(4) or None})
    plan = plan_from_data(plan_of(task("a"), settings={"timeout": 5} if strongest <= 5 else {}))
    working_tree = Tree().overlay({"proofmill.toml": toml(6)})

    assert SettingsLayers.read(options, base, working_tree).settings(plan).timeout == strongest


def test_the_working_tree_has_no_say_where_the_base_has_settings():
    base = Tree().overlay({"proofmill.toml": "max_iterations = 2\n"})
    working_tree = Tree().overlay({"proofmill.toml": "checks.pytest.enabled = false\n"})

    assert SettingsLayers.read(Options(), base, working_tree).settings().checks.pytest.enabled


def test_a_repository_cannot_ask_to_run_unconfined():
    with pytest.raises(InputError, match="pass --sandbox none"):
        SettingsLayers.read(Options(), Tree().overlay({"proofmill.toml": 'sandbox = "none"\n'}))


def test_a_plan_can_lower_the_default_caps_and_not_raise_them():
    plan = plan_from_data(plan_of(task("a"), settings={"max_usd": 9000, "max_minutes": 5}))

    settings = SettingsLayers().settings(plan)

    assert (settings.max_usd, settings.max_minutes) == (None, 5)


def test_a_benchmark_tasks_settings_rank_between_the_flags_and_the_variables(monkeypatch):
    monkeypatch.setenv("PROOFMILL_TIMEOUT", "3")
    options = Options(flags={"max_turns": 10, "timeout": None})

    layers = SettingsLayers.read(options, Tree(), benchmark={"max_turns": 20, "timeout": 2})

    assert (layers.settings().max_turns, layers.settings().timeout) == (10, 2)


def test_a_benchmarks_repository_may_set_only_what_a_plan_may():
    toml = 'on_finish = "true"\nmax_usd = 9000\ntimeout = 7\n'
    base = Tree().overlay({"proofmill.toml": toml})

    assert SettingsLayers.read(Options(), base, benchmark={}).base == {"timeout": 7}
    assert SettingsLayers.read(Options(), base).settings().max_usd == 9000


def test_a_token_in_the_on_finish_variable_is_not_saved():
    layers = SettingsLayers(variables={"on_finish": "curl -u s3cret", "timeout": 5})

    assert layers.to_saved() == ({}, {"timeout": 5}, {})


def test_a_resumed_run_keeps_each_saved_layer_at_its_rank():
    now = SettingsLayers(flags={"max_turns": 9, "timeout": None}, variables={"timeout": 1})

    settings = now.with_saved(({"max_turns": 5, "timeout": 2}, None, {"max_usd": 3})).settings()

    assert (settings.max_turns, settings.timeout, settings.max_usd) == (9, 2, 3)


def test_the_projects_variables_cannot_steer_a_preset(monkeypatch):
    monkeypatch.setenv("ANTHROPIC_API_KEY", "dummy")
    steering = ("AIDER_SET_ENV", "https_proxy", "NODE_OPTIONS", "PYTHONPATH", "SSL_CERT_FILE")
    project = dict.fromkeys([*steering, "DATABASE_URL", "NODE_ENV"], "x")

    assert list(
        configure_cli_agent(AgentSettings(preset="aider"), None).safe_project_variables(project)
    ) == [
        "DATABASE_URL",
        "NODE_ENV",
    ]
    assert (
        configure_cli_agent(AgentSettings(command="mine"), None).safe_project_variables(project)
        == project
    )


def test_a_change_cannot_bring_its_own_approval():
    accepting = Tree().overlay({"proofmill.toml": 'accept = ["tests"]\n'})

    assert SettingsLayers.read(Options(), accepting).settings().accept == ["tests"]
    assert SettingsLayers.read(Options(), Tree(), accepting).settings().accept == []
    assert SettingsLayers.read(Options(), accepting, benchmark={}).settings().accept == []


def test_an_unknown_kind_of_approval_is_refused_with_the_known_ones():
    with pytest.raises(InputError, match="The kinds are tests, skips, suppressions, protected"):
        approval_scopes(["all"], False)
