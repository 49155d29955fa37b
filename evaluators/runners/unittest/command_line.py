"""The parts of a unittest command, and the command by which a person runs one of its tests."""

import posixpath
from dataclasses import replace

from proofmill.evaluators.runners.results import function_of
from proofmill.sandbox.env.discovery.model import TestCommand
from proofmill.sandbox.env.discovery.test_command import render_test_command
from proofmill.sandbox.git.tree import Tree

# Django's options that say how the tests run, and not which. Each takes a value.
_DJANGO_SETUP_OPTIONS = ("--settings", "--pythonpath", "--testrunner", "--configuration")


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
