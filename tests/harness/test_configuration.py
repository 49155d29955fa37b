"""What layers that are not the caller's may set, and what is recorded of the caller's."""

import json

from proofmill.harness.agents.cli_agent import configure_cli_agent
from proofmill.harness.config import SettingsLayers
from proofmill.tasks.plan.io import plan_from_data
from proofmill.tasks.settings.model import AgentSettings
from support.runs import plan_of, task


def test_a_plan_can_lower_the_default_caps_and_not_raise_them():
    plan = plan_from_data(plan_of(task("a"), settings={"max_usd": 9000, "max_minutes": 5}))

    settings = SettingsLayers(({}, {}, None), None).settings(plan)

    assert (settings.max_usd, settings.max_minutes) == (None, 5)


def test_a_token_in_the_on_finish_variable_is_not_recorded():
    sources = SettingsLayers(({}, {"on_finish": "curl -u s3cret", "timeout": 5}, None), None)

    assert json.dumps(sources.to_record) == '[{}, {"timeout": 5}, null]'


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
