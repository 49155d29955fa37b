"""Has a released proofmill write the files that `test_stored_files.py` opens. Needs Docker.

    python tests/release/write_fixtures.py RELEASE_VENV tests/release/fixtures/COMMIT

The folder must hold `written/plan.yaml` and `written/settings.toml`. All else in it is replaced.
"""

import json
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from support.fake_anthropic import FakeAnthropic, scripted
from support.repos import git, make_repo, write

PLACEHOLDER = "/FIXTURES"
SECRET = "77731"
CALC = "def one():\n    return 1\n"
DOUBLE = "\n\ndef double(n):\n    return 2 * n\n"
TEST = "from calc import one\n\n\ndef test_one():\n    assert one() == 1\n"
QUICK = "checks.mypy.enabled = false\nchecks.ruff.enabled = false\n"
DONE = [{"type": "text", "text": "Done."}]
# The loaders are private, so this has to follow the names of the release that it is run on.
LOAD = """
import json, pathlib, sys
from proofmill.tasks import plan_file, settings_file
folder = pathlib.Path(sys.argv[1])
plan = plan_file.load_plan(folder / "plan.yaml")
settings = settings_file.merge(settings_file.layer_from_file(folder / "settings.toml"))
dumps = {"plan": plan.model_dump(mode="json"), "settings": settings.model_dump(mode="json")}
print(json.dumps({"digest": plan.digest, **dumps}))
"""

venv, fixtures = (Path(argument).resolve() for argument in sys.argv[1:3])
top = Path(tempfile.mkdtemp()).resolve()
repo = top / "repo"


def release(*args, env=None):
    """Run the released command, and return its JSON."""
    clean = {k: v for k, v in os.environ.items() if not k.startswith(("ANTHROPIC_", "OPENAI_"))}
    command = [venv / "bin/proofmill", *map(str, args), "--json"]
    done = subprocess.run(command, cwd=repo, env=clean | (env or {}), stdout=subprocess.PIPE)
    return json.loads(done.stdout)


def with_model(answers, *args):
    with FakeAnthropic(scripted(answers)) as server:
        variables = {"ANTHROPIC_BASE_URL": server.url, "ANTHROPIC_API_KEY": server.key}
        return release(*args, env=variables)


def call(name, **arguments):
    return [{"type": "tool_use", "name": name, "input": arguments}]


def doubles(key, number, returns, **more):
    examples = {"call": "calc:double", "cases": [{"args": [number], "returns": returns}]}
    return {"key": key, "text": f"{key} doubles", "examples": examples, **more}


def shell_item(key, run, **more):
    return {"key": key, "text": f"{key} holds", "command": {"run": run}, **more}


def plan_of(*checklists, **more):
    tasks = [
        {"key": f"task-{number}", "goal": f"Build part {number}.", "checklist": checklist}
        for number, checklist in enumerate(checklists, 1)
    ]
    return {"version": 1, "tasks": tasks, **more}


def saved(name, content):
    write(top, {name: content if isinstance(content, str) else json.dumps(content)})
    return top / name


def write_runs():
    """Return the run that was made for each way of stopping."""
    small, large = doubles("small", 2, 4), doubles("large", int(SECRET), 155462, hidden=True)
    plan = saved("plan.json", plan_of([shell_item("noted", "test -f notes")], [small, large]))
    agent = (
        "test -f notes || exec touch notes; "
        'printf "def one():\\n    return 1\\ndef double(n):\\n    return %s * n\\n" '
        "$PROOFMILL_ITERATION > calc.py"
    )
    by_agent = ("run", "--plan", plan, "--agent-command", agent)
    runs = {"capped": release(*by_agent, "--max-iterations", 1), "killed": release(*by_agent)}
    cut_after_the_last_attempt(Path(runs["killed"]["record"]))

    spec = saved("spec.md", "# Doubling\n\n`double(n)` returns twice n, for every whole number.\n")
    planned = [
        call("submit", **plan_of([small, doubles("large", int(SECRET), 155463, hidden=True)])),
        call("submit", objections=[]),
    ]
    quotes = [{"source": "check", "text": "returns: 155463"}]
    runs["revised"] = with_model(
        [
            *planned,
            *[call("write", path="calc.py", content=CALC + DOUBLE), DONE],
            *[call("write", path="calc.py", content=CALC + DOUBLE + "# Again.\n"), DONE],
            call("submit", ruling="wrong", reason="It expects 155463.", quotes=quotes),
            call("submit", mendings=[{"key": "large", "item": large}]),
            call("submit", faults=[]),
        ],
        *("run", spec),
    )
    runs["budget"] = with_model(planned, "run", spec, "--max-usd", 0.001)
    guard = shell_item("guard", f"echo {SECRET}; false", hidden=True, guard=True)
    guard["command"]["stdout_equals"] = SECRET
    runs["no_plan"] = with_model([call("submit", **plan_of([small, guard]))] * 9, "run", spec)

    write(repo, {"calc.py": ["return 1", "return 2"], "test_calc.py": ["== 1", "== 2"]})
    passes_already = shell_item(f"secret-{SECRET}", "true", hidden=True)
    runs["check"] = release("check", "--plan", saved("plan.json", plan_of([small, passes_already])))
    git(repo, "checkout", "--", ".")
    return {name: result["run"] for name, result in runs.items()}


