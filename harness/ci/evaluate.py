"""`pr`: `check` for the pull request of an event, on the base's terms."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from pathspec import GitIgnoreSpec

from proofmill.evaluators.text import join_truncated
from proofmill.evaluators.verdict import Verdict
from proofmill.harness.agents.cli_agent import choose_agent
from proofmill.harness.ci import checkout, criteria
from proofmill.harness.ci.approval import Acceptance, changed_test_files, find_acceptance
from proofmill.harness.ci.checkout import Files
from proofmill.harness.ci.fix import with_fix
from proofmill.harness.ci.github.event import Event
from proofmill.harness.ci.policy import Case, assess
from proofmill.harness.ci.result import PullFacts, PullResult
from proofmill.harness.config import Options
from proofmill.harness.errors import INFRASTRUCTURE_ERRORS, PLAN_WARNING, describe_error
from proofmill.harness.record.context import RunContext, open_context
from proofmill.harness.record.events import Emit, Evaluated
from proofmill.harness.record.outcome import conclude
from proofmill.harness.record.store import ArtifactDir, new_record
from proofmill.harness.run.check import own_settings, plan_warnings, task_result
from proofmill.sandbox.git.change import Change
from proofmill.sandbox.git.repository import Repository, open_repository
from proofmill.tasks.settings.model import AgentSettings

_WORKFLOWS = (".github/workflows/", ".github/actions/")
_BEYOND_THE_HEAD = "The merge with the base branch: the checkout is of the head alone"


@dataclass(frozen=True)
class Job:
    event: Event
    request: Options
    plan_file: Path | None = None
    fixer: str | AgentSettings | None = None


def judge_pull(job: Job, listener: Emit) -> tuple[PullResult, bool]:
    """The result, and whether its record may hold hidden checks."""
    with open_repository(checkout.checkout_around(job.request.repo)) as repository:
        files, case = prepare(job, repository)
        settings, change = case.sources.settings(case.criteria.trusted_plan), case.change
        agent = choose_agent(job.fixer, settings) if job.fixer else None
        edits = dict(_edits(job, files, case))
        with (
            new_record(repository.common_dir, f"pr-{job.event.number or 0}", listener) as record,
            open_context("pr", record, repository, change.base_id, settings) as session,
        ):
            try:
                case = _with_criteria(job, session, files, case)
                verdict = _judge(job, session, case, list(edits.values()))
            except INFRASTRUCTURE_ERRORS as error:
                verdict = Verdict(outcome="error", error=describe_error(error))
            except KeyboardInterrupt:
                conclude(session, Verdict(outcome="unresolved"), stop="interrupted")
                raise
            plan = case.criteria.plan
            result = conclude(
                session,
                verdict,
                stop="error" if verdict.outcome == "error" else "done",
                commit=change.target_id,
                tasks=[task_result(task, verdict) for task in (plan.tasks if plan else ())],
            )
        # A planner's refused plans are in the record too, whatever the last one holds.
        has_hidden = case.criteria.has_hidden or (record.folder / "spec.md").exists()
        facts = {
            "number": job.event.number,
            "head": job.event.head,
            "project": repository.prefix,
            "criteria": case.criteria.origin,
            "checklist": {item.key: item.text for item in (plan.items if plan else ())},
            "edits": list(edits),
            "accepted_by": case.acceptance.by,
        }
        judged = PullResult(**dict(result), pull_request=PullFacts.model_validate(facts))
        return with_fix(judged, case, agent, listener) if job.fixer else judged, has_hidden


def prepare(job: Job, repository: Repository) -> tuple[Files, Case]:
    request = job.request
    base, commit = checkout.find_base(repository, job.event)
    files = Files(repository, *(checkout.whole_tree(repository, c) for c in (base, commit)))
    start = checkout.path_in_checkout(repository, request.repo) or "."
    repository.prefix = checkout.project_prefix(files.base, start)
    sources = files.sources(request, base)
    found = criteria.Criteria()
    if job.plan_file:
        found = criteria.from_file(files, job.plan_file, sources)
    settings = sources.settings(found.trusted_plan)
    unseen_edit = None
    if found.origin == "base" and found.has_hidden and (path := files.path_of(job.plan_file)):
        # Or code under test could print the hidden checks into a comment.
        repository.withheld = files.copies_of(path)
        inner = path.removeprefix(repository.prefix)
        if files.is_edited(path) and GitIgnoreSpec.from_lines(settings.protected).match_file(inner):
            unseen_edit = inner
    change = Change(repository, base, commit)
    acceptance = Acceptance()
    if not request.accept_test_changes:
        acceptance = find_acceptance(job.event, change, settings)
    return files, Case(change, sources, found, acceptance, request.accept_test_changes, unseen_edit)


def _with_criteria(job: Job, session: RunContext, files: Files, case: Case) -> Case:
    found = case.criteria
    if not job.plan_file and job.event.pull:
        found = criteria.from_description(session, case.sources, files, job.event.pull)
    elif not job.plan_file:
        found = criteria.Criteria(not_checked="The description: a merge queue's event has none")
    return replace(case, criteria=criteria.disarmed(found, case.change, case.sources.settings()))


def _judge(job: Job, session: RunContext, case: Case, edits: list[str]) -> Verdict:
    record, found, change = session.record, case.criteria, case.change
    record.keep("change.diff", change.patch())
    notes = [*edits, *found.notes, *filter(None, [case.acceptance.note])]
    if found.plan:
        session.lock(found.plan, approved=found.trusted_plan is not None)
        notes += _warnings(session, case) if found.origin != "planner" else []
    verdict = assess(session, case, ArtifactDir(record, "evidence"))
    gaps = [found.not_checked] if found.not_checked else []
    gaps += [_BEYOND_THE_HEAD] if job.event.pull and change.target_id == job.event.head else []
    told = {"notes": [*notes, *verdict.notes], "not_checked": [*gaps, *verdict.not_checked]}
    verdict = Verdict(**dict(verdict) | told)
    revision = 1 if found.plan else None
    record.emit(Evaluated(tree=change.target_id, plan_revision=revision, verdict=verdict))
    return verdict


def _warnings(session: RunContext, case: Case) -> Iterator[str]:
    """One about a hidden item can quote it."""
    plan = case.criteria.plan
    assert plan is not None
    hidden = [item.key for item in plan.items if plan.is_hidden(item)]
    for warning in plan_warnings(session, case.subject(plan), plan):
        words = re.findall(r"[\w.-]+", warning)
        key = next((key for key in hidden if key in words), None)
        yield f"{PLAN_WARNING} try the hidden item {key} on the base" if key else warning


def _edits(job: Job, files: Files, case: Case) -> Iterator[tuple[str, str]]:
    change, lead = case.change, "The pull request edits"
    named = files.path_of(job.request.settings_file)
    if own_settings(change.base) != own_settings(change.tree) or files.is_edited(named):
        yield "settings", f"{lead} proofmill's settings. Only the base's were used"
    if files.is_edited(plan := files.path_of(job.plan_file)) and plan in files.base:
        yield "plan", f"{lead} the plan {plan}. The base's version judged it"
    if tests := changed_test_files(change.base, change.tree, change.paths, case.sources.settings()):
        yield (
            "tests",
            f"{lead} tests or their settings: {join_truncated(tests)}. The base's versions ran too",
        )
    if flows := [p for p in files.base.differences(files.head) if p.startswith(_WORKFLOWS)]:
        yield (
            "workflows",
            f"{lead} {join_truncated(flows)}. A workflow decides how this check is run",
        )
