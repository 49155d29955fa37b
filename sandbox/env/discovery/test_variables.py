"""Picks the variables of a CI job that belong to its tests."""

import re
from collections.abc import Mapping

from proofmill.sandbox.env.discovery.calls import UNKNOWN, Session
from proofmill.sandbox.env.discovery.ranking import SERVICE
from proofmill.sandbox.git.tree import Tree

# They steer CI's own tools and machine, or would steer the sandbox.
_NOT_FOR_TESTS = re.compile(
    r"(PIP|UV|POETRY|PDM|PIPENV|HATCH|CONDA|CARGO|GITHUB|GH|CODECOV|COVERALLS|PROOFMILL|LD)_\w*"
    r"|[TN]OX\w*|COVERAGE_(?!RCFILE)\w*|\w*COLORS?(_FORCE)?|PRE_COMMIT\w*|(?i:\w*_proxy)"
    r"|PATH|HOME|SHELL|TMPDIR|VIRTUAL_ENV|PYTHONHOME|PYTHONSTARTUP|PYTHONSAFEPATH|DISPLAY"
)
_DATABASE = re.compile(
    r"(?i)database|(^|_)db(_|$)|sqlalchemy|postg|psql|^pg|mysql|maria|oracle|mssql|cockroach"
)
_LOCAL_ADDRESS = re.compile(r"(localhost|127\.0\.0\.1):\d")
_SETTINGS_FILE = re.compile(r"(settings|config|conftest|database|\bdb)[^.]*\.py$|(^|/)\.env")
_MAX_FILES = 200


def for_tests(variables: Mapping[str, str], session: Session, tree: Tree) -> dict[str, str]:
    """Return the variables that are known, and that lead to no service which only CI has.

    Those of a database stay if the project has no SQLite to fall back on, since its settings
    may not load without them.
    """
    kept = {}
    for name, written in variables.items():
        value = written
        if name == "PYTHONPATH":
            value = ":".join(path for path in written.split(":") if path and UNKNOWN not in path)
        is_known = UNKNOWN not in value and "\0" not in value and (value or not written)
        if is_known and re.fullmatch(r"[A-Za-z_]\w*", name) and not _NOT_FOR_TESTS.fullmatch(name):
            kept[name] = value
    if not kept.get("PYTHONPATH"):
        kept.pop("PYTHONPATH", None)

    of_services = {name for name in kept if _is_for_service(name, kept[name], session)}
    of_databases = {
        name for name in of_services if _DATABASE.search(name) or _DATABASE.match(kept[name])
    }
    uses_sqlite = any("sqlite" in value.lower() for value in kept.values())
    if of_databases and (uses_sqlite or not _mentions_sqlite(tree)):
        of_services -= of_databases
    return {name: value for name, value in kept.items() if name not in of_services}


def _is_for_service(name: str, value: str, session: Session) -> bool:
    if name in ("DJANGO_SETTINGS_MODULE", "PYTHONPATH", "PYTHONWARNINGS"):
        return False
    if "sqlite" in value.lower():
        return False
    if SERVICE.search(name) or SERVICE.match(value) or _DATABASE.search(name):
        return True
    return bool(session.services) and bool(_LOCAL_ADDRESS.search(value))


def _mentions_sqlite(tree: Tree) -> bool:
    paths = sorted(path for path in tree if _SETTINGS_FILE.search(path))
    return any("sqlite" in tree.text(path).lower() for path in paths[:_MAX_FILES])
