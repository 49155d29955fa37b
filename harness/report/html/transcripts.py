"""Prepare conversations with models for the page: transcripts, and what each review claimed."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from proofmill.harness.escape_and_fit_text import fair_share
from proofmill.harness.record.events import Prompted, RecordedCall, ReviewClaim, Reviewed
from proofmill.harness.report.html import size_limits
from proofmill.harness.report.html.iterations_and_cost_from_events import (
    MessageEvent,
    RecordedReview,
)
from proofmill.harness.report.html.size_limits import SizeBudget, excerpt, html_size
from proofmill.harness.report.redact_hidden_checks import Redaction

_ENTRY_MARKUP_BYTES = 400
_MIN_ENTRY_BYTES = 800
_MIN_ENTRIES = 4
_PREVIEW_LENGTH = 100
_REVIEW_TITLES = {
    "plan": "Plan review",
    "doubt": "Disputed item",
    "items": "Review items",
    "last_pass": "Final review",
}


@dataclass
class TranscriptEntry:
    """A prompt, a reply, a tool call with its result, or a gap where entries are left out."""

    kind: Literal["prompt", "reply", "call", "gap"]
    label: str
    preview: str = ""
    text: str = ""
    result: str = ""


def build_transcript(
    messages: Sequence[MessageEvent], room: int, *, redacted: bool = False
) -> list[TranscriptEntry]:
    """Return a conversation as entries that fit in `room`."""
    entries = _to_entries(messages)
    if redacted:
        entries = _redact(entries)
    entries = _drop_middle(entries, max(_MIN_ENTRIES, room // _MIN_ENTRY_BYTES))

    sizes = []
    for entry in entries:
        for text in (entry.text, entry.result):
            sizes.append(min(size_limits.MESSAGE, html_size(text[: size_limits.MESSAGE])))
    share = fair_share(sizes, room - _ENTRY_MARKUP_BYTES * len(entries))
    for entry in entries:
        entry.text = excerpt(entry.text, share)
        entry.result = excerpt(entry.result, share)
    return entries


def _to_entries(messages: Sequence[MessageEvent]) -> list[TranscriptEntry]:
    entries: list[TranscriptEntry] = []
    pending_calls: list[TranscriptEntry] = []
    for message in messages:
        if isinstance(message, Prompted):
            entries += _attach_results(pending_calls, message.results)
            pending_calls = []
            for label, text in (("system", message.system), ("prompt", message.text)):
                if text:
                    entries.append(TranscriptEntry("prompt", label, _preview(text), text))
        else:
            if message.text:
                entries.append(TranscriptEntry("reply", message.role, text=message.text))
            pending_calls = [_call_entry(call) for call in message.calls]
            entries += pending_calls
    return entries


def _attach_results(calls: list[TranscriptEntry], results: list[str]) -> list[TranscriptEntry]:
    """Give each call its result. Return new entries for results that cannot be paired."""
    if len(results) != len(calls):  # The record does not say which call a result answers.
        return [TranscriptEntry("call", "result", _preview(text), result=text) for text in results]
    for call, result in zip(calls, results, strict=True):
        call.result = result
    return []


def _call_entry(call: RecordedCall) -> TranscriptEntry:
    first_text = next((value for value in call.arguments.values() if isinstance(value, str)), "")
    text = "\n".join(_format_argument(name, value) for name, value in call.arguments.items())
    return TranscriptEntry("call", _preview(call.name), _preview(first_text), text)


def _format_argument(name: str, value: object) -> str:
    if not isinstance(value, str):
        value = json.dumps(value, indent=1, ensure_ascii=False)
    if "\n" in value:
        return f"{name}:\n{value}"
    return f"{name}: {value}"


def _preview(text: str) -> str:
    """Return the start of the first line."""
    line = text.strip().partition("\n")[0]
    if len(line) > _PREVIEW_LENGTH:
        return f"{line[:_PREVIEW_LENGTH]}…"
    return line


def _redact(entries: list[TranscriptEntry]) -> list[TranscriptEntry]:
    """Keep the prompts from before the model first replied, and then only its tools' names."""
    kept = []
    has_replied = False
    for entry in entries:
        if entry.kind != "prompt":
            has_replied = True
        if not has_replied:
            kept.append(entry)
        elif entry.kind == "call":
            kept.append(TranscriptEntry("call", entry.label))
    return kept


def _drop_middle(entries: list[TranscriptEntry], max_entries: int) -> list[TranscriptEntry]:
    excess = len(entries) - max_entries
    if excess <= 0:
        return entries
    start = max_entries // 2
    gap = TranscriptEntry("gap", f"{excess:,} more in events.jsonl")
    return [*entries[:start], gap, *entries[start + excess :]]


@dataclass(frozen=True)
class ClaimView:
    """One claim of a reviewer."""

    subject: str
    claim: str
    is_rejected: bool
    reason: str = ""
    why_rejected: str = ""
    quotes: str = ""


@dataclass(frozen=True)
class ReviewView:
    """One conversation with a reviewer."""

    title: str
    event: Reviewed
    is_withheld: bool
    claims: list[ClaimView]
    transcript: list[TranscriptEntry]


def build_review_views(reviews: Sequence[RecordedReview], redaction: Redaction) -> list[ReviewView]:
    """Return a view of the latest reviews. Each has half its room for claims, half for the rest."""
    shown = reviews[-size_limits.REVIEWS :]
    room = size_limits.ALL_REVIEWS_TEXT // max(1, len(shown)) // 2
    return [_review_view(review, redaction, room) for review in shown]


def _review_view(review: RecordedReview, redaction: Redaction, room: int) -> ReviewView:
    event = review.event
    claims = event.remarks[: size_limits.FINDINGS]
    is_withheld = event.secret and redaction.is_active
    if is_withheld:
        views = [ClaimView("", claim.claim, bool(claim.rejected)) for claim in claims]
        transcript = []
    else:
        budget = SizeBudget(room)
        views = [_claim_view(claim, budget) for claim in claims]
        transcript = build_transcript(review.messages, min(room, size_limits.PLANNING_TEXT))
    return ReviewView(_REVIEW_TITLES[event.purpose], event, is_withheld, views, transcript)


def _claim_view(claim: ReviewClaim, budget: SizeBudget) -> ClaimView:
    quotes = "\n".join(str(quote) for quote in claim.quotes)
    return ClaimView(
        subject=claim.subject,
        claim=claim.claim,
        is_rejected=bool(claim.rejected),
        reason=budget.take(claim.reason, size_limits.PARAGRAPH),
        why_rejected=budget.take(claim.rejected or "", size_limits.PARAGRAPH),
        quotes=budget.take(quotes, size_limits.PARAGRAPH),
    )
