"""Choose between pytest and unittest, for each run of an evaluation.

The base's command runs the base's tests, on both sources. The change's command runs its own.
"""

import fnmatch
import posixpath
from collections.abc import Iterator, Sequence
from dataclasses import replace

from proofmill.evaluators.codes import Code
from proofmill.evaluators.formatting import join_truncated
from proofmill.evaluators.inputs import EvaluationInput
from proofmill.evaluators.pytest_config import (
    DEFAULT_PATTERNS,
    PytestRoot,
    find_test_case_modules,
    find_unittest_modules,
    root_of,
)
from proofmill.evaluators.runners.protocol import RunnerChoice, RunOptions, TestRunner
from proofmill.evaluators.runners.pytest.coverage_config import restore_coverage_config
from proofmill.evaluators.runners.pytest.runner import (
    PROJECT_TEST_SECONDS,
    pytest_runners,
    time_limits,
)
from proofmill.evaluators.runners.pytest.stated_command import StatedCommand
from proofmill.evaluators.runners.python.find_affected_tests import trace_changes
from proofmill.evaluators.runners.python.find_test_functions import find_function_modules
from proofmill.evaluators.runners.results import TestRun, any_selects, file_of, function_of
from proofmill.evaluators.runners.unittest.guess_command import (
    find_load_tests_modules,
    guess_command,
    is_set_up_for_pytest,
)
from proofmill.evaluators.runners.unittest.runner import UnittestRunner, script_of
from proofmill.evaluators.verdict import Check, Note
from proofmill.sandbox import cache
from proofmill.sandbox.env.discovery.model import TestCommand
from proofmill.sandbox.env.environments import Environment
from proofmill.sandbox.env.workspace import Workspace
from proofmill.sandbox.git.tree import Tree
from proofmill.tasks.settings.model import Settings


def command_in_use(tree: Tree, environment: Environment, settings: Settings) -> TestCommand:
    """Return the command that runs a tree's tests: the stated one, a guess, or plain pytest."""
    stated = environment.statements.test_command
    if stated and stated.runner == "pytest":
        return stated
    if settings.checks.pytest.args or settings.checks.pytest.roots:
        return TestCommand()
    return stated or guess_command(tree) or TestCommand()


def python_runners(
    evaluation: EvaluationInput, base_environment: Environment, environment: Environment
) -> RunnerChoice:
    """Return the runners of the project's Python tests, or the check that says why it has none."""
    runners = pytest_runners(evaluation, base_environment, environment)
    if isinstance(runners, Check):
        return runners
    runners = replace(runners, trace_changes=trace_changes)
    settings = evaluation.settings
    base_command = command_in_use(evaluation.base, base_environment, settings)
    head_command = _head_command(evaluation, environment, base_command)

    if head_command.runner == "pytest":
        runners = replace(runners, notes=[*runners.notes, *_notes_for_pytest(evaluation)])
    else:
        new_functions, old_functions = _split_functions(evaluation)
        head: TestRunner = _unittest_runner(evaluation.tree, head_command, settings)
        if new_functions:
            head = _WithNewFunctions(head, runners.head, new_functions)
        notes = list(_notes_for_unittest(new_functions, old_functions))
        gated = runners.head_under_base_gates
        if gated is None and is_set_up_for_pytest(evaluation.base):
            gated = runners.head  # The gates in pytest's settings still judge the change.
        runners = replace(runners, head=head, notes=notes, head_under_base_gates=gated)

    if base_command.runner == "pytest" or runners.base is None:
        return runners
    base = _unittest_runner(evaluation.base, base_command, settings)
    tree, command = _under_base_command(evaluation, base_command)
    under_base_gates = None
    if replace(command, source=head_command.source) != head_command:
        under_base_gates = _unittest_runner(tree, command, settings)
    regression = runners.head
    changed = evaluation.test_files.changed
    if under_base_gates or changed:
        tree = tree.overlay({path: evaluation.base.get(path) for path in changed})
        regression = _unittest_runner(tree, command, settings)
    return replace(
        runners, base=base, regression=regression, head_under_base_gates=under_base_gates
    )


def _head_command(
    evaluation: EvaluationInput, environment: Environment, base_command: TestCommand
) -> TestCommand:
    """Return the change's command. Adding tests in the other runner's style does not change it."""
    tree = evaluation.tree
    command = command_in_use(tree, environment, evaluation.settings)
    if environment.statements.test_command:
        return command
    if base_command.runner == "pytest":
        if any(map(evaluation.test_files.is_test_module, evaluation.base)):
            return TestCommand()
        return command
    script = script_of(base_command)
    has_lost_script = script is not None and script not in tree
    has_moved_to_pytest = is_set_up_for_pytest(tree) and not is_set_up_for_pytest(evaluation.base)
    if has_lost_script or has_moved_to_pytest or command.runner == "unittest":
        return command
    return base_command


def _unittest_runner(tree: Tree, command: TestCommand, settings: Settings) -> UnittestRunner:
    return UnittestRunner(tree, command, settings, *time_limits(settings, PROJECT_TEST_SECONDS))


