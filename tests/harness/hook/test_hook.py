"""The stop hook as an agent runs it."""

import json
import os
import shutil
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from proofmill.harness.hook import session_folders
from proofmill.harness.hook.locked_plan import read_lock, store_lock, unlock
from proofmill.harness.hook.session import load_session
from proofmill.harness.hook.start_tree import restore_start
from proofmill.sandbox.git.read_repository import open_repository
from proofmill.tasks.plan.io import dump_plan, plan_from_data
from support.hooks import AGENTS, run_hook, start, start_event, stop, stop_event
from support.live import processes_that_mention
from support.repos import git, make_repo, proofmill, write
from support.runs import CALC, DOUBLE, doubles, holds, plan_of, task

TESTS_ONLY = "".join(f"checks.{c}.enabled = false\n" for c in ("mypy", "ruff", "test-strength"))
TEST = "import calc\n\n\ndef test_one():\n    assert calc.one() == 1\n"
BREAK = {"calc.py": ["return 1", "return 2"]}
MEND = {"calc.py": ["return 2", "return 2 - 1"]}
NO_ENGINE = {"PROOFMILL_SANDBOX": "docker"}
thorough = pytest.mark.thorough


@pytest.fixture
def repo(tmp_path):
    return make_repo(tmp_path / "repo", CALC, {"test_calc.py": TEST, "proofmill.toml": TESTS_ONLY})


def records(repo):
    return list((repo / ".git/proofmill/runs").glob("*"))


def state_file(repo):
    [file] = (repo / ".git/proofmill/sessions").glob("*/state.json")
    return file


def lock(repo, *items, **fields):
    plan = plan_from_data(plan_of(task("double", *items), **fields))
    with open_repository(repo) as repository:
        return store_lock(repository, dump_plan(plan), read_lock(repository)).file


@pytest.mark.parametrize(
    "agent", ["claude", *(pytest.param(a, marks=thorough) for a in AGENTS[1:])]
)
def test_an_agent_that_breaks_a_test_is_sent_back_until_it_mends_it(repo, agent):
    def send(make):
        return run_hook(repo.parent, agent, make(agent, repo))

    assert send(start_event) == ({}, "")
    write(repo, BREAK)
    git(repo, "commit", "-qam", "A commit hides nothing")
    answer, _ = send(stop_event)
    if agent == "cursor":
        assert list(answer) == ["followup_message"]
    else:
        assert (list(answer), answer["decision"]) == (
            ["decision", "reason", "systemMessage"],
            "block",
        )
    assert "test_calc.py::test_one" in answer.get("reason", answer.get("followup_message"))

    write(repo, MEND)
    answer, errors = send(stop_event)
    assert set(answer) <= {"systemMessage"}
    assert "work passed" in answer.get("systemMessage", errors)
    assert send(stop_event) == ({}, "")
    assert len(records(repo)) == 2


@thorough
def test_the_persons_uncommitted_breakage_is_an_old_failure(repo):
    write(repo, {"test_wip.py": "def test_wip():\n    assert False\n"})
    objects = git(repo, "count-objects")
    start(repo)
    write(repo, {"calc.py": DOUBLE})
    answer = stop(repo)
    assert list(answer) == ["systemMessage"]
    assert "passed (1 test; 1 already failing at the start)" in answer["systemMessage"]
    assert git(repo, "count-objects") == objects
    assert git(repo, "status", "--porcelain") == "M calc.py\n?? test_wip.py"


@thorough
def test_a_stop_that_fires_twice_is_answered_once_and_an_unmended_fault_goes_to_the_person(repo):
    start(repo)
    write(repo, BREAK)
    with ThreadPoolExecutor() as pool:
        answers = list(pool.map(lambda _: stop(repo), range(2)))
    assert sorted(answer.get("decision", "") for answer in answers) == ["", "block"]
    assert {} in answers
    assert run_hook(repo, "copilot", stop_event("copilot", repo)) == ({}, "")

    for words in ("without mending", "Nothing has changed"):
        answer = stop(repo)
        assert list(answer) == ["systemMessage"]
        assert "FAILED" in answer["systemMessage"]
        assert words in answer["systemMessage"]
    assert len(records(repo)) == 1
    assert "test_one" in start(repo, "s2")["systemMessage"]


