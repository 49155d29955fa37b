"""What `manage.py test` would set up, for a Django project that tells pytest nothing."""

import posixpath
import re

from proofmill.sandbox.tree import Tree

_SETTINGS = re.compile(r"""DJANGO_SETTINGS_MODULE['"]\s*,\s*['"]([\w.]+)""")
_TOLD = re.compile(r"DJANGO_SETTINGS_MODULE|--ds\b|django\.setup|settings\.configure")
_PYTEST_FILES = (
    "conftest.py",
    "pytest.ini",
    "pytest.toml",
    "pyproject.toml",
    "tox.ini",
    "setup.cfg",
)


def django_variables(tree: Tree) -> dict[str, str]:
    scripts = [p for p in tree if posixpath.basename(p) == "manage.py" and p.count("/") <= 1]
    named = _SETTINGS.search(tree.text(scripts[0])) if len(scripts) == 1 else None
    if named is None or "example" in scripts[0] or "demo" in scripts[0]:
        return {}
    pytest_files = (path for path in tree if posixpath.basename(path) in _PYTEST_FILES)
    if any(_TOLD.search(tree.text(path)) for path in pytest_files):
        return {}
    return {"DJANGO_SETTINGS_MODULE": named[1], "PYTHONPATH": posixpath.dirname(scripts[0]) or "."}
