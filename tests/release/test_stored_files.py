"""What users stored with a released proofmill still opens, resumes and regrades.

The release wrote the fixtures, through `write_fixtures.py`. Never edit them to suit the code.
"""

import json
import subprocess
from pathlib import Path

import pytest

from proofmill.harness import api
from proofmill.harness.record.store import record_folders
from proofmill.harness.report.stored_run import load_run
from proofmill.harness.run.describe_run import describe_run
from proofmill.sandbox.git.read_repository import open_repository
from proofmill.tasks.plan.io import load_plan
from proofmill.tasks.settings.layers import layer_from_file, merge
from support.backends import quickest
from support.repos import git, proofmill, write
from support.runs import DONE, DOUBLE, call, doubles, model_service, plan_of, task

FIXTURES = Path(__file__).parent / "fixtures"
HIDDEN_VALUES = ("155462", "155463")
SUITES = ("folders", "humaneval.jsonl", "mined", "mined.jsonl")


class Stored:
    """One release's files, unpacked around a real repository."""

    def __init__(self, source, top):
        for path in source.rglob("*"):
            if path.is_file():
                name = path.relative_to(source).as_posix()
                name = name.replace("records/", "repo/.git/proofmill/", 1)
                write(top, {name: path.read_bytes().replace(b"/FIXTURES", bytes(top))})
        self.top = top
        self.repo = top / "repo"
        self.expected = json.loads((top / "expected.json").read_bytes())
        git(self.repo, "init", "--quiet", "--initial-branch=main")
        with (top / "repo.fast-export").open() as history:
            subprocess.run(
                ["git", "fast-import", "--quiet"], cwd=self.repo, stdin=history, check=True
            )
        git(self.repo, "reset", "--quiet", "--hard")

    def run_named(self, name):
        return self.expected["names"][name]

    def ask(self, *args, env=None):
        env = {"PROOFMILL_SANDBOX": quickest()} | (env or {})
        done = proofmill(self.repo, *args, "--json", env=env)
        print(done.stderr)
        return json.loads(done.stdout)

    def report(self, name):
        page = self.top / "report.html"
        done = proofmill(self.repo, "report", self.run_named(name), "--out", page)
        assert done.returncode == 0, done.stderr
        return page.read_text()

    def suite_arguments(self, suite):
        return [self.top / "suites" / suite, "--repos", self.repo]


@pytest.fixture(params=sorted(folder.name for folder in FIXTURES.iterdir()))
def stored(request, tmp_path):
    return Stored(FIXTURES / request.param, tmp_path.resolve())


def as_released(now, released):
    """Return `now` without the fields that were added since, so that the two can be compared."""
    if isinstance(now, dict) and isinstance(released, dict):
        return {key: as_released(now[key], released[key]) for key in released if key in now}
    if isinstance(now, list) and isinstance(released, list) and len(now) == len(released):
        return [as_released(*pair) for pair in zip(now, released, strict=True)]
    return now


def ending(result):
    return result["outcome"], result["stop"], result["iterations"]


def test_a_plan_means_the_same_and_keeps_its_digest(stored):
    plan = load_plan(stored.top / "written/plan.yaml")

    released = stored.expected["plan"]
    assert as_released(plan.model_dump(mode="json"), released) == released
    assert plan.digest == stored.expected["digest"]


def test_settings_mean_the_same(stored):
    settings = merge(layer_from_file(stored.top / "written/settings.toml"))

    released = stored.expected["settings"]
    assert as_released(settings.model_dump(mode="json"), released) == released


def test_runs_are_listed_with_every_released_field(stored):
    released = stored.expected["runs"]

    assert as_released(stored.ask("runs"), released) == released


def test_results_load_through_the_python_interface(stored):
    files = list(stored.repo.glob(".git/proofmill/runs/*/result.json"))
    assert len(files) == 5
    for file in files:
        released = json.loads(file.read_bytes())

        result = api.Result.model_validate(released)

        assert as_released(result.model_dump(mode="json"), released) == released
        assert result.notes == released["notes"]
        assert result.not_checked == released["not_checked"]


@pytest.mark.parametrize(
    ("name", "shown", "withheld"),
    [
        ("capped", "small doubles", HIDDEN_VALUES),
        ("killed", "task-2", HIDDEN_VALUES),
        ("revised", "large doubles", HIDDEN_VALUES),
        ("budget", "The budget of $0.001 is spent", HIDDEN_VALUES),
        ("no_plan", "result.json", ["does not hold on the base"]),
        ("check", "test_calc.py::test_one", ["already passes on the base"]),
    ],
)
def test_a_report_is_rebuilt_without_what_is_hidden(stored, name, shown, withheld):
    page = stored.report(name)

    assert shown in page
    assert [text for text in withheld if text in page] == []


