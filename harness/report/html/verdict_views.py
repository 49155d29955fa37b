"""Prepare a verdict for the page: its requirements, checks, findings and evidence."""

import base64
import json
import struct
from collections.abc import Sequence
from dataclasses import dataclass

from proofmill.evaluators.critique import describe_group, group_by_cause
from proofmill.evaluators.verdict import Check, Finding, Requirement, Verdict
from proofmill.harness.report.html import size_limits
from proofmill.harness.report.html.size_limits import SizeBudget
from proofmill.harness.report.redact_hidden_checks import Redaction
from proofmill.harness.report.stored_run import RecordFiles
from proofmill.tasks.plan.model import Item, Plan

_CHECK_MARKUP_BYTES = 500
_FINDING_MARKUP_BYTES = 700
_MAX_QUOTES = 5
_BINARY_PROBE_LENGTH = 1_000  # A NUL this early marks a file that is not text.
_PNG_HEADER = b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR"
_PNG_DIMENSIONS = struct.Struct(">II")
_MAX_PIXELS = 20_000_000  # A small file can decode to gigabytes.


@dataclass(frozen=True)
class CheckView:
    """A check, with what the plan says of it if it is a checklist item."""

    key: str
    status: str
    summary: str
    text: str = ""
    kind: str = ""
    method: str = ""
    """What the item does, as the plan has it. Empty for a hidden item."""


@dataclass(frozen=True)
class RequirementView:
    """A requirement, with the checks that cover it."""

    key: str
    status: str
    text: str
    open_question: str
    checks: list[CheckView]
    checks_left_out: int
    review: str
    quotes: list[str]


class ChecklistView:
    """A verdict's requirements, and the checks that cover none of them."""

    def __init__(self, verdict: Verdict, plan: Plan | None, redaction: Redaction) -> None:
        self._plan = plan or Plan(version=1, tasks=[])
        self._redaction = redaction
        self._items = {item.key: item for item in self._plan.items}
        self._checks = {check.key: check for check in verdict.checks}
        self._budget = SizeBudget(size_limits.VERDICT_TEXT)

        # If not all fit, the supported ones are left out first.
        requirements = sorted(verdict.requirements, key=lambda entry: entry.status == "supported")
        self.requirements = [
            self._requirement(entry) for entry in requirements[: size_limits.LIST_ROWS]
        ]

        covering = {key for requirement in verdict.requirements for key in requirement.checks}
        others = [check for check in verdict.checks if check.key not in covering]
        self.other_checks = self._check_list(others)
        self.other_checks_left_out = len(others) - len(self.other_checks)

    def _requirement(self, requirement: Requirement) -> RequirementView:
        budget = self._budget
        text = budget.take(self._plan.requirements.get(requirement.key, ""), size_limits.PARAGRAPH)
        question = budget.take(self._plan.open.get(requirement.key, ""), size_limits.PARAGRAPH)
        covering = [self._checks[key] for key in requirement.checks if key in self._checks]
        checks = self._check_list(covering)
        return RequirementView(
            key=requirement.key,
            status=requirement.status,
            text=text,
            open_question=question,
            checks=checks,
            checks_left_out=len(requirement.checks) - len(checks),
            review=budget.take(requirement.review or "", size_limits.PARAGRAPH),
            quotes=[
                budget.take(quote, size_limits.LINE) for quote in requirement.quotes[:_MAX_QUOTES]
            ],
        )

    def _check_list(self, checks: list[Check]) -> list[CheckView]:
        """Return the checks that fit, problems first. Project-wide checks are always shown."""
        checks = sorted(checks, key=lambda check: not check.blocks_pass)
        views = []
        for check in checks[: size_limits.LIST_ROWS]:
            if self._budget.is_spent and check.key in self._items:
                continue
            views.append(self._check(check))
        return views

    def _check(self, check: Check) -> CheckView:
        self._budget.charge(_CHECK_MARKUP_BYTES)
        summary = self._budget.take(check.summary, size_limits.LINE)
        item = self._items.get(check.key)
        if item is None:
            return CheckView(check.key, check.status, summary)
        kind = item.kind
        if item.guard:
            kind += ", guard"
        method = ""
        if item.key not in self._redaction.hidden_items:
            method = self._budget.take(_describe_method(item), size_limits.PARAGRAPH)
        text = self._budget.take(item.text, size_limits.LINE)
        return CheckView(check.key, check.status, summary, text, kind, method)


def _describe_method(item: Item) -> str:
    """Return the item's steps as the plan has them, one to a line."""
    written = item.model_dump(mode="json", exclude_unset=True, by_alias=True)[item.kind]
    if item.examples:
        steps = [f"call: {item.examples.call}", *written["cases"]]
    elif isinstance(written, list):
        steps = written
    else:
        steps = [written]
    lines = [f"given: {flow}" for flow in item.given]
    lines += [_describe_step(step) for step in steps]
    return "\n".join(lines)


