"""Plans are read as people and planners write them, and written back with the same digest."""

import json
import re
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from proofmill.tasks.errors import InputError
from proofmill.tasks.plan.empty_checks import find_empty_checks
from proofmill.tasks.plan.io import dump_plan, load_plan, parse_plan, plan_from_data
from proofmill.tasks.plan.model import Plan

DOCS = (Path(__file__).parents[3] / "docs/reference/plan-format.md").read_text(encoding="utf-8")
EXAMPLE = re.search(r"```yaml\n(.*?)```", DOCS, re.DOTALL)[1]
HEAD = "version: 1\ntasks:\n- key: t\n  goal: g\n  checklist:\n  - key: i\n    text: x\n    "


def item(kind):
    return parse_plan(HEAD + kind, "p.yaml").items[0]


def error_message(text):
    with pytest.raises(InputError) as caught:
        parse_plan(text, "plan.yaml")
    return str(caught.value)


def data_with(**fields):
    checklist = [{"key": "i", "text": "x", **fields}]
    return {"version": 1, "tasks": [{"key": "t", "goal": "g", "checklist": checklist}]}


def test_documented_example_and_error(tmp_path):
    (tmp_path / "plan.yaml").write_bytes(EXAMPLE.replace("\n", "\r\n").encode("utf-16"))
    plan = load_plan(tmp_path / "plan.yaml")
    kinds = ["pytest", "examples", "command", "http", "browser"]
    assert [each.kind for each in plan.items] == kinds
    assert plan.items[0].pytest == ["tests/test_store.py::test_keeps_notes"]
    assert plan.tasks[1].needs == ["store"]
    assert find_empty_checks(plan) == []
    assert error_message(EXAMPLE.replace("needs: store", "needs: stor")) in DOCS


@pytest.mark.parametrize("text", ["no", "1.10", "007", "true", "2027-01-05", "1e3", ".inf"])
def test_text_stays_as_written(text):
    plan = parse_plan(f"{HEAD}review: {text}\n    covers: {text}\nrequirements: {{{text}: a}}", "p")
    assert (plan.items[0].review, plan.items[0].covers) == (text, [text])
    assert plan.requirements == {text: "a"}


def test_json_values_are_typed():
    args = "[1, 1.0, true, null, no, 2027-01-05, '1', !!str 2, 1_0, {1.10: 0x10}]"
    case = item(f"examples: {{call: 'a:b', cases: [{{args: {args}, returns: null}}]}}")
    assert repr(case.examples.cases[0].args) == repr(
        [1, 1.0, True, None, "no", "2027-01-05", "1", "2", "1_0", {"1.10": 16}]
    )


@pytest.mark.parametrize("step", ["reload", "reload: true", "reload:", "reload: {}"])
def test_spellings_of_reload(step):
    assert item(f"browser:\n    - {step}").browser[0].reload is True


def test_null_from_a_planner_means_left_out():
    steps = [{"goto": "/", "reload": None}]
    loaded = plan_from_data(data_with(browser=steps, covers=None, http=None)).items[0]
    assert (loaded.browser[0].action, loaded.browser[0].reload, loaded.covers) == ("goto", None, [])


def test_anchors_and_merge_keys():
    steps = item("http: [&a {request: GET /a, status: 200}, {status: 404, <<: *a}, *a]").http
    assert [(step.path, step.status) for step in steps] == [("/a", 200), ("/a", 404), ("/a", 200)]


