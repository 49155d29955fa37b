"""The planner: reads the spec and the repository, and submits plans until one is valid."""

from typing import Any

from pydantic import BaseModel, RootModel

from proofmill.harness.configuration import Sources
from proofmill.harness.models.tools import Finished, Tool, ToolError
from proofmill.harness.record.events import PlanRefused
from proofmill.harness.roles.consulting import Consultant, Question
from proofmill.harness.roles.prompts import project_instructions, render
from proofmill.harness.roles.reading import listing
from proofmill.harness.session import Session
from proofmill.tasks.errors import InputError
from proofmill.tasks.plan import Plan
from proofmill.tasks.plan_file import plan_from_data
from proofmill.tasks.spec import Spec

MAX_SUBMISSIONS = 5
_DECLINE = (
    "End without a plan. Only for a spec that asks for no change which any item could observe, "
    "such as a pure refactoring or a dependency update."
)
_PLANNERS_SETTINGS = {"env", "app"}


class NoPlan(Exception):
    """The planner gave no valid plan. The message says what stood in the way."""


class NothingToPlan(NoPlan):
    """The planner finds that the spec asks for nothing that a check could tell from the base."""


class _Reason(BaseModel):
    reason: str


def _decline(given: _Reason) -> str:
    raise NothingToPlan(f"The planner finds nothing new to check: {given.reason[:500]}")


class _Submission(RootModel[dict[str, Any]]):
    """Validated by the plan's own loader, whose messages are better."""


def make_plan(
    session: Session, sources: Sources, planner: Consultant, spec: Spec, *, has_browser: bool
) -> Plan:
    tree = session.repository.tree(session.base)
    refusals: list[str] = []

    def submit(submission: _Submission) -> str:
        try:
            plan = _examine(session, sources, submission.root, has_browser)
        except InputError as error:
            refusals.append(str(error))
            session.record.emit(PlanRefused(problems=str(error)))
            if len(refusals) < MAX_SUBMISSIONS:
                raise ToolError(f"{error}\nSubmit the whole plan again, corrected.") from None
            raise Finished(None) from None
        raise Finished(plan)

    system = render("planner", has_browser=has_browser)
    context = {"app": sources.settings().app, "instructions": project_instructions(tree)}
    submit_tool = Tool("submit", "Hand in the whole plan.", _Submission, submit, _schema())
    session.record.say(f"Planning with {planner.name}.")
    prompt = render("spec", spec=spec, files=listing(list(tree)), **context)
    answers = [submit_tool, Tool("nothing_to_plan", _DECLINE, _Reason, _decline)]
    ending = planner.consult(Question("planner", system, prompt, answers, tree))
    if isinstance(ending.value, Plan):
        return ending.value
    why = refusals[-1] if refusals else f"It stopped ({ending.reason}) with: {ending.text[:500]}"
    raise NoPlan(f"The planner gave no valid plan. {why}")


def _schema() -> dict[str, Any]:
    """The plan's schema, less what is a person's to set."""
    schema = Plan.model_json_schema()
    variables = {"type": "object", "additionalProperties": {"type": "string"}}
    schema["properties"]["settings"] = {"type": "object", "properties": {"env": variables}}
    for name in ("Settings", "Environment", "Checks", "Tool", "Limits", "Roles", "Role", "Agent"):
        schema["$defs"].pop(name, None)
    return dict(_lean(schema))


def _lean(schema: Any) -> Any:
    """Without the titles and null alternatives that double a generated schema's length."""
    if isinstance(schema, list):
        return [_lean(part) for part in schema]
    if not isinstance(schema, dict):
        return schema
    if len(choices := schema.get("anyOf", ())) == 2 and choices[1] == {"type": "null"}:
        schema = {key: value for key, value in schema.items() if key != "anyOf"} | choices[0]
    return {
        key: _lean(value)
        for key, value in schema.items()
        if not (key == "title" and isinstance(value, str)) and not (key == "default" and not value)
    }


def _examine(session: Session, sources: Sources, data: dict[str, Any], has_browser: bool) -> Plan:
    plan = plan_from_data(data)
    if plan.settings and (others := plan.settings.model_fields_set - _PLANNERS_SETTINGS):
        raise InputError(
            f"A planner's settings may hold only env, not {', '.join(sorted(others))}."
        )
    if not has_browser and any(item.browser for item in plan.items):
        raise InputError("This machine has no browser. Use `http` items.")
    if problems := session.try_plan(plan, sources.settings(plan)):
        raise InputError("\n".join(problems))
    return plan
