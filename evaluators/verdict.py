"""What an evaluation found."""

from collections.abc import Iterable
from typing import Literal

from pydantic import BaseModel, ConfigDict, field_validator

Status = Literal["passed", "failed", "unresolved", "not_run", "not_applicable"]
Outcome = Literal["passed", "failed", "unresolved", "error"]


class FrozenModel(BaseModel):
    model_config = ConfigDict(frozen=True)

    @field_validator("*", mode="before")
    @classmethod
    def _encodable(cls, value: object) -> object:
        """File names and test output can hold surrogates, which no UTF-8 stream accepts."""
        if isinstance(value, list):
            return [cls._encodable(entry) for entry in value]
        return value.encode(errors="backslashreplace").decode() if isinstance(value, str) else value


class Finding(FrozenModel):
    check: str
    message: str
    expected: str | None = None
    observed: str | None = None
    file: str | None = None
    line: int | None = None
    evidence: str | None = None
    status: Literal["failed", "unresolved"] = "failed"
    detail: str | None = None
    reproduce: str | None = None

    @property
    def needs_work(self) -> bool:
        """Whether another attempt could help. It cannot with a flaky test or an open question."""
        return self.status == "failed" or self.check == "integrity"

    @property
    def place(self) -> str:
        return f"{self.file}:{self.line}" if self.file and self.line else self.file or ""


class Check(FrozenModel):
    key: str
    status: Status
    summary: str


class Requirement(FrozenModel):
    key: str
    status: Literal["supported", "unsupported", "unresolved"]
    checks: list[str]
    review: str | None = None
    """What the last pass made of it."""
    quotes: list[str] = []
    """What the reviewer cited for that, each confirmed by code."""


class Verdict(FrozenModel):
    outcome: Outcome
    checks: list[Check] = []
    findings: list[Finding] = []
    requirements: list[Requirement] = []
    not_checked: list[str] = []
    notes: list[str] = []
    error: str | None = None

    @property
    def failing(self) -> int:
        return sum(check.status in ("failed", "not_run") for check in self.checks)

    @property
    def needs_work(self) -> bool:
        return any(finding.needs_work for finding in self.findings)


def status_of(findings: Iterable[Finding]) -> Status:
    statuses = {finding.status for finding in findings}
    return "failed" if "failed" in statuses else "unresolved" if statuses else "passed"
