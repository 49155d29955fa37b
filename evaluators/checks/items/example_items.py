"""`examples` items. The expected values never enter the sandbox."""

import json
from collections.abc import Iterator, Sequence
from typing import Any

from proofmill.evaluators.checks.items.checklist import ItemContext, ItemResult, failed
from proofmill.evaluators.text import clip, format_json, json_equal, pluralize
from proofmill.sandbox.exec.client import inside_source
from proofmill.tasks.plan.model import ExampleCase, Examples, Item

_SHOWN = 5


def judge(scene: ItemContext, items: Sequence[Item]) -> Iterator[ItemResult]:
    return (_judge(scene, item, item.examples) for item in items if item.examples)


def _judge(scene: ItemContext, item: Item, examples: Examples) -> ItemResult:
    sandbox = scene.fresh()
    layout = sandbox.layout
    script, answer_file = f"{layout.own}/call.py", f"{layout.own}/answers"
    sandbox.write(script, inside_source("proofmill.evaluators.inside", "call_examples").encode())
    inputs = [{"args": case.args, "kwargs": case.kwargs} for case in examples.cases]
    job = json.dumps({"call": examples.call, "cases": inputs, "answers": answer_file}).encode()
    done = sandbox.run(["python", script], timeout=scene.runtime.item_seconds, stdin=job)
    answers = list(_parse(sandbox.read(answer_file) or b""))
    if not (answers and _is_failed_import(answers[-1])):
        # Fails the first case that has no answer, if there is one.
        answers.append({"message": f"the process {done.ending}", "traceback": done.output})

    wrong = [pair for pair in zip(examples.cases, answers, strict=False) if not _holds(*pair)]
    if not wrong:
        return ItemResult(f"{pluralize(len(examples.cases), 'example')} right")
    evidence = scene.keep(f"{item.key}/answers.json", json.dumps(answers[: len(inputs)], indent=2))
    misses = [_miss(item, examples.call, *pair, layout.work, evidence) for pair in wrong[:_SHOWN]]
    return ItemResult(misses[0].summary, [miss.findings[0] for miss in misses])


def _parse(report: bytes) -> Iterator[dict[str, Any]]:
    for line in report.splitlines():
        try:
            yield dict(json.loads(line))
        except (ValueError, TypeError, RecursionError):
            return


def _is_failed_import(answer: dict[str, Any]) -> bool:
    """It must satisfy no case, since the cases after it go unjudged."""
    return answer.get("raised") == [] and "returned" not in answer


def _holds(case: ExampleCase, answer: dict[str, Any]) -> bool:
    if case.raises:
        raised = answer.get("raised")
        return isinstance(raised, list) and case.raises.replace(":", ".") in raised
    return "returned" in answer and json_equal(answer["returned"], case.returns)


def _miss(
    item: Item, target: str, case: ExampleCase, answer: dict[str, Any], root: str, evidence: str
) -> ItemResult:
    module, _, name = target.partition(":")
    arguments = [*map(repr, case.args), *(f"{key}={value!r}" for key, value in case.kwargs.items())]
    call = clip(f"{name}({', '.join(arguments)})", 400)
    got = f"returned {format_json(answer['returned'])}" if "returned" in answer else None
    return failed(
        item,
        f"{call} raises {case.raises}"
        if case.raises
        else f"{call} returns {format_json(case.returns)}",
        f"{call} {got or 'gave ' + clip(str(answer.get('message')), 400)}",
        detail=clip(str(answer.get("traceback", "")).replace(f"{root}/", "")) or None,
        evidence=evidence,
        reproduce=f"in Python: from {module} import {name.partition('.')[0]}; {call}",
    )
