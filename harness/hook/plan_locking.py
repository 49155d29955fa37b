"""Locks a plan that an agent wrote, unless it could excuse a fault or shows nothing."""

from collections.abc import Iterator
from dataclasses import replace

from proofmill.evaluators.formatting import join_truncated
from proofmill.evaluators.testfiles import classify_tree
from proofmill.evaluators.verdict import ResultOnBase
from proofmill.harness.config import Options, SettingsLayers
from proofmill.harness.hook.locked_plan import read_lock, store_lock
from proofmill.harness.record.build_result import RunStop, run_result
from proofmill.harness.record.events import Emit
from proofmill.harness.record.run_context import start_command
from proofmill.harness.review.plan_revisions import find_weakened
from proofmill.harness.run.save_result import save_result
from proofmill.harness.run.withhold_plan import withhold_plan
from proofmill.sandbox.git.read_repository import Repository
from proofmill.sandbox.git.tree import Tree
from proofmill.tasks.errors import InputError
from proofmill.tasks.plan.empty_checks import find_empty_checks
from proofmill.tasks.plan.io import dump_plan, load_plan
from proofmill.tasks.plan.model import Plan
from proofmill.tasks.plan.untrusted_settings import forbidden_settings, forbidden_variables
from proofmill.tasks.settings.model import Settings


def lock_plan(
    repository: Repository, base: str | None, tree: str, plan: Plan, listener: Emit
) -> list[ResultOnBase]:
    """Try a plan on the base and lock it, or raise InputError with the reasons against it.

    `tree` is a snapshot of the working tree. Returns how each item fared on the base.
    """
    lock = read_lock(repository)
    earlier = None
    if lock and lock.met_by != tree:
        earlier = load_plan(lock.file)
        _refuse(_weakening_problems(earlier, plan))

    repository = withhold_plan(repository, plan, None, base, tree)
    base_tree = repository.tree(base)
    layers = SettingsLayers.read(Options(repository.project), base_tree, repository.tree(tree))
    _refuse(
        [
            *_parts_for_a_person(plan),
            *_file_problems(plan, layers.settings(), base_tree, repository.tree(tree)),
            *(problem.message for problem in find_empty_checks(plan)),
        ]
    )

    settings = layers.settings(plan)
    with start_command("plan", "lock", repository, base, settings, listener) as opened:
        # As when it judges: the plan's `app` is not a person's.
        context = replace(opened, runtime=replace(opened.runtime, trusts_app=False))
        trial = context.validate_plan(plan, settings, known_valid=earlier)
        # A later session's base may hold some of the work, and these items cannot be dropped.
        kept = earlier.items if earlier else []
        _refuse([problem.message for problem in trial.problems if problem.item not in kept])
        context.lock_plan(plan, approved=False)
        record = context.record
        save_result(record, run_result(record.folder, record.state, plan, RunStop("done")))
    store_lock(repository, dump_plan(plan), replaces=lock)
    return trial.accounts()


def _refuse(problems: list[str]) -> None:
    if problems:
        raise InputError("\n- ".join(["The plan was not locked.", *problems]))


def _weakening_problems(old: Plan, new: Plan) -> list[str]:
    weakened = [*find_weakened(old, new), *_weakened_surroundings(old, new)]
    if not weakened:
        return []
    return [
        f"It drops or changes these parts of the locked plan: {join_truncated(weakened, 20)}. "
        "Keep them as they are and only add, or finish the locked plan and check it first. "
        "If the locked plan is wrong, tell the user, who can end it with `proofmill unlock`."
    ]


def _weakened_surroundings(old: Plan, new: Plan) -> Iterator[str]:
    """Yield what is no item, and yet could change what the old items show."""
    for key, text in old.requirements.items():
        if new.requirements.get(key) != text:
            yield f"the requirement {key}"

    old_layer, new_layer = old.settings_layer(), new.settings_layer()
    if (old_layer.get("env") or {}) != (new_layer.get("env") or {}):
        yield "`env`"
    uses_app = any(item.http or item.browser for item in old.items)
    if uses_app and old_layer.get("app") != new_layer.get("app"):
        yield "`app`"

    # A new test module is harmless. A conftest.py, or a file that an old item names, is not.
    old_files = old.files | old.hidden_files
    own_modules = new.named_files - old.named_files
    for path in new.files | new.hidden_files:
        if path not in old_files and (path not in own_modules or path.endswith("conftest.py")):
            yield f"the files that its items run with, by adding {path}"


def _parts_for_a_person(plan: Plan) -> Iterator[str]:
    if plan.all_retired:
        yield "Only a person can retire a test. Remove `retires`, and tell the user."
    forbidden = forbidden_settings(plan)
    if forbidden:
        yield f"Its settings may hold only `env` and `app`, not {join_truncated(forbidden)}."
    names = forbidden_variables(plan)
    if names:
        yield f"It may not set {join_truncated(names)} in `env`."
    for item in plan.items:
        if item.review:
            yield f"The item {item.key} needs a reviewer, and there is none. Use another kind."


def _file_problems(plan: Plan, settings: Settings, base: Tree, working: Tree) -> Iterator[str]:
    own_files = plan.files | plan.hidden_files
    classifier = classify_tree(settings, working.overlay(own_files))
    for path in own_files:
        if not classifier.is_test_file(path):
            yield f"{path} is not a test file, so it could take the place of the work."
    for path in sorted(plan.named_files - own_files.keys()):
        is_in_base = any(name == path or name.startswith(f"{path.rstrip('/')}/") for name in base)
        if not is_in_base:
            yield (
                f"{path} is neither in the base nor under `files`, so its tests could be "
                "anything. Put its text under `files`."
            )