def _under_base_command(
    evaluation: EvaluationInput, command: TestCommand
) -> tuple[Tree, TestCommand]:
    """Return the changed tree with all that the base's command needs, and that command.

    That is its script, if the change removes it, and the base's settings for a coverage floor.
    """
    tree = evaluation.tree
    script = script_of(command)
    if script and script not in tree:
        tree = tree.overlay({script: evaluation.base.get(script)})
    root = PytestRoot("", working_folder=command.folder)
    copies = restore_coverage_config(evaluation.base, tree, root, StatedCommand(coverage=command))
    for path in copies:
        option = f"--rcfile={posixpath.relpath(f'/{path}', f'/{command.folder}')}"
        command = replace(
            command,
            coverage_run=(*(command.coverage_run or ()), option),
            coverage_report=(*(command.coverage_report or ()), option),
        )
    return tree.overlay(copies), command


def _split_functions(evaluation: EvaluationInput) -> tuple[list[str], list[str]]:
    """Return the tests that only pytest runs: those that the change adds, and the base's."""
    on_base = find_function_modules(evaluation.base)
    new = []
    old = []
    for path, names in find_function_modules(evaluation.tree).items():
        old_names = set(on_base.get(evaluation.change.renames.get(path, path), ()))
        for name in names:
            if name in old_names:
                old.append(f"{path}::{name}")
            elif evaluation.test_files.is_test_file(path):
                new.append(f"{path}::{name}")
    return new, old


def _notes_for_unittest(new_functions: list[str], old_functions: list[str]) -> Iterator[Note]:
    if new_functions:
        text = (
            f"The project's test command will never run {join_truncated(new_functions)}, "
            "which the change adds. Here pytest runs them. Make them methods of a TestCase."
        )
        yield Note(code=Code.TESTS_NEED_OTHER_RUNNER, text=text)
    if old_functions:
        text = f"Only pytest finds {join_truncated(old_functions)}, and the project runs unittest"
        yield Note(code=Code.TESTS_NEED_OTHER_RUNNER, text=text, not_checked=True)


def _notes_for_pytest(evaluation: EvaluationInput) -> Iterator[Note]:
    """Yield a note for the unittest modules that pytest passes over, and one for `load_tests`."""
    tree = evaluation.tree
    also_collected = set(find_unittest_modules(tree))
    missed = []
    for path in find_test_case_modules(tree):
        config = root_of(evaluation.test_files.head_roots, path).config
        patterns = config and config.words("python_files")
        if not patterns and path in also_collected:
            continue
        if not any(_matches(path, pattern) for pattern in patterns or DEFAULT_PATTERNS):
            missed.append(path)
    if missed:
        text = f"pytest's file patterns leave out the unittest tests in {join_truncated(missed)}"
        yield Note(code=Code.TESTS_NEED_OTHER_RUNNER, text=text, not_checked=True)
    loaders = find_load_tests_modules(tree)
    if loaders:
        text = f"pytest does not run the tests that load_tests adds in {join_truncated(loaders)}"
        yield Note(code=Code.TESTS_NEED_OTHER_RUNNER, text=text, not_checked=True)


def _matches(path: str, pattern: str) -> bool:
    """Return True if one of pytest's `python_files` takes a file."""
    if "/" in pattern:
        return fnmatch.fnmatchcase(f"/{path}", f"*/{pattern}")
    return fnmatch.fnmatchcase(posixpath.basename(path), pattern)


class _WithNewFunctions:
    """Runs the project's unittest command, and then pytest for the new tests that it passed by."""

    def __init__(self, unittest: TestRunner, pytest: TestRunner, functions: Sequence[str]) -> None:
        self.tree = unittest.tree
        self.time_limit = unittest.time_limit
        self._unittest = unittest
        self._pytest = pytest
        self._functions = functions

    def fingerprint(self) -> str:
        parts = [self._unittest.fingerprint(), self._pytest.fingerprint()]
        return cache.key_of(parts, list(self._functions))

    def defines_tests(self, path: str) -> bool:
        return self._unittest.defines_tests(path)

    def command_for(self, test: str) -> str:
        if function_of(test) in self._functions:
            return self._pytest.command_for(test)
        return self._unittest.command_for(test)

    def run(self, workspace: Workspace, options: RunOptions) -> TestRun:
        run = self._unittest.run(workspace, options)
        done = {function_of(test) for test in (*run.collected, *options.skip)}
        wanted = [test for test in self._functions if not {test, file_of(test)} & done]
        if options.only is not None:
            only = options.only
            wanted = [each for each in only if function_of(each) in wanted] + [
                test for test in wanted if any_selects(only, test)
            ]
        if wanted and not run.out_of_time:
            places = list(dict.fromkeys(map(file_of, wanted)))
            rest = replace(options, places=places, only=wanted, parallel=False)
            run.extend(self._pytest.run(workspace, rest))
        return run
