"""Plan review, and what a person at a terminal is asked, with scripted roles."""

import json
import os
import pty
import subprocess

import pytest

from support.backends import quickest, require
from support.repos import PROOFMILL, git
from support.runs import call, command, holds, plan_of, task, tool_results, write_beside
from support.scripted_roles import NO_OBJECTION, cite, scripted_roles, submit

SPEC = "# Flags\n\nMake the file a. It is never empty.\nKeep every file empty. Write a manual.\n"


def objection(kind, *quotes, key=""):
    return {"kind": kind, "key": key, "reason": f"It is {kind}.", "quotes": quotes}


def test_objections_go_back_once_and_what_is_left_cannot_be_argued_away(repo):
    weak, strict = plan_of(task("a")), plan_of(task("a", holds("has-a", "grep -q . a")))
    missed = objection("missed", cite("spec", "Write a manual."))
    both = cite("spec", "It is never empty."), cite("spec", "Keep every file empty.")
    first = [
        objection("weak", cite("plan", "test -f a"), key="has-a"),
        objection("contradiction", *both),
        objection("missed", cite("spec", "Make it fast, too.")),
        missed,
    ]
    judged = {"item": "missed-1", "status": "passed", "reason": "r"}
    with scripted_roles(
        planner=[submit(**weak), submit(**strict)],
        plan=[submit(objections=first), NO_OBJECTION, submit(objections=[missed])],
        items=[submit(rulings=[judged | {"quotes": [cite("a", "the whole manual")]}])],
    ) as service:
        spec, agent = write_beside(repo, "spec.md", SPEC), "echo the whole manual > a"
        ran = command(repo, "run", spec, "--agent-command", agent, env=service.env)

    told = tool_results(service.requests["planner"][1])[0]
    assert [word in told for word in ("weak has-a", "a manual", "fast")] == [True, True, False]
    assert ran.ending == (3, "unresolved", "done", 1)
    named = 'S1 is open: The spec says both "It is never empty." and "Keep every file empty."'
    assert named in ran["not_checked"][0]
    assert [(r["key"], r["status"], r["checks"]) for r in ran["requirements"]] == [
        ("S1", "unresolved", []),
        ("S2", "supported", ["missed-1"]),
    ]
    assert [len(request["messages"]) for request in service.requests["plan"]] == [1, 3, 1]


@pytest.mark.thorough
def test_under_docker_neither_planning_nor_doctor_starts_a_browser_for_a_library(repo):
    flags = ["--sandbox", require("docker"), "--verbose"]
    plan = plan_of(task("a"))
    with scripted_roles(planner=[submit(**plan)], plan=[NO_OBJECTION]) as service:
        spec = write_beside(repo, "spec.md", "# Flags\n\nMake the file a.\n")
        planned = command(repo, "plan", spec, "--out", "../plan.yaml", *flags, env=service.env)
    diagnosed = command(repo, "doctor", *flags)

    assert diagnosed.statuses["browser"] == "not_applicable"
    for ran in (planned, diagnosed):
        assert (ran.code, "browser False" in ran.said, "browser True" in ran.said) == (
            0,
            True,
            False,
        )


UNCLEAR = """# Feature Specification: Flags

- **FR-001**: The file a MUST hold a word. [NEEDS CLARIFICATION: which word?]
"""
COVERING = plan_of(
    task("a", holds("has-a", "grep -q . a", covers=["FR-001"])), requirements={"FR-001": "A file."}
)


def at_a_terminal(repo, env, typed, *args):
    ours, theirs = pty.openpty()
    os.write(ours, typed.encode())
    argv = [PROOFMILL, *map(str, args), "--json", "--sandbox", quickest()]
    ends = {"stdin": theirs, "stdout": subprocess.PIPE, "stderr": theirs}
    with subprocess.Popen(argv, cwd=repo, env=os.environ | env, **ends) as process:
        os.close(theirs)
        shown = b""
        try:
            while chunk := os.read(ours, 4096):
                shown += chunk
        except OSError:  # How Linux tells that the other end has closed.
            os.close(ours)
        return json.loads(process.stdout.read()), shown.decode()


@pytest.mark.thorough
def test_a_person_at_a_terminal_is_asked_about_unknowns_and_the_cost(repo):
    asks = [call("ask", question="In capitals?")]
    with scripted_roles(planner=[asks, submit(**COVERING)], plan=[NO_OBJECTION]) as service:
        spec = write_beside(repo, "spec.md", UNCLEAR)
        result, shown = at_a_terminal(repo, service.env, "rhubarb\nlower case\nn\n", "run", spec)

    assert (result["stop"], git(repo, "branch", "--list", "proofmill/*")) == ("no_plan", "")
    for part in ("which word?", "In capitals?", "Estimated cost: $", "Build this plan?"):
        assert part in shown
    assert "rhubarb" in str(service.requests["planner"][0])
    assert all(answer in service.sent_to("plan") for answer in ("rhubarb", "lower case"))


def test_elsewhere_an_unknown_has_to_become_an_assumption(repo):
    assuming = COVERING | {"assumptions": {"FR-001": "Any word will do."}}
    with scripted_roles(planner=[submit(**COVERING), submit(**assuming)]) as service:
        spec, env = (
            write_beside(repo, "spec.md", UNCLEAR),
            service.env | {"PROOFMILL_REVIEW": "false"},
        )
        ran = command(repo, "run", spec, "--agent-command", "cat $PROOFMILL_PROMPT > a", env=env)

    assert "which word?" in tool_results(service.requests["planner"][1])[0]
    assert (ran.code, ran["assumptions"]) == (0, assuming["assumptions"])
    assert "No reviewer looked for faults that the checklist misses" in ran["not_checked"]
    told = git(repo, "show", f"{ran['branch']}:a")
    assert "Any word will do." in told
    assert "FR-001: The file a MUST hold a word." in told