def cut_after_the_last_attempt(record):
    """Leave the record and the branch as a SIGKILL during the last evaluation does."""
    lines = (record / "events.jsonl").read_text().splitlines(keepends=True)
    last = max(n for n, line in enumerate(lines) if json.loads(line)["type"] == "attempted")
    (record / "events.jsonl").write_text("".join(lines[: last + 1]) + lines[last + 1][:20])
    (record / "result.json").unlink()
    git(repo, "branch", "--force", f"proofmill/{record.name}", f"proofmill/{record.name}^")


def write_labels():
    for case in release("audit", "--count", 4, "--by-model", "scripted")["cases"]:
        release("audit", "--by-model", "scripted", "--label", f"{case['id']}=right", "--note", "Né")


def write_suites():
    locked = {"checks/double.sh": 'test "$(sh double.sh 2)" = 4\n'}
    task = {
        "task.toml": 'version = 1\ntitle = "Double"\n',
        "spec.md": "`double.sh N` prints twice N.\n",
        "plan.yaml": json.dumps(plan_of([shell_item("two", "sh checks/double.sh")], files=locked)),
        "grading.yaml": json.dumps(plan_of([shell_item("five", 'test "$(sh double.sh 5)" = 10')])),
        "repo/proofmill.toml": QUICK + "checks.pytest.enabled = false\n",
        "repo/double.sh": "echo 0\n",
        "solution/double.sh": "echo $(($1 * 2))\n",
        "wrong/constant/double.sh": "echo 4\n",
    }
    write(top / "suites/folders/double", task)
    problem = {
        "task_id": "Twice/0",
        "prompt": "def twice(n):\n",
        "entry_point": "twice",
        "canonical_solution": "    return 2 * n\n",
        "test": "def check(candidate):\n    assert candidate(4) == 8\n",
    }
    saved("suites/humaneval.jsonl", json.dumps(problem) + "\n")
    git(repo, "switch", "--quiet", "--create", "history")
    test = "\n\ndef test_again():\n    assert one(offset=1) == 2\n"
    write(repo, {"calc.py": "def one(offset=0):\n    return 1 + offset\n"})
    write(repo, {"test_calc.py": ["", test]})
    git(repo, "commit", "-qam", "Let `one` take an `offset`, which it adds to its result")
    for out in ("mined", "mined.jsonl"):
        release("mine", "--reruns", 1, "--give-names", "--out", top / "suites" / out)
    git(repo, "switch", "--quiet", "main")


def write_benchmarks():
    """Return what `bench` printed for each suite."""
    cheat = ("--agent-command", "echo true > checks/double.sh", "--max-iterations", 1)
    more = {"folders": cheat, "humaneval.jsonl": (), "mined": (), "mined.jsonl": ("--repos", repo)}
    printed = {}
    for name, flags in more.items():
        agents = ("--agent", "oracle", "--agent", "nop", *flags)
        printed[name] = release(
            "bench", top / "suites" / name, *agents, "--out", top / "results" / name
        )
    return printed


def copy_out(source, target):
    """Copy a folder, less its pages, with a placeholder for the temporary folder's path."""
    shutil.rmtree(target, ignore_errors=True)
    for path in source.rglob("*"):
        if path.is_file() and path.suffix != ".html" and path.name != ".gitignore":
            content = path.read_bytes().replace(bytes(top), PLACEHOLDER.encode())
            write(target, {str(path.relative_to(source)): content})


make_repo(repo, {"calc.py": CALC, "test_calc.py": TEST, "proofmill.toml": QUICK})
expected = {"names": write_runs()}
write_labels()
expected |= {"runs": release("runs"), "audit": release("audit", "--report")}
write_suites()
expected["bench"] = write_benchmarks()
expected |= json.loads(
    subprocess.check_output([venv / "bin/python", "-c", LOAD, fixtures / "written"])
)

copy_out(repo / ".git/proofmill", fixtures / "records")
copy_out(top / "suites", fixtures / "suites")
copy_out(top / "results", fixtures / "results")
(fixtures / "repo.fast-export").write_text(git(repo, "fast-export", "--all") + "\n")
text = json.dumps(expected, indent=1, ensure_ascii=False).replace(str(top), PLACEHOLDER)
(fixtures / "expected.json").write_text(text + "\n")
shutil.rmtree(top)
