"""Run a project's own unittest command in a workspace, with our reporter hooked in."""

import posixpath
from dataclasses import replace
from functools import partial

from proofmill.evaluators.pytest_config import find_test_case_modules
from proofmill.evaluators.runners.protocol import RunOptions
from proofmill.evaluators.runners.python.find_test_functions import (
    defines_a_test,
    find_inherited_modules,
)
from proofmill.evaluators.runners.python.run_process import (
    Launch,
    Request,
    RunnerProcess,
    floor_request,
    is_whole_run,
    loader_source,
    module_sources,
    trace_unmeasured_lines,
)
from proofmill.evaluators.runners.results import TestRun, file_of, function_of
from proofmill.sandbox import cache
from proofmill.sandbox.env.discovery.model import TestCommand
from proofmill.sandbox.env.discovery.recognise_test_calls import render_test_command
from proofmill.sandbox.env.workspace import Workspace
from proofmill.sandbox.exec.protocol import Sandbox
from proofmill.sandbox.git.tree import Tree
from proofmill.tasks.settings.model import Settings

# Each is listed after those that it imports.
_MODULES = ("naming", "tripwires", "record_results", "run_unittest")

# Django's options that say how the tests run, and not which. Each takes a value.
_DJANGO_SETUP_OPTIONS = ("--settings", "--pythonpath", "--testrunner", "--configuration")


class UnittestRunner:
    """The `TestRunner` for `python -m unittest`, Django's `test`, and scripts built on either."""

    def __init__(
        self,
        tree: Tree,
        command: TestCommand,
        settings: Settings,
        time_limit: float,
        test_seconds: float,
    ) -> None:
        self.tree = tree
        self.time_limit = time_limit
        self._command = command
        self._settings = settings
        self._test_seconds = test_seconds

    def fingerprint(self) -> str:
        source = [loader_source(), module_sources("unittest", _MODULES)]
        return cache.key_of(source, repr(self._command), self.time_limit, self._test_seconds)

    def defines_tests(self, path: str) -> bool:
        return defines_a_test(self.tree.text(path))

    def command_for(self, test: str) -> str:
        return command_for_test(self._command, self.tree, test)

    def run(self, workspace: Workspace, options: RunOptions) -> TestRun:
        """Run the command, and name the test modules that a whole run never came to."""
        if options.only is None and options.places is not None:
            options = replace(options, only=options.places)
        process = RunnerProcess(
            name="unittest",
            modules=_MODULES,
            folder=self._command.folder,
            seconds=self.time_limit,
            test_seconds=self._test_seconds,
            prepare=self._prepare,
        )
        run = process.run(workspace, options)
        if self._settings.min_changed_coverage:
            trace_unmeasured_lines(run, options, partial(process.run, workspace))
        if is_whole_run(options) and not run.stop:
            seen = {file_of(test) for test in (*run.results, *run.deselected, *options.skip)}
            modules = find_test_case_modules(self.tree)
            unseen = [path for path in modules if path not in seen and not run.result(path)]
            inherited = find_inherited_modules(self.tree, unseen)
            run.files_left_out = [path for path in unseen if path not in inherited]
        return run

    def _prepare(self, sandbox: Sandbox, shared: Request, options: RunOptions) -> Launch:
        """Return what `inside/run_unittest.py` is started with."""
        python_options, program = self._command.split_program()
        request: Request = {
            "program": program,
            "args": repeatable_args(self._command),
            "with_log_names": options.with_log_names,
        }
        if shared["has_gates"] and options.line_recording != "tracer":
            request["coverage_floor"] = floor_request(self._command)
        return Launch(request, {**self._command.variables, **self._settings.env}, python_options)


def script_of(command: TestCommand) -> str | None:
    """Return the path of the script that the command runs, or None if it runs a module."""
    _, program = command.split_program()
    if program[0] == "-m":
        return None
    return posixpath.normpath(posixpath.join(command.folder, program[0]))


def repeatable_args(command: TestCommand) -> list[str]:
    """Return the arguments with a seed for Django's `--shuffle`, so that two runs compare."""
    args = list(command.args)
    if "--shuffle" in args and _is_django_test(command):
        after = args.index("--shuffle") + 1
        if not "".join(args[after : after + 1]).isdigit():
            args.insert(after, "0")
    return args


def command_for_test(command: TestCommand, tree: Tree, test: str) -> str:
    """Return the shell line that runs one test. It runs all of them if it cannot name that one."""
    command = replace(command, coverage_run=None, coverage_report=None)
    file, *names = function_of(test).split("::")
    is_method_or_file = file.endswith(".py") and len(names) in (0, 2)
    if not is_method_or_file:
        return render_test_command(command)

    if _is_django_test(command):
        label = ".".join([_module_name(tree, file), *names])
        command = replace(command, args=("test", *_setup_options(command.args), label))
    elif command.split_program()[1] == ["-m", "unittest"] and "discover" not in command.args:
        path = posixpath.relpath(f"/{file}", f"/{command.folder}")
        label = ".".join([*path.removesuffix(".py").split("/"), *names])
        command = replace(command, args=(label,))
    elif command.split_program()[1] == ["-m", "unittest"] and names:
        # The arguments of `discover` decide how modules are imported, so they have to stay.
        command = replace(command, args=(*command.args, "-k", f"*.{'.'.join(names)}"))
    return render_test_command(command)


def _is_django_test(command: TestCommand) -> bool:
    name = posixpath.basename(command.program[-1])
    return name in ("django", "manage.py") and command.args[:1] == ("test",)


def _setup_options(args: tuple[str, ...]) -> list[str]:
    kept: list[str] = []
    for position, arg in enumerate(args):
        if arg in _DJANGO_SETUP_OPTIONS:
            kept += args[position : position + 2]
        elif arg.partition("=")[0] in _DJANGO_SETUP_OPTIONS:
            kept.append(arg)
    return kept


def _module_name(tree: Tree, file: str) -> str:
    """Return a module's name from its outermost package on, or from its folder if it has none."""
    folder, name = posixpath.split(file.removesuffix(".py"))
    parts = [name]
    while folder and (len(parts) == 1 or f"{folder}/__init__.py" in tree):
        folder, package = posixpath.split(folder)
        parts.insert(0, package)
    return ".".join(parts)
