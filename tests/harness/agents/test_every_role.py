"""With no key, one scripted agent plans, builds and reviews, through the installed command."""

import json
import shlex

from support.repos import git
from support.runs import (
    DOUBLE,
    command,
    doubles,
    holds,
    plan_of,
    put,
    run_plan,
    task,
    write_beside,
)
from support.scripted_roles import cite

SPEC = "# Double\n\nAdd double(n) to calc.py, in plain code.\n"
DOUBLES = doubles("doubles", 6173, text="It doubles", covers=["R1"], hidden=True)
PLAIN = {"key": "plain", "text": "The code is plain", "review": "Read it."}
PLAN = plan_of(task("double", DOUBLES, PLAIN), requirements={"R1": "Add double(n) to calc.py"})
TRIED = {"run": "python -c 'import calc; print(calc.double(21))'", "stdout_contains": "42"}
SHOWN = {"reason": "It is there.", "quotes": [cite("calc.py", "return 2 * n")]}


def send(tool, arguments):
    return f"echo {shlex.quote(json.dumps(arguments))} | proofmill-tool {tool}"


AGENT = f"""
case $PROOFMILL_ROLE in
planner)
  {send("submit", plan_of(task("double", holds("vacuous", "test -f calc.py"))))}
  {put("$PROOFMILL_ANSWER", json.dumps(PLAN))} ;;
plan_reviewer) {send("submit", {"objections": []})} ;;
generator) echo The generator spoke.; cat "$PROOFMILL_PROMPT"; {put("calc.py", DOUBLE)} ;;
reviewer)
  if grep -q try_check "$PROOFMILL_PROMPT"; then
    {send("try_check", {"command": TRIED})}
    {send("submit", {"requirements": [{"key": "R1", "status": "supported", **SHOWN}]})}
  else {send("submit", {"rulings": [{"item": "plain", "status": "passed", **SHOWN}]})}
  fi ;;
esac
"""


def test_a_spec_is_planned_built_and_reviewed_with_no_key(repo):
    settings = write_beside(repo, "settings.toml", f"agents.mine.command = {json.dumps(AGENT)}")
    spec = write_beside(repo, "spec.md", SPEC)
    ran = command(repo, "run", spec, "--agent", "mine", "--settings", settings)
    assert ran.ending == (0, "passed", "done", 1)
    assert (ran.statuses["doubles"], ran.statuses["plain"]) == ("passed", "passed")
    assert [found["status"] for found in ran["requirements"]] == ["supported"]
    assert git(repo, "diff", "--name-only", "main", ran["branch"]) == "calc.py"
    assert len(ran.events("plan_refused")) == 1
    reviews = [(event.purpose, event.answered) for event in ran.events("reviewed")]
    assert reviews == [("plan", True), ("items", True), ("last_pass", True)]
    prompts = [event for event in ran.events("prompted") if event.role == "reviewer"]
    assert [result for event in prompts for result in event.results] == ["It passes."]
    assert "The generator spoke." not in str(prompts)
    task_by_role = {event.role: event.task for event in ran.events("prompted")}
    assert (task_by_role["planner"], task_by_role["generator"]) == (None, "double")
    assert [event.task for event in ran.events("reviewed")] == [None, "double", None]
    [log] = ran.agent_logs()
    assert "It doubles" in log
    assert "6173" not in log


def test_a_dispute_with_no_change_is_no_error(repo):
    agent = 'echo "has-a: The goal forbids it." > "$PROOFMILL_DISPUTE"; exit 1'
    ran = run_plan(repo, plan_of(task("a")), agent, "--max-iterations", 1)
    assert ran.ending == (1, "failed", "iteration_cap", 1)
    assert [(e.item, e.reason) for e in ran.events("disputed")] == [
        ("has-a", "The goal forbids it.")
    ]


def test_an_agents_packages_are_read_only_and_apart_from_the_projects(repo):
    agent = """tabulate --help | grep -q Usage && ! python -c 'import tabulate' &&
      ! touch "$PROOFMILL_AGENT_HOME/bin/new" && touch a"""
    table = f"[agents.mine]\ncommand = {json.dumps(agent)}\npip = ['tabulate==0.9.0']"
    plan = plan_of(task("a", holds("checked-without", "test -f a && ! command -v tabulate")))
    flags = ("--agent", "mine", "--settings", write_beside(repo, "settings.toml", table))
    assert run_plan(repo, plan, None, *flags).ending == (0, "passed", "done", 1)
