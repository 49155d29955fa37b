"""Follows a command through its wrappers, scripts and task runners, to the programs at the end."""

import posixpath
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any, TypeVar

from proofmill.sandbox.env.discovery.shell import Shell
from proofmill.sandbox.env.discovery.traced_calls import (
    UNKNOWN,
    Call,
    Context,
    Session,
    TooComplex,
    split_options,
)
from proofmill.sandbox.git.tree import Tree

Follower = Callable[["Tracer", Sequence[str], Context], None]
"""Reads what one program would run, given its arguments."""

_T = TypeVar("_T")
_MAX_DEPTH = 30
MAX_STEPS = 200_000
_MAX_FILE = 200_000
_MAX_CALLS = 1000
_MAX_WORD = 1000
_MAX_LABEL = 200
# No command line or variable can hold these.
_NOT_TEXT = re.compile("[\0\ud800-\udfff]")
_PYTHON = re.compile(rf"(python|pypy)[\d.{UNKNOWN}]*|py")
_SHELLS = ("sh", "bash", "dash", "zsh")
_SHELL_SCRIPT = re.compile(r"#!.*\b(ba|da|z)?sh\b|(?!#!)")
_ALIASES = {"py.test": "pytest", "pip3": "pip", "coverage3": "coverage", "gmake": "make"}
# Programs that run the rest of their command line, each with its options that take a value.
_WRAPPERS = {
    "env": "-u --unset",
    "exec": "",
    "time": "",
    "sudo": "-u",
    "nice": "-n",
    "eatmydata": "",
    "catchsegv": "",
    "dbus-run-session": "",
    "travis_retry": "",
    "xvfb-run": "-s --server-args -n --server-num -e --error-file -f --auth-file -w --wait",
}
_COVERAGE_OPTIONS = "--source --include --omit --rcfile --data-file --context --concurrency --debug"


def _mask_non_text(text: str) -> str:
    return _NOT_TEXT.sub(UNKNOWN, text)


