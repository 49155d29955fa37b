"""Evaluate a pull request: `check`, with the settings, the plan and the tests of its base."""

import logging
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

from proofmill.evaluators.check_context import ArtifactSink
from proofmill.evaluators.checks.closest_tests import SECONDS_FOR_CLOSEST_TESTS
from proofmill.evaluators.codes import Code
from proofmill.evaluators.formatting import join_truncated
from proofmill.evaluators.inputs import approvals_for
from proofmill.evaluators.verdict import Note, Verdict
from proofmill.harness.agents.agent_command import choose_agent
from proofmill.harness.ci.approval_after_pushes import LabelApproval, changed_test_files
from proofmill.harness.ci.checklist_source import (
    Criteria,
    criteria_from_description,
    criteria_from_file,
    restrict_untrusted,
)
from proofmill.harness.ci.checkout import Checkout, PullRequest, find_base, find_checkout_top
from proofmill.harness.ci.fix import fix_pull_request
from proofmill.harness.ci.pull_change import PullChange
from proofmill.harness.ci.result import EditKind, PullDetails, PullResult
from proofmill.harness.config import Options
from proofmill.harness.record.events import Emit
from proofmill.harness.record.run_context import RunContext, start_command
from proofmill.harness.run.check_working_tree import check_change, edits_own_settings, plan_warnings
from proofmill.harness.run.withhold_plan import mask_plan, withhold_plan
from proofmill.sandbox.git.change import Change
from proofmill.sandbox.git.read_and_write_trees import ProjectView
from proofmill.sandbox.git.read_repository import Repository, open_repository
from proofmill.tasks.globs import compile_globs
from proofmill.tasks.settings.model import AgentSettings, Settings

logger = logging.getLogger(__name__)

_MERGE_NOT_CHECKED = Note(
    code=Code.MERGE_NOT_CHECKED,
    text="The merge with the base branch: only the head was checked out",
    not_checked=True,
)


@dataclass(frozen=True)
class PullJob:
    """What `pr` is asked to do, and what it needs from the CI service."""

    pull: PullRequest
    find_labels: Callable[[Change, Settings], list[LabelApproval]]
    workflow_folders: tuple[str, ...]
    """The folders whose files define the CI jobs, each with a closing slash."""
    options: Options
    plan_file: Path | None = None
    fix_agent: str | AgentSettings | None = None
    """The agent for --fix, or None to fix nothing."""


def evaluate_pull_request(job: PullJob, listener: Emit) -> tuple[PullResult, bool]:
    """Return the result, and whether its record may hold hidden checks."""
    with open_repository(find_checkout_top(job.options.repo)) as repository:
        checkout, pull_change = read_pull_change(job, repository)
        change = pull_change.change
        settings = pull_change.layers.settings(pull_change.criteria.trusted_plan)
        fix_agent = None
        if job.fix_agent:  # Chosen now, so that a wrong name is refused before any work.
            fix_agent = choose_agent(job.fix_agent, settings)
        edits = _describe_edits(job, checkout, pull_change)

        title = f"pr-{job.pull.number or 0}"
        with start_command(
            "pr", title, change.repository, change.base_id, settings, listener
        ) as context:

            def evaluate(artifacts: ArtifactSink) -> Verdict:
                nonlocal pull_change
                pull_change = _with_final_criteria(job, context, checkout, pull_change)
                notes = [*edits.values(), *_lock_plan_and_list_notes(job, context, pull_change)]
                return pull_change.evaluate(
                    context,
                    artifacts,
                    notes=notes,
                    seconds_for_closest_tests=SECONDS_FOR_CLOSEST_TESTS,
                )

            checked = check_change(context, change, evaluate, commit=change.target_id)

        details = _pull_details(job, pull_change, list(edits))
        result = PullResult(**dict(checked), pull_request=details)
        if job.fix_agent:
            result = fix_pull_request(result, pull_change, fix_agent, listener)
    # If the planner was asked, its rejected drafts are in the record, whatever the last one holds.
    was_planned = (context.record.folder / "spec.md").exists()
    return result, pull_change.criteria.has_hidden or was_planned


