"""Run SymPy's `bin/test` in a workspace, with our reporter hooked in."""

import shlex

from proofmill.evaluators.runners.protocol import RunOptions
from proofmill.evaluators.runners.python.find_test_functions import defines_a_test
from proofmill.evaluators.runners.python.run_process import (
    Launch,
    Request,
    RunnerProcess,
    loader_source,
    module_sources,
)
from proofmill.evaluators.runners.results import TestRun, function_of
from proofmill.sandbox import cache
from proofmill.sandbox.env.workspace import Workspace
from proofmill.sandbox.exec.protocol import Sandbox
from proofmill.sandbox.git.tree import Tree
from proofmill.tasks.settings.model import Settings

# Each is listed after those that it imports.
_MODULES = ("tripwires", "run_bin_test")

_SCRIPT = "bin/test"
# SWE-bench also turns SymPy's cache off, which makes some files many times slower.
_OPTIONS = ("--verbose",)
_VARIABLES = {"PYTHONWARNINGS": "ignore::UserWarning,ignore::SyntaxWarning"}
# The runner and its assertions moved in SymPy 1.6.
_RUNNER_PACKAGES = ("sympy/testing", "sympy/utilities")


def runs_with_bin_test(tree: Tree) -> bool:
    """Return True for a version of SymPy whose `bin/test` does not hand over to pytest."""
    if _SCRIPT not in tree or "sympy/testing/runtests_pytest.py" in tree:
        return False
    return _runner_package(tree) is not None


def runner_files(tree: Tree) -> list[str]:
    """Return the files that run and judge the tests, although they lie among the source."""
    package = _runner_package(tree)
    modules = [f"{package}/{name}.py" for name in ("runtests", "pytest", "randtest")]
    return [path for path in (_SCRIPT, "bin/get_sympy.py", *modules) if path in tree]


def _runner_package(tree: Tree) -> str | None:
    for package in _RUNNER_PACKAGES:
        if f"{package}/runtests.py" in tree:
            return package
    return None


class SympyRunner:
    """The `TestRunner` for `bin/test`. It measures no coverage, and tries no mutants."""

    def __init__(
        self, tree: Tree, settings: Settings, time_limit: float, test_seconds: float
    ) -> None:
        self.tree = tree
        self.time_limit = time_limit
        self._settings = settings
        self._test_seconds = test_seconds

    def fingerprint(self) -> str:
        source = [loader_source(), module_sources("sympy", _MODULES)]
        return cache.key_of(source, _OPTIONS, _VARIABLES, self.time_limit, self._test_seconds)

    def defines_tests(self, path: str) -> bool:
        return defines_a_test(self.tree.text(path))

    def command_for(self, test: str) -> str:
        file, _, function = function_of(test).partition("::")
        words = ["python", _SCRIPT, *_OPTIONS]
        if file:
            words.append(file)
        if function:
            words += ["-k", function]
        return shlex.join(words)

    def run(self, workspace: Workspace, options: RunOptions) -> TestRun:
        process = RunnerProcess(
            name="sympy",
            modules=_MODULES,
            folder="",
            seconds=self.time_limit,
            test_seconds=self._test_seconds,
            prepare=self._prepare,
        )
        return process.run(workspace, options)

    def _prepare(self, sandbox: Sandbox, shared: Request, options: RunOptions) -> Launch:
        """Return what `inside/run_bin_test.py` is started with."""
        args = [*_OPTIONS, "--no-colors", "--no-subprocess", f"--seed={options.seed}"]
        request: Request = {
            "program": [_SCRIPT],
            "args": [*args, *(options.places or ())],
            "package": str(_runner_package(self.tree)).replace("/", "."),
        }
        return Launch(request, {**_VARIABLES, **self._settings.env}, ())