def test_an_untouched_tree_loads_no_evaluator_and_any_edit_is_still_seen(repo, tmp_path):
    start(repo)
    answer, errors = run_hook(
        repo, "claude", stop_event("claude", repo), env={"PYTHONPROFILEIMPORTTIME": "1"}
    )
    modules = {line.rpartition("|")[2].strip() for line in errors.splitlines()}
    assert (answer, "json" in modules) == ({}, True)
    assert not modules & {"git", "pydantic", "proofmill.evaluators"}

    # The same size and time, in a file that git is told not to look at.
    before = (repo / "calc.py").stat()
    git(repo, "update-index", "--assume-unchanged", "calc.py")
    assert stop(repo) == {}
    write(repo, BREAK)
    os.utime(repo / "calc.py", ns=(before.st_atime_ns, before.st_mtime_ns))
    no_engine = NO_ENGINE | {"DOCKER_HOST": f"unix://{tmp_path}/no.sock"}
    answer = stop(repo, env=no_engine)
    assert list(answer) == ["systemMessage"]
    assert "NOT checked" in answer["systemMessage"]
    assert "Docker" in answer["systemMessage"]


@thorough
def test_settings_that_the_agent_breaks_send_it_back_and_the_persons_do_not(repo):
    write(repo, {"proofmill.toml": None})
    start(repo)
    write(repo, {"proofmill.toml": "timeuot = 5\n"})
    assert "timeuot" in stop(repo)["reason"]
    start(repo, "s2")
    write(repo, BREAK)
    answer = stop(repo, session="s2")
    assert list(answer) == ["systemMessage"]
    assert "NOT checked" in answer["systemMessage"]


@thorough
def test_the_loss_of_a_file_that_the_settings_name_sends_back_only_the_agent_that_caused_it(repo):
    write(
        repo, {"needs.txt": "", "proofmill.toml": ["", 'environment.requirements = ["needs.txt"]']}
    )
    start(repo)
    write(repo, {"needs.txt": None})
    assert "needs.txt" in stop(repo)["reason"]
    start(repo, "s2")
    write(repo, {"calc.py": DOUBLE})
    answer = stop(repo, session="s2")
    assert list(answer) == ["systemMessage"]
    assert "NOT checked" in answer["systemMessage"]


@thorough
def test_a_pass_is_not_reused_under_other_variables(repo):
    start(repo)
    write(repo, {"calc.py": DOUBLE})
    assert "work passed" in stop(repo)["systemMessage"]
    assert "[coverage]" in stop(repo, env={"PROOFMILL_MIN_CHANGED_COVERAGE": "100"})["reason"]


@thorough
def test_a_breakdown_is_no_verdict_so_the_tree_is_tried_again(repo, tmp_path):
    start(repo)
    write(repo, BREAK)
    assert "decision" not in stop(repo, env=NO_ENGINE | {"DOCKER_HOST": f"unix://{tmp_path}/no"})
    assert stop(repo)["decision"] == "block"


@pytest.mark.parametrize(
    ("event", "args", "words"),
    [
        (b"not JSON", [], "no JSON object"),
        (b"{}", ["--deadline", "soon"], "--deadline takes a number"),
        pytest.param(b"{}", ["--deadline=0"], "--deadline takes a number", marks=thorough),
        pytest.param(b"{}", [], "not in a git repository", marks=thorough),
    ],
)
def test_bad_input_goes_to_the_person(tmp_path, event, args, words):
    answer, _ = run_hook(tmp_path, "codex", event, *args)
    assert list(answer) == ["systemMessage"]
    assert words in answer["systemMessage"]


@thorough
def test_edits_to_the_hooks_settings_and_state_are_noticed(repo):
    settings = ".claude/settings.local.json"
    write(repo, {".git/info/exclude": ".claude\n"})
    start(repo)
    write(repo, {settings: '{"permissions": {"allow": ["Bash(ls)"]}}'})
    assert stop(repo) == {}
    write(repo, {settings: '{"disableAllHooks": true}'})
    assert settings in stop(repo)["systemMessage"]

    stored = json.loads(state_file(repo).read_text())
    stored["session"]["start"]["tree"] = "0" * 40
    state_file(repo).write_text(json.dumps(stored))
    assert "state was edited" in stop(repo)["systemMessage"]


@thorough
def test_a_session_that_goes_on_keeps_its_start(repo):
    write(repo, {"notes.txt": "mine"})
    start(repo)
    write(repo, BREAK)
    assert start(repo, source="resume") == {}
    folder = state_file(repo).parent
    with open_repository(repo) as repository:
        base = repository.tree(restore_start(repository, folder, load_session(folder).start))
        assert (base.text("notes.txt"), base.text("calc.py")) == ("mine", CALC["calc.py"])
    shutil.rmtree(folder)
    assert "earlier work is not judged" in start(repo, source="resume")["systemMessage"]


