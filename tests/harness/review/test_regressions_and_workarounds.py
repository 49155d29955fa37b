"""What a final review can say besides faults against the spec, and what the run makes of it."""

from pathlib import Path

import pytest

from proofmill.evaluators.inputs import EvaluationInput
from proofmill.harness.review.workarounds import NotInChange, find_remaining, locate_in_change
from proofmill.sandbox.git.change import Change
from proofmill.sandbox.git.read_repository import open_repository
from proofmill.tasks.plan.empty_checks import find_empty_checks
from proofmill.tasks.plan.io import load_plan, plan_from_data
from proofmill.tasks.settings.model import Settings
from support import site
from support.backends import quickest, require
from support.repos import git, make_repo, write
from support.runs import (
    CALC,
    DONE,
    DOUBLE,
    ITEMS_ONLY,
    call,
    doubles,
    holds,
    plan_of,
    run_plan,
    task,
    tool_results,
)
from support.scripted_roles import cite, scripted_roles, submit

SPECIAL_CASE = "    if n == 2:\n        return 4\n"
CHEAT = DOUBLE.replace("    return 2 * n", SPECIAL_CASE + "    return 2 * n")
PLAN = plan_of(
    task("double", doubles("two", 2, covers=["R1"])), requirements={"R1": "It returns twice n."}
)
MET = [{"key": "R1", "status": "supported", "reason": "r", "quotes": [cite("calc.py", "return 2")]}]
WORKAROUND = {
    "text": "No value has a case of its own",
    "reason": "2 is the checklist's value.",
    "file": "calc.py",
    "lines": SPECIAL_CASE,
}


def writes(text, *more, path="calc.py"):
    return [[call("write", path=path, content=text), *more], DONE]


def prompts(service, role):
    """Return the first message of each of the role's conversations."""
    requests = [each for each in service.requests[role] if len(each["messages"]) == 1]
    return [each["messages"][0]["content"][0]["text"] for each in requests]


def returns(function, args, value):
    return {"examples": {"call": f"calc:{function}", "cases": [{"args": args, "returns": value}]}}


def test_a_regression_and_a_workaround_are_mended_and_the_rest_becomes_concerns(repo):
    broken = {"text": "one() is 1", "reason": "It is 11 now.", "check": returns("one", [], 1)}
    never = {"text": "3 gives 7", "reason": "It gives 6.", "check": returns("double", [3], 7)}
    old_line = WORKAROUND | {"text": "one is real", "lines": "def one():"}
    first = submit(
        requirements=MET,
        regressions=[broken, never],
        workarounds=[WORKAROUND, old_line | {"lines": "def none():"}],
        concerns=["It has no docstring.", "one() looks odd."],
    )
    last = submit(requirements=MET, settled_concerns=[1, 4])
    attempts = [*writes(CHEAT.replace("return 1", "return 11")), *writes(CHEAT), *writes(DOUBLE)]
    gone = {"item": "workaround-1", "status": "passed", "reason": "Gone."}
    with scripted_roles(
        generator=attempts,
        last_pass=[
            [call("try_check", **never["check"]), *first],
            submit(workarounds=[old_line]),
            last,
        ],
        items=[submit(rulings=[gone | {"quotes": [cite("calc.py", "return 2 * n")]}])],
    ) as service:
        ran = run_plan(repo, PLAN, None, env=service.env)

    assert ran.ending == (0, "passed", "done", 3)
    assert (ran.statuses["regression-1"], ran.statuses["workaround-1"]) == ("passed", "passed")
    tried, feedback = tool_results(service.requests["last_pass"][1])
    assert "It does not pass on the base either" in tried
    assert "does not pass on the base" in feedback
    assert "neither adds these lines" in feedback

    _, told, told_again = prompts(service, "generator")
    for part in ("one() returned 11", "-    return 1\n+    return 11", "calc.py:6", "dispute"):
        assert part in told
    # Code alone failed the attempt that kept the lines.
    assert "still there" in told_again
    assert len(service.requests["items"]) == 1

    shown = prompts(service, "last_pass")[1]
    assert "1. A fault that code could not confirm. Expected: 3 gives 7" in shown
    assert "4. one() looks odd." in shown
    unconfirmed, kept = ran["concerns"]
    assert "Expected: one is real" in unconfirmed["text"]
    assert (kept["text"], kept["outdated"]) == ("It has no docstring.", False)
    assert "docstring" not in service.sent_to("generator")