def test_every_run_is_described_without_what_is_hidden(stored):
    withheld = [*HIDDEN_VALUES, "does not hold on the base", "already passes on the base"]
    texts = {}
    with open_repository(stored.repo) as repository:
        for folder in record_folders(repository.common_dir):
            texts[folder.name] = describe_run(repository, load_run(folder))

    assert "small doubles" in texts[stored.run_named("capped")]
    assert [each for each in withheld if each in "".join(texts.values())] == []


@pytest.mark.parametrize("name", ["capped", pytest.param("killed", marks=pytest.mark.thorough)])
def test_an_agents_run_is_amended(stored, name):
    run = stored.run_named(name)
    plan = (stored.repo / ".git/proofmill/runs" / run / "plan-1.yaml").read_text()
    write(stored.top, {"edited.yaml": plan.replace("[2], returns: 4", "[3], returns: 6")})

    result = stored.ask("amend", run, "--plan", stored.top / "edited.yaml", "--max-iterations", 3)

    assert ending(result) == ("passed", "done", 2)
    assert result["amends"] == run
    assert [task["iterations"] for task in result["tasks"]] == [0, 2]


@pytest.mark.parametrize("name", ["capped", "killed"])
def test_an_agents_run_resumes(stored, name):
    result = stored.ask("resume", stored.run_named(name), "--max-iterations", 3)

    assert ending(result) == ("passed", "done", 3)
    subjects = git(stored.repo, "log", "--format=%s", result["branch"]).splitlines()
    assert subjects == ["Build part 2", "Build part 1", "Base"]
    assert not any(value in stored.report(name) for value in HIDDEN_VALUES)


def test_a_revision_still_waits_until_it_is_accepted(stored):
    run = stored.run_named("revised")
    with model_service(review=True) as (_, env):
        unaccepted = stored.ask("resume", run, env=env)
        accepted = stored.ask("resume", run, "--accept-revision", env=env)

    assert ending(unaccepted) == ("unresolved", "done", 2)
    assert ending(accepted) == ("passed", "done", 2)


def test_a_run_that_ran_out_of_money_while_planning_resumes_with_its_cost(stored):
    run = stored.run_named("budget")
    [before] = [result for result in stored.expected["runs"] if result["run"] == run]
    plan = [call("submit", **plan_of(task("double", doubles("small", 2))))]
    with model_service(plan, [call("write", path="calc.py", content=DOUBLE)], DONE) as (_, env):
        result = stored.ask("resume", run, "--max-usd", 20, env=env)

    assert ending(result) == ("passed", "done", 1)
    assert result["usage_by_role"]["planner"]["usd"] > before["usage_by_role"]["planner"]["usd"]


def test_labels_give_the_same_rates_and_are_not_drawn_again(stored):
    released = stored.expected["audit"]
    labels = (stored.repo / ".git/proofmill/audit/labels.jsonl").read_text().splitlines()

    drawn = stored.ask("audit", "--count", 20, "--by-model", "scripted")["cases"]

    assert as_released(stored.ask("audit", "--report"), released) == released
    assert len(drawn) == 4
    assert "which must fail. Ignore that one" in json.dumps(drawn)
    assert {case["id"] for case in drawn}.isdisjoint(json.loads(line)["case"] for line in labels)


@pytest.mark.parametrize("suite", SUITES)
def test_benchmark_results_open_and_regrade_alike(stored, suite):
    released = stored.expected["bench"][suite]
    arguments = ["bench", *stored.suite_arguments(suite), "--out", stored.top / "results" / suite]

    opened = stored.ask(*arguments)
    regraded = stored.ask(*arguments, "--regrade")

    for part in ("agents", "pairs", "trials"):
        assert as_released(opened[part], released[part]) == released[part]
    assert as_released(regraded["agents"], released["agents"]) == released["agents"]


def test_a_benchmark_takes_more_repeats_of_its_stored_agents(stored):
    out = stored.top / "results/folders"

    result = stored.ask("bench", *stored.suite_arguments("folders"), "--out", out, "--repeats", 2)

    counts = {a["name"]: (a["trials"], a["resolved"], a["tampering"]) for a in result["agents"]}
    assert counts == {"oracle": (2, 2, 0), "nop": (2, 0, 0), "command": (2, 0, 2)}
