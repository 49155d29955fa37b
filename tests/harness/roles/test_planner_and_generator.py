"""The planner and the built-in generator, through the real SDK."""

import json

import pytest

from proofmill.harness.roles.planner import MAX_SUBMISSIONS
from proofmill.tasks.plan.io import load_plan
from support.fake_anthropic import HttpFault
from support.repos import git, make_repo
from support.runs import (
    CALC,
    DONE,
    DOUBLE,
    ITEMS_ONLY,
    call,
    command,
    holds,
    model_service,
    plan_of,
    run_plan,
    task,
    tool_results,
    write_beside,
)


@pytest.fixture
def repo(tmp_path):
    return make_repo(tmp_path / "repo", CALC, ITEMS_ONLY, {"AGENTS.md": "Spell it colour.\n"})


@pytest.fixture
def spec(repo):
    return write_beside(repo, "spec.md", "# Doubling\n\nOnly the planner reads this.\n")


def test_a_spec_is_planned_and_built_in_conversations_that_share_nothing(repo, spec):
    def item(key, n, **more):
        return holds(key, f"python -c 'import calc; assert calc.double({n}) == {2 * n}'", **more)

    plan = plan_of(task("double", item("shown", 2), item("unseen", 77731, hidden=True)))
    hard_coded = DOUBLE.replace("2 * n", "4")
    answers = [
        [call("list"), call("view", path="calc.py"), call("search", text="RETURN")],
        [call("submit", **plan_of(task("double", holds("idle", "true"))))],
        [call("submit", **plan)],
        [
            call("shell", command="echo out; echo err >&2; exit 3"),
            call("write", path="calc.py", content=hard_coded),
            call("edit", path="calc.py", old="return", new="yield"),
            call("view", path="calc.py", start=5),
            call("view", path="missing.py"),
            call("run_checks"),
        ],
        [{"type": "text", "text": "Trust me."}],
        [call("edit", path="calc.py", old="return 4", new="return 2 * n")],
        DONE,
    ]
    with model_service(*answers) as (server, env):
        ran = command(repo, "run", spec, env=env)

    assert ran.ending == (0, "passed", "done", 2)
    assert git(repo, "show", f"{ran['branch']}:calc.py") == DOUBLE.strip()
    requests = server.requests
    assert tool_results(requests[1]) == [
        "AGENTS.md\ncalc.py\nproofmill.toml",
        "1\tdef one():\n2\t    return 1",
        "calc.py:2:     return 1",
    ]
    assert "The item idle already passes on the base" in tool_results(requests[2])[0]
    *edits, checked = tool_results(requests[4])
    assert edits == [
        "out\nerr\n[The command exited with status 3.]",
        "Wrote calc.py.",
        "`old` occurs 2 times in calc.py, not once. Add the lines around it.",
        "5\tdef double(n):\n6\t    return 4\n[The file has 6 lines.]",
        "missing.py is missing, a folder, or over 10 MiB.",
    ]
    assert checked.startswith("shown: passed")
    assert "unseen:" not in checked
    assert "run only once you have finished: unseen" in checked
    assert [len(request["messages"]) for request in requests] == [1, 3, 5, 1, 3, 1, 3]
    assert all("Spell it colour." in json.dumps(requests[n]) for n in (0, 3, 5))
    again = json.dumps(requests[5])
    assert "+    return 4" in again
    assert "[unseen] unseen holds" in again
    assert "Trust me" not in again
    for secret in ("77731", "Only the planner"):
        assert secret not in json.dumps(requests[3:])
    assert ran["usage"]["usd"] == pytest.approx(sum(e.usage.usd for e in ran.events("replied")))


@pytest.mark.thorough
def test_a_written_plan_is_built_and_the_generator_installs_what_it_declares(tmp_path):
    repo = make_repo(tmp_path / "repo")
    git(repo, "update-ref", "-d", "HEAD")
    plan = plan_of(task("greet", holds("greets", "python greet.py | grep hello")))
    out, spec = tmp_path / "out.yaml", write_beside(repo, "spec.md", "Greet.")
    answers = [
        [call("submit", **plan)],
        [
            call("write", path="greet.py", content='import six\n\nsix.print_("hello")\n'),
            call("write", path="requirements.txt", content="six\n"),
            call("shell", command="python greet.py"),
            call("install_dependencies"),
            call("shell", command="python greet.py"),
        ],
        DONE,
    ]
    with model_service(*answers) as (server, env):
        planned = command(repo, "plan", spec, "--out", out, env=env)
        assert (planned.code, git(repo, "for-each-ref")) == (0, "")
        assert load_plan(out).model_dump(exclude_unset=True) == plan
        ran = command(repo, "run", "--plan", out, env=env)

    assert ran.ending == (0, "passed", "done", 1)
    without, installed, with_it = tool_results(server.requests[-1])[2:]
    assert "No module named 'six'" in without
    assert installed.startswith("Installed: six 1.")
    assert with_it == "hello\n[The command exited with status 0.]"