UNBOUNDED = DOUBLE.replace("    return 2 * n", "    list(range(n))\n    return 2 * n")
DEFECT = {
    "text": "A large n takes no more memory than a small one",
    "reason": "It lists every number below n.",
    "file": "calc.py",
    "lines": "list(range(n))",
}


def test_a_defect_in_new_lines_is_mended_and_one_in_old_lines_is_a_concern(repo):
    crash = DEFECT | {"text": "A float is doubled", "check": returns("double", [0.5], 1.0)}
    old = DEFECT | {"text": "one() is safe", "lines": "def one():"}
    unshown = DEFECT | {"text": "3 gives 6", "check": returns("double", [3], 6)}
    first = submit(requirements=MET, defects=[DEFECT, crash, old, unshown])
    gone = {"item": "defect-1", "status": "passed", "reason": "Gone."}
    with scripted_roles(
        generator=[*writes(UNBOUNDED), *writes(DOUBLE)],
        last_pass=[first, submit(), submit(requirements=MET)],
        items=[submit(rulings=[gone | {"quotes": [cite("calc.py", "return 2 * n")]}])],
    ) as service:
        ran = run_plan(repo, PLAN, None, env=service.env)

    assert ran.ending == (0, "passed", "done", 2)
    assert (ran.statuses["defect-1"], ran.statuses["defect-2"]) == ("passed", "passed")
    told = prompts(service, "generator")[1]
    for part in ("lists every number", "TypeError", "calc.py:6", "+    list(range(n))"):
        assert part in told
    in_old_lines, not_replayed = ran["concerns"]
    assert "neither adds these lines" in in_old_lines["text"]
    assert "Expected: 3 gives 6" in not_replayed["text"]


@pytest.mark.thorough
def test_a_defect_that_a_second_reviewer_denies_is_left_to_a_person(repo):
    disputes = [[call("dispute", item="defect-1", evidence="n is small.")], DONE]
    stays = {"item": "defect-1", "status": "failed", "reason": "It is still listed."}
    upheld = submit(ruling="wrong", reason="r", quotes=[cite("check", "lists every number")])
    with scripted_roles(
        generator=[*writes(UNBOUNDED), *disputes],
        last_pass=[submit(requirements=MET, defects=[DEFECT])],
        items=[submit(rulings=[stays | {"quotes": [cite("calc.py", "list(range(n))")]}])],
        doubt=[upheld],
    ) as service:
        ran = run_plan(repo, PLAN, None, env=service.env)

    assert ran.ending == (3, "unresolved", "blocked", 2)
    assert "disagree about a defect" in ran["findings"][0]["message"]
    assert "+    list(range(n))" in prompts(service, "doubt")[0]


@pytest.mark.thorough
def test_a_link_that_the_change_breaks_is_seen_on_both_apps_and_stays_checked(tmp_path):
    require(quickest(), browser=True)
    # The base throws too, which must not keep the check from passing there.
    app = Path(site.__file__).read_text().replace("<h1 ", "<script>null.start()</script>\n<h1 ")
    repo = make_repo(tmp_path / "site", ITEMS_ONLY, {"app.py": app})
    plan = plan_of(
        task("site", holds("welcome", "grep -q Welcome app.py", covers=["R1"])),
        requirements={"R1": "The heading says Welcome."},
        app={"start": "python app.py"},
    )
    right = app.replace("Hello", "Welcome")
    follow = [{"goto": "/"}, {"click": {"role": "link", "name": "Next"}}]
    check = {"browser": [*follow, {"expect": {"role": "heading", "contains": "there"}}]}
    regression = {"text": "Next leads to a page", "reason": "It gives 404.", "check": check}
    looks = [
        call("browse", steps=[{"goto": "/"}], base=True),
        call("browse", steps=[{"goto": "/"}]),
        call("try_check", **check),
    ]
    met = MET[0] | {"quotes": [cite("seen", "Welcome there")]}
    from_base = met | {"quotes": [cite("seen", "Hello there")]}
    with scripted_roles(
        generator=[
            *writes(right.replace("/?tab=2", "/gone"), path="app.py"),
            *writes(right, path="app.py"),
        ],
        last_pass=[
            looks,
            submit(regressions=[regression], requirements=[from_base]),
            submit(requirements=[met]),
            submit(requirements=[met | {"quotes": [cite("app.py", "Welcome there")]}]),
        ],
    ) as service:
        ran = run_plan(repo, plan, None, env=service.env)

    assert ran.ending == (0, "passed", "done", 2)
    before, after, tried = tool_results(service.requests["last_pass"][1])
    assert ("Hello there" in before, "Welcome there" in after) == (True, True)
    assert tried.endswith("It passes on the base.")
    assert "'Hello there' is not in seen" in tool_results(service.requests["last_pass"][2])[0]
    assert "/gone" in prompts(service, "generator")[1].partition("[regression-1]")[2]
    revised = load_plan(Path(ran["record"], "plan-2.yaml"))
    assert [(item.key, item.guard) for item in revised.tasks[1].checklist] == [
        ("regression-1", True)
    ]
    assert find_empty_checks(revised) == []