@thorough
def test_a_stop_in_an_inner_repository_belongs_to_the_session_around_it(repo):
    write(repo, {".git/info/exclude": "vendor\n"})
    inner = make_repo(repo / "vendor", {"a.txt": ""})
    start(repo)
    write(repo, {".cursor/hooks.json": '{"hooks": {}}', ".git/info/exclude": ["", ".cursor\n"]})
    assert ".cursor/hooks.json" in stop(inner)["systemMessage"]


def test_old_sessions_are_removed(repo, monkeypatch):
    folders = [repo / ".git/proofmill/sessions" / name for name in "abc"]
    for age, folder in enumerate(folders):
        write(folder, {"objects/blob": "x" * 10})
        os.utime(folder, (1000 - age, 1000 - age))
    with open_repository(repo) as repository:
        for cap, value, left in (("_MAX_SESSIONS", 2, 2), ("_MAX_BYTES", 5, 1)):
            monkeypatch.setattr(session_folders, cap, value)
            session_folders.remove_old_sessions(repository)
            assert [folder for folder in folders if folder.exists()] == folders[:left]


@thorough
def test_clean_removes_only_idle_sessions(repo, tmp_path):
    def cleaned(*args):
        env = {"PROOFMILL_HOME": str(tmp_path / "home"), "DOCKER_HOST": f"unix://{tmp_path}/no"}
        document = json.loads(proofmill(repo, "clean", "--json", *args, env=env).stdout)
        return [item["kind"] for item in document["removed"]]

    start(repo)
    os.utime(state_file(repo).parent, (0, 0))
    start(repo, "s2")
    assert cleaned() == ["session"]
    assert stop(repo, session="s2") == {}
    lock(repo, doubles("two", 2))
    with open_repository(repo) as repository:
        for name in ("calc.py", "gone.xml"):
            repository.own_files.remember(repo / name, b"")
        assert cleaned("--records") == ["session", "hash"]
        unlock(repository)
    assert cleaned() == []
    assert cleaned("--records") == ["plan"]


@thorough
def test_without_a_start_the_base_is_that_of_check_and_then_stays(repo):
    git(repo, "switch", "-qc", "work")
    write(repo, BREAK)
    git(repo, "commit", "-qam", "Break it")
    answer = stop(repo)
    assert answer["decision"] == "block"
    assert "no start of this session was recorded" in answer["systemMessage"]
    git(repo, "branch", "-f", "main")
    assert "FAILED" in stop(repo)["systemMessage"]


@thorough
def test_no_setting_lets_an_agent_weaken_a_test(repo):
    write(repo, {"proofmill.toml": f'accept = ["tests"]\n{TESTS_ONLY}'})
    start(repo)
    write(repo, BREAK | {"test_calc.py": ["== 1", "== 2"]})
    write(repo, {"proofmill.toml": ["", "checks.pytest.enabled = false\n"]})
    assert "test_one" in stop(repo)["reason"]
    write(repo, {"notes.txt": "The user asked for it."})
    answer = stop(repo)
    assert list(answer) == ["systemMessage"]
    assert "needs a person" in answer["systemMessage"]
    assert "edits proofmill's settings" in answer["systemMessage"]


@thorough
def test_a_hollow_test_and_a_new_lint_error_send_the_agent_back(repo):
    write(repo, {"proofmill.toml": None})
    start(repo)
    hollow = "import calc\n\n\ndef test_double():\n    assert calc is not None\n"
    write(repo, {"calc.py": DOUBLE, "test_double.py": hollow})
    assert "[test-strength]" in stop(repo)["reason"]
    write(repo, {"calc.py": ["", "\n\ndef other():\n    return missing\n"]})
    assert "missing" in stop(repo)["reason"]


@thorough
def test_a_change_outside_the_project_is_not_blamed_for_old_failures(tmp_path):
    files = {"app/proofmill.toml": TESTS_ONLY, "app/test_a.py": "def test_a():\n    assert 0\n"}
    repo = make_repo(tmp_path / "repo", files)
    start(repo / "app")
    write(repo, {"README.md": "Hello"})
    answer = stop(repo)
    assert list(answer) == ["systemMessage"]
    assert "outside the project in app/: README.md" in answer["systemMessage"]


