"""Read the `coverage run` and `coverage report` around a project's test command."""

import argparse
import re
from collections.abc import Sequence
from typing import Any

from proofmill.sandbox.env.discovery.model import TestCommand


def floor_request(command: TestCommand | None) -> dict[str, Any] | None:
    """Return the options for `inside/coverage_floor.py`, or None if no report judges this run."""
    if command is None or command.coverage_run is None or command.coverage_report is None:
        return None
    try:
        run = _parse(command.coverage_run)
        report = _parse(command.coverage_report)
    except argparse.ArgumentError:
        return None
    return {
        "run": {
            "config_file": run.rcfile or True,
            "source": run.source,
            "include": run.include,
            "omit": run.omit,
            "branch": run.branch or None,
            "concurrency": run.concurrency,
            "data_suffix": run.parallel_mode or None,
        },
        "report": {"config_file": report.rcfile or True},
        "fail_under": report.fail_under,
        "precision": report.precision,
        "include": report.include,
        "omit": report.omit,
        "files": report.files,
    }


def _parse(args: Sequence[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser(add_help=False, allow_abbrev=False, exit_on_error=False)
    for option in ("--source", "--include", "--omit", "--concurrency"):
        parser.add_argument(option, type=_split_at_commas)
    # Only `--rcfile` matters. The others are listed so that their values are not taken for files.
    for option in ("--rcfile", "--data-file", "--context", "--contexts", "--format", "--sort"):
        parser.add_argument(option)
    parser.add_argument("--fail-under", type=float)
    parser.add_argument("--precision", type=int)
    parser.add_argument("--branch", action="store_true")
    parser.add_argument("-p", "--parallel-mode", "--parallel", action="store_true")
    options, rest = parser.parse_known_args(args)
    options.files = [arg for arg in rest if not arg.startswith("-")]
    return options


def _split_at_commas(text: str) -> list[str]:
    return [word for word in re.split(r"\s*,\s*", text) if word]
