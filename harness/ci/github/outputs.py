"""Hand a result to GitHub Actions: the summary, annotations, step outputs and files to upload."""

import os
import shutil
from pathlib import Path

from proofmill.evaluators.critique import group_by_cause
from proofmill.evaluators.inputs import approvals_needed
from proofmill.evaluators.verdict import TEST_STRENGTH, Finding, Survivor
from proofmill.harness.ci.result import MAX_RESULT_BYTES, PullResult
from proofmill.harness.config import approval_label
from proofmill.harness.escape_and_fit_text import clip_printable, render_within
from proofmill.harness.record.build_result import REPORT_FILE
from proofmill.harness.report.finding_text import (
    checks_to_accept,
    finding_line,
    finding_path,
    format_finding,
)
from proofmill.harness.report.junit import render_junit
from proofmill.harness.report.markdown import code_span, render_markdown
from proofmill.harness.report.sarif import render_sarif
from proofmill.tasks.errors import InputError

MAX_SUMMARY_BYTES = 900_000  # GitHub allows 1 MiB.
_MAX_ANNOTATIONS_PER_LEVEL = 10  # GitHub drops a step's further errors, and its further warnings.
_FILE_BY_OUTPUT = {
    "result": "result.json",
    "sarif": "results.sarif",
    "junit": "junit.xml",
    "patch": "fix.patch",
    "report": "report.html",
}
_CRITERIA_ORIGINS = {
    "base": "The checklist is the base branch's plan.",
    "workflow": "The checklist is the plan that the workflow supplied.",
    "author": "**The checklist is the author's own.** It can only add checks.",
    "planner": "A model planned the checklist, without seeing the change.",
}
_EDIT_NAMES = {"settings": "proofmill's settings", "plan": "the plan", "tests": "tests"}


def create_output_folder(out: Path) -> None:
    """Create the folder for --out. A pull request may have committed links or files there."""
    is_empty_folder = out.is_dir() and not any(out.iterdir())
    if out.is_symlink() or (out.exists() and not is_empty_folder):
        raise InputError(f"{out} exists already. Give --out a new or empty folder.")
    out.mkdir(parents=True, exist_ok=True)


def publish(result: PullResult, out: Path | None, *, with_report: bool) -> None:
    """Write the files to upload into `out`, and set the step's summary and outputs."""
    details = result.pull_request
    outputs = {"outcome": result.outcome, "findings": len(result.findings), "base": result.base}
    if details.fix:
        outputs["branch"] = details.fix.branch
    if out:
        _write_files(result, out, with_report)
        for name, file in _FILE_BY_OUTPUT.items():
            if (out / file).exists():
                outputs[name] = str((out / file).absolute())

    _append_to("GITHUB_STEP_SUMMARY", render_summary(result, details.head, MAX_SUMMARY_BYTES))
    lines = []
    for name, value in outputs.items():
        # A line break in a value would start another output.
        if value is not None and str(value).isprintable():
            lines.append(f"{name}={value}\n")
    _append_to("GITHUB_OUTPUT", "".join(lines))


def _write_files(result: PullResult, out: Path, with_report: bool) -> None:
    details = result.pull_request
    (out / _FILE_BY_OUTPUT["result"]).write_bytes(render_result_json(result).encode())
    (out / _FILE_BY_OUTPUT["sarif"]).write_bytes(render_sarif(result, details.project).encode())
    (out / _FILE_BY_OUTPUT["junit"]).write_bytes(render_junit(result).encode())
    if details.fix and details.fix.patch:
        shutil.copyfile(details.fix.patch, out / _FILE_BY_OUTPUT["patch"])
    if with_report and result.record:
        report = Path(result.record, REPORT_FILE)
        if report.is_file():
            shutil.copyfile(report, out / _FILE_BY_OUTPUT["report"])


def _append_to(variable: str, text: str) -> None:
    """Append to the file that an environment variable names, if it is set."""
    file = os.environ.get(variable)
    if file:
        with Path(file).open("ab") as stream:
            stream.write(text.encode())


