"""Which lock files need updating, and that they gain no private address."""

import json
from types import SimpleNamespace

import pytest

from proofmill.sandbox.env.app_requirements import AppRequirements
from proofmill.sandbox.env.update_lockfiles import (
    LockfileNotUpdated,
    LockfileUpdater,
    find_stale_lockfiles,
    scrub_npm_lock,
    scrub_uv_lock,
)
from proofmill.sandbox.exec.collect_changes import CollectedChanges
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
    assert find_stale_lockfiles(before, before.overlay({edited: "new"}), NPM) == stale


def test_an_npm_lock_gains_no_private_address():
    packages = {
        "a": {"resolved": "https://index.example/a.tgz"},
        "b": {"resolved": "https://me:secret@corp.example/npm/b.tgz", "integrity": "sha512-b"},
    }
    new, registries = json.dumps({"packages": packages}, indent=2), ["https://corp.example/npm/"]
    cleaned = json.loads(scrub_npm_lock(new, "", registries))["packages"]
    assert cleaned == {"a": packages["a"], "b": {"integrity": "sha512-b"}}
    assert scrub_npm_lock(new, '"https://corp.example/npm/c.tgz"', registries) == new


def test_a_uv_lock_made_through_a_mirror_names_the_index_that_it_did():
    files = ["/packages/aa/bb/cc/old-1.whl", "/packages/dd/ee/ff/new-1.whl"]
    public = [f"https://files.example{file}" for file in files]
    new = uv_lock(PRIVATE, *(f"https://corp.example/api{file}" for file in files))
    old = uv_lock(PUBLIC, public[0])
    assert scrub_uv_lock(new, old, "", PRIVATE) == uv_lock(PUBLIC, *public)
    with pytest.raises(LockfileNotUpdated):
        scrub_uv_lock(uv_lock(PRIVATE, "https://corp.example/+f/1/new-1.whl"), old, "", PRIVATE)


def test_a_lock_file_that_cannot_be_updated_is_kept_and_reported():
    start = Tree().overlay({"package.json": "{}", "yarn.lock": "old"})
    edited = start.overlay({"package.json": '{"name": "new"}'})
    update = LockfileUpdater(SimpleNamespace(app_requirements=AppRequirements()))

    changes = update(start, CollectedChanges(edited))

    reason = "only npm's and uv's lock files are kept up to date"
    assert changes.tree == edited
    assert changes.stale_lockfiles == {"yarn.lock": reason}
    assert changes.left_out == {"the update of yarn.lock": reason}
