"""Reads the record of the run that is amended: its plan, and what its work has left."""

from dataclasses import dataclass
from pathlib import Path

from proofmill.evaluators.runners.results import any_selects
from proofmill.evaluators.testfiles import classify_tree
from proofmill.harness.record.events import PlanLocked
from proofmill.harness.record.state_from_events import RunState
from proofmill.harness.record.store import is_live, load_locked_plan, read_events, read_state
from proofmill.harness.run.amend_start import StartingPoint
from proofmill.harness.run.amendment import EarlierWork
from proofmill.harness.run.request_and_manifest import RunManifest
from proofmill.sandbox.git.read_repository import Repository
from proofmill.sandbox.git.tree import Tree
from proofmill.tasks.errors import InputError
from proofmill.tasks.plan.amendment import with_guards_of, with_revisions
from proofmill.tasks.plan.difference import compare_plans
from proofmill.tasks.plan.io import load_plan, parse_plan
from proofmill.tasks.plan.model import Plan
from proofmill.tasks.plan.split_tests import split_tests
from proofmill.tasks.plan.standing import is_standing_id, path_of, read_standing
from proofmill.tasks.settings.model import Settings
from proofmill.tasks.spec.model import Spec


@dataclass(frozen=True)
class AmendedRun:
    """The record of the run that is amended."""

    name: str
    state: RunState
    manifest: RunManifest
    plan: Plan
    """Its whole plan, with all revisions."""

    @property
    def has_passed(self) -> bool:
        return self.state.result is not None and self.state.result.outcome == "passed"

    @property
    def start(self) -> str | None:
        """The commit that its work builds on."""
        if self.manifest.amendment:
            return self.manifest.amendment.start
        assert self.state.started is not None
        return self.state.started.base

    @property
    def spec(self) -> Spec | None:
        """The last version of the spec's file, if the work was ever given one."""
        amendment = self.manifest.amendment
        return amendment.spec if amendment else self.manifest.spec

    @property
    def plan_file_digest(self) -> str | None:
        """The digest of the plan's file when it was last read."""
        if self.manifest.amendment:
            return self.manifest.amendment.plan_file_digest
        source = self.manifest.read_source()
        return source.digest if isinstance(source, Plan) else None

    @property
    def sentences(self) -> list[str]:
        """What the owner has asked for apart from that file."""
        amendment = self.manifest.amendment
        return [*(amendment.sentences if amendment else ()), *self.state.corrections]


def read_amended_run(folder: Path) -> AmendedRun:
    """Read a run's record. Raise InputError if the run cannot be amended."""
    name = folder.name
    if is_live(folder):
        raise InputError(
            f"{name} is still running. Wait for it, or steer it with `proofmill note`."
        )
    state = read_state(folder)
    if state.started is None or state.started.command != "run":
        raise InputError(f"{name} built nothing to amend. `proofmill runs` lists the runs.")
    plan = load_locked_plan(folder, state)
    if plan is None:
        advice = "Resume it, or start a new run."
        if state.started.amends:
            advice = f"Resume it, or amend {state.started.amends}."
        raise InputError(f"{name} has no plan to amend. {advice}")
    if state.amendment:
        locked = next(event for event in read_events(folder) if isinstance(event, PlanLocked))
        amended = parse_plan(state.amendment.plan, "the amended plan")
        plan = with_revisions(amended, load_plan(folder / locked.file), plan)
    return AmendedRun(name, state, RunManifest.load(folder), plan)


def earlier_work(
    repository: Repository, run: AmendedRun, start: StartingPoint, settings: Settings
) -> EarlierWork:
    """Return what an amending run that starts at `start` takes over."""
    state = run.state
    assert state.locked is not None
    before = run.manifest.amendment.earlier if run.manifest.amendment else None
    own_tests = dict(before.own_tests) if before else {}
    for key, tests in _tests_by_task(repository, run, settings).items():
        own_tests[key] = list(dict.fromkeys([*own_tests.get(key, ()), *tests]))

    settled_keys = {*start.settled_tasks, *state.built_tasks}
    settled = [task for task in run.plan.tasks if task.key in settled_keys]
    spent = [test for task in settled for test in task.retires]
    if len(settled) == len(run.plan.tasks):
        spent += run.plan.retires
    confirmed = []
    if not run.has_passed:
        spent = [test for test in spent if not is_standing_id(test)]  # Only a pass removes those.
        if state.amendment:
            confirmed += state.amendment.retires
        if state.locked.approved:
            confirmed += run.plan.all_retired

    checks = state.kept.checks if state.kept else []
    added = [key for revision in state.revisions for key in revision.adds]
    replaced = state.amended_checks.items if state.amended_checks and not run.has_passed else []
    edited, removed = _outdated_checks(repository, run, start)
    return EarlierWork(
        run=run.name,
        has_passed=run.has_passed,
        passed_items=[check.key for check in checks if check.status == "passed"],
        review_items=[*(before.review_items if before else ()), *added],
        own_tests=own_tests,
        spent_retires=[*(before.spent_retires if before else ()), *spent],
        confirmed_retires=confirmed,
        unaccepted=[key for each in state.revisions if each.waits for key in each.weakens],
        checks_name=state.checks_name,
        checks_items=list(dict.fromkeys([*replaced, *(item.key for item in run.plan.items)])),
        edited_checks=edited,
        removed_checks=removed,
    )


def _outdated_checks(
    repository: Repository, run: AmendedRun, start: StartingPoint
) -> tuple[list[str], list[str]]:
    """Return the keys of the run's standing checks that were edited since, and of those removed."""
    if not run.has_passed and run.manifest.amendment:
        earlier = run.manifest.amendment.earlier
        return earlier.edited_checks, earlier.removed_checks
    if not run.has_passed or run.state.checks_name is None:
        return [], []
    plan = run.plan
    kept = [i.key for i in plan.items if not (plan.is_hidden(i) or i.review or i.pytest)]
    path = path_of(run.state.checks_name)
    base = repository.tree(start.base)
    if path not in base:
        return [], kept
    checks = read_standing([path], base.read).readable.get(path)
    if checks is None:
        return [], []
    items = compare_plans(plan, with_guards_of(checks.as_plan(), plan)).items
    return items.changed, [key for key in items.dropped if key in kept]


def _tests_by_task(
    repository: Repository, run: AmendedRun, settings: Settings
) -> dict[str, list[str]]:
    """Return the tests that each of the run's tasks added, or retired and updated."""
    parent = run.start
    tests = {}
    for key in run.state.on_branch:
        tree = run.state.task(key).best.event.tree
        ends = [treeish for treeish in (parent, tree) if treeish]
        if all(repository.git.maybe("cat-file", "-t", treeish) for treeish in ends):
            old, new = repository.tree(parent), repository.tree(tree)
            tests[key] = _written_tests(old, new, settings, run.plan)
        parent = tree
    return tests


def _written_tests(old: Tree, new: Tree, settings: Settings, plan: Plan) -> list[str]:
    test_files = classify_tree(settings, new)
    written = []
    for path in old.differences(new):
        if path not in new or path in plan.files or not test_files.is_test_file(path):
            continue
        if not path.endswith(".py"):
            written += [] if path in old else [path]
            continue
        before = split_tests(old.text(path)).tests
        for name, source in split_tests(new.text(path)).tests.items():
            test = f"{path}::{name}"
            is_retired = any_selects(plan.all_retired, test)
            if name not in before or (is_retired and before[name] != source):
                written.append(test)
    return written
