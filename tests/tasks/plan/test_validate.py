"""The rules of a plan beyond its types, the order of its tasks, and empty checks."""

import pytest
from ruamel.yaml import YAML

from proofmill.tasks.plan.empty_checks import find_empty_checks
from proofmill.tasks.plan.model import Plan
from proofmill.tasks.plan.validate import ordered_tasks, plan_problems


def plan_with(item="review: r", **fields):
    """Built without the loaders, which would refuse it."""
    checklist = [{"key": "i", "text": "x", **YAML(typ="safe").load(f"{{{item}}}")}]
    tasks = [{"key": "t", "goal": "g", "checklist": checklist}]
    return Plan.model_validate({"version": 1, "tasks": tasks, **fields})


def task(key, *needs):
    checklist = [{"key": key, "text": "x", "review": "r"}]
    return {"key": key, "goal": "g", "needs": list(needs), "checklist": checklist}


def only_problem(plan):
    [problem] = plan_problems(plan)
    return str(problem)


@pytest.mark.parametrize(
    ("item", "message"),
    [
        ("guard: true", "needs one of pytest"),
        ("review: r, pytest: [a.py]", "has pytest and review"),
        ("review: r, key: mypy", "project-wide check"),
        ("review: r, key: .a", "not safe as a file name"),
        ("review: r, key: a/b", "not safe as a file name"),
        ("review: ' '", "is blank"),
        ("pytest: []", "is empty"),
        ("pytest: [--co]", "is an option"),
        ("pytest: [./a.py]", "plain form"),
        ("examples: {call: a.b, cases: [{returns: 1}]}", "not module:function"),
        ("examples: {call: 'a:b', cases: []}", "is empty"),
        ("examples: {call: 'a:b', cases: [{}]}", "exactly one of returns and raises"),
        ("examples: {call: 'a:b', cases: [{returns: null, raises: E}]}", "exactly one of"),
        ("http: []", "is empty"),
        ("http: [{request: /a}]", "not a method and a path"),
        ("http: [{request: GET //host/a}]", "not a method and a path"),
        ("http: [{request: PSOT /a}]", 'Did you mean "POST"?'),
        ("http: [{request: GET /, json: 1, form: {}}]", "one body"),
        ("http: [{request: GET /, expect_json: {email: 1}}]", "not a JSONPath"),
        ("http: [{request: GET /, capture: {a: '$['}}]", "not a JSONPath"),
        ("http: [{request: GET /, capture: {a-b: $.a}}]", "not usable as $name"),
        ("http: [{request: GET /, expect_json: {$.a: {matches: (}}}]", "not a regular expr"),
        ("http: [{request: GET /, expect_json: {$.a: {absent: false}}}]", "only true"),
        ("http: [{goto: /}]", "http[0]: this step needs a browser"),
        ("http: [{}]", "needs one of session"),
        ("browser: [{goto: /, wait: 1}]", "has wait and goto"),
        ("browser: [{goto: 'http://host/'}]", "not a path on the app"),
        ("browser: [{goto: //host}]", "not a path on the app"),
        ("browser: [{click: {css: a, text: b}}]", "has text and css"),
        ("browser: [{click: {css: a, name: b}}]", "only with `role`"),
        ("browser: [{click: {css: a, within: {role: buton}}}]", 'Did you mean "button"?'),
        ("browser: [{expect: {css: a}}]", "states no condition"),
        ("browser: [{expect: {url: /, css: a}}]", "`url` stands alone"),
    ],
)
def test_invalid_items(item, message):
    assert message in only_problem(plan_with(item))


@pytest.mark.parametrize(
    "item",
    [
        "examples: {call: 'a.b:C.d', cases: [{returns: null}, {raises: a.Error}]}",
        "http: [{session: b}, {restart: app}, {wait: 0}, {request: get /}]",
        "browser: [{request: GET /}, {goto: $next}, {expect: {css: a, visible: false}}]",
        "pytest: [tests/, 'a.py::test[../x]']",
    ],
)
def test_valid_items(item):
    assert plan_problems(plan_with(item)) == []


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"tasks": []}, "tasks: is empty"),
        ({"tasks": [{**task("a"), "checklist": []}]}, "checklist: is empty"),
        ({"tasks": [task("a"), {**task("b"), "key": "A"}]}, "another task"),
        ({"tasks": [task("a"), {**task("a"), "key": "b"}]}, "another item"),
        ({"tasks": [task("a", "b"), task("b", "c"), task("c", "a")]}, "a -> b -> c -> a"),
        ({"tasks": [task("a", "a")]}, "a -> a"),
        ({"requirements": {"R1": "x"}}, "requirements.R1: no item covers it"),
        ({"open": {"R1": "x"}}, 'no requirement "R1"'),
        ({"settings": {"sandbox": "none"}}, "settings.sandbox: a plan may not"),
        ({"settings": {"agents": {}}}, "settings.agents: a plan may not"),
        ({"settings": {"roles": {}}}, "settings.roles: a plan may not"),
        ({"files": {"/a": ""}}, "inside the project"),
        ({"files": {"a/../../b": ""}}, "inside the project"),
        ({"files": {"a\\b": ""}}, "backslash"),
        ({"files": {"a//b": ""}}, "plain form"),
        ({"hidden_files": {"a/.GiT/config": ""}}, "under .git"),
        ({"files": {"a": ""}, "hidden_files": {"a": ""}}, "is also in files"),
        ({"files": {"a": ""}, "hidden_files": {"a/b/c": ""}}, 'folder of "a/b/c"'),
    ],
)
def test_invalid_plans(fields, message):
    assert message in only_problem(plan_with(**fields))


def test_flows_must_exist_and_suit_the_item():
    flows = {"login": [{"goto": "/"}]}
    for item, message in [
        ("given: [logn], http: [{request: GET /}]", 'Did you mean "login"?'),
        ("given: [login], http: [{request: GET /}]", 'flow "login" needs a browser'),
        ("given: [login], review: r", "only `http` and `browser`"),
    ]:
        assert message in only_problem(plan_with(item, flows=flows))


def test_order_is_as_written_where_needs_allow():
    plan = plan_with(tasks=[task("a", "c"), task("b"), task("c"), task("d")])
    assert [each.key for each in ordered_tasks(plan)] == ["b", "c", "a", "d"]


@pytest.mark.parametrize(
    ("item", "count"),
    [
        ("given: [f], http: [{request: GET /, body_contains: ''}]", 1),
        ("http: [{request: GET /, status: 200}]", 0),
        ("browser: [{goto: /}]", 1),
        ("browser: [{expect: {url: /}}]", 0),
        ("browser: [{request: GET /, status: 200}]", 0),
        ("guard: true, command: {run: x}", 1),
    ],
)
def test_items_that_assert_nothing(item, count):
    plan = plan_with(item, flows={"f": [{"request": "GET /", "status": 200}]})
    assert (plan_problems(plan), len(find_empty_checks(plan))) == ([], count)


@pytest.mark.parametrize(
    ("body", "count"),
    [
        ("pass", 1),
        ("assert 1 == 1", 1),
        ("assert x", 0),
        ("go()", 0),
        ("raise E", 0),
        ("(", 0),
        ("return go() == 1", 1),
        ("return go()", 0),
    ],
)
def test_functions_that_assert_nothing(body, count):
    source = f"class TestA:\n    @mark()\n    def test_b(self, x):\n        {body}\n"
    plan = plan_with("pytest: ['t.py::TestA::test_b[a::b]']", hidden_files={"t.py": source})
    assert len(find_empty_checks(plan)) == count
