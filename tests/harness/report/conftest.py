"""Three real runs, a long synthetic one, a browser and axe-core. Each is made once."""

import runpy
import shutil
import subprocess
import tarfile
from pathlib import Path

import pytest
from playwright.sync_api import sync_playwright

from proofmill.harness.report.html.page import write_report
from proofmill.sandbox.backends.local_base import find_chromium
from support.backends import quickest
from support.repos import make_repo, write
from support.runs import (
    CALC,
    DONE,
    ITEMS_ONLY,
    call,
    command,
    doubles,
    holds,
    model_service,
    plan_of,
    run_plan,
    task,
    write_beside,
)

ROOT = Path(__file__).parents[3]
AXE_VERSION = "4.14.1"
MARKUP = "</pre><img src=x.png onerror=alert(1)><script>alert(2)</script>"
FAILING_TEST = f"""import pytest


@pytest.mark.parametrize("name", ["<marquee>name</marquee>"])
def test_greets(name):
    assert not name, {MARKUP!r}
"""


@pytest.fixture(scope="session")
def markup():
    return MARKUP


@pytest.fixture(scope="session")
def passed(tmp_path_factory):
    """A planner and a generator, whose first attempt fails a hidden check on 77731."""
    repo = make_repo(tmp_path_factory.mktemp("passed") / "repo", CALC, ITEMS_ONLY)
    items = [
        doubles("shown", 2, covers=["R1"]),
        doubles("unseen", 77731, covers=["R1"], hidden=True),
    ]
    plan = plan_of(task("double", *items), title=MARKUP, requirements={"R1": "Numbers double."})
    answers = [[{"type": "text", "text": "I hide 77731."}, call("submit", **plan)]]
    for value in ("4", "2 * n"):
        code = f"def double(n):\n    return {value}  # {MARKUP}\n"
        answers += [[{"type": "text", "text": MARKUP}, call("write", path="calc.py", content=code)]]
        answers += [DONE]
    with model_service(*answers) as (_, variables):
        ran = command(repo, "run", write_beside(repo, "spec.md", "Double numbers."), env=variables)
    assert ran.ending == (0, "passed", "done", 2)
    return ran


@pytest.fixture(scope="session")
def failed(tmp_path_factory):
    """`check`, with markup in a test's name and in output, a broken page, and its plan in sight."""
    sandbox = quickest(browser=True)
    base = {"proofmill.toml": "checks.mypy.enabled = false\nchecks.ruff.enabled = false\n"}
    repo = make_repo(tmp_path_factory.mktemp("failed") / "repo", CALC, base)
    checklist = [
        holds("prints", f"printf '{MARKUP} \\033[2J %0300d'; false", covers=["R1"]),
        holds("1", "echo 77731; false", hidden=True),
        {"key": "page", "text": "The page opens", "guard": True}
        | {"browser": [{"goto": "/"}, {"expect": {"text": "Hello", "visible": True}}]},
    ]
    app = {"start": "python -m http.server $PORT --bind 127.0.0.1", "ready": "/"}
    plan = plan_of(task("greet", *checklist), app=app, requirements={"R1": MARKUP})
    page = "<p>Hello</p><script>throw new Error('broken')</script>"
    write(repo, {"test_greets.py": FAILING_TEST, "index.html": page})
    write_beside(repo, "criteria.json", plan).rename(repo / "criteria.json")
    ran = command(repo, "check", "--plan", "criteria.json", "--sandbox", sandbox)
    assert ran.ending == (1, "failed", "done", 0)
    return ran


@pytest.fixture(scope="session")
def unresolved(tmp_path_factory):
    """An agent program, and a requirement that the plan leaves open."""
    repo = make_repo(tmp_path_factory.mktemp("unresolved") / "repo", CALC, ITEMS_ONLY)
    asked = {"requirements": {"R1": "It rounds."}, "open": {"R1": "Up or down?"}, "owner": "Ada"}
    ran = run_plan(repo, plan_of(task("a"), **asked), f"echo '{MARKUP}'; touch a")
    assert ran.ending == (3, "unresolved", "done", 1)
    return ran


@pytest.fixture(scope="session")
def benchmark_script():
    return runpy.run_path(str(ROOT / "benchmarks/report_size.py"))


@pytest.fixture(scope="session")
def long_report(tmp_path_factory, benchmark_script):
    folder = benchmark_script["make_record"](tmp_path_factory.mktemp("long") / "run", 50, 20)
    yield write_report(folder)
    shutil.rmtree(folder)


# Playwright allows one event loop to a thread, so it is gone before other modules' tests run.
@pytest.fixture(scope="module")
def browser(benchmark_script):
    chromium = find_chromium() or pytest.skip("MISSING browser: Chromium was not found")
    with (
        sync_playwright() as playwright,
        playwright.chromium.launch(
            executable_path=chromium, args=benchmark_script["QUIET"]
        ) as made,
    ):
        yield made


@pytest.fixture(scope="session")
def axe_source(tmp_path_factory):
    cached = ROOT / ".test_cache" / f"axe-core-{AXE_VERSION}.tgz"
    if not cached.exists():
        npm = shutil.which("npm") or pytest.skip("MISSING npm: it fetches axe-core")
        scratch = tmp_path_factory.mktemp("axe")
        quiet = ["--ignore-scripts", "--no-update-notifier", "--no-audit", "--no-fund"]
        pack = [npm, "pack", f"axe-core@{AXE_VERSION}", *quiet]
        subprocess.run(pack, cwd=scratch, check=True, timeout=120)
        cached.parent.mkdir(exist_ok=True)
        Path(shutil.move(scratch / cached.name, cached.with_suffix(".part"))).replace(cached)
    with tarfile.open(cached) as package:
        return package.extractfile("package/axe.min.js").read().decode()
