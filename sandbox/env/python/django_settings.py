"""Finds the settings under which a Django project's tests run."""

import posixpath
import re

from proofmill.sandbox.env.discovery.model import Sourced, TestCommand
from proofmill.sandbox.env.discovery.traced_calls import split_options
from proofmill.sandbox.git.parse_project_files import PYTEST_CONFIG_CANDIDATES, read_pytest_section
from proofmill.sandbox.git.tree import Tree

TEST_SCRIPT_NAMES = ("runtests.py", "run_tests.py")

_DJANGO_SETTINGS = re.compile(r"""DJANGO_SETTINGS_MODULE['"]\s*(?:,|\]\s*=)\s*['"]([\w.]+)""")
_CONFIGURES_DJANGO = re.compile(
    r"(?i:django_settings_module)|--ds\b|django\.setup|settings\.configure"
)
_EXAMPLE_PATH = re.compile(r"example|demo|sample")
_RUNS_A_SUITE = re.compile(
    r"TextTestRunner|unittest\.main|get_runner|DiscoverRunner|execute_from_command_line|call_command"
)
_SETTINGS_NAMES = ("settings.py", "test_settings.py", "testsettings.py", "settings_test.py")
_ABOUT_TESTS = re.compile(r"(^|[/_])test(s|ing|_?(app|project|site|settings))?[/_.]")
_DEFINES_APPS = re.compile(r"(?m)^INSTALLED_APPS\b")

_Settings = tuple[str, list[str]]
"""A settings module, and the folders from which it and the apps are imported."""


def pytest_settings_text(tree: Tree) -> str:
    """Return all that the files at the top tell pytest, on one line, for searching."""
    sections = [read_pytest_section(tree, path) for path in PYTEST_CONFIG_CANDIDATES]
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


def test_script(tree: Tree) -> str | None:
    """Return the path of a `runtests.py` that runs a unittest suite in its own process."""
    for folder in ("", "tests"):
        for name in TEST_SCRIPT_NAMES:
            path = posixpath.join(folder, name)
            text = tree.text(path)
            if _RUNS_A_SUITE.search(text) and "pytest" not in text:
                return path
    return None


def settings_named_in(tree: Tree, script: str) -> str | None:
    """Return the settings module that a script puts into `DJANGO_SETTINGS_MODULE`."""
    match = _DJANGO_SETTINGS.search(tree.text(script))
    if match is None:
        return None
    return match[1]


def evident_settings(tree: Tree) -> Sourced[str] | None:
    """Return the module that holds a reusable app's settings for its tests, if only one may."""
    paths = []
    for path in tree.named(*_SETTINGS_NAMES):
        is_near_top = path.count("/") <= 2 and not _EXAMPLE_PATH.search(path)
        if is_near_top and _ABOUT_TESTS.search(path) and _DEFINES_APPS.search(tree.text(path)):
            paths.append(path)
    if len(paths) != 1:
        return None
    module = paths[0].removeprefix("src/").removesuffix(".py").replace("/", ".")
    return Sourced(module, paths[0])


def django_variables(tree: Tree, command: TestCommand | None = None) -> dict[str, str]:
    """Return what Django's own runner would set up, for a project that tells pytest nothing.

    The settings come from the stated command, or else from `manage.py`, from a `runtests.py`, or
    from an evident module such as `tests/settings.py`.
    """
    texts = [pytest_settings_text(tree), *(tree.text(path) for path in tree.named("conftest.py"))]
    is_pytest = command is not None and command.runner == "pytest"
    if command and is_pytest:
        texts += [*command.args, *command.variables]
    if any(_CONFIGURES_DJANGO.search(text) for text in texts):
        return {}
    found = _stated_settings(tree, command) or _settings_of_scripts(tree)
    # A project that runs pytest without these settings may use Django in a few tests only.
    if found is None and not is_pytest:
        evident = evident_settings(tree)
        if evident:
            found = evident.value, [""]
    if found is None:
        return {}
    module, folders = found
    paths = dict.fromkeys(posixpath.normpath(folder) for folder in folders)
    return {"DJANGO_SETTINGS_MODULE": module, "PYTHONPATH": ":".join(paths)}


def _stated_settings(tree: Tree, command: TestCommand | None) -> _Settings | None:
    if command is None:
        return None
    script = posixpath.normpath(posixpath.join(command.folder, command.program[-1]))
    options = split_options(command.args, "--settings --pythonpath")
    module = (
        options.last("--settings")
        or command.variables.get("DJANGO_SETTINGS_MODULE")
        or settings_named_in(tree, script)
    )
    if not module:
        return None
    extra = [options.last("--pythonpath"), *command.variables.get("PYTHONPATH", "").split(":")]
    folders = [posixpath.join(command.folder, folder) for folder in extra if folder]
    if script in tree:
        folders.append(posixpath.dirname(script))
    return module, [*folders, command.folder]


def _settings_of_scripts(tree: Tree) -> _Settings | None:
    for script in filter(None, (manage_script(tree), test_script(tree))):
        module = settings_named_in(tree, script)
        if module:
            return module, [posixpath.dirname(script)]
    return None
