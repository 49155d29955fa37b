"""What is shown of each conversation with a judging role."""

from collections.abc import Sequence
from dataclasses import dataclass

from proofmill.harness.record.events import ReviewClaim, Reviewed
from proofmill.harness.report.excerpts import Allowance
from proofmill.harness.report.html import limits
from proofmill.harness.report.html.timeline import Hearing
from proofmill.harness.report.html.transcripts import Entry, transcript
from proofmill.harness.report.redaction import Secrecy

_TITLES = {
    "plan": "Plan review",
    "doubt": "A doubted item",
    "items": "Review items",
    "last_pass": "Last pass",
}


@dataclass(frozen=True)
class Line:
    subject: str
    claim: str
    is_rejected: bool
    reason: str = ""
    rejected: str = ""
    quotes: str = ""


@dataclass(frozen=True)
class Review:
    title: str
    said: Reviewed
    withheld: bool
    lines: list[Line]
    transcript: list[Entry]


def reviews_of(hearings: Sequence[Hearing], secrecy: Secrecy) -> list[Review]:
    shown = hearings[-limits.REVIEWS :]
    return [_review(heard, secrecy, limits.ALL_REVIEWS_TEXT // len(shown) // 2) for heard in shown]


def _review(heard: Hearing, secrecy: Secrecy, room: int) -> Review:
    said, allowance = heard.said, Allowance(room)
    withheld = said.secret and secrecy.applies
    lines = [_line(remark, withheld, allowance) for remark in said.remarks[: limits.FINDINGS]]
    talk = [] if withheld else transcript(heard.messages, min(room, limits.PLANNING_TEXT))
    return Review(_TITLES[said.purpose], said, withheld, lines, talk)


def _line(remark: ReviewClaim, withheld: bool, allowance: Allowance) -> Line:
    if withheld:
        return Line("", remark.claim, bool(remark.rejected))
    texts = (remark.reason, remark.rejected or "", "\n".join(map(str, remark.quotes)))
    shown = [allowance.take(text, limits.FACT) for text in texts]
    return Line(remark.subject, remark.claim, bool(remark.rejected), *shown)
