"""Settings are read from each source, and merged in order."""

import re

import pytest

from proofmill.tasks.errors import InputError
from proofmill.tasks.plan.io import parse_plan
from proofmill.tasks.settings.layers import (
    layer_from_file,
    layer_from_project,
    layer_from_variables,
    merge,
)
from proofmill.tasks.settings.model import AppSettings, Settings


def layer(text, name="proofmill.toml"):
    return layer_from_project({name: text.encode()}.get, "the base")


def test_own_file_beats_pyproject():
    files = {"proofmill.toml": b"timeout = 1", "pyproject.toml": b"[tool.proofmill]\ntimeout = 2"}
    assert layer_from_project(files.get, "the base") == {"timeout": 1}
    del files["proofmill.toml"]
    assert layer_from_project(files.get, "the base") == {"timeout": 2}
    assert layer_from_project({}.get, "the base") is None


def test_pyproject_matters_only_if_it_has_our_table():
    assert layer("[project]\nname = 'a'", "pyproject.toml") is None
    assert layer("[project", "pyproject.toml") is None
    with pytest.raises(InputError, match=r"pyproject.toml \(in the base\):2: not valid TOML"):
        layer("[tool.proofmill]\ntimeout = \n", "pyproject.toml")


@pytest.mark.parametrize("header", ["", "[tool.proofmill]\r\n"])
def test_file_in_either_form(tmp_path, header):
    (tmp_path / "s.toml").write_bytes(f"{header}max_usd = 2.5\r\n".encode("utf-16"))
    assert layer_from_file(tmp_path / "s.toml") == {"max_usd": 2.5}


def test_text_stays_text():
    assert layer("protected = 'a'\nenv = {A = true, B = 5}\nenvironment.python = 3.10") == {
        "protected": ["a"],
        "env": {"A": "true", "B": "5"},
        "environment": {"python": "3.10"},
    }


@pytest.mark.parametrize(
    ("written", "size"), [("4g", 4 * 2**30), ("512MB", 512 * 2**20), ("1.5 GiB", 3 * 2**29)]
)
def test_memory_is_binary(written, size):
    assert merge(layer(f"limits.memory = '{written}'")).limits.memory == size


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("\n[app]\nredy = '/'", ':3: app.redy: unknown key. Did you mean "ready"?'),
        ("timeout = 0", ':1: timeout: should be greater than 0, not "0".'),
        ("timeout = true", "expected a number"),
        ("timeout = nan", "expected a finite number"),
        ("sandbox = 'dokcer'", 'Did you mean "docker"?'),
        ("limits.memory = 512", "should be at least 6m"),
        ("limits.memory = 'lots'", "should be a size"),
        ("timeout =\xa01", "Line 1 holds a no-break space"),
        ("```toml\ntimeout = 0\n```", ":2: timeout: should be greater"),
        ("checks.last-pass.run = 'true'", "names one of proofmill's own checks"),
        ("version = 2", "reads version 1"),
        ("timeout = 1\n[tool.proofmill]", ":1: timeout: is outside"),
    ],
)
def test_invalid_input_is_refused(text, message):
    with pytest.raises(InputError, match=re.escape(message)):
        layer(text)


def test_variables():
    environ = {"PROOFMILL_MAX_USD": "2.5", "PROOFMILL_SANDBOX": "none", "PROOFMILL_TIMEOUT": ""}
    assert layer_from_variables(environ) == {"sandbox": "none", "max_usd": 2.5}
    roles = merge(layer_from_variables({"PROOFMILL_MODEL": "m"})).roles
    assert {role.model for _, role in roles} == {"m"}
    with pytest.raises(InputError, match=r'PROOFMILL_MAX_ITERATIONS: .*integer, not "many"'):
        layer_from_variables({"PROOFMILL_MAX_ITERATIONS": "many"})


def test_first_layer_wins_key_by_key():
    plan = parse_plan(
        "{version: 1, app: {start: go, ready: /plan}, settings: {timeout: 9, max_usd: 3},"
        " tasks: [{key: t, goal: g, checklist: [{key: i, text: t, review: r}]}]}",
        "plan",
    )
    first = layer("app.ready = '/up'\ntimeout = 1\nprotected = ['a']")
    settings = merge(first, None, {"protected": ["b"]}, plan.settings_layer())
    assert settings.app == AppSettings(start="go", ready="/up")
    assert (settings.timeout, settings.max_usd, settings.protected) == (1, 3, ["a"])
    assert first["app"] == {"ready": "/up"}
    assert merge() == Settings()


def test_completeness_is_checked_after_merging():
    partial = layer("app.ready = '/up'")
    with pytest.raises(InputError, match=r"app\.start: missing"):
        merge(partial)
