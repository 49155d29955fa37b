"""The plan that a trial's run gets. Every strategy is told the same things."""

from proofmill.harness.bench.variants import Strategy
from proofmill.tasks.benchmark.model import BenchTask
from proofmill.tasks.plan.model import Item, Plan, Task
from proofmill.tasks.plan.validate import ordered_tasks

_WHOLE, _SPEC = "whole", "spec"
_ALL_OF_IT = "The change does what the spec says"


def plan_for(task: BenchTask, strategy: Strategy) -> Plan:
    plan = _told_the_spec(task, strategy)
    if plan.requirements:
        return plan
    # The reviewer makes its last pass only over a plan that lists requirements.
    covering = {"covers": [_SPEC]}
    parts = [
        part.model_copy(
            update={"checklist": [i.model_copy(update=covering) for i in part.checklist]}
        )
        for part in plan.tasks
    ]
    return plan.model_copy(update={"tasks": parts, "requirements": {_SPEC: _ALL_OF_IT}})


def _told_the_spec(task: BenchTask, strategy: Strategy) -> Plan:
    if task.plan is None:
        review = "Read the change, and judge whether it does all that the goal asks."
        item = Item(key=_SPEC, text=_ALL_OF_IT, review=review)
        whole = Task(key=_WHOLE, goal=task.spec, checklist=[item])
        return Plan(version=1, title=task.title, tasks=[whole])
    parts = ordered_tasks(task.plan)
    parts = [_merged(parts)] if strategy.at_once and len(parts) > 1 else parts
    lead = "The spec" if len(parts) == 1 else "The whole spec, of which this task is one part"
    told = [
        part.model_copy(update={"goal": f"{part.goal.strip()}\n\n{lead}:\n\n{task.spec}"})
        for part in parts
    ]
    return task.plan.model_copy(update={"tasks": told, "title": task.plan.title or task.title})


def _merged(parts: list[Task]) -> Task:
    scopes = [part.scope for part in parts]
    return Task(
        key=_WHOLE,
        goal="\n\n".join(["Build all of these.", *(part.goal.strip() for part in parts)]),
        scope=list(dict.fromkeys(g for scope in scopes for g in scope)) if all(scopes) else [],
        checklist=[item for part in parts for item in part.checklist],
    )
