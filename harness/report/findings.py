"""Findings with their evidence: repeats folded, root causes first."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from proofmill.evaluators.critique import describe_group, group_by_cause
from proofmill.evaluators.verdict import Finding
from proofmill.harness.report.excerpts import Allowance
from proofmill.harness.report.html import limits
from proofmill.harness.report.redaction import Secrecy
from proofmill.harness.report.stored_run import Evidence, Picture

_MARKUP = 700
_SNIFFED = 1_000  # A NUL this early marks a file that is not text.


@dataclass
class Exhibit:
    """A file of the record, or the reason why it is not shown."""

    name: str
    text: str | None = None
    picture: Picture | None = None
    absence: str | None = None


@dataclass
class Shown:
    check: str
    status: str
    message: str
    describe_group: dict[str, str]
    detail: str
    exhibit: Exhibit | None = None


@dataclass
class Findings:
    shown: list[Shown] = field(default_factory=list)
    total: int = 0
    left_out: int = 0


@dataclass(frozen=True)
class Exhibitor:
    evidence: Evidence
    secrecy: Secrecy

    def findings(self, findings: Sequence[Finding], most: int, room: int) -> Findings:
        """Logs get only the room that the findings themselves leave."""
        allowance, result = Allowance(room), Findings(total=len(findings), left_out=len(findings))
        groups = group_by_cause(findings)[:most]
        for group in groups:
            if allowance.left <= 0:
                break
            allowance.left -= _MARKUP
            first = group[0]
            told = {
                name: allowance.take(text, limits.FACT)
                for name, text in describe_group(group).items()
            }
            message = allowance.take(first.message, limits.FACT)
            detail = allowance.take(first.detail or "", min(limits.LOG, room // 2 // len(groups)))
            result.shown.append(Shown(first.check, first.status, message, told, detail))
            result.left_out -= len(group)
        seen: set[str] = set()
        for shown, (first, *_) in zip(result.shown, groups, strict=False):
            if first.evidence in seen:
                shown.exhibit = Exhibit(first.evidence, absence="as above")
            elif first.evidence:
                shown.exhibit = self.exhibit(first.evidence, allowance, limits.LOG)
                seen.update([first.evidence] if shown.exhibit.text else [])
        return result

    def exhibit(self, name: str, allowance: Allowance, most: int) -> Exhibit:
        if self.secrecy.covers_evidence(name):
            return Exhibit("", absence="withheld, since the check is hidden")
        if not self.evidence.has(name):
            return Exhibit(name, absence="not in the record")
        if name.endswith(".png"):
            if picture := self.evidence.picture(name):
                return Exhibit(name, picture=picture)
        elif allowance.left > 0:
            text = self.evidence.text(name)
            if text is not None and "\0" not in text[:_SNIFFED]:
                return Exhibit(name, text=allowance.take(text, most))
        return Exhibit(name, absence="in the record only")
