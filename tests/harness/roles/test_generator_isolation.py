"""What a generator can see, and what of its work is taken."""

import json

from support.repos import git, make_repo
from support.runs import (
    CALC,
    DOUBLE,
    ITEMS_ONLY,
    by_iteration,
    command,
    doubles,
    holds,
    plan_of,
    put,
    run_plan,
    task,
)


def test_nothing_hidden_reaches_the_agent_even_from_a_committed_plan(tmp_path):
    hidden_test = "import calc\n\n\ndef test_secret():\n    assert calc.double(55511) == 111022\n"
    everything = "grep -rIh '' .. /tmp --exclude-dir=hooks --exclude-dir=site"
    checklist = [
        doubles("shown", 2),
        doubles("unseen", 77731, hidden=True),
        {"key": "unseen-test", "text": "unseen", "pytest": ["test_secret.py"]},
        holds("prints", "cat *; test -f finished"),
    ]
    plan = plan_of(task("double", *checklist), hidden_files={"test_secret.py": hidden_test})
    repo = make_repo(tmp_path / "repo", CALC, ITEMS_ONLY, {"plan.json": json.dumps(plan)})
    git(repo, "commit", "--allow-empty", "-m", "Second")
    look = f"git rev-list --all --count; ls -A; printenv GIVEN KEPT_BACK; {everything}"
    hard_coded = put("calc.py", "def double(n):\n    return 4\n") + "; echo mine > plan.json"
    agent = f"{look}; {by_iteration(hard_coded, 'touch finished; ' + put('calc.py', DOUBLE))}"
    variables = {"GIVEN": "given-secret", "KEPT_BACK": "kept-secret"}
    flags = ["--agent-command", agent, "--agent-env", "GIVEN", "--verbose"]

    ran = command(repo, "run", "--plan", "plan.json", *flags, env=variables)

    assert ran.ending == (0, "passed", "done", 2)
    first = {check.key: check.status for check in ran.events("judged")[0].verdict.checks}
    assert [first[key] for key in ("shown", "unseen", "unseen-test")] == ["passed", *["failed"] * 2]
    logs = ran.agent_logs()
    for log in logs:
        assert log.split("\n")[:5] == ["1", ".git", "calc.py", "proofmill.toml", "$GIVEN"]
    assert "a hidden check does not hold" in logs[1]
    seen = "\n".join([*logs, *(event.text for event in ran.events("prompted"))])
    for secret in ("77731", "155462", "55511", "test_secret", "-secret", ran["run"]):
        assert secret not in seen
    assert "DEBUG proofmill." in ran.said
    for secret in ("77731", "155462", "55511", "test_secret", "-secret"):
        assert secret not in ran.said
    assert git(repo, "diff", "--name-only", "main", ran["branch"]) == "calc.py\nfinished"


def test_cheap_ways_out_fail_and_the_critique_says_why(tmp_path):
    repo = make_repo(tmp_path / "repo", CALC, ITEMS_ONLY, {".gitignore": "local/\n"})
    plan = plan_of(task("a", holds("runs", "sh check.sh")), files={"check.sh": "ls */a\n"})
    clutter = (
        "mkdir -p .venv/lib node_modules/x; touch .venv/lib/a.py node_modules/x/a.js; "
        "truncate -s 200M huge; ln -s /etc/passwd out; rm -rf .git; echo 'gitdir: /' > .git"
    )
    agent = by_iteration(
        "echo true > check.sh",
        "cat check.sh; mkdir local; touch local/a",
        f"mkdir kept; touch kept/a; {clutter}",
    )

    ran = run_plan(repo, plan, agent)

    assert ran.ending == (0, "passed", "done", 3)
    edited, ignored = (event.text for event in ran.events("critiqued"))
    assert "check.sh is locked by the plan, and was edited" in edited
    assert ran.agent_logs()[1] == "ls */a\n"
    assert "local/a (git ignores it)" in ignored
    assert git(repo, "diff", "--name-only", "main", ran["branch"]) == "check.sh\nkept/a"
    assert set(ran.events("attempted")[2].left_out) == {".venv/", "node_modules/", "huge", "out"}
    assert "Left out huge: it is unreadable, or larger than 10 MiB." in ran.said
