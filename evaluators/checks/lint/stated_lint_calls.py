"""How a project calls mypy or ruff. A scan makes those calls, or else one of ours."""

import fnmatch
import json
import posixpath
import shlex
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace

from proofmill.sandbox.env.discovery.model import (
    FROM_DEFAULT,
    FROM_SETTINGS,
    HookFiles,
    ToolCommand,
)
from proofmill.sandbox.exec.protocol import CommandResult, Sandbox, SandboxError
from proofmill.sandbox.git.change import Change
from proofmill.sandbox.git.project_folders import match_folders
from proofmill.sandbox.git.tree import Tree, is_within

_MAX_ARGUMENT_FILES = 20
# The patterns are the repository's, and may take any time, so they are matched in the sandbox.
_MATCH_HOOK_FILES = """\
import json, re, sys
paths, include, exclude = json.load(sys.stdin)
paths = [p for p in paths if all(re.search(pattern, p) for pattern in include)]
json.dump([p for p in paths if not any(re.search(pattern, p) for pattern in exclude)], sys.stdout)
"""


@dataclass(frozen=True)
class OptionSyntax:
    """What has to be known of a tool's options to tell them from its targets."""

    with_value: Collection[str]
    dropped: Collection[str]
    """Those that write, fix or install, or that shape the output. We set our own."""


@dataclass(frozen=True, kw_only=True)
class LintCall:
    """One call of a linter. By default it has no arguments of the project's."""

    options: tuple[str, ...] = ()
    targets: tuple[str, ...] = ()
    """Paths and globs, from the top of the project. The top itself is "."."""
    folder: str = ""
    variables: Mapping[str, str] = field(default_factory=dict)
    python: str | None = None
    hook_files: HookFiles | None = None
    only_packages: tuple[str, ...] | None = None
    source: str = FROM_DEFAULT

    @property
    def is_stated(self) -> bool:
        """True if the project itself makes this call."""
        return self.source not in (FROM_DEFAULT, FROM_SETTINGS)

    @property
    def names_files(self) -> bool:
        return bool(self.targets) or self.hook_files is not None

    def values(self, *names: str) -> list[str]:
        """Return what is given for the options of these names."""
        values = []
        for option, following in zip(self.options, [*self.options[1:], ""], strict=False):
            name, equals, value = option.partition("=")
            if name in names:
                values.append(value if equals else following)
        return values

    def from_top(self, path: str) -> str:
        """Turn a path from the call's folder into one from the top of the project."""
        return posixpath.normpath(posixpath.join(self.folder, path))

    def from_folder(self, path: str) -> str:
        """Turn a path from the top of the project into one that the call can take."""
        relative = posixpath.relpath(f"/{path}", f"/{self.folder}")
        if relative.startswith(("-", "@")):
            return f"./{relative}"
        return relative


def lint_calls(
    commands: Sequence[ToolCommand], args: Sequence[str], syntax: OptionSyntax, tree: Tree
) -> tuple[LintCall, ...]:
    """Return the calls to make, at least one. `args` from the settings replace the project's."""
    if args:
        options = _expand_argument_files(args, "", tree)
        return (LintCall(options=tuple(options), source=FROM_SETTINGS),)
    calls: list[LintCall] = []
    for command in commands:
        call = _parse(command, syntax, tree)
        if not any(replace(known, source=call.source) == call for known in calls):
            calls.append(call)
    return tuple(calls) or (LintCall(),)


def _parse(command: ToolCommand, syntax: OptionSyntax, tree: Tree) -> LintCall:
    options: list[str] = []
    targets = []
    words = iter(_expand_argument_files(command.args, command.folder, tree))
    for word in words:
        if not word.startswith("-"):
            targets.append(posixpath.normpath(posixpath.join(command.folder, word)))
            continue
        option = [word]
        if word in syntax.with_value:
            option.append(next(words, ""))
        if word != "--" and word.partition("=")[0] not in syntax.dropped:
            options += option
    return LintCall(
        options=tuple(options),
        targets=tuple(targets),
        folder=command.folder,
        variables=command.variables,
        python=command.python,
        hook_files=command.hook_files,
        only_packages=command.only_packages,
        source=command.source,
    )


def _expand_argument_files(args: Sequence[str], folder: str, tree: Tree) -> list[str]:
    """Replace each `@file` by its lines, so that they come from this tree and from no other."""
    words = list(args)
    for _ in range(_MAX_ARGUMENT_FILES):
        for index, word in enumerate(words):
            path = posixpath.normpath(posixpath.join(folder, word[1:]))
            if word.startswith("@") and path in tree:
                words[index : index + 1] = filter(None, tree.text(path).splitlines())
                break
    return words


