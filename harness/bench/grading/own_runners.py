"""Runners for the projects of SWE-bench whose tests do not run under pytest: Django and SymPy."""

import posixpath
from collections.abc import Collection
from dataclasses import dataclass, replace

from proofmill.evaluators.runners.protocol import RunOptions
from proofmill.evaluators.runners.pytest.runner import PROJECT_TEST_SECONDS, time_limits
from proofmill.evaluators.runners.results import TestRun
from proofmill.evaluators.runners.sympy.runner import SympyRunner, runner_files, runs_with_bin_test
from proofmill.evaluators.runners.unittest.runner import UnittestRunner
from proofmill.sandbox.env.discovery.model import TestCommand
from proofmill.sandbox.env.workspace import Workspace
from proofmill.sandbox.git.tree import Tree
from proofmill.tasks.benchmark.listed_ids import module_named_in
from proofmill.tasks.settings.model import Settings

_DJANGO_TESTS = "tests/"
_DJANGO_SCRIPT = "tests/runtests.py"
_DJANGO_FILES = ("django/__init__.py", _DJANGO_SCRIPT, "tests/test_sqlite.py")
# SWE-bench's lists of tests were made with these.
_DJANGO_ARGS = ("--verbosity=2", "--settings=test_sqlite", "--parallel=1")


@dataclass(frozen=True)
class DjangoRunner:
    """Runs `tests/runtests.py`, which installs only the test apps that its arguments name."""

    tree: Tree
    changed_tests: Collection[str]
    settings: Settings

    def run(self, workspace: Workspace, options: RunOptions) -> TestRun:
        labels = []
        if options.places is not None:
            # A package's label would run all of its modules.
            changed = [p for p in self.changed_tests if posixpath.basename(p) != "__init__.py"]
            # With the task's own files always among them, each run has the same apps.
            labels = django_labels([*options.places, *changed], self.tree)
            if not labels:
                return TestRun()
        args = (*_DJANGO_ARGS, *labels)
        command = TestCommand(runner="unittest", program=(_DJANGO_SCRIPT,), args=args)
        limits = time_limits(self.settings, PROJECT_TEST_SECONDS)
        runner = UnittestRunner(self.tree, command, self.settings, *limits)
        run = runner.run(workspace, replace(options, places=None, with_log_names=True))
        # Only tests count here, and `runtests.py` was given just a part of them.
        run.files_left_out.clear()
        return run


def has_own_runner(task_tree: Tree) -> bool:
    """Return True if the project's tests do not run under pytest."""
    return runs_with_bin_test(task_tree) or _is_django(task_tree)


def own_runner(
    task_tree: Tree, tree: Tree, changed_tests: Collection[str], settings: Settings
) -> DjangoRunner | SympyRunner:
    """Return the runner of a project that `has_own_runner`, for an answer with the task's tests."""
    if _is_django(task_tree):
        return DjangoRunner(tree, changed_tests, settings)
    tree = tree.overlay({path: task_tree.get(path) for path in runner_files(task_tree)})
    return SympyRunner(tree, settings, *time_limits(settings, PROJECT_TEST_SECONDS))


def django_file_of(test: str, tree: Tree) -> str | None:
    """Return the file of an id such as `test_x (module.Class)` in Django's own repository."""
    module = module_named_in(test)
    if module is None:
        return None
    path = _DJANGO_TESTS + module.replace(".", "/")
    for file in (f"{path}.py", f"{path}/__init__.py"):
        if file in tree:
            return file
    return None


def django_labels(files: Collection[str], tree: Tree) -> list[str]:
    """Return the arguments by which `runtests.py` loads these files."""
    labels = set()
    for path in files:
        is_in_app = path.startswith(_DJANGO_TESTS) and path.count("/") > 1
        if is_in_app and path.endswith(".py") and path in tree:
            module = path.removeprefix(_DJANGO_TESTS).removesuffix(".py")
            labels.add(module.removesuffix("/__init__").replace("/", "."))
    return sorted(labels)


def _is_django(tree: Tree) -> bool:
    return all(path in tree for path in _DJANGO_FILES)