class Tracer:
    """Collects the sessions and calls that commands lead to. Nothing is ever run."""

    def __init__(
        self,
        tree: Tree,
        followers: Mapping[str, Follower],
        python: str = "",
        steps: int = MAX_STEPS,
    ) -> None:
        """`python` is the version to assume where the project names none."""
        self.tree = tree
        self.python = python
        self.sessions: list[Session] = []
        self._followers = followers
        self.steps_left = steps
        self._parsed: dict[tuple[object, str], Any] = {}

    def spend(self, steps: int = 1) -> None:
        """Count some work. Raises TooComplex at the limit."""
        self.steps_left -= steps
        if self.steps_left < 0:
            raise TooComplex

    def parsed(self, path: str, parse: Callable[[Tree, str], _T]) -> _T:
        """Return what `parse` makes of a file, which is read once. A huge one counts as missing."""
        if (parse, path) not in self._parsed:
            size = len(self.tree.read(path) or b"")
            tree = Tree() if size > _MAX_FILE else self.tree
            self.spend(min(size, _MAX_FILE) // 10 + 200 * bool(size))
            self._parsed[parse, path] = parse(tree, path)
        result: _T = self._parsed[parse, path]
        return result

    def text(self, path: str) -> str:
        """Return a file's text. A huge one counts as missing."""
        return self.parsed(path, Tree.text)

    def start(self, source: str, *labels: str) -> Context:
        """Return the context of a new session that nothing else has led to."""
        self.spend(20 + len(labels))
        self.sessions.append(Session(tuple(label[:_MAX_LABEL] for label in labels)))
        return Context(self.sessions[-1], source)

    def enter(self, outer: Context, source: str, label: str, python: str | None) -> Context:
        """Return the context of a new session, which a task runner makes for its commands."""
        self.spend(20)
        session = replace(
            outer.session, labels=(*outer.session.labels, label[:_MAX_LABEL]), calls=[]
        )
        self.sessions.append(session)
        context = replace(outer, session=session, source=source)
        context.use_python(python or "")
        return context

    def script(self, text: str, context: Context, args: Sequence[str] = ()) -> Shell:
        """Follow a shell script, and return the shell as it ends."""
        self.spend(len(context.variables) // 10)
        shell = Shell(self, context, args)
        shell.read(text)
        return shell

    def note(self, program: str, args: Sequence[str], context: Context) -> None:
        """Record a call, without following it."""
        self.spend(10 + len(args))
        if len(context.session.calls) > _MAX_CALLS or len(args) > _MAX_CALLS:
            raise TooComplex
        words = tuple(UNKNOWN if len(arg) > _MAX_WORD else _mask_non_text(arg) for arg in args)
        variables = {name: _mask_non_text(value) for name, value in context.variables.items()}
        self.spend(sum(map(len, [*words, *variables.values()])) // 200)
        context.session.calls.append(Call(program, words, replace(context, variables=variables)))

    def note_install(
        self, context: Context, lines: Sequence[str], extras: Sequence[str], groups: Sequence[str]
    ) -> None:
        """Record what a task runner installs, as calls of pip. `lines` are in pip's format."""
        args = ["install", *(f"--extra={name}" for name in extras)]
        args += [f"--group={name}" for name in groups]
        for written in lines:
            line = re.sub(r"(^|\s)#.*", "", written).strip()
            args += line.split(maxsplit=1) if line.startswith("-") else [line]
        self.note("pip", args, context)

    def run(self, argv: Sequence[str], context: Context) -> None:
        """Follow one command."""
        self.spend(1 + (len(argv) + len(context.variables)) // 10)
        if not argv:
            return
        if context.depth > _MAX_DEPTH:
            raise TooComplex
        context = replace(context, depth=context.depth + 1)
        name = posixpath.basename(argv[0])
        name = _ALIASES.get(name, name)
        args = argv[1:]
        if re.match(r"\w+=", argv[0]):
            variable, _, value = argv[0].partition("=")
            self.run(args, context.with_variables({variable: value}))
        elif "/" in argv[0] and context.path(argv[0]) in self.tree:
            self._file(argv[0], args, context)
        elif name in self._followers:
            self._followers[name](self, args, context)
        else:
            self._program(name, args, context)

    def _program(self, name: str, args: Sequence[str], context: Context) -> None:
        if _PYTHON.fullmatch(name) or (name == UNKNOWN and "-m" in args[:1]):
            self._python(args, context)
        elif name in _SHELLS:
            self._shell(args, context)
        elif name in _WRAPPERS:
            self.run(split_options(args, _WRAPPERS[name], wraps=True).operands, context)
        elif name == "timeout":
            self.run(split_options(args, "-k -s --signal", wraps=True).operands[1:], context)
        elif name == "coverage" and "run" in args[:1]:
            self._coverage(args[1:], context)
        elif name in ("manage", "runtests") and context.path(f"{name}.py") in self.tree:
            self.note(f"{name}.py", args, context)  # As in `python -m manage`.
        else:
            self.note(name, args, context)

    def _file(self, written: str, args: Sequence[str], context: Context) -> None:
        path = context.path(written)
        text = self.text(path)
        if path.endswith(".py") or "python" in text.partition("\n")[0]:
            self._python([written, *args], context)
        elif _SHELL_SCRIPT.match(text):
            self.script(text, replace(context, source=path), args)

    def _shell(self, args: Sequence[str], context: Context) -> None:
        options = split_options(args, "-o -eo -euo -euxo -exo", wraps=True)
        if not options.operands:
            return
        first, *rest = options.operands
        if any(re.fullmatch(r"-[a-z]*c", name) for name, _ in options.pairs):
            self.script(first, context, rest[1:])
        else:
            self._file(first, rest, context)

    def _python(self, args: Sequence[str], context: Context) -> None:
        options = list(context.python_options)
        remaining = list(args)
        while remaining and remaining[0].startswith("-"):
            option = remaining.pop(0)
            module = re.fullmatch(r"(-[bBdEIOqsSuPv]*)m(.*)", option)
            if module:
                if module[1] != "-":
                    options.append(module[1])
                argv = [*filter(None, [module[2]]), *remaining]
                self.run(argv, replace(context, python_options=tuple(options)))
                return
            if option in ("-c", "-"):
                return
            options.append(option)
            if option in ("-W", "-X") and remaining:
                options.append(remaining.pop(0))
        if not remaining:
            return
        context = replace(context, python_options=tuple(options))
        if context.path(remaining[0]) in self.tree:
            self.note(remaining[0], remaining[1:], context)
        else:  # Such as `python venv/bin/pytest`.
            self.run(remaining, context)

    def _coverage(self, args: Sequence[str], context: Context) -> None:
        options = split_options(args, _COVERAGE_OPTIONS, wraps=True)
        # What a script works out at this place is an option: the program has yet to be named.
        if options.operands[:1] == [UNKNOWN] and "-m" in options.operands[1:]:
            self._coverage([arg for arg in args if arg != UNKNOWN], context)
            return
        own = [
            f"{name}={value}".removesuffix("=")
            for name, value in options.pairs
            if name not in ("-m", "--module")
        ]
        context = replace(context, coverage_run=tuple(own))
        if options.has("-m", "--module"):
            self.run(options.operands, context)
        elif options.operands:
            self._python(options.operands, context)
        else:
            self.note("coverage", ["run"], context)
