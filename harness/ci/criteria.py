"""Where a pull request's checklist comes from, and how far that source is trusted."""

import re
from dataclasses import dataclass
from pathlib import Path

from proofmill.evaluators.testfiles import TestFileClassifier
from proofmill.harness.ci.checkout import Files
from proofmill.harness.ci.github.event import Pull
from proofmill.harness.ci.result import Origin
from proofmill.harness.config import SettingsLayers
from proofmill.harness.errors import INFRASTRUCTURE_ERRORS, describe_error
from proofmill.harness.record.budget import BudgetSpent
from proofmill.harness.record.context import RunContext
from proofmill.harness.roles.planner import NoPlan, NothingToPlan
from proofmill.harness.run.assign_roles import assign_roles
from proofmill.harness.run.planning import PlanningPhase
from proofmill.harness.run.spec import RunSpec
from proofmill.sandbox.git.change import Change
from proofmill.tasks.errors import InputError
from proofmill.tasks.plan.io import load_plan, parse_plan
from proofmill.tasks.plan.model import Plan
from proofmill.tasks.settings.model import Settings
from proofmill.tasks.spec.model import Spec

_NAMED_SPEC = re.compile(r"(?im)^[ \t]*spec:[ \t]*`?([^\s`:]+\.\w+)`?[ \t]*\r?$")
_COMMENTS = re.compile(r"<!--.*?(-->|\Z)", re.DOTALL)
_MAX_SPEC = 200_000


@dataclass(frozen=True)
class Criteria:
    origin: Origin = "none"
    plan: Plan | None = None
    notes: tuple[str, ...] = ()
    not_checked: str | None = None
    missing: str | None = None
    """Why there is no checklist though there should be one. It prevents a pass."""
    error: str | None = None

    @property
    def trusted_plan(self) -> Plan | None:
        return self.plan if self.origin in ("base", "workflow") else None

    @property
    def has_hidden(self) -> bool:
        return self.plan is not None and self.plan.has_hidden


def from_file(files: Files, file: Path, sources: SettingsLayers) -> Criteria:
    if (path := files.path_of(file)) is None:
        return Criteria("workflow", load_plan(file))
    if path in files.base:
        return Criteria("base", parse_plan(files.base.text(path), f"{path} (in the base)"))
    if path not in files.head:
        raise InputError(
            f"Neither the base nor the change has {path} (--plan). Correct the path, which starts "
            "in the current folder, or leave the flag out."
        )
    try:
        plan = parse_plan(files.head.text(path), path)
        sources.settings(plan)
    except InputError as error:
        return Criteria("author", missing=f"The author's plan is not valid. {error}")
    return Criteria("author", plan, (f"The plan {path} is the author's own. It only adds checks",))


def from_description(
    session: RunContext, sources: SettingsLayers, files: Files, pull: Pull
) -> Criteria:
    """The planner is shown the spec and the base, never the change."""
    description = _COMMENTS.sub("", pull.body or "").strip()
    if not description:
        return Criteria(not_checked="What the change is for: it has no description and no plan")
    text, source = f"# {pull.title}\n\n{description}\n", "the description"
    if named := _NAMED_SPEC.search(description):
        path = named[1].removeprefix("./")
        tree, whose = (files.base, "base") if path in files.base else (files.head, "author")
        text, source = tree.text(path), f"{path} (the {whose}'s version)"
    settings = sources.settings()
    try:
        cast = assign_roles("pr", None, settings)
        if cast.structured_agent("planner", session) is None:
            why = "there is no key for a model to plan it"
            return Criteria(not_checked=f"Whether the change does what {source} says: {why}")
        if named and not 0 < len(text.strip()) <= _MAX_SPEC:
            return Criteria(missing=f"The spec {named[1]} is missing, empty or too long")
        spec = Spec(pull.title, text)
        plan = PlanningPhase(session, RunSpec(spec), sources, cast).ask_planner(spec)
    except NothingToPlan:
        why = "the planner finds no new behaviour in it"
        return Criteria(not_checked=f"Whether the change does what {source} says: {why}")
    except NoPlan:  # Its message can quote hidden checks, so it stays in the record.
        return Criteria(missing=f"The planner gave no valid plan for {source}")
    except BudgetSpent as spent:
        return Criteria(missing=f"No plan was made for {source}. {spent}")
    except INFRASTRUCTURE_ERRORS as error:
        return Criteria(missing=f"No plan was made for {source}", error=describe_error(error))
    note = f"A model planned the checklist from {source}, without sight of the change"
    return Criteria("planner", plan, (note,))


def disarmed(criteria: Criteria, change: Change, settings: Settings) -> Criteria:
    """An author's plan, or one made from an author's words, less all that could excuse a fault."""
    plan = criteria.plan
    if plan is None or criteria.trusted_plan:
        return criteria
    sides = TestFileClassifier(
        change.base, change.tree, settings.test_paths, settings.checks.pytest.roots
    )
    source = {path for path in change.tree if not sides.is_test_file(path)}
    own = plan.settings or Settings()
    env = {k: v for k, v in own.env.items() if not k.startswith(("PYTEST", "PYTHON"))}
    ignored = {
        "retires": plan.retires,
        "settings": own.model_fields_set - {"env", "app"} or env != own.env,
        "files in place of the source": source & {*plan.files, *plan.hidden_files},
    }
    notes = [f"The plan's {what} were ignored" for what, found in ignored.items() if found]
    kept: dict[str, object] = {
        "retires": [],
        "app": plan.app or own.app,
        "settings": Settings(env=env),
        "files": {p: text for p, text in plan.files.items() if p not in source},
        "hidden_files": {p: text for p, text in plan.hidden_files.items() if p not in source},
    }
    return Criteria(criteria.origin, plan.model_copy(update=kept), (*criteria.notes, *notes))
