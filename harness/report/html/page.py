"""Renders a record as one HTML file, with no script and nothing to fetch."""

import base64
import hashlib
import secrets
from functools import cache
from pathlib import Path

from jinja2 import Environment, FileSystemLoader, StrictUndefined
from markupsafe import Markup

from proofmill.evaluators.text import join_truncated, pluralize
from proofmill.harness.record.outcome import REPORT_FILE
from proofmill.harness.report import phrases
from proofmill.harness.report.chart import chart_of
from proofmill.harness.report.excerpts import excerpt
from proofmill.harness.report.findings import Exhibitor
from proofmill.harness.report.html import limits
from proofmill.harness.report.html.iterations import chapters_of
from proofmill.harness.report.html.timeline import LOOPS, ROLES, Timeline
from proofmill.harness.report.html.transcripts import transcript
from proofmill.harness.report.html.verdict import Criteria
from proofmill.harness.report.redaction import Secrecy
from proofmill.harness.report.reviews import reviews_of
from proofmill.harness.report.stored_run import Evidence, StoredRun, load_run
from proofmill.harness.text import escape_unprintable, format_duration

_TEMPLATES = Path(__file__).parent / "templates"


def write_report(folder: Path, out: Path | None = None) -> Path:
    """Write the report of the record in `folder`, by default into it, and return its path."""
    return save(render(load_run(folder)), folder, out)


def load_templates() -> None:
    for name in _environment().list_templates(["html"]):
        _environment().get_template(name)


def save(page: str, folder: Path, out: Path | None) -> Path:
    if out is not None:
        out.write_bytes(page.encode())
        return out
    # A run and `proofmill report` may write it at the same moment.
    draft = folder / f".{REPORT_FILE}.{secrets.token_hex(4)}"
    try:
        draft.write_bytes(page.encode())
        return draft.replace(folder / REPORT_FILE)
    finally:
        draft.unlink(missing_ok=True)


def render(source: StoredRun, *, with_hidden: bool = False) -> str:
    result, locked, timeline = source.result, source.history.locked, Timeline(source.events)
    secrets_held = Secrecy.of(source)
    secrecy = Secrecy() if with_hidden else secrets_held
    exhibitor = Exhibitor(Evidence(source.folder), secrecy)
    iterations = timeline.iterations[-limits.ITERATIONS :]
    planned = [key for keys in locked.checklists.values() for key in keys] if locked else []
    status, meaning = phrases.headline(source)
    style = (_TEMPLATES / "style.css").read_text("utf-8")
    return (
        _environment()
        .get_template("page.html")
        .render(
            style=Markup(style),
            style_hash=Markup(base64.b64encode(hashlib.sha256(style.encode()).digest()).decode()),
            source=source,
            is_loop=source.started.command in LOOPS,
            result=result,
            title=(locked and locked.title) or result.run,
            status=status,
            meaning=meaning,
            withholds=secrecy.applies,
            reveals=with_hidden and secrets_held.applies,
            criteria=Criteria(result, source.plan, secrecy),
            # Before the chapters, so that these have the first claim on the room for screenshots.
            findings=exhibitor.findings(result.findings, limits.FINDINGS, limits.VERDICT_TEXT),
            notes=[secrecy.note(note) for note in result.notes],
            timeline=timeline,
            chart=chart_of(iterations, planned),
            chapters=chapters_of(iterations, exhibitor),
            reviews=reviews_of(timeline.hearings, secrecy),
            planning=transcript(timeline.planning, limits.PLANNING_TEXT, withheld=secrecy.applies),
        )
    )


def _as_text(value: object) -> object:
    return escape_unprintable(value) if type(value) is str else value


@cache
def _environment() -> Environment:
    environment = Environment(
        loader=FileSystemLoader(_TEMPLATES),
        autoescape=True,
        undefined=StrictUndefined,
        finalize=_as_text,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.globals.update(limits=limits, signs=phrases.SIGNS, roles=ROLES)
    environment.filters.update(
        counted=pluralize,
        some=join_truncated,
        excerpt=excerpt,
        line=lambda text: excerpt(text, limits.LINE),
        grouped="{:,}".format,
        duration=format_duration,
        price=phrases.price,
        tokens_in=phrases.tokens_in,
    )
    return environment
