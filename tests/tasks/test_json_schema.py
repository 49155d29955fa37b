"""The published JSON Schemas agree with the loaders."""

import json
import re
import tomllib
from pathlib import Path

import pytest
from jsonschema import Draft202012Validator
from ruamel.yaml import YAML

from proofmill.tasks.json_schema import plan_schema, settings_schema
from proofmill.tasks.plan.io import parse_plan
from support.malformed_plans import SCHEMA_ERRORS
from support.repos import proofmill

DOCS = Path(__file__).parents[2] / "docs"
PLAN = Draft202012Validator(plan_schema())
SETTINGS = Draft202012Validator(settings_schema())
LOOSELY_WRITTEN = """
$schema: plan.schema.json
version: 1
title: 2027
files:
tasks:
  - key: 1
    goal: Count
    scope: shop/**
    checklist:
      - key: a
        text: It counts
        pytest: null
        browser: [{fill: {label: Count, value: 3}}, reload, {reload: null}, {expect: {url: /}}]
      - {key: b, text: It ends, examples: {call: "a:b", cases: [{returns: null}]}}
"""


def first_block(page, language):
    text = (DOCS / "reference" / page).read_text("utf-8")
    return re.search(rf"```{language}\n(.*?)```", text, re.DOTALL)[1]


@pytest.mark.parametrize("kind", ["plan", "settings"])
def test_the_published_file_is_what_the_command_prints(kind):
    printed = json.loads(proofmill(DOCS, "schema", kind).stdout)
    Draft202012Validator.check_schema(printed)
    is_current = printed == json.loads((DOCS / f"{kind}.schema.json").read_text("utf-8"))
    assert is_current, "Run `make schemas`."


@pytest.mark.parametrize("text", [first_block("plan-format.md", "yaml"), LOOSELY_WRITTEN], ids=len)
def test_it_accepts_what_the_loader_accepts(text):
    plan = parse_plan(text, "plan")
    PLAN.validate(YAML(typ="safe").load(text))
    PLAN.validate(plan.model_dump(mode="json", exclude_unset=True))


@pytest.mark.parametrize("kind", SCHEMA_ERRORS)
def test_it_rejects_a_plan_of_the_wrong_shape(kind):
    assert not PLAN.is_valid(json.loads(SCHEMA_ERRORS[kind][0]))


def test_the_settings_schema():
    SETTINGS.validate(tomllib.loads(first_block("settings.md", "toml")))
    for wrong in ("max_iteration = 1", "timeout = 0", "sandbox = 'vm'", "[checks.tsc]\nargs = []"):
        assert not SETTINGS.is_valid(tomllib.loads(wrong)), wrong