def render_result_json(result: PullResult) -> str:
    """Return the result as JSON. Findings are dropped until it is small enough for `comment`."""

    def render(count: int) -> str:
        left_out = len(result.findings) - count
        details = result.pull_request.model_copy(update={"findings_left_out": left_out})
        shortened = result.model_copy(
            update={"findings": result.findings[:count], "pull_request": details}
        )
        return shortened.model_dump_json()

    return render_within(MAX_RESULT_BYTES, len(result.findings), render)


def render_summary(
    result: PullResult, head: str | None, max_bytes: int, run_url: str | None = None
) -> str:
    """Return the Markdown for the step's summary, or for the comment."""
    footer = ""
    if run_url:
        footer = f"The [workflow run]({run_url}) has the log and the whole result."
    return render_markdown(
        result,
        max_bytes,
        commit=head,
        intro=_describe_pull_request(result),
        item_texts=result.pull_request.checklist,
        findings_left_out=result.pull_request.findings_left_out,
        footer=footer,
    )


def _describe_pull_request(result: PullResult) -> list[str]:
    """Return the paragraphs that say what the verdict rests on."""
    details = result.pull_request
    paragraphs = []
    if details.criteria in _CRITERIA_ORIGINS:
        paragraphs.append(_CRITERIA_ORIGINS[details.criteria])
    edited = ", ".join(name for kind, name in _EDIT_NAMES.items() if kind in details.edits)
    if edited:
        paragraphs.append(f"This pull request edits **{edited}**. The base's version was used.")
    if "workflows" in details.edits:
        paragraphs.append(
            "This pull request edits **a workflow**, which can change how it is checked."
        )
    if details.accepted_by:
        paragraphs.append(f"{code_span(details.accepted_by, 50)} gave it an approval label.")
    labels = [f"`{approval_label(scope)}`" for scope in approvals_needed(result.findings)]
    if labels:
        paragraphs.append(
            f"If what {checks_to_accept(result.findings)} reports is intended, "
            f"a maintainer can label this {' and '.join(labels)}."
        )
    if details.fix and details.fix.patch:
        paragraphs.append(
            "The run's artifact holds `fix.patch`. "
            f"With it, the outcome is **{details.fix.outcome}**."
        )
    elif details.fix:
        paragraphs.append("An attempt to fix it changed nothing.")
    return paragraphs


def render_annotations(result: PullResult) -> list[str]:
    """Return findings and survivors as workflow commands, which GitHub shows beside a diff."""
    causes = [group[0] for group in group_by_cause(result.findings)]
    prefix = result.pull_request.project
    commands = []
    for status, level in (("failed", "error"), ("unresolved", "warning")):
        findings = [finding for finding in causes if finding.status == status]
        for finding in findings[:_MAX_ANNOTATIONS_PER_LEVEL]:
            text = format_finding(finding)
            commands.append(_annotation(level, finding.check, text, finding, prefix))
    if result.strength:
        for survivor in result.strength.shown:
            message = f"Every test passes with this wrong version:\n{survivor.diff}"
            text = clip_printable(message, 500)
            commands.append(_annotation("notice", TEST_STRENGTH, text, survivor, prefix))
    return commands


def _annotation(level: str, check: str, text: str, place: Finding | Survivor, prefix: str) -> str:
    properties = []
    path = finding_path(place, prefix)
    line = finding_line(place)
    if path:
        properties.append(f"file={_escape_property(path)}")
    if path and line:
        properties.append(f"line={line}")
    title = f"proofmill: {clip_printable(check, 100)}"
    properties.append(f"title={_escape_property(title)}")
    return f"::{level} {','.join(properties)}::{_escape_data(text)}"


def _escape_data(text: str) -> str:
    escaped = text.replace("%", "%25").replace("\r", "%0D").replace("\n", "%0A")
    # The runner also obeys an older form of command, which may start anywhere in a line.
    return escaped.replace("##[", "# #[")


def _escape_property(text: str) -> str:
    return _escape_data(text).replace(":", "%3A").replace(",", "%2C")
