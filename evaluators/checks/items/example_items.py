"""`examples` items: call a function with given arguments, and compare what it returns or raises.

The expected values never enter the sandbox.
"""

import json
from collections.abc import Iterator, Sequence
from typing import Any

from proofmill.evaluators.check_context import CheckResult
from proofmill.evaluators.checks.items.checklist import ItemContext, item_passed
from proofmill.evaluators.codes import Code
from proofmill.evaluators.formatting import clip, format_json, json_equal, pluralize
from proofmill.evaluators.verdict import Finding
from proofmill.sandbox.exec.client import inside_source
from proofmill.sandbox.exec.protocol import Sandbox
from proofmill.tasks.plan.model import ExampleCase, Examples, Item

_MAX_FINDINGS = 5

_Answer = dict[str, Any]
"""What one call returned or raised, as `inside/call_examples.py` reports it."""


def run_example_items(context: ItemContext, items: Sequence[Item]) -> Iterator[CheckResult]:
    """Run each item's examples in a fresh sandbox."""
    for item in items:
        assert item.examples is not None
        yield _run_item(context, item, item.examples)


def _run_item(context: ItemContext, item: Item, examples: Examples) -> CheckResult:
    sandbox = context.fresh()
    answers = _call_examples(sandbox, examples, context.runtime.item_seconds)
    pairs = zip(examples.cases, answers, strict=False)
    wrong = [(case, answer) for case, answer in pairs if not _is_right(case, answer)]
    if not wrong:
        return item_passed(item, f"{pluralize(len(examples.cases), 'example')} right")

    log = json.dumps(answers[: len(examples.cases)], indent=2)
    evidence = context.keep(f"{item.key}/answers.json", log)
    findings = [
        _describe_wrong_answer(item, examples.call, case, answer, sandbox.layout.work, evidence)
        for case, answer in wrong[:_MAX_FINDINGS]
    ]
    summary = (findings[0].observed or "").partition("\n")[0]
    return CheckResult.from_findings(item.key, summary, findings)


def _call_examples(sandbox: Sandbox, examples: Examples, seconds: float) -> list[_Answer]:
    """Make the calls and return the answers. The last one returned satisfies no case."""
    script = f"{sandbox.layout.own}/call.py"
    answer_file = f"{sandbox.layout.own}/answers"
    sandbox.write(script, inside_source("proofmill.evaluators.inside", "call_examples").encode())
    cases = [{"args": case.args, "kwargs": case.kwargs} for case in examples.cases]
    job = json.dumps({"call": examples.call, "cases": cases, "answers": answer_file})
    result = sandbox.run(["python", script], timeout=seconds, stdin=job.encode())
    answers = _parse_answers(sandbox.read(answer_file) or b"")
    if not answers or not _is_import_failure(answers[-1]):
        # This fails the first case that has no answer, if there is one.
        answers.append({"message": f"the process {result.ending}", "traceback": result.output})
    return answers


def _parse_answers(report: bytes) -> list[_Answer]:
    """Return the answers up to the first line that is not one."""
    answers = []
    for line in report.splitlines():
        try:
            answers.append(dict(json.loads(line)))
        except (ValueError, TypeError, RecursionError):
            break
    return answers


def _is_import_failure(answer: _Answer) -> bool:
    """Recognize a failed import. It must satisfy no case, as the later ones have no answer."""
    return answer.get("raised") == [] and "returned" not in answer


def _is_right(case: ExampleCase, answer: _Answer) -> bool:
    if case.raises:
        raised = answer.get("raised")
        return isinstance(raised, list) and case.raises.replace(":", ".") in raised
    return "returned" in answer and json_equal(answer["returned"], case.returns)


def _describe_wrong_answer(
    item: Item, target: str, case: ExampleCase, answer: _Answer, root: str, evidence: str
) -> Finding:
    module, _, name = target.partition(":")
    arguments = [repr(value) for value in case.args]
    arguments += [f"{key}={value!r}" for key, value in case.kwargs.items()]
    call = clip(f"{name}({', '.join(arguments)})", 400)
    if case.raises:
        expected = f"{call} raises {case.raises}"
    else:
        expected = f"{call} returns {format_json(case.returns)}"
    if "returned" in answer:
        observed = f"{call} returned {format_json(answer['returned'])}"
    else:
        observed = f"{call} gave {clip(str(answer.get('message')), 400)}"
    traceback = str(answer.get("traceback", "")).replace(f"{root}/", "")
    return Finding(
        check=item.key,
        code=Code.ITEM_FAILED,
        message=item.text,
        expected=expected,
        observed=observed,
        detail=clip(traceback) or None,
        evidence=evidence,
        reproduce=f"in Python: from {module} import {name.partition('.')[0]}; {call}",
    )
