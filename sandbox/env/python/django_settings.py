"""Finds the settings under which a Django project's tests run."""

import posixpath
import re

from proofmill.sandbox.env.discovery.model import TestCommand
from proofmill.sandbox.git.read_toml_and_ini import read_ini, read_toml, table
from proofmill.sandbox.git.tree import Tree

_DJANGO_SETTINGS = re.compile(r"""DJANGO_SETTINGS_MODULE['"]\s*(?:,|\]\s*=)\s*['"]([\w.]+)""")
_CONFIGURES_DJANGO = re.compile(
    r"(?i:django_settings_module)|--ds\b|django\.setup|settings\.configure"
)
_EXAMPLE_PATH = re.compile(r"example|demo")


def pytest_settings_text(tree: Tree) -> str:
    """Return all that the files at the top tell pytest, on one line, for searching."""
    sections = [
        table(read_toml(tree, "pyproject.toml"), "tool", "pytest"),
        read_toml(tree, "pytest.toml"),
        read_toml(tree, ".pytest.toml"),
        read_ini(tree, "pytest.ini").get("pytest"),
        read_ini(tree, ".pytest.ini").get("pytest"),
        read_ini(tree, "tox.ini").get("pytest"),
        read_ini(tree, "setup.cfg").get("tool:pytest"),
    ]
    return repr(sections).replace("\\n", " ")


def manage_script(tree: Tree) -> str | None:
    """Return the path of Django's `manage.py` nearest the top, if no other is as near."""
    scripts = [path for path in tree.named("manage.py") if not _EXAMPLE_PATH.search(path)]
    for depth in range(3):
        at_depth = [path for path in scripts if path.count("/") == depth]
        if len(at_depth) == 1:
            return at_depth[0]
        if at_depth:
            return None
    return None


def django_variables(tree: Tree, command: TestCommand | None = None) -> dict[str, str]:
    """Return what `manage.py test` would set up, for a Django project that tells pytest nothing."""
    script = manage_script(tree)
    if script is None:
        return {}
    settings_module = _DJANGO_SETTINGS.search(tree.text(script))
    if settings_module is None:
        return {}
    texts = [pytest_settings_text(tree), *(tree.text(path) for path in tree.named("conftest.py"))]
    if any(_CONFIGURES_DJANGO.search(text) for text in texts):
        return {}
    return {
        "DJANGO_SETTINGS_MODULE": settings_module[1],
        "PYTHONPATH": posixpath.dirname(script) or ".",
    }
