"""Picks what a project generates before its tests run: files, and locales."""

import posixpath
import re
import shlex
from collections.abc import Mapping, Sequence

from proofmill.sandbox.env.discovery.model import Sourced
from proofmill.sandbox.env.discovery.traced_calls import UNKNOWN, Call, split_options
from proofmill.sandbox.git.tree import Tree

_GENERATORS = {
    "cython": ["cython"],
    "cythonize": ["cythonize"],
    "pybabel": ["pybabel"],
    "msgfmt": ["msgfmt"],
    "protoc": ["protoc"],
    "grpc_tools.protoc": ["python", "-m", "grpc_tools.protoc"],
}
# Commands of Django and of setup.py.
_GENERATING_COMMANDS = ("compilemessages", "collectstatic", "compile_catalog")
_EDITORS = ("sed", "perl", "rm", "mv", "tee")
_MAX_STEPS = 20
_LOCALE = re.compile(r"[a-z]{2,3}_[A-Z]{2}\.(?i:utf-?8)")
_MAX_LOCALES = 20


def stated_steps(
    test: Call, variables: Mapping[str, str], tree: Tree
) -> Sourced[tuple[str, ...]] | None:
    """Return a shell line for each earlier call of a test call's session that generates files.

    `variables` are those of the tests, which the generators get too.
    """
    steps: dict[str, str] = {}
    calls = test.earlier_calls()
    for number, call in enumerate(calls):
        context = call.context
        if context.may_fail or UNKNOWN in "".join([context.folder, *call.args]):
            continue
        program = _generator(call)
        arguments = [context.relative(arg) for arg in call.args]
        if program:
            step = " ".join([*_assignments(call, variables), shlex.join([*program, *arguments])])
        elif _only_adds(call, calls[number + 1 :], tree):
            if call.program == "mkdir" and "-p" not in arguments:
                arguments.insert(0, "-p")  # A condition may have guarded it.
            step = shlex.join([call.program, *arguments])
        else:
            continue
        if context.folder:
            step = f"(cd {shlex.quote(context.folder)} && {step})"
        steps.setdefault(step, context.source)
    if not steps:
        return None
    return Sourced(tuple(steps)[:_MAX_STEPS], next(iter(steps.values())))


def stated_locales(test: Call) -> tuple[str, ...]:
    """Return the UTF-8 locales that a test call's session generates, or that its variables name."""
    variables = test.context.variables
    words = [value for name, value in variables.items() if name.startswith(("LANG", "LC_"))]
    for call in test.earlier_calls():
        if call.program in ("locale-gen", "localedef"):
            words += call.args
    names = {f"{word.partition('.')[0]}.UTF-8" for word in words if _LOCALE.fullmatch(word)}
    return tuple(sorted(names)[:_MAX_LOCALES])


def _generator(call: Call) -> list[str] | None:
    """Return the words that start a call's program, if it generates code, catalogues or assets."""
    if call.program in _GENERATORS:
        return _GENERATORS[call.program]
    if not call.args or call.args[0] not in _GENERATING_COMMANDS:
        return None
    if posixpath.basename(call.program) in ("manage.py", "setup.py"):
        return ["python", call.context.relative(call.program)]
    if call.program in ("django", "django-admin"):
        return ["python", "-m", "django"]
    return None


def _assignments(call: Call, variables: Mapping[str, str]) -> list[str]:
    settings = call.context.variables.get("DJANGO_SETTINGS_MODULE", UNKNOWN)
    if UNKNOWN not in settings:
        variables = {**variables, "DJANGO_SETTINGS_MODULE": settings}
    return [f"{name}={shlex.quote(value)}" for name, value in variables.items()]


def _only_adds(call: Call, later: Sequence[Call], tree: Tree) -> bool:
    """Return whether a call adds paths, as `cp .env.example .env` does, that stay as they are."""
    if call.program not in ("cp", "mkdir", "touch"):
        return False
    written = split_options(call.args, "-m").operands
    if not written or any(word.startswith("~") or "*" in word for word in written):
        return False
    paths = [call.context.path(word) for word in written]
    if call.program == "cp":
        if len(paths) != 2 or paths[0] not in tree:
            return False
        source, target = paths
        if target in tree.folders:
            target = posixpath.join(target, posixpath.basename(source))
        paths = [target]
    edited = {
        each.context.path(arg) for each in later if each.program in _EDITORS for arg in each.args
    }
    return all(path != UNKNOWN and path not in tree and path not in edited for path in paths)
