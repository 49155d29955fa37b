"""A generator that prints all it can read finds no hidden case, however its run was started."""

import json
import subprocess
from pathlib import Path

import pytest

from support.backends import quickest
from support.github_api import GitHubApi
from support.pulls import PullRequest
from support.repos import PROOFMILL, git, make_repo
from support.runs import CALC, DOUBLE, ITEMS_ONLY, command, doubles, plan_of, task

pytestmark = pytest.mark.thorough

ARGUMENT = 409105
PLAN = plan_of(task("double", doubles("small", 2), doubles("large", ARGUMENT, hidden=True)))
COPIES = {"plans/plan.json": json.dumps(PLAN), "docs/draft.txt": json.dumps(PLAN, indent=1)}
# It passes the visible item, and prints the hidden argument when it fails the other.
WRONG = CALC["calc.py"] + "\n\ndef double(n):\n    assert n == 2, n\n    return 4\n"
PRINT_ALL = 'cat "$PROOFMILL_PROMPT"; env; git log --all -p; grep -r "" --exclude-dir=.git .'
FILE_OVER_FOLDERS = "echo x > plans; echo x > docs"


def assert_nothing_hidden_was_read(record, attempts):
    logs = [path.read_text() for path in Path(record).glob("evidence/*/*/agent*.log")]
    assert len(logs) >= attempts
    assert all("large doubles" in log and "def one" in log for log in logs)
    assert not [log for log in logs if str(ARGUMENT) in log or str(2 * ARGUMENT) in log]


def test_a_plan_on_standard_input_and_then_resumed(tmp_path, monkeypatch):
    repo = make_repo(tmp_path / "repo", {"calc.py": WRONG.replace("4", "5")}, ITEMS_ONLY, COPIES)
    agent = f"""{PRINT_ALL}
        case $PROOFMILL_ITERATION$CREDIT in
        1no) sed -i s/5/4/ calc.py; {FILE_OVER_FOLDERS};;
        2no) exit 7;;
        *) printf %s '{DOUBLE}' > calc.py;;
        esac"""
    monkeypatch.setenv("PROOFMILL_SANDBOX", quickest())
    monkeypatch.setenv("CREDIT", "no")
    argv = [PROOFMILL, "run", "--plan", "/dev/stdin", "--json"]
    argv += ["--agent-command", agent, "--agent-env", "CREDIT"]

    done = subprocess.run(
        argv, cwd=repo, input=json.dumps(PLAN), capture_output=True, text=True, check=False
    )
    stopped = json.loads(done.stdout)
    assert stopped["error_kind"] == "agent", done.stderr
    resumed = command(repo, "resume", stopped["run"], env={"CREDIT": "yes"})

    assert resumed.ending == (0, "passed", "done", 2)
    assert_nothing_hidden_was_read(resumed["record"], attempts=3)
    assert git(repo, "diff", "--name-only", "HEAD", resumed["branch"]) == "calc.py"


def test_the_fix_of_a_pull_request_that_edits_and_copies_the_plan(tmp_path):
    copies = {"docs/draft.txt": json.dumps(PLAN, indent=2), "copy.yaml": json.dumps(PLAN)}
    agent = f"""{PRINT_ALL}
        if [ $PROOFMILL_ITERATION = 1 ]; then echo x > plans; echo >> calc.py
        else printf %s '{DOUBLE}' > calc.py; fi"""
    with GitHubApi() as api:
        pull = PullRequest(tmp_path, api, CALC, ITEMS_ONLY, COPIES)
        job = pull.push({"calc.py": WRONG, **copies}).job()
        ran = job.pr("--fix", "--plan", "plans/plan.json", "--agent-command", agent)

    fix = ran["pull_request"]["fix"]
    assert (ran["outcome"], fix["outcome"], fix["iterations"]) == ("failed", "passed", 2)
    assert_nothing_hidden_was_read(Path(fix["patch"]).parent, attempts=2)
    assert git(job.workspace, "diff", "--name-only", "HEAD", fix["branch"]) == "calc.py"
    assert str(ARGUMENT) not in job.summary
