"""Findings as workflow commands, which GitHub shows beside the lines."""

import os
import shutil
from collections.abc import Iterator
from pathlib import Path

from proofmill.evaluators.critique import group_by_cause
from proofmill.evaluators.verdict import Finding
from proofmill.harness.ci.result import MAX_RESULT_BYTES, PullResult
from proofmill.harness.report.junit import junit
from proofmill.harness.report.markdown import SUMMARY_BYTES, render
from proofmill.harness.report.sarif import sarif
from proofmill.harness.text import account, line_of, path_of, printable, within
from proofmill.tasks.errors import InputError

_FOR_ONE_LEVEL = 10  # GitHub drops a step's further errors, and its further warnings.


def annotations(result: PullResult) -> Iterator[str]:
    causes = [group[0] for group in group_by_cause(result.findings)]
    for status, level in (("failed", "error"), ("unresolved", "warning")):
        for finding in [cause for cause in causes if cause.status == status][:_FOR_ONE_LEVEL]:
            yield _command(level, finding, result.pull_request.project)


def _command(level: str, finding: Finding, project: str) -> str:
    path = path_of(finding, project)
    properties = {
        "file": path,
        "line": path and line_of(finding),
        "title": f"proofmill: {printable(finding.check, 100)}",
    }
    listed = ",".join(f"{k}={_property(str(v))}" for k, v in properties.items() if v)
    return f"::{level} {listed}::{_data(account(finding))}"


def _data(text: str) -> str:
    # The runner also knows an older form of command, which may start anywhere in a line.
    escaped = text.replace("%", "%25").replace("\r", "%0D").replace("\n", "%0A")
    return escaped.replace("##[", "# #[")


def _property(text: str) -> str:
    return _data(text).replace(":", "%3A").replace(",", "%2C")


# Puts a result where GitHub Actions looks for it, and into a folder that is safe to upload.

_FILES = {
    "result": "result.json",
    "sarif": "results.sarif",
    "junit": "junit.xml",
    "patch": "fix.patch",
    "report": "report.html",
}


def claim_folder(out: Path) -> None:
    """A pull request may have committed links, or a result of its own, at that path."""
    if out.is_symlink() or (out.exists() and (not out.is_dir() or any(out.iterdir()))):
        raise InputError(f"{out} exists already. Give --out a new or empty folder.")
    out.mkdir(parents=True, exist_ok=True)


def publish(result: PullResult, out: Path | None, *, with_report: bool) -> None:
    pull = result.pull_request
    outputs = {"outcome": result.outcome, "findings": len(result.findings), "base": result.base}
    outputs["branch"] = pull.fix.branch if pull.fix else None
    if out:
        _write_folder(result, out, with_report)
        outputs |= {
            key: str((out / n).absolute()) for key, n in _FILES.items() if (out / n).exists()
        }
    _append("GITHUB_STEP_SUMMARY", render(result, pull.head or "", None, SUMMARY_BYTES))
    lines = (f"{key}={value}" for key, value in outputs.items() if value is not None)
    _append("GITHUB_OUTPUT", "".join(f"{line}\n" for line in lines if line.isprintable()))


def result_document(result: PullResult) -> str:
    """Never larger than `comment` will read."""

    def write(most: int) -> str:
        left_out = {"findings_left_out": len(result.findings) - most}
        facts = result.pull_request.model_copy(update=left_out)
        changes = {"findings": result.findings[:most], "pull_request": facts}
        return result.model_copy(update=changes).model_dump_json()

    return within(MAX_RESULT_BYTES, len(result.findings), write)


def _write_folder(result: PullResult, out: Path, with_report: bool) -> None:
    for key, write in (("result", result_document), ("sarif", sarif), ("junit", junit)):
        (out / _FILES[key]).write_bytes(write(result).encode())
    if (fix := result.pull_request.fix) and fix.patch:
        shutil.copyfile(fix.patch, out / _FILES["patch"])
    if with_report and result.record and (page := Path(result.record, "report.html")).is_file():
        shutil.copyfile(page, out / _FILES["report"])


def _append(variable: str, text: str) -> None:
    if file := os.environ.get(variable):
        with Path(file).open("ab") as stream:
            stream.write(text.encode())
