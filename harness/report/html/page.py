"""Render a run's record as one HTML page, with no script and nothing to fetch, and write it."""

import base64
import hashlib
from functools import cache
from pathlib import Path

from jinja2 import Environment, FileSystemLoader, StrictUndefined
from markupsafe import Markup

from proofmill.evaluators.critique import summarize_survivors
from proofmill.evaluators.formatting import join_truncated, pluralize
from proofmill.harness.escape_and_fit_text import escape_unprintable, format_duration
from proofmill.harness.models.protocol import TokenUsage
from proofmill.harness.record.build_result import REPORT_FILE
from proofmill.harness.record.result import Usage
from proofmill.harness.report.html import size_limits
from proofmill.harness.report.html.iterations import build_chart, build_iteration_views
from proofmill.harness.report.html.iterations_and_cost_from_events import (
    LOOP_COMMANDS,
    ROLES,
    Timeline,
)
from proofmill.harness.report.html.pictures import list_pictures
from proofmill.harness.report.html.size_limits import excerpt
from proofmill.harness.report.html.transcripts import build_review_views, build_transcript
from proofmill.harness.report.html.verdict_views import ChecklistView, EvidenceReader, list_findings
from proofmill.harness.report.markdown import OUTCOME_MEANINGS
from proofmill.harness.report.redact_hidden_checks import Redaction
from proofmill.harness.report.stored_run import RecordFiles, StoredRun, load_run
from proofmill.tasks.text_files import write_atomically

_TEMPLATES = Path(__file__).parent / "templates"
# For each status, a symbol so that none is told by colour alone, and its class in the style sheet.
_SYMBOLS = {
    "passed": ("✓", "good"),
    "supported": ("✓", "good"),
    "failed": ("✕", "bad"),
    "unsupported": ("✕", "bad"),
    "error": ("!", "bad"),
    "unresolved": ("?", "open"),
    "not_run": ("○", "open"),
    "not_applicable": ("/", "quiet"),
    "not_evaluated": ("○", "quiet"),
    "running": ("…", "quiet"),
    "planned": ("○", "quiet"),
}
_STATUS_MEANINGS = {
    **OUTCOME_MEANINGS,
    "running": (
        "The run is still going. This report shows it so far, and does not update itself: "
        "run proofmill report again."
    ),
    "planned": "A plan was written. Nothing was built or evaluated.",
}
_STOP_MEANINGS = {
    "iteration_cap": "The run stopped at the iteration cap.",
    "cycle": "The run stopped when an attempt repeated an earlier one.",
    "budget": "The run stopped when its budget was spent.",
    "no_plan": "The run stopped without a plan.",
    "blocked": "The run stopped at a blocked task.",
    "interrupted": "The run was interrupted.",
}


def write_report(folder: Path, out: Path | None = None) -> Path:
    """Write the report of the record in `folder`, by default into it, and return its path."""
    return save_page(render_page(load_run(folder)), folder, out)


def save_page(page: str, folder: Path, out: Path | None) -> Path:
    """Write a page to `out`, or else into the record, and return its path."""
    if out is not None:
        out.write_bytes(page.encode())
        return out
    # A run and `proofmill report` may write it at the same moment.
    write_atomically(folder / REPORT_FILE, page.encode())
    return folder / REPORT_FILE


def render_page(run: StoredRun, *, with_hidden: bool = False) -> str:
    """Return the report's HTML. Hidden checks are withheld unless `with_hidden` is set."""
    result = run.result
    redaction = Redaction.for_run(run)
    shows_hidden = with_hidden and redaction.is_active
    if with_hidden:
        redaction = Redaction()

    title = result.run
    planned_keys: list[str] = []
    if run.locked:
        title = run.locked.title or result.run
        for keys in run.locked.checklists.values():
            planned_keys += keys

    timeline = Timeline(run.events)
    iterations = timeline.iterations[-size_limits.ITERATIONS :]
    evidence = EvidenceReader(RecordFiles(run.folder), redaction)
    # Screenshots get room in this order: the final findings, the passed items, the iterations.
    findings = list_findings(
        result.findings, evidence, size_limits.FINDINGS, size_limits.VERDICT_TEXT
    )
    pictures = list_pictures(result.checks, run.plan, evidence)
    status, meaning = _headline(run)
    style = (_TEMPLATES / "style.css").read_text("utf-8")
    style_hash = base64.b64encode(hashlib.sha256(style.encode()).digest()).decode()

    template = _template_environment().get_template("page.html")
    return template.render(
        style=Markup(style),
        style_hash=Markup(style_hash),
        run=run,
        is_loop=run.started.command in LOOP_COMMANDS,
        result=result,
        title=title,
        status=status,
        meaning=meaning,
        is_redacted=redaction.is_active,
        shows_hidden=shows_hidden,
        checklist=ChecklistView(result, run.plan, redaction),
        findings=findings,
        pictures=pictures,
        notes=[redaction.note_text(note) for note in result.coded_notes if not note.not_checked],
        timeline=timeline,
        chart=build_chart(iterations, planned_keys),
        iterations=build_iteration_views(iterations, evidence),
        reviews=build_review_views(timeline.reviews, redaction),
        planning=build_transcript(
            timeline.planning, size_limits.PLANNING_TEXT, redacted=redaction.is_active
        ),
    )


def _headline(run: StoredRun) -> tuple[str, str]:
    """Return the status at the top of the page, and what it means."""
    result = run.result
    if run.status == "running":
        return "running", _STATUS_MEANINGS["running"]
    if result.command == "plan" and result.stop == "done":
        return "planned", _STATUS_MEANINGS["planned"]
    meaning = _STATUS_MEANINGS[result.outcome]
    if run.status == "killed":
        meaning += " The run was killed before it could end."
    elif result.stop in _STOP_MEANINGS:
        meaning += f" {_STOP_MEANINGS[result.stop]}"
    return result.outcome, meaning


def compile_templates() -> None:
    """Do ahead what takes most of the time of a small report."""
    environment = _template_environment()
    for name in environment.list_templates(["html"]):
        environment.get_template(name)


@cache
def _template_environment() -> Environment:
    environment = Environment(
        loader=FileSystemLoader(_TEMPLATES),
        autoescape=True,
        undefined=StrictUndefined,
        finalize=_escape_plain_text,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.globals.update(limits=size_limits, symbols=_SYMBOLS, roles=ROLES)
    environment.filters.update(
        pluralize=pluralize,
        join_truncated=join_truncated,
        summarize_survivors=summarize_survivors,
        excerpt=excerpt,
        line=lambda text: excerpt(text, size_limits.LINE),
        thousands="{:,}".format,
        duration=format_duration,
        price=_format_price,
        tokens_in=_tokens_in,
    )
    return environment


def _escape_plain_text(value: object) -> object:
    """Escape the unprintable characters of each value that a template prints."""
    if isinstance(value, str) and not isinstance(value, Markup):
        return escape_unprintable(value)
    return value


def _tokens_in(usage: TokenUsage | Usage) -> int:
    return usage.input_tokens + usage.cache_read_tokens + usage.cache_write_tokens


def _format_price(usage: TokenUsage | Usage) -> str:
    if usage.usd is None:
        return "price unknown"
    if 0 < usage.usd < 0.005:
        return "under $0.01"
    return f"${usage.usd:,.2f}"