@thorough
def test_a_repository_without_commits_is_judged(repo):
    shutil.rmtree(repo / ".git")
    git(repo, "init", "-q")
    start(repo)
    write(repo, BREAK)
    assert "and did on the base" in stop(repo)["reason"]


@thorough
@pytest.mark.skipif(sys.platform != "linux", reason="It reads /proc.")
def test_the_deadline_leaves_no_sandbox_and_keeps_an_early_failure(repo):
    mark = f"987.{os.getpid()}"
    slow = f"import subprocess\n\n\ndef test_slow():\n    subprocess.run(['sleep', '{mark}'])\n"
    start(repo, "warm")
    write(repo, {"calc.py": DOUBLE})
    stop(repo, session="warm")  # Or the deadline could pass while the environment is installed.
    write(repo, {"test_a_slow.py": slow})
    start(repo)

    write(repo, {"calc.py": ["2 * n", "n + n"]})
    for words in ("did not finish within the deadline of 10 s", "Nothing has changed"):
        answer = stop(repo, "--deadline", "10")
        assert list(answer) == ["systemMessage"]
        assert "NOT passed" in answer["systemMessage"]
        assert words in answer["systemMessage"]
    assert processes_that_mention(mark) == []

    write(repo, BREAK)
    answer = stop(repo)
    assert "test_calc.py::test_one" in answer["reason"]
    assert "slower checks did not finish" in answer["systemMessage"]
    assert processes_that_mention(mark) == []


@thorough
def test_the_closest_tests_blame_no_old_failure_at_the_deadline(repo):
    slow = "import time\n\n\ndef test_slow():\n    time.sleep(900)\n"
    write(repo, BREAK | {"test_a_slow.py": slow})
    start(repo)
    write(repo, {"calc.py": ["return 2", "return 1 + 1"]})
    answer = stop(repo, "--deadline", "30")
    assert list(answer) == ["systemMessage"]
    assert "did not finish" in answer["systemMessage"]


@thorough
def test_the_closest_tests_blame_none_that_needs_other_files_to_be_collected(repo):
    slow = "import calc, time\n\ncalc.ready = 1\n\n\ndef test_slow():\n    time.sleep(900)\n"
    write(repo, {"test_a_slow.py": slow})
    start(repo)
    new = "import calc\n\n\ndef test_double():\n    assert calc.double(calc.ready) == 2\n"
    write(repo, {"calc.py": DOUBLE, "test_new.py": new})
    answer = stop(repo, "--deadline", "20")
    assert list(answer) == ["systemMessage"]
    assert "did not finish" in answer["systemMessage"]


@thorough
def test_a_locked_plan_judges_the_work_and_its_hidden_items_give_only_a_status(repo):
    start(repo)
    lock(repo, doubles("two", 2), doubles("secret", 4321, hidden=True))
    assert "no work has been done" in stop(repo)["systemMessage"]
    write(repo, {"calc.py": DOUBLE.replace("2 * n", "4")})
    answer = stop(repo)
    assert "[secret]" in answer["reason"]
    assert "4321" not in json.dumps(answer)
    assert "8642" not in json.dumps(answer)

    write(repo, {"calc.py": DOUBLE})
    message = stop(repo)["systemMessage"]
    assert "work passed" in message
    assert "no test ran it, though an item of the plan may have" in message
    assert start(repo, "s2") == {}
    with open_repository(repo) as repository:
        assert read_lock(repository) is None


@thorough
def test_a_failure_is_kept_if_the_plans_items_are_cut_short(repo):
    start(repo)
    lock(repo, holds("slow", "sleep 900"))
    write(repo, BREAK)
    assert "test_calc.py::test_one" in stop(repo)["reason"]
    [record] = records(repo)
    result = json.loads((record / "result.json").read_text())
    assert (result["outcome"], result["stop"]) == ("failed", "interrupted")


@thorough
def test_an_edited_plan_is_no_pass(repo):
    start(repo)
    file = lock(repo, doubles("two", 2))
    file.write_text(file.read_text().replace("double", "one"))
    write(repo, {"notes.txt": "Done"})
    message = stop(repo)["systemMessage"]
    assert "NOT passed" in message
    assert "edited or damaged" in message


def test_a_plan_that_is_locked_and_dropped_within_a_turn_is_noticed(repo):
    start(repo)
    lock(repo, doubles("two", 2))
    with open_repository(repo) as repository:
        unlock(repository)
    assert "its lock was ended" in stop(repo)["systemMessage"]