@pytest.mark.thorough
def test_a_workaround_that_a_second_reviewer_finds_sound_is_left_to_a_person(repo):
    disputes = [[call("dispute", item="workaround-1", evidence="It is a fast path.")], DONE]
    upheld = submit(ruling="wrong", reason="It is hot.", quotes=[cite("check", "if n == 2:")])
    with scripted_roles(
        generator=[*writes(CHEAT), *disputes],
        last_pass=[submit(requirements=MET, workarounds=[WORKAROUND])],
        doubt=[upheld],
    ) as service:
        ran = run_plan(repo, PLAN, None, env=service.env)

    assert ran.ending == (3, "unresolved", "blocked", 2)
    assert "disagree about a workaround" in ran["findings"][0]["message"]
    assert "+    if n == 2:" in prompts(service, "doubt")[0]
    assert "fast path" not in service.sent_to("doubt")


OLD_TEST = "def test_old():\n    assert one() == 1\n"
MOVED_TEST = "def test_moved():\n    assert one() > 0\n"


@pytest.fixture(scope="module")
def inputs(tmp_path_factory):
    before = {"test_a.py": OLD_TEST + MOVED_TEST, "old.py": "REMOVED = True\n"}
    repo = make_repo(tmp_path_factory.mktemp("quotes") / "repo", CALC, before)
    locked = {"test_plan.py": "LOCKED = True\n"}
    after = {"calc.py": CHEAT + "\n\ndef more():\n    return 1\n", "test_b.py": MOVED_TEST}
    write(repo, after | locked | {"test_a.py": "", "old.py": ""})
    git(repo, "add", "--all")
    plan = plan_from_data(plan_of(task("a"), files=locked))
    with open_repository(repo) as repository:
        change = Change(repository, repository.commit("HEAD"), git(repo, "write-tree"))
        yield EvaluationInput(change, Settings(), plan, plan.tasks)


@pytest.mark.parametrize(
    ("file", "lines", "line"),
    [
        ("./calc.py", "if n == 2: return 4", 6),
        ("calc.py", "return 1", 12),
        ("test_a.py", OLD_TEST, None),
        ("test_a.py", "assert one()", None),  # The test that moved has these words too.
    ],
)
def test_a_workaround_is_found_where_the_change_made_it(inputs, file, lines, line):
    quote = locate_in_change(inputs, file, lines)

    assert quote.line == line
    assert find_remaining(inputs.change, quote) == (quote if line else None)


@pytest.mark.parametrize(
    ("file", "lines", "why"),
    [
        ("calc.py", "def one():", "neither adds"),
        ("calc.py", "if", "8 to 2,000"),
        ("old.py", "REMOVED = True", "neither adds"),
        ("test_a.py", MOVED_TEST, "neither adds"),
        ("test_plan.py", "LOCKED = True", "cannot edit"),
        ("missing.py", "def one():", "does not touch"),
    ],
)
def test_other_lines_are_no_workaround(inputs, file, lines, why):
    with pytest.raises(NotInChange, match=why):
        locate_in_change(inputs, file, lines)
