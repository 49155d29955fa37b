"""Follows `hatch run` and `hatch test` into the environments and scripts that they name."""

import posixpath
import re
import shlex
from collections.abc import Sequence
from dataclasses import replace

from proofmill.sandbox.env.discovery.package_managers import text_values
from proofmill.sandbox.env.discovery.traced_calls import (
    ROOT,
    UNKNOWN,
    Context,
    bounded,
    split_options,
)
from proofmill.sandbox.env.discovery.tracer import Tracer
from proofmill.sandbox.git.parse_project_files import (
    Table,
    entries,
    read_toml,
    strings,
    table,
    texts,
)

_TEST_ENVIRONMENT = "hatch-test"
# Hatch's own defaults for `hatch test`.
_TEST_DEFAULTS: Table = {
    "dependencies": ["pytest", "pytest-mock", "pytest-rerunfailures", "pytest-xdist"],
    "scripts": {"run": "pytest{env:HATCH_TEST_ARGS:} {args}"},
}
_TEST_OPTIONS = "-py --python -i --include -x --exclude --retries --retry-delay"
_TEST_FLAGS = "-a --all -c --cover --cover-quiet -p --parallel -r --randomize"
_FIELD = re.compile(r"(?<!\$)\{(\w+)(?::([^{}]*))?\}")
_MAX_TEMPLATES = 10


def read_environments(tracer: Tracer, folder: str) -> tuple[str, Table]:
    """Return the file that defines Hatch's environments, and their tables."""
    for name, keys in (("hatch.toml", ()), ("pyproject.toml", ("tool", "hatch"))):
        path = posixpath.join(folder, name)
        environments = table(tracer.parsed(path, read_toml), *keys, "envs")
        if environments:
            break
    return path, environments


def follow_hatch(tracer: Tracer, args: Sequence[str], context: Context) -> None:
    options = split_options(args, "-e --env -p --project", wraps=True)
    name = options.last("-e", "--env") or context.variables.get("HATCH_ENV") or "default"
    match options.operands:
        case ["run", *rest]:
            argv = [*rest]
            while argv and argv[0].startswith(("+", "-")):  # These choose from the matrix.
                argv.pop(0)
            if argv and ":" in argv[0]:
                name, _, argv[0] = argv[0].partition(":")
        case ["env", "run", *rest]:
            inner = split_options(rest, "-e --env -i --include -x --exclude", wraps=True)
            name = inner.last("-e", "--env") or name
            argv = inner.operands
        case ["test", *rest]:
            name = _TEST_ENVIRONMENT
            argv = ["run", *_pytest_args(rest)]
        case _:
            return
    # One environment of a matrix is written as `test.py3.12`.
    _Environment(tracer, name.partition(".")[0], context).follow(argv)


def _pytest_args(args: Sequence[str]) -> list[str]:
    """Return the arguments of `hatch test` that it passes on."""
    passed_on = []
    remaining = iter(args)
    for arg in remaining:
        if arg in _TEST_OPTIONS.split():
            next(remaining, None)
        elif arg.partition("=")[0] not in f"{_TEST_FLAGS} {_TEST_OPTIONS} --".split():
            passed_on.append(arg)
    return passed_on


class _Environment:
    def __init__(self, tracer: Tracer, name: str, outer: Context) -> None:
        self._tracer = tracer
        self._name = name
        self._outer = outer
        self._path, environments = read_environments(tracer, outer.folder)
        self._settings = _with_templates(environments, name)
        self._matrix: dict[str, list[str]] = {}
        for axes in map(table, entries(self._settings.get("matrix"))):
            for axis, values in axes.items():
                self._matrix.setdefault(axis, []).extend(strings(values))

    def follow(self, argv: list[str]) -> None:
        settings = self._settings
        if self._name == _TEST_ENVIRONMENT:
            args = argv[1:] or strings(settings.get("default-args", ["tests"]))
            if args == ["tests"] and self._outer.path("tests") not in self._tracer.tree.folders:
                args = []
            argv = ["run", *strings(settings.get("extra-args")), *args]
        pythons = [*self._matrix.get("python", []), *texts(settings.get("python"))]
        if self._outer.session.python or not pythons:
            pythons = [""]
        for python in pythons:
            context = self._tracer.enter(self._outer, self._path, self._name, python)
            variables = text_values(table(settings, "env-vars"))
            context = context.with_variables(
                {name: self._format(value, context) for name, value in variables.items()}
            )
            lines = texts([settings.get("dependencies"), settings.get("extra-dependencies")])
            self._tracer.note_install(
                context,
                lines=[self._format(line, context) for line in lines],
                extras=strings(settings.get("features")),
                groups=strings(settings.get("dependency-groups")),
            )
            for key in ("pre-install-commands", "post-install-commands"):
                for line in strings(settings.get(key)):
                    self._tracer.script(self._format(line, context), context)
            self._run(shlex.join(argv), context, ())

    def _run(self, line: str, context: Context, active: tuple[str, ...]) -> None:
        """Follow a line, whose first word may name a script."""
        self._tracer.spend()
        if line.startswith("- "):
            line = line.removeprefix("- ")
            context = replace(context, may_fail=True)
        name, _, args = line.partition(" ")
        scripts = table(self._settings, "scripts")
        if name not in scripts or name in active:
            self._tracer.script(line, context)
            return
        for inner in texts(scripts[name]):
            self._run(self._format(inner, context, args.strip()), context, (*active, name))

    def _format(self, text: str, context: Context, args: str = "") -> str:
        """Fill in fields such as `{root}` and `{args:tests}`."""

        def value(field: re.Match[str]) -> str:
            name, has_default, default = (field[2] or "").partition(":")
            match field[1]:
                case "args":
                    return args or field[2] or ""
                case "root":
                    scheme = "file://" if name == "uri" else ""
                    return scheme + posixpath.join(ROOT, self._outer.folder).rstrip("/")
                case "env":
                    return context.variables.get(name, default if has_default else UNKNOWN)
                case "matrix":
                    return [default or UNKNOWN, *self._matrix.get(name, [])][-1]
                case "verbosity":
                    return "" if name else "0"
            return UNKNOWN

        for _ in range(2):  # A default can be a field too.
            text = bounded(_FIELD.sub(value, text, count=50))
        return text


def _with_templates(environments: Table, name: str) -> Table:
    """Return an environment's settings, with those that it inherits."""
    layers = []
    current = name
    for _ in range(_MAX_TEMPLATES):
        own = table(environments, current)
        layers.append(own)
        if current == _TEST_ENVIRONMENT:
            layers.append(_TEST_DEFAULTS)
        template = str(own.get("template", "default"))
        if current in (template, _TEST_ENVIRONMENT) or own.get("detached"):
            break
        current = template
    settings: Table = {}
    for layer in reversed(layers):
        scripts = {**table(settings, "scripts"), **table(layer, "scripts")}
        settings = {**settings, **layer, "scripts": {**scripts, **table(layer, "extra-scripts")}}
    return {**settings, "matrix": layers[0].get("matrix")}
