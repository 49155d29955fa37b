"""The source of our code that runs beside the tests, in the form that the loader takes."""

from collections.abc import Sequence

from proofmill.sandbox.exec.client import inside_source

_RUNNERS = "proofmill.evaluators.runners"
# Each is listed after those that it imports.
_SHARED_MODULES = ("report", "assertions", "line_coverage", "coverage_floor", "opened_files")


def loader_source() -> str:
    """Return the script that the host starts, `inside/loader.py`."""
    return inside_source(f"{_RUNNERS}.python.inside", "loader")


def module_sources(runner: str, modules: Sequence[str]) -> list[tuple[str, str]]:
    """Return the name and the source of the shared modules, and then of one runner's own."""
    sources = []
    for package, names in (("python", _SHARED_MODULES), (runner, modules)):
        for name in names:
            source = inside_source(f"{_RUNNERS}.{package}.inside", name)
            sources.append((f"{package}.inside.{name}", source))
    return sources