def follow_moved_targets(
    calls: Sequence[LintCall], own_calls: Sequence[LintCall], change: Change
) -> tuple[LintCall, ...]:
    """Return the base's calls, extended to where the change moved a target that is now gone.

    That is what its own calls newly name, and any file that came out of the target.
    """
    old_targets = {target for call in calls for target in call.targets}
    own_targets = [target for call in own_calls for target in call.targets]
    new_targets = [target for target in own_targets if target not in old_targets]
    followed = []
    for call in calls:
        gone = [
            target
            for target in call.targets
            if expand_target(target, change.base) and not expand_target(target, change.tree)
        ]
        if not gone:
            followed.append(call)
            continue
        moved = [
            path
            for path, old_path in change.renames.items()
            if path.endswith((".py", ".pyi")) and is_in_targets(old_path, gone)
        ]
        followed.append(replace(call, targets=(*call.targets, *new_targets, *moved)))
    # The change may remove a call together with all that it checked.
    kept = [
        call
        for call in followed
        if not call.targets
        or any(
            target in own_targets or expand_target(target, change.tree) for target in call.targets
        )
    ]
    return tuple(kept or own_calls)


def with_added_packages(
    calls: Sequence[LintCall], own_calls: Sequence[LintCall]
) -> tuple[LintCall, ...]:
    """Return the base's calls, with the packages that the change gives its hooks.

    Those are dependencies, which both sides are scanned with, and not settings.
    """
    added = [package for call in own_calls for package in call.only_packages or ()]
    extended = []
    for call in calls:
        if call.only_packages is None:
            extended.append(call)
        else:
            packages = tuple(dict.fromkeys([*call.only_packages, *added]))
            extended.append(replace(call, only_packages=packages))
    return tuple(extended)


def is_in_targets(path: str, targets: Iterable[str]) -> bool:
    """Return whether a path is one of the targets, or lies below one."""
    return any(target == "." or is_within(path, target) for target in targets)


def expand_target(target: str, tree: Tree) -> list[str]:
    """Return the files and folders that a path or a glob names."""
    if target == "." or target in tree or target in tree.folders:
        return [target]
    if "**" in target:
        return sorted(fnmatch.filter(tree, target.replace("**/", "*")))
    if "*" in target or "?" in target or "[" in target:
        return match_folders({*tree, *tree.folders} - {""}, [target])
    return []


def paths_to_check(
    call: LintCall, tree: Tree, sandbox: Sandbox, suffixes: tuple[str, ...]
) -> list[str]:
    """Return the files and folders of the tree that a call names, none of them within another.

    A hook is given the files that have one of the `suffixes`.
    """
    paths = [path for target in call.targets for path in expand_target(target, tree)]
    if call.hook_files:
        candidates = sorted(path for path in tree if path.endswith(suffixes))
        paths += _match_hook_files(call.hook_files, candidates, sandbox)
    folders = {path for path in paths if path not in tree}
    return [path for path in dict.fromkeys(paths) if not is_in_targets(path, folders - {path})]


def _match_hook_files(patterns: HookFiles, paths: list[str], sandbox: Sandbox) -> list[str]:
    question = json.dumps([paths, patterns.include, patterns.exclude]).encode()
    argv = [sandbox.layout.python, "-I", "-c", _MATCH_HOOK_FILES]
    result = sandbox.run(argv, timeout=60, stdin=question, output_limit=2**26)
    if not result.ok:
        raise SandboxError(
            "The `files` and `exclude` patterns of .pre-commit-config.yaml cannot be matched: "
            f"the attempt {result.ending}. {result.stderr[-300:]}"
        )
    return list(json.loads(result.stdout))


def command_showing(program: str, file: str, calls: Sequence[LintCall]) -> str:
    """Return a command line that shows the issues of one file, as the call that covers it would."""
    call = next((call for call in calls if is_in_targets(file, call.targets)), calls[0])
    if not call.is_stated:
        return f"{program} {shlex.quote(file or '.')}"
    args = list(call.options)
    if call.names_files:
        args.append(call.from_folder(file))
    line = f"{program} {shlex.join(args)}".strip()
    if call.folder:
        return f"cd {shlex.quote(call.folder)} && {line}"
    return line


def run_call(
    call: LintCall,
    sandbox: Sandbox,
    argv: Sequence[str],
    seconds: float,
    variables: Mapping[str, str],
) -> CommandResult:
    """Run a command in the call's folder."""
    if call.folder:
        argv = ["sh", "-c", 'cd "./$0" && exec "$@"', call.folder, *argv]
    return sandbox.run(argv, timeout=seconds, variables=variables, output_limit=2**25)
