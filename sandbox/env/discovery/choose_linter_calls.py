"""Chooses the calls of mypy and ruff that judge a change, from all that a project runs."""

import re
from collections.abc import Sequence

from proofmill.sandbox.env.discovery.model import FROM_DEFAULT, ToolCommand
from proofmill.sandbox.env.discovery.traced_calls import UNKNOWN, Call, Session, cpython_version
from proofmill.sandbox.git.tree import Tree

_CHECKS_NOTHING = {"--version", "-V", "--help", "-h", "--exit-zero", "--fix-only", "--show-files"}
_OTHER_RUFF_COMMANDS = ("format", "clean", "version", "rule", "config", "linter", "analyze")
_UNKNOWN_REPORT = re.compile(r"--(cache-dir|junit-xml|output-file|output-format|[\w-]+-report)=")
_MAX_LINTER_CALLS = 8


def linter_calls(tool: str, sessions: Sequence[Session], python: str, tree: Tree) -> list[Call]:
    """Return the calls of "mypy" or "ruff" that can fail a change, and that can be repeated.

    Of the sessions that one job or task runner makes for several Pythons, one is taken.
    """
    by_session = {
        session: [
            call
            for call in session.calls
            if call.program == tool and _can_fail_a_change(call, tree)
        ]
        for session in sessions
    }
    having = [session for session in sessions if by_session[session]]
    having = [session for session in having if not session.is_optional] or having
    having.sort(key=lambda session: session.distance_from(python))
    # Calls that differ only in version numbers are the same call.
    unique: dict[str, Call] = {}
    for session in having:
        for call in by_session[session]:
            command = as_tool_command(call)
            key = re.sub(r"3\.?\d+", "", repr((command.args, command.folder, command.hook_files)))
            unique.setdefault(key, call)
    calls = list(unique.values())
    not_fixing = [call for call in calls if "--fix" not in call.args]
    return (not_fixing or calls)[:_MAX_LINTER_CALLS]


def _can_fail_a_change(call: Call, tree: Tree) -> bool:
    args = _linter_arguments(call)
    if call.context.may_fail or call.context.folder not in tree.folders:
        return False
    if call.program == "ruff" and call.args[:1] and call.args[0] in _OTHER_RUFF_COMMANDS:
        return False
    return UNKNOWN not in "".join(args) and not _CHECKS_NOTHING.intersection(args)


def _linter_arguments(call: Call) -> tuple[str, ...]:
    args = [call.context.relative(arg) for arg in call.args]
    if call.program == "ruff" and "check" in args[:2]:
        args.remove("check")
    return tuple(arg for arg in args if not (UNKNOWN in arg and _UNKNOWN_REPORT.match(arg)))


def as_tool_command(call: Call) -> ToolCommand:
    context = call.context
    python = None
    if context.session.python_source != FROM_DEFAULT:
        python = cpython_version(context.session.python)
    variables = {
        name: context.relative(value)
        for name, value in context.variables.items()
        if name in ("MYPYPATH", "PYTHONPATH", "DJANGO_SETTINGS_MODULE") and UNKNOWN not in value
    }
    return ToolCommand(
        args=_linter_arguments(call),
        variables=variables,
        folder=context.folder,
        source=context.source,
        python=python,
        hook_files=context.hook.files,
        only_packages=context.hook.packages,
    )