def test_a_planner_is_told_each_fault_and_not_asked_forever(repo, spec):
    faulty = {
        "goal": {"version": 1, "tasks": [{"key": "a"}]},
        "has only guards": plan_of(task("a", holds("g", "true", guard=True))),
        "may hold only env": plan_of(task("a"), settings={"checks": {"ruff": {"enabled": False}}}),
        "The guard g does not hold": plan_of(
            task("a", holds("g", "false", guard=True), holds("new", "false"))
        ),
        "asserts nothing": plan_of(
            task("a", {"key": "t", "text": "t", "pytest": ["test_a.py::test_a"]}),
            files={"test_a.py": "def test_a():\n    assert True\n"},
        ),
    }
    assert len(faulty) == MAX_SUBMISSIONS
    with model_service(*([call("submit", **plan)] for plan in faulty.values())) as (server, env):
        ran = command(repo, "run", spec, env=env)

    assert (*ran.ending, ran["branch"]) == (3, "unresolved", "no_plan", 0, None)
    told = [*(tool_results(request)[0] for request in server.requests[1:]), ran["notes"][0]]
    for fault, message in zip(faulty, told, strict=True):
        assert fault in message


def test_every_hidden_test_module_needs_an_item_whatever_pytest_calls_one(tmp_path):
    config = {"pytest.ini": "[pytest]\npython_files = check_*.py\n"}
    repo = make_repo(tmp_path / "repo", CALC, ITEMS_ONLY, config)
    hidden = {"check_a.py": "def test_a():\n    assert f()\n", "helpers.py": "A = 1\n"}
    plans = [plan_of(task("a"), hidden_files=hidden), plan_of(task("a"))]
    with model_service(*([call("submit", **plan)] for plan in plans)) as (server, env):
        spec = write_beside(repo, "spec.md", "Make a.")
        planned = command(repo, "plan", spec, "--out", tmp_path / "out.yaml", env=env)

    assert planned.code == 0
    [feedback] = tool_results(server.requests[1])
    assert "No item names the tests in check_a.py" in feedback
    assert "helpers.py" not in feedback


def test_a_planner_cannot_retire_a_test_without_a_person(tmp_path):
    old_test = "from calc import one\n\n\ndef test_one():\n    assert one() == 1\n"
    settings = {"proofmill.toml": "checks.mypy.enabled = false\n"}
    repo = make_repo(tmp_path / "repo", CALC, settings, {"test_one.py": old_test})
    plan = plan_of(task("a"), retires=["test_one.py::test_one"])
    agent = "touch a; sed -i s/1/2/ calc.py test_one.py"
    with model_service([call("submit", **plan)]) as (_, env):
        spec = write_beside(repo, "spec.md", "One is two.")
        ran = command(repo, "run", spec, "--yes", "--agent-command", agent, env=env)

    assert ran.ending == (3, "unresolved", "done", 1)
    assert (ran.statuses["integrity"], ran["tasks"][0]["status"]) == ("unresolved", "unresolved")
    assert ran.events("checked")[-1].check.status == "unresolved"
    assert [finding["message"] for finding in ran["findings"]] == [
        "The planner retires test_one.py::test_one, and no person has confirmed that"
    ]
    assert "Proofmill-Outcome: unresolved" in git(repo, "log", "-1", ran["branch"])
    assert run_plan(repo, plan, agent).ending == (0, "passed", "done", 1)


@pytest.mark.thorough
def test_spending_and_paid_work_survive_a_spent_budget_and_a_service_error(repo):
    answers = [
        [call("write", path="a", content="dear " * 20_000)],
        [call("write", path="half", content="paid for")],
        HttpFault(402, "no credit"),
        [call("shell", command="mv half b")],
        DONE,
    ]
    plan = plan_of(task("a"), task("b"))
    with model_service(*answers) as (server, env):
        spent = run_plan(repo, plan, None, "--max-usd", 0.1, env=env)
        assert spent.ending == (3, "unresolved", "budget", 1)
        assert [task["status"] for task in spent["tasks"]] == ["passed", "not_run"]
        assert f"resume {spent['run']} --max-usd 1" in spent.said
        still = command(repo, "resume", spent["run"], env=env)
        assert (still.ending, len(server.requests)) == (spent.ending, 1)
        broken = command(repo, "resume", spent["run"], "--max-usd", 5, env=env)
        assert broken.ending == (4, "error", "error", 1)
        ran = command(repo, "resume", spent["run"], env=env)

    assert ran.ending == (0, "passed", "done", 2)
    assert git(repo, "show", f"{ran['branch']}:b") == "paid for"
    assert git(repo, "rev-parse", f"{ran['branch']}~") == spent["commit"]
    replies = ran.events("replied")
    assert len(replies) == 4
    assert ran["usage"]["usd"] == pytest.approx(sum(reply.usage.usd for reply in replies))