def _describe_step(step: object) -> str:
    if not isinstance(step, dict):
        return str(step)
    fields = [f"{name}: {json.dumps(value, ensure_ascii=False)}" for name, value in step.items()]
    return ", ".join(fields)


@dataclass(frozen=True)
class Screenshot:
    """A PNG file to embed."""

    anchor: str
    width: int
    height: int
    data: str | None
    """Base64. None if the same image is in the page already."""


@dataclass(frozen=True)
class EvidenceView:
    """A file of the record, or the reason why it is not shown."""

    name: str
    text: str | None = None
    screenshot: Screenshot | None = None
    why_not_shown: str | None = None


@dataclass
class FindingView:
    """A group of findings with one cause."""

    check: str
    status: str
    message: str
    fields: dict[str, str]
    detail: str
    evidence: EvidenceView | None = None


@dataclass(frozen=True)
class FindingList:
    """The findings that fit on the page."""

    shown: list[FindingView]
    total: int
    left_out: int


class EvidenceReader:
    """Reads the evidence for one page. All its screenshots share one size limit."""

    def __init__(self, files: RecordFiles, redaction: Redaction) -> None:
        self.files = files
        self.redaction = redaction
        self._anchor_by_image: dict[bytes, str] = {}
        self._image_budget = SizeBudget(size_limits.ALL_IMAGES)

    def read(self, name: str, budget: SizeBudget, limit: int) -> EvidenceView:
        """Return a log of at most `limit` bytes, a screenshot, or the reason for neither."""
        if self.redaction.hides_evidence(name):
            return EvidenceView("", why_not_shown="withheld, since the check is hidden")
        if self.files.find(name) is None:
            return EvidenceView(name, why_not_shown="not in the record")
        if name.endswith(".png"):
            screenshot = self.read_screenshot(name)
            if screenshot:
                return EvidenceView(name, screenshot=screenshot)
        elif not budget.is_spent:
            text = self.files.read_text(name)
            if text is not None and "\0" not in text[:_BINARY_PROBE_LENGTH]:
                return EvidenceView(name, text=budget.take(text, limit))
        return EvidenceView(name, why_not_shown="in the record only")

    def read_screenshot(self, name: str) -> Screenshot | None:
        """Return the image, or None if it is not a PNG or there is no room for it."""
        data = self.files.read_start(name, size_limits.IMAGE) or b""
        if not data.startswith(_PNG_HEADER) or len(data) < len(_PNG_HEADER) + _PNG_DIMENSIONS.size:
            return None
        width, height = _PNG_DIMENSIONS.unpack_from(data, len(_PNG_HEADER))
        if data in self._anchor_by_image:
            return Screenshot(self._anchor_by_image[data], width, height, data=None)
        encoded = base64.b64encode(data).decode()
        room = min(size_limits.IMAGE, self._image_budget.remaining)
        if len(encoded) > room or width * height > _MAX_PIXELS:
            return None
        self._image_budget.charge(len(encoded))
        anchor = f"screenshot-{len(self._anchor_by_image) + 1}"
        self._anchor_by_image[data] = anchor
        return Screenshot(anchor, width, height, encoded)


def list_findings(
    findings: Sequence[Finding], evidence: EvidenceReader, max_groups: int, room: int
) -> FindingList:
    """Return the findings that fit in `room`, with repeats folded and root causes first."""
    budget = SizeBudget(room)
    groups = group_by_cause(findings)[:max_groups]
    shown = []
    for group in groups:
        if budget.is_spent:
            break
        detail_limit = min(size_limits.LOG, room // 2 // len(groups))
        shown.append(_finding_view(group, budget, detail_limit))
    groups = groups[: len(shown)]

    # Logs come second, so they get only the room that the findings themselves leave.
    logs_shown = set()
    for view, group in zip(shown, groups, strict=True):
        name = group[0].evidence
        if not name:
            continue
        if name in logs_shown:
            view.evidence = EvidenceView(name, why_not_shown="as above")
            continue
        view.evidence = evidence.read(name, budget, size_limits.LOG)
        if view.evidence.text:
            logs_shown.add(name)

    left_out = len(findings) - sum(len(group) for group in groups)
    return FindingList(shown, len(findings), left_out)


def _finding_view(group: list[Finding], budget: SizeBudget, detail_limit: int) -> FindingView:
    budget.charge(_FINDING_MARKUP_BYTES)
    fields = {}
    for label, text in describe_group(group).items():
        fields[label] = budget.take(text, size_limits.PARAGRAPH)
    first = group[0]
    message = budget.take(first.message, size_limits.PARAGRAPH)
    detail = budget.take(first.detail or "", detail_limit)
    return FindingView(first.check, first.status, message, fields, detail)
