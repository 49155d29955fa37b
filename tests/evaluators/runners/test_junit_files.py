"""Which files a JUnit runner's regression run takes from the base."""

import json

import pytest

from proofmill.evaluators.runners.junit.find_tests_and_settings import RunnerFiles
from proofmill.sandbox.git.tree import Tree
from proofmill.tasks.errors import InputError
from proofmill.tasks.settings.layers import layer_from_project, merge

SETTINGS = """
[checks.web]
format = "junit"
run = "npm test --prefix web"
report = "web/junit.xml"
tests = ["web/src/**/*.test.ts"]
config = ["web/env/*.json"]

[checks.e2e]
format = "junit"
run = "playwright test"
report = "junit.xml"
tests = ["web/tests/*.spec.ts"]
"""
SCRIPTS = {"test": "npm run unit", "unit": "node tools/go.js && node src/main.ts", "lint": "eslint"}
PACKAGE = {"scripts": SCRIPTS, "dependencies": {"a": "1"}}
CONFIG = """
import shared from "../vite.shared";
import plugin from "./src/vite-plugin";
export default { test: { setupFiles: ["./src/before.ts"] } };
"""
BASE = Tree().overlay(
    {
        "web/package.json": json.dumps(PACKAGE),
        "web/vite.config.ts": CONFIG,
        "web/src/before.ts": 'import "./main";',
        **dict.fromkeys(["web/src/a.test.ts", "web/src/main.ts", "web/src/vite-plugin.ts"], ""),
        **dict.fromkeys(["vite.shared.ts", "web/tools/go.js"], ""),
    }
)


def settings_of(text):
    return merge(layer_from_project({"proofmill.toml": text.encode()}.get, "the settings"))


def files_after(changes):
    return RunnerFiles(settings_of(SETTINGS), "web", BASE, BASE.overlay(changes))


@pytest.mark.parametrize(
    ("path", "kind"),
    [
        ("web/src/a.test.ts", "test"),
        ("web/src/__snapshots__/a.test.ts.snap", "test"),
        ("web/__mocks__/axios.js", "test"),
        ("web/tests/data.json", "test"),
        ("web/vite.config.ts", "settings"),
        ("web/vitest.config.mts", "settings"),
        ("web/jest.config.json", "settings"),
        (".npmrc", "settings"),
        ("web/env/a.json", "settings"),
        ("web/src/before.ts", "settings"),
        ("vite.shared.ts", "settings"),
        ("web/tools/go.js", "settings"),
        ("web/src/main.ts", None),
        ("web/src/vite-plugin.ts", None),
        ("web/templates/app/vite.config.ts", None),
        ("web/tests/login.spec.ts", None),
        ("tests/test_api.py", None),
    ],
)
def test_tests_and_settings_are_the_bases_and_source_never_is(path, kind):
    files = files_after({path: "edited"})
    assert files.changed == [path] * (kind == "test")
    assert files.base_settings == ({path: BASE.get(path)} if kind == "settings" else {})


def test_only_the_test_scripts_and_settings_of_package_json_are_the_bases():
    honest = {"scripts": SCRIPTS | {"lint": "biome"}, "dependencies": {"a": "2"}}
    assert files_after({"web/package.json": json.dumps(honest)}).base_settings == {}

    scripts = honest["scripts"] | {"unit": "true", "posttest": "cp good.xml junit.xml"}
    edited = honest | {"scripts": scripts, "jest": {"testRegex": "none"}}
    restored = files_after({"web/package.json": json.dumps(edited)}).base_settings
    assert json.loads(restored["web/package.json"]) == honest


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ('report = "web/junit.xml"', ""),
        ('tests = ["web/src/**/*.test.ts"]', ""),
        ('"web/junit.xml"', '"../junit.xml"'),
        ('"web/junit.xml"', '"web/*.xml"'),
        ('format = "junit"', 'format = "lines"'),
    ],
)
def test_settings_that_cannot_work_are_refused(old, new):
    with pytest.raises(InputError, match="report"):
        settings_of(SETTINGS.replace(old, new, 1))
