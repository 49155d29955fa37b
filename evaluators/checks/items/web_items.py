"""`http` and `browser` items."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace

from proofmill.evaluators.checks.items.checklist import ItemContext, ItemResult, failed
from proofmill.evaluators.text import clip, pluralize
from proofmill.evaluators.web.app import RunningApp, StepFailure
from proofmill.evaluators.web.step_runner import StepRunner, describe_step
from proofmill.sandbox.exec.protocol import NoAnswer
from proofmill.tasks.plan.model import Item
from proofmill.tasks.plan.steps import ActionStep, AnyStep

STEP_TIMEOUT = 10
_COMPLAINT = re.compile(r"(?m)^.*(?:ERROR|PANIC|Error|The service (?:exited|was)).*")
_PATIENCE_WHERE_FAILURE_IS_EXPECTED = 2
_AFTER_RESTART = (
    "This step comes after `restart: app`. Files and services were kept, so whatever is missing "
    "was held only in the app's memory, or the app erases it when it starts or stops."
)


def judge(scene: ItemContext, items: Sequence[Item]) -> Iterator[ItemResult]:
    settings = scene.subject.settings.app
    assert settings is not None, "a plan with such items is refused unless it has an app"
    no_start: StepFailure | None = None
    for item in items:
        if no_start is None:
            app = RunningApp(
                scene.fresh(), scene.runtime.probe(), settings, scene.runtime.item_seconds
            )
            try:
                app.launch()
            except StepFailure as miss:
                no_start = miss
        if no_start:
            evidence = scene.keep("app-start.log", no_start.detail)
            details = {"detail": clip(no_start.detail), "reproduce": settings.start}
            yield failed(item, no_start.expected, no_start.observed, evidence=evidence, **details)
        else:
            yield _judge(scene, item, app)
            app.stop()


def _judge(scene: ItemContext, item: Item, app: RunningApp) -> ItemResult:
    steps = scene.plan.steps(item)
    uses_browser = any(isinstance(step, ActionStep) and step.needs_browser for step in steps)
    hasty = scene.on_base and not item.guard
    patience = _PATIENCE_WHERE_FAILURE_IS_EXPECTED if hasty else STEP_TIMEOUT
    visit = StepRunner(app, uses_browser, patience, item.allow_errors)
    taken: list[AnyStep] = []
    try:
        for step in steps:
            taken.append(step)
            visit.take(step)
        visit.finish()
    except NoAnswer as silence:
        miss = StepFailure("the page stays responsive", f"the browser gave {silence}")
        return _failure(scene, item, taken, miss, {"app.log": app.log().encode()})
    except StepFailure as miss:
        return _failure(scene, item, taken, miss, visit.evidence())
    return ItemResult(f"{pluralize(len(steps), 'step')} held")


def _failure(
    scene: ItemContext, item: Item, taken: list[AnyStep], miss: StepFailure, files: dict[str, bytes]
) -> ItemResult:
    kept = {name: scene.keep(f"{item.key}/{name}", data) for name, data in files.items()}
    parts = [miss.detail]
    if any(isinstance(step, ActionStep) and step.restart for step in taken[:-1]):
        parts.insert(0, _AFTER_RESTART)
    for name, title, size in (
        ("console.log", "Browser console", 500),
        ("failed-requests.log", "Failed requests", 400),
        ("app.log", "End of the app's log", 1200),
    ):
        if text := files.get(name, b"").decode(errors="replace").strip():
            parts.append(f"{title}:\n{text[-size:]}")
    for name, log in scene.service_logs().items():
        scene.keep(f"{item.key}/service-{name}.log", log)
        if complaints := _COMPLAINT.findall(log):
            parts.append(f"From the log of the service {name}:\n" + "\n".join(complaints)[-500:])
    judgement = failed(
        item,
        miss.expected,
        miss.observed,
        detail="\n".join(filter(None, parts)) or None,
        evidence=kept.get("screenshot.png") or kept["app.log"],
        reproduce="start the app, then " + "; ".join(map(describe_step, taken)),
    )
    return replace(judgement, summary=miss.summary)
