"""Picks what a project generates before its tests run: files, and locales."""

import re
import shlex
from collections.abc import Mapping

from proofmill.sandbox.env.discovery.calls import UNKNOWN, Call, split_options
from proofmill.sandbox.env.discovery.model import Sourced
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
_LOCALE = re.compile(r"[a-z]{2,3}_[A-Z]{2}\.(?i:utf-?8)")
_MAX_LOCALES = 20


def stated_build(test: Call, variables: Mapping[str, str], tree: Tree) -> Sourced[str] | None:
    """Return the earlier calls of a test call's session that generate files, as one shell line.

    They get `variables`, which are those of the tests.
    """
    assignments = [f"{name}={shlex.quote(value)}" for name, value in variables.items()]
    steps: dict[str, str] = {}
    for call in test.earlier_calls():
        context = call.context
        if context.may_fail or UNKNOWN in "".join([context.folder, *call.args]):
            continue
        program = _generator(call)
        prefix = assignments
        if _makes_new_paths(call, tree):
            program = [call.program]
            prefix = []
        if program is None:
            continue
        step = " ".join([*prefix, shlex.join([*program, *map(context.relative, call.args)])])
        if context.folder:
            step = f"(cd {shlex.quote(context.folder)} && {step})"
        steps.setdefault(step, context.source)
    if not steps:
        return None
    return Sourced(" && ".join(steps), next(iter(steps.values())))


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
    if call.program.endswith(".py"):
        return ["python", call.context.relative(call.program)]
    if call.program in ("django", "django-admin"):
        return ["python", "-m", "django"]
    return None


def _makes_new_paths(call: Call, tree: Tree) -> bool:
    """Return whether a call only adds to the project, as `cp .env.example .env` does."""
    if call.program not in ("cp", "mkdir", "touch"):
        return False
    written = split_options(call.args, "-m").operands
    if not written or any(word.startswith("~") or "*" in word for word in written):
        return False
    paths = [call.context.path(word) for word in written]
    if call.program == "cp":
        if len(paths) != 2 or paths[0] not in tree:
            return False
        paths = paths[1:]
    return all(path != UNKNOWN and path not in tree for path in paths)
