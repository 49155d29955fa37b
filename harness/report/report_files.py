"""Writes the files that `check --junit`, `--sarif` and `--markdown` name."""

import os
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from proofmill.harness.errors import (
    INFRASTRUCTURE_ERRORS,
    INPUT_ERRORS,
    describe_error,
    is_disk_full,
)
from proofmill.harness.record.result import Result
from proofmill.harness.report.junit import render_junit
from proofmill.harness.report.markdown import render_markdown
from proofmill.harness.report.redact_hidden_checks import redact_notes
from proofmill.harness.report.sarif import render_sarif
from proofmill.sandbox.git.command import OWN_FOLDER
from proofmill.sandbox.git.own_files import OwnFiles
from proofmill.sandbox.git.read_repository import Repository, open_repository
from proofmill.tasks.errors import InputError

_MAX_MARKDOWN_BYTES = 60_000  # It fits in a comment on GitHub and on GitLab.
_UNFINISHED = "The check did not finish."
# The reason itself can quote a hidden check.
_INPUT_REFUSED = "proofmill refused its flags, its settings or the plan. Its log says why."


@dataclass(frozen=True)
class ReportFiles:
    """The reports that one check writes."""

    paths: Mapping[str, Path]
    """The file for each format that was asked for."""
    project_prefix: str = ""
    own_files: OwnFiles | None = None

    @staticmethod
    def prepare(
        repo: Path, paths: Mapping[str, Path | None], inputs: Iterable[Path | None]
    ) -> "ReportFiles":
        """Refuse a bad path, and make each report say that the check has not finished.

        So no earlier verdict outlasts a check that is killed. `inputs` are the files that the
        command reads.
        """
        wanted = {name: path for name, path in paths.items() if path is not None}
        if not wanted:
            return ReportFiles({})
        taken = [path for path in inputs if path is not None]
        with open_repository(repo) as repository:
            for name, path in wanted.items():
                try:
                    problem = _find_problem(repository, path, taken)
                except OSError as error:
                    problem = f"cannot be written ({error.strerror})"
                if problem:
                    raise _refusal(name, path, problem)
                taken.append(path)

        # What goes into a pipe or to a terminal cannot be taken back.
        files = {name: path for name, path in wanted.items() if not _is_stream(path)}
        ReportFiles(files, repository.prefix, repository.own_files).write(_failure(_UNFINISHED))
        return ReportFiles(wanted, repository.prefix, repository.own_files)

    def write(self, result: Result) -> None:
        """Write each report."""
        result = redact_notes(result)
        for name, path in self.paths.items():
            content = self._render(name, result).encode(errors="backslashreplace")
            try:
                path.write_bytes(content)
            except OSError as error:
                if is_disk_full(error):
                    raise
                raise _refusal(name, path, f"cannot be written ({error.strerror})") from None
            if self.own_files:
                # If `.git` is read-only, the check itself says so.
                with suppress(PermissionError):
                    self.own_files.remember(path, content)

    def write_failure(self, error: Exception) -> None:
        """Write each report for a check that ended with no result."""
        message = _UNFINISHED
        if isinstance(error, INPUT_ERRORS):
            message = _INPUT_REFUSED
        elif isinstance(error, INFRASTRUCTURE_ERRORS):
            message = describe_error(error)
        with suppress(OSError, InputError):  # The first error is the one to show.
            self.write(_failure(message))

    def _render(self, name: str, result: Result) -> str:
        if name == "junit":
            return render_junit(result)
        if name == "sarif":
            return render_sarif(result, self.project_prefix)
        # The result's commit is HEAD, which may lack some of what was evaluated.
        return render_markdown(result.model_copy(update={"commit": None}), _MAX_MARKDOWN_BYTES)


def _find_problem(repository: Repository, path: Path, taken: list[Path]) -> str | None:
    """Return why a report must not be written to this path, or None."""
    target = Path(os.path.realpath(path))
    if path.is_dir():
        return "is a folder"
    if not path.parent.is_dir():
        return "is in a folder that does not exist"
    if any(target == Path(os.path.realpath(other)) for other in taken):
        return "is named by another option too"
    if target.is_relative_to(repository.common_dir / OWN_FOLDER):
        return "is among proofmill's records"
    # A change could commit a link under this name, or under a folder's on the way to it.
    named = path.absolute()
    for place in (target, *(step.parent.resolve() / step.name for step in (named, *named.parents))):
        if _is_tracked(repository, place):
            return "is tracked by git"
    return None


def _is_tracked(repository: Repository, file: Path) -> bool:
    if not file.is_relative_to(repository.top):
        return False
    if file.is_dir() and not file.is_symlink():
        return False
    return bool(repository.git.maybe("ls-files", "--", f":(literal){file}"))


def _is_stream(path: Path) -> bool:
    return path.exists() and not path.is_file()


def _refusal(name: str, path: Path, problem: str) -> InputError:
    return InputError(f"{path} {problem}. Name another file with --{name}.")


def _failure(message: str) -> Result:
    return Result(outcome="error", stop="error", error=message)
