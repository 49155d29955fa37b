"""Which lock files need updating, and what they and the installers may be told."""

import json
import subprocess

import pytest

from proofmill.sandbox.env.app_requirements import AppRequirements
from proofmill.sandbox.env.lockfiles import (
    WouldLeak,
    npm_lock_without,
    stale_locks,
    uv_lock_without,
)
from proofmill.sandbox.exec import package_registries
from proofmill.sandbox.git.tree import Tree

NPM = AppRequirements(setup=["npm ci --prefix web"], setup_inputs=["web/package*.json"])
PUBLIC, PRIVATE = "https://index.example/simple", "https://corp.example/api/simple"


def uv_lock(registry, *addresses):
    return f'source = {{ registry = "{registry}" }}\n' + "".join(
        f'url = "{a}"\n' for a in addresses
    )


@pytest.mark.parametrize(
    ("start", "edited", "stale"),
    [
        ({}, "web/package.json", ["web/package-lock.json"]),
        ({}, "tests/data/package.json", []),
        ({"web/package.json": "{}", "web/package-lock.json": ""}, "web/main.js", []),
        ({"web/yarn.lock": ""}, "web/package.json", ["web/yarn.lock"]),
        (
            {"package.json": '{"workspaces": ["ui"]}', "package-lock.json": ""},
            "ui/package.json",
            ["package-lock.json"],
        ),
        ({"uv.lock": ""}, "pyproject.toml", ["uv.lock"]),
        (
            {"uv.lock": "", "pyproject.toml": "[tool.uv.workspace]"},
            "a/b/pyproject.toml",
            ["uv.lock"],
        ),
        ({"uv.lock": "", "pyproject.toml": ""}, "examples/pyproject.toml", []),
        ({}, "pyproject.toml", []),
    ],
)
def test_a_lock_follows_the_files_that_it_is_made_from(start, edited, stale):
    before = Tree().overlay(start)
    assert stale_locks(before, before.overlay({edited: "new"}), NPM) == stale


def test_an_npm_lock_gains_no_private_address():
    packages = {
        "a": {"resolved": "https://index.example/a.tgz"},
        "b": {"resolved": "https://me:secret@corp.example/npm/b.tgz", "integrity": "sha512-b"},
    }
    new, registries = json.dumps({"packages": packages}, indent=2), ["https://corp.example/npm/"]
    cleaned = json.loads(npm_lock_without(new, "", registries))["packages"]
    assert cleaned == {"a": packages["a"], "b": {"integrity": "sha512-b"}}
    assert npm_lock_without(new, '"https://corp.example/npm/c.tgz"', registries) == new


def test_a_uv_lock_made_through_a_mirror_names_the_index_that_it_did():
    files = ["/packages/aa/bb/cc/old-1.whl", "/packages/dd/ee/ff/new-1.whl"]
    public = [f"https://files.example{file}" for file in files]
    new = uv_lock(PRIVATE, *(f"https://corp.example/api{file}" for file in files))
    old = uv_lock(PUBLIC, public[0])
    assert uv_lock_without(new, old, "", PRIVATE) == uv_lock(PUBLIC, *public)
    with pytest.raises(WouldLeak):
        uv_lock_without(uv_lock(PRIVATE, "https://corp.example/+f/1/new-1.whl"), old, "", PRIVATE)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig"])
def test_npm_is_given_the_token_of_a_private_registry_and_no_other(tmp_path, monkeypatch, encoding):
    wanted = ["@corp:registry=https://corp.example/npm/", "//corp.example/npm/:_authToken=read"]
    others = ["//elsewhere.example/:_authToken=publish", "; a comment", "ignore-scripts = false"]
    (tmp_path / "npmrc").write_bytes("\r\n".join([*wanted, *others]).encode(encoding))
    monkeypatch.setattr(
        package_registries.os, "environ", {"NPM_CONFIG_USERCONFIG": str(tmp_path / "npmrc")}
    )
    assert package_registries.npmrc().splitlines() == wanted


@pytest.mark.parametrize(
    ("ignoring", "command", "runs"),
    [("true", "ci", False), ("true", "install", False), ("true", "run", True), ("", "ci", True)],
)
def test_npm_runs_an_install_script_only_if_the_command_opts_in(ignoring, command, runs):
    told = {"npm_config_ignore_scripts": ignoring, "npm_command": command}
    argv = ["/bin/sh", "-c", package_registries.SCRIPT_SHELL, "shell", "-c", "echo ran"]
    assert subprocess.check_output(argv, env=told) == b"ran\n" * runs
