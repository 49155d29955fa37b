"""What `manage.py test` would set up, for a Django project that tells pytest nothing."""

import posixpath
import re

from proofmill.sandbox.project.files import pytest_settings_text
from proofmill.sandbox.tree import Tree

_SETTINGS = re.compile(r"""DJANGO_SETTINGS_MODULE['"]\s*(?:,|\]\s*=)\s*['"]([\w.]+)""")
_TOLD = re.compile(r"(?i:django_settings_module)|--ds\b|django\.setup|settings\.configure")
_NOT_THE_PROJECT = re.compile(r"example|demo")


def manage_script(tree: Tree) -> str | None:
    """The `manage.py` nearest the top, if no other is as near."""
    scripts = [path for path in tree.named("manage.py") if not _NOT_THE_PROJECT.search(path)]
    for depth in range(3):
        if nearest := [path for path in scripts if path.count("/") == depth]:
            return nearest[0] if len(nearest) == 1 else None
    return None


def django_variables(tree: Tree) -> dict[str, str]:
    script = manage_script(tree)
    named = _SETTINGS.search(tree.text(script)) if script else None
    if script is None or named is None:
        return {}
    conftests = map(tree.text, tree.named("conftest.py"))
    if any(map(_TOLD.search, (pytest_settings_text(tree), *conftests))):
        return {}
    return {"DJANGO_SETTINGS_MODULE": named[1], "PYTHONPATH": posixpath.dirname(script) or "."}
