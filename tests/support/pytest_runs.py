"""Run proofmill's pytest runner on a set of files, in a real sandbox, with no evaluation."""

from contextlib import closing, contextmanager

import pytest

from proofmill.evaluators.runners.pytest.base_and_head_targets import head_target
from proofmill.evaluators.runners.pytest.runner import PytestRunner
from proofmill.evaluators.runners.pytest.stated_command import read_command
from proofmill.evaluators.runtime import open_runtime
from proofmill.evaluators.testfiles import classify_tree
from proofmill.sandbox.backends.registry import open_backend
from proofmill.sandbox.git.tree import Tree
from proofmill.tasks.settings.model import Settings
from support.backends import quickest


@contextmanager
def pytest_runner(files, command=None, python=None, **options):
    """Yield a runner and its workspace. The test is skipped if that Python is not at hand."""
    settings = Settings.model_validate({"environment": {"python": python}})
    tree = Tree().overlay(files)
    target = head_target(classify_tree(settings, tree), read_command(tree, command, settings))
    with closing(open_backend(quickest(), print)) as backend:
        if python and python not in backend.interpreters():
            pytest.skip(f"MISSING Python {python}")
        with closing(open_runtime(backend, settings, None, print)) as runtime:
            workspace = runtime.workspace(runtime.environments.provide(tree), tree)
            with closing(workspace):
                yield PytestRunner(target, settings, **options), workspace
