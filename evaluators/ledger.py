"""Collects what the checks find while they run side by side."""

import re
import threading
from collections.abc import Sequence
from typing import Protocol

from proofmill.evaluators.runners.results import TestRun
from proofmill.evaluators.text import clip
from proofmill.evaluators.verdict import Check, Finding, Status, status_of

_OUTPUT_LIMIT = 8000


class ArtifactSink(Protocol):
    def checked(self, check: Check) -> None: ...

    def keep(self, name: str, content: str | bytes) -> str:
        """Store a piece of evidence and return its path in the run record."""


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
        self._witness = witness
        self._lock = threading.Lock()

    def record(
        self, key: str, summary: str, findings: Sequence[Finding] = (), status: Status | None = None
    ) -> None:
        check = Check(key=key, status=status or status_of(findings), summary=summary)
        with self._lock:
            if key in self.checks:
                self.findings = [found for found in self.findings if found.check != key]
            self.checks[key] = check
            self.findings += findings
            self._witness.checked(check)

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
        return self._witness.keep(re.sub(r"[^\w./-]", "_", name), content)
