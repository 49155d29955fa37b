"""Every kind of malformed plan: its text, and what the refusal must say."""

import json

from support.runs import holds, plan_of, task


def _plan(*tasks, **more):
    return json.dumps(plan_of(*(tasks or [task("a")]), **more))


def _item(**fields):
    return _plan(task("a", {"key": "i", "text": "It holds", **fields}))


_ALIASES = "".join(f"a{n}: &a{n} [{f'*a{n - 1}, ' * 9}]\n" for n in range(1, 9))

# A JSON Schema can see these.
SCHEMA_ERRORS = {
    "not-a-mapping": ("[1]", "this is not a plan"),
    "later-version": (_plan(version=2), "reads version 1"),
    "no-version": (json.dumps({"tasks": [task("a")]}), "version: missing"),
    "no-tasks": (_plan(tasks=[]), "tasks: is empty"),
    "no-goal": (_plan({"key": "a", "checklist": [holds("i", "x")]}), "goal: missing"),
    "no-checklist": (_plan(task("a") | {"checklist": []}), "checklist: is empty"),
    "text-for-a-list": (_plan(tasks="all"), "expected a list"),
    "text-for-a-number": (_item(command={"run": "x", "exit": "zero"}), "valid integer"),
    "misspelt-key": (_plan(task("a", neds=["b"])), 'Did you mean "needs"'),
    "no-kind": (_item(), "needs one of pytest"),
    "two-kinds": (_item(review="Read", pytest=["t.py"]), "has pytest and review"),
    "no-expected-result": (_item(examples={"call": "a:b", "cases": [{}]}), "returns and raises"),
    "two-actions": (_item(browser=[{"goto": "/", "wait": 1}]), "has wait and goto"),
    "unnamed-element": (_item(browser=[{"click": {"nth": 0}}]), "needs one of role"),
    "unsafe-key": (_plan(task("../a", holds("i", "x"))), "not safe as a file name"),
    "reserved-key": (_plan(task("a", holds("mypy", "x"))), "project-wide check"),
    "file-above": (_plan(files={"../test_a.py": ""}), "inside the project"),
    "absolute-file": (_plan(hidden_files={"/tmp/test_a.py": ""}), "inside the project"),
    "callers-setting": (_plan(settings={"on_finish": "x"}), "a plan may not set this"),
}
OTHER_ERRORS = {
    "empty": ("", "the plan is empty"),
    "too-large": (_plan(title="x" * 5 * 2**20), "larger than 4 MiB"),
    "too-deep": (_item(examples={"cases": json.loads("[" * 60 + "]" * 60)}), "50 levels"),
    "alias-bomb": (f"a0: &a0 x\n{_ALIASES}", "counting each use of an alias"),
    "binary": ("\0\1\2" * 9, "binary file"),
    "cut-off": (_plan()[:-9], "not valid JSON"),
    "duplicate-yaml-key": ("version: 1\ntasks: []\ntasks: []\n", "already on line 2"),
    "duplicate-json-key": ('{"version": 1, ' + _plan()[1:], "already on line 1"),
    "duplicate-task": (_plan(task("a"), task("A", holds("i", "x"))), "another task"),
    "duplicate-item": (_plan(task("a"), task("b", holds("has-a", "x"))), "another item"),
    "unknown-need": (_plan(task("a", needs=["b"])), 'no task "b"'),
    "cycle": (_plan(task("a", needs=["b"]), task("b", needs=["a"])), "a -> b -> a"),
    "uncovered": (_plan(requirements={"R1": "Sell"}), "no item covers it"),
    "unknown-requirement": (_item(review="Read", covers=["R1"]), 'no requirement "R1"'),
    "blank-requirement": (_plan(requirements={"R1": " "}, open={"R1": "Why?"}), "is blank"),
    "unknown-flow": (_item(given=["in"], http=[{"request": "GET /"}]), 'no flow "in"'),
    "no-app": (_item(http=[{"request": "GET /", "status": 200}]), "app"),
    "blank-app": (_plan(app={"start": " "}), "app.start"),
    "zero-byte": (_item(command={"run": "a\0b"}), "zero byte"),
    "file-under-git": (_plan(files={".git/config": ""}), "under .git"),
    "test-above": (_item(pytest=["../test_a.py"]), "inside the project"),
    "retires-above": (_plan(retires=["/test_a.py::test_b"]), "inside the project"),
    "scope-above": (_plan(task("a", scope=["../other/**"])), "scope[0]: should stay inside"),
    "scope-no-glob": (_plan(task("a", scope=["[z-a]"])), "scope[0]: should be a glob"),
    "scope-of-nothing": (_plan(task("a", scope=["!docs/"])), "scope: should start with"),
}
