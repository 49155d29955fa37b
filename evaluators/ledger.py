"""Collects what the checks find while they run side by side."""

import re
import threading
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from types import SimpleNamespace
from typing import Any

from proofmill.evaluators.codes import Code
from proofmill.evaluators.context import ArtifactSink, CheckContext, CheckFunction, CheckResult
from proofmill.evaluators.runners.results import TestRun
from proofmill.evaluators.text import clip
from proofmill.evaluators.verdict import Check, Finding, Note, Status, status_of

_OUTPUT_LIMIT = 8000


class Ledger:
    def __init__(self, witness: ArtifactSink) -> None:
        self.checks: dict[str, Check] = {}
        self.findings: list[Finding] = []
        self.concerns: list[Finding] = []
        self.not_checked: list[str] = []
        self.notes: list[str] = []
        self.test_runs: list[TestRun] = []
        self.outputs: dict[str, str] = {}
        """What the tools printed, by name, less that of hidden checks."""
        self.sink = witness
        self._lock = threading.Lock()

    @classmethod
    def on(cls, context: CheckContext) -> "Ledger":
        sink: Any = SimpleNamespace(keep=context.artifacts.keep, checked=lambda check: None)
        return cls(sink)

    def record(
        self, key: str, summary: str, findings: Sequence[Finding] = (), status: Status | None = None
    ) -> None:
        check = Check(key=key, status=status or status_of(findings), summary=summary)
        with self._lock:
            if key in self.checks:
                self.findings = [found for found in self.findings if found.check != key]
            self.checks[key] = check
            self.findings += findings
            self.sink.checked(check)

    @property
    def is_sound(self) -> bool:
        """Whether nothing so far asks for another attempt."""
        return not any(found.needs_work for found in self.findings)

    def concern(self, message: str, **details: str | int | None) -> None:
        """Something that only a person can allow, such as a weakened test."""
        fields = {"check": "integrity", "status": "unresolved", "message": message, **details}
        self.concerns.append(Finding.model_validate(fields))

    def keep(self, name: str, content: str | bytes) -> str:
        if isinstance(content, str) and not name.startswith("hidden/"):
            self.outputs[name] = clip(content, _OUTPUT_LIMIT)
        return self.sink.keep(re.sub(r"[^\w./-]", "_", name), content)


@dataclass(frozen=True)
class ItemResult:
    summary: str
    findings: Sequence[Finding] = ()
    status: Status | None = None


def results_of(ledger: Ledger, key: str | None) -> Iterator[CheckResult]:
    results = [
        CheckResult(
            key=check.key,
            code=Code.UNSPECIFIED,
            summary=check.summary,
            status=check.status,
            findings=[found for found in ledger.findings if found.check == check.key],
        )
        for check in ledger.checks.values()
    ]
    if key is not None:
        notes = [Note(code=Code.UNSPECIFIED, text=t, not_checked=True) for t in ledger.not_checked]
        notes += [Note(code=Code.UNSPECIFIED, text=t) for t in ledger.notes]
        first = results.pop(0) if results else CheckResult.only_notes(key, [])
        yield replace(
            first, notes=notes, integrity_findings=ledger.concerns, test_runs=ledger.test_runs
        )
    yield from results


def adapt_main(check: Callable[..., None]) -> CheckFunction:
    def run(context: CheckContext) -> Iterator[CheckResult]:
        ledger = Ledger.on(context)
        environments = (context.base_environment, context.environment)
        check(context.runtime, context.input, environments, ledger)
        return results_of(ledger, "")

    return run


def adapt_final(check: Callable[..., None]) -> CheckFunction:
    def run(context: CheckContext) -> Iterator[CheckResult]:
        ledger = Ledger.on(context)
        ledger.test_runs = [run for result in context.earlier for run in result.test_runs]
        check(context.input, ledger)
        return results_of(ledger, "coverage")

    return run


def adapt_items(judge: Callable[..., Iterator[ItemResult]]) -> Any:
    def run(context: Any, items: Sequence[Any]) -> Iterator[CheckResult]:
        ledger = Ledger.on(context)
        scene = SimpleNamespace(
            ledger=ledger,
            subject=replace(context.input, accept_test_changes=context.policy.accept_test_changes),
            extra_files=context.hidden_files,
            **{
                n: getattr(context, n)
                for n in ("runtime", "keep", "workspace", "hidden", "on_base")
            },
        )
        broken = ("SyntaxError", "IndentationError", "TabError", "it was not collected")
        for item, old in zip(items, judge(scene, items), strict=True):
            is_broken = old.summary.startswith(broken)
            yield CheckResult(
                key=item.key,
                code=Code.TEST_NOT_COLLECTABLE if is_broken else Code.UNSPECIFIED,
                summary=old.summary,
                status=old.status or status_of(old.findings),
                findings=old.findings,
                integrity_findings=ledger.concerns,
                test_runs=ledger.test_runs,
            )
            ledger.concerns, ledger.test_runs = [], []

    return run