def read_pull_change(job: PullJob, repository: Repository) -> tuple[Checkout, PullChange]:
    """Find the change, its settings, the plan that --plan names and the approval. Run nothing."""
    options = job.options
    base, commit = find_base(repository, job.pull)
    checkout = Checkout(repository, base, commit)
    prefix = checkout.project_prefix(options.repo)
    logger.info("evaluating %s against %s, in the folder %r", commit, base, prefix)
    repository = repository.with_view(ProjectView(prefix, frozenset()))

    layers = checkout.read_settings(options, repository.tree(base))
    criteria = Criteria()
    if job.plan_file:
        criteria = criteria_from_file(checkout, job.plan_file, layers)
    settings = layers.settings(criteria.trusted_plan)

    edited_protected_plan = None
    plan_path = checkout.path_of(job.plan_file)
    # Or code under test could print the hidden checks into a comment, and --fix could read them.
    if criteria.plan and criteria.has_hidden:
        if criteria.origin == "author":
            repository = mask_plan(repository, criteria.plan, base, commit)
        else:
            repository = withhold_plan(repository, criteria.plan, plan_path, base, commit)
    if plan_path and criteria.origin == "base" and criteria.has_hidden:
        in_project = plan_path.removeprefix(prefix)
        is_protected = compile_globs(settings.protected).match_file(in_project)
        if is_protected and checkout.is_edited(plan_path):
            edited_protected_plan = in_project

    change = Change(repository, base, commit)
    labels = []
    if "all" not in options.accept:
        labels = job.find_labels(change, settings)
    approvals = approvals_for(settings.accept)
    approvals += [label.approval for label in labels if label.approval]
    flag_approvals = approvals_for(options.accept)
    pull_change = PullChange(
        change, layers, criteria, labels, approvals, flag_approvals, edited_protected_plan
    )
    return checkout, pull_change


def _with_final_criteria(
    job: PullJob, context: RunContext, checkout: Checkout, pull_change: PullChange
) -> PullChange:
    """Ask the planner if there is no plan file, and restrict a plan that is not trusted."""
    layers = pull_change.layers
    criteria = pull_change.criteria
    if not job.plan_file:
        criteria = criteria_from_description(context, layers, checkout, job.pull)
    criteria = restrict_untrusted(criteria, pull_change.change, layers.settings())
    return replace(pull_change, criteria=criteria)


def _lock_plan_and_list_notes(
    job: PullJob, context: RunContext, pull_change: PullChange
) -> list[Note]:
    criteria = pull_change.criteria
    notes = [*criteria.notes, *(label.note for label in pull_change.labels)]
    if criteria.plan:
        context.lock_plan(criteria.plan, approved=criteria.trusted_plan is not None)
        if criteria.origin != "planner":  # A planner's plan has been validated on the base.
            inputs = pull_change.evaluation_input(criteria.plan)
            notes += plan_warnings(context, inputs, criteria.plan, redact_hidden=True)
    if not job.pull.in_merge_queue and pull_change.change.target_id == job.pull.head:
        notes.append(_MERGE_NOT_CHECKED)
    return notes


def _describe_edits(
    job: PullJob, checkout: Checkout, pull_change: PullChange
) -> dict[EditKind, Note]:
    """Return a note for each thing that the pull request edits and that bears on its verdict."""
    change = pull_change.change
    edits: dict[EditKind, Note] = {}

    def add(kind: EditKind, code: Code, text: str) -> None:
        edits[kind] = Note(code=code, text=f"The pull request edits {text}")

    settings_path = checkout.path_of(job.options.settings_file)
    if edits_own_settings(change) or checkout.is_edited(settings_path):
        add("settings", Code.SETTINGS_EDITED, "proofmill's settings. Only the base's were used")

    plan_path = checkout.path_of(job.plan_file)
    if checkout.is_edited(plan_path) and plan_path in checkout.base:
        add("plan", Code.PLAN_EDITED, f"the plan {plan_path}. The base's version was used")

    settings = pull_change.layers.settings()
    tests = changed_test_files(change.base, change.tree, change.paths, settings)
    if tests:
        text = f"tests or their settings: {join_truncated(tests)}. The base's versions ran too"
        add("tests", Code.TEST_FILES_EDITED, text)

    changed_paths = checkout.base.differences(checkout.head)
    workflows = [path for path in changed_paths if path.startswith(job.workflow_folders)]
    if workflows:
        text = f"{join_truncated(workflows)}. A workflow decides how this check is run"
        add("workflows", Code.WORKFLOWS_EDITED, text)
    return edits


def _pull_details(job: PullJob, pull_change: PullChange, edits: list[EditKind]) -> PullDetails:
    checklist = {}
    if pull_change.criteria.plan:
        checklist = {item.key: item.text for item in pull_change.criteria.plan.items}
    return PullDetails(
        number=job.pull.number,
        head=job.pull.head,
        project=pull_change.change.repository.prefix,
        criteria=pull_change.criteria.origin,
        checklist=checklist,
        edits=edits,
        accepted_by=next((label.by for label in pull_change.labels if label.by), None),
    )