def test_json_with_tabs_and_surrogate_pairs():
    text = json.dumps(data_with(review="🎉 \x85"), indent="\t").replace('"x"', "1.10")
    loaded = parse_plan(text, "p.json").items[0]
    assert (loaded.review, loaded.text) == ("🎉 \x85", "1.10")
    assert item(r'review: "\ud83c\udf89"').review == "🎉"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("# nothing", "plan.yaml: the plan is empty"),
        ("Some prose", "plan.yaml:1: this is not a plan"),
        ("version: 2\nnew: 1", 'plan.yaml:1: version: this proofmill reads version 1, not "2"'),
        ("version: true\ntasks: []", "version: cannot be"),
        ("tasks: []", "version: missing"),
        (HEAD + "text: y", ':8: the key "text" is already on line 7'),
        ('{"a": 1,\n"a": 2}', ':2: the key "a" is already on line 1'),
        ('{\n\t"a": 1\n\t"b": 2}', ":3: not valid JSON"),
        ('{\n// why\n"a": 1}', ":2: JSON has no comments"),
        ("version:\xa01\ntitle: a", "Line 1 holds a no-break space"),
        ("```yaml\nversion: 1\ntasks: []\n```\n", "plan.yaml:3: tasks: is empty"),
        ("a:\n\tb: 1", "Use spaces, not tabs"),
        ("a: 1\nb: c: d", ":2: not valid YAML"),
        ("a: 1\nb: \x07", ":2: YAML forbids U+0007"),
        ("a: 1\n---\nb: 2", "second document"),
        ("a: &x [*x]", "names no finished anchor"),
        ("a: !!python/name:os.system x", "is not supported"),
        ("a: " + "[" * 60, "nested more than 50"),
        ("[" * 5000 + "]" * 5000, "nested more than 50"),
        (HEAD + r'review: "\ud83c"', "half of a surrogate pair"),
        (HEAD + "http: [{request: GET /, json: [.nan]}]", "json[0]: expected a finite number"),
        (HEAD + "http: [{status: 200}]", "no `request` in this step"),
        (HEAD + "http: [{request: GET /, status: 20}]", "http[0].status: should be greater"),
        (HEAD + "command: {run: x, exit: true}", "exit: expected a number"),
        (HEAD + "browser:\n    - goto: #/all", ":9: tasks[0].checklist[0].browser[0].goto: exp"),
    ],
    ids=lambda text: text[-30:],
)
def test_invalid_input_is_refused(text, message):
    assert message in error_message(text)


def test_alias_bomb():
    levels = [f"a{n}: &a{n} [{', '.join([f'*a{n - 1}'] * 9)}]" for n in range(1, 12)]
    assert "each use of an alias" in error_message("\n".join(["a0: &a0 [x]", *levels]))


def test_each_typo_gets_one_line():
    text = HEAD + "http:\n    - {reqest: GET /}\n    - {request: GET /, staus: 200}\n    covers: R9"
    assert error_message(text).replace("tasks[0].checklist[0].", "").splitlines() == [
        'plan.yaml:9: http[0].reqest: unknown key. Did you mean "request"?',
        'plan.yaml:10: http[1].staus: unknown key. Did you mean "status"?',
        'plan.yaml:11: covers[0]: there is no requirement "R9". '
        "Define it under `requirements`, or remove it here.",
    ]


def test_report_is_bounded():
    lines = error_message(
        HEAD + "review: r\n" + "".join(f"k{n}: 1\n" for n in range(30))
    ).splitlines()
    assert (len(lines), lines[-1]) == (21, "... and 10 more.")


def test_planner_errors_name_the_path():
    with pytest.raises(InputError) as caught:
        plan_from_data(data_with(browser=[{"fill": {"label": "A"}}]))
    assert (
        str(caught.value) == "plan: tasks[0].checklist[0].browser[0].fill.value: missing. Add it."
    )


def test_dump_is_readable():
    plan = parse_plan(EXAMPLE, "p")
    text = dump_plan(plan)
    assert "  tests/test_store.py: |\n    from notes.store import Store\n" in text
    assert "- click: {role: button, name: Add}\n" in text
    assert "allow_errors" not in text
    assert parse_plan(text, "p").digest == plan.digest


def test_schema_describes_fields():
    request = Plan.model_json_schema()["$defs"]["RequestStep"]["properties"]
    assert "JSON body" in request["json"]["description"]


TEXTS = (
    st.text(st.characters(codec="utf-8"), max_size=10)
    | st.text(" \n\t#:-'\"\\|>?,[{a1.", max_size=10)
    | st.sampled_from(["<<", "null", "1.10", "true", "---\n...\n", "a\r\n", "k" * 200])
)
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(-1e300, 1e300) | TEXTS,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(TEXTS, inner, max_size=3),
    max_leaves=6,
)


@settings(derandomize=True, database=None, deadline=None, max_examples=150)
@given(text=TEXTS, value=VALUES)
def test_dump_keeps_the_digest(text, value):
    data = data_with(http=[{"request": "GET /", "json": value, "body_contains": text}])
    plan = plan_from_data({**data, "title": text, "files": {"a.py": text}})
    assert parse_plan(dump_plan(plan), "p").digest == plan.digest
