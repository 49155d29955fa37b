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
_IS_OFF = re.compile(r"(?i)0|false|no|off")
_SKIPS = re.compile(r"(?i)(^|_)(skip|no|disable|without|fake|mock)(_|$)")
# Where settings read a variable and give no default: by a call or `[]`, or as pydantic's field.
_REQUIRED = re.compile(
    r"""(?m)\b(?:environ\[|(?:env|env\.\w+|config)\()["'](\w+)["'][\])]|^ +(\w+): [\w.]+$"""
)
_MAX_FILES = 200
_MAX_READ = 100_000


def for_tests(variables: Mapping[str, str], session: Session, tree: Tree) -> dict[str, str]:
    """Return the variables that are known, and that lead to no service which only CI has.

    Those of a database stay if the project has no SQLite to fall back on, since its settings
    may not load without them. So do those that its settings read with no default.
    """
    kept = {}
    for name, written in variables.items():
        value = written
        if name == "PYTHONPATH":
            value = ":".join(path for path in written.split(":") if path and UNKNOWN not in path)
        is_known = UNKNOWN not in value and (value or not written)
        if is_known and re.fullmatch(r"[A-Za-z_]\w*", name) and not _NOT_FOR_TESTS.fullmatch(name):
            kept[name] = value
    if not kept.get("PYTHONPATH"):
        kept.pop("PYTHONPATH", None)

    of_services = {name for name in kept if _is_for_service(name, kept[name], session)}
    of_databases = {
        name for name in of_services if _DATABASE.search(name) or _DATABASE.match(kept[name])
    }
    uses_sqlite = any("sqlite" in value.lower() for value in kept.values())
    if not of_services:
        return kept
    paths = sorted(path for path in tree if _SETTINGS_FILE.search(path))
    settings = [tree.text(path)[:_MAX_READ] for path in paths[:_MAX_FILES]]
    if uses_sqlite or not any("sqlite" in text.lower() for text in settings):
        of_services -= of_databases
    required = {"".join(names).upper() for text in settings for names in _REQUIRED.findall(text)}
    of_services -= required - of_databases
    return {name: value for name, value in kept.items() if name not in of_services}


def _is_for_service(name: str, value: str, session: Session) -> bool:
    if name in ("DJANGO_SETTINGS_MODULE", "PYTHONPATH", "PYTHONWARNINGS"):
        return False
    if "sqlite" in value.lower() or _IS_OFF.fullmatch(value) or _SKIPS.search(name):
        return False  # It lets the tests do without the service.
    if SERVICE.search(name) or SERVICE.match(value) or _DATABASE.search(name):
        return True
    return bool(session.services) and bool(_LOCAL_ADDRESS.search(value))
