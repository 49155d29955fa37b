"""Follows `uv run`, `poetry run` and their like, and the scripts that such tools define."""

import re
import shlex
from collections.abc import Sequence
from dataclasses import replace

from proofmill.sandbox.env.discovery.traced_calls import ROOT, Context, split_options
from proofmill.sandbox.env.discovery.tracer import Follower, Tracer
from proofmill.sandbox.git.parse_project_files import Table, entries, read_toml, strings, table

UV_OPTIONS = """--extra --no-extra --group --no-group --only-group --with -w --with-editable
    --with-requirements --python -p --directory --project --package --env-file --index --from
    --default-index --index-url -i --extra-index-url --find-links -f --index-strategy --resolution
    --prerelease --exclude-newer --link-mode --config-setting -C --cache-dir --color --config-file
    --python-preference --upgrade-package -P --reinstall-package --refresh-package --spec
    --no-install-package --no-binary-package --no-build-package --no-build-isolation-package"""
_PLACEHOLDER = re.compile(r"\{args(?::([^{}]*))?\}")


def _follow_uv(tracer: Tracer, args: Sequence[str], context: Context) -> None:
    before = split_options(args, UV_OPTIONS, wraps=True)
    context = context.in_folder(before.last("--directory") or ".")
    match before.operands:
        case ["tool", "run", *rest]:
            _follow_uvx(tracer, rest, context)
        case ["pip", *rest]:
            tracer.note("pip", rest, context)
        case ["python", "install" | "pin", version] | ["venv", "--python" | "-p", version, *_]:
            context.use_python(version)
        case ["run" | "sync" as action, *rest]:
            options = split_options(rest, UV_OPTIONS, wraps=True)
            context = context.in_folder(options.last("--directory") or ".")
            context.use_python(options.last("--python", "-p") or "")
            own = rest[: len(rest) - len(options.operands)]
            tracer.note("uv", [action, *own], context)
            if options.operands[:1] and options.operands[0].endswith(".py"):
                options.operands.insert(0, "python")
            tracer.run(options.operands, context)


def _follow_uvx(tracer: Tracer, args: Sequence[str], context: Context) -> None:
    options = split_options(args, UV_OPTIONS, wraps=True)
    if not options.operands:
        return
    context.use_python(options.last("--python", "-p") or "")
    program = re.split(r"[@=<>\[]", options.operands[0])[0]
    if program in ("pytest", "mypy", "ruff"):
        tracer.note("pip", ["install", *options.values("--with", "-w")], context)
    tracer.run([program, *options.operands[1:]], context)


def _follow_pipx(tracer: Tracer, args: Sequence[str], context: Context) -> None:
    if "run" in args[:1]:
        _follow_uvx(tracer, args[1:], context)


def _follow_conda(tracer: Tracer, args: Sequence[str], context: Context) -> None:
    if "run" in args[:1]:
        tracer.run(split_options(args[1:], "-n --name -p --prefix", wraps=True).operands, context)


def _with_run(program: str, path: str, *keys: str) -> Follower:
    """Return the follower of a tool whose `run` takes a command, or a script under these keys."""

    def follow(tracer: Tracer, args: Sequence[str], context: Context) -> None:
        options = split_options(args, "-C --directory", wraps=True)
        context = context.in_folder(options.last("-C", "--directory") or ".")
        scripts = _Scripts(tracer, context, path, keys)
        match options.operands:
            case ["run", *rest]:
                argv = split_options(rest, "-e --environment --venv", wraps=True).operands
                scripts.run(argv, context)
            case [name, *_] if program == "pdm" and name in scripts.table:
                scripts.run(options.operands, context)
            case _:
                tracer.note(program, options.operands, context)

    return follow


def _tasks(*keys: str) -> Follower:
    """Return the follower of a tool that runs only the tasks under these keys."""

    def follow(tracer: Tracer, args: Sequence[str], context: Context) -> None:
        scripts = _Scripts(tracer, context, "pyproject.toml", keys)
        argv = split_options(args, "", wraps=True).operands
        if argv and argv[0] in scripts.table:
            scripts.run(argv, context)

    return follow


class _Scripts:
    """A table of named commands. PDM, Poe, taskipy, Rye, Pipenv and pixi write them much alike."""

    def __init__(self, tracer: Tracer, context: Context, name: str, keys: Sequence[str]) -> None:
        self._tracer = tracer
        self._path = context.path(name)
        self.table: Table = {}
        if keys:
            self.table = table(tracer.parsed(self._path, read_toml), *keys)

    def run(self, argv: Sequence[str], context: Context, active: tuple[str, ...] = ()) -> None:
        """Follow the script that `argv` names, or else `argv` as a command."""
        self._tracer.spend()
        if not argv or argv[0] not in self.table or argv[0] in active:
            self._tracer.run(argv, context)
            return
        context = replace(context, source=self._path)
        context = context.with_variables(text_values(table(self.table, "_", "env")))
        self._script(self.table[argv[0]], argv[1:], context, (*active, argv[0]))

    def _script(
        self, script: object, args: Sequence[str], context: Context, active: tuple[str, ...]
    ) -> None:
        if isinstance(script, list):
            script = {"sequence": script}
        details = table(script)
        context = context.with_variables(text_values(table(details, "env")))
        context = context.in_folder(str(details.get("cwd") or details.get("working_dir") or "."))
        for key in ("deps", "depends-on", "sequence", "composite", "chain"):
            for step in entries(details.get(key)):
                if isinstance(step, str):
                    self.run(_split(_PLACEHOLDER.sub(r"\1", step)), context, active)
                else:
                    self._script(step, (), context, active)
        if isinstance(details.get("ref"), str):
            self.run([*_split(details["ref"]), *args], context, active)
        line = details.get("cmd") or details.get("shell") or script
        if isinstance(line, list):
            line = " ".join(word if "{" in word else shlex.quote(word) for word in strings(line))
        if isinstance(line, str):
            if "cmd" in details:
                line = " ".join(re.sub(r"(?m)(^|\s)#.*", "", line).splitlines())
            self._tracer.script(with_args(line.replace("${POE_ROOT}", ROOT), args), context)


def with_args(line: str, args: Sequence[str]) -> str:
    """Return a script's line with arguments in place of `{args}`, or else at its end."""
    written = shlex.join(args)
    if _PLACEHOLDER.search(line):
        return _PLACEHOLDER.sub(lambda found: written or found[1] or "", line, count=5)
    return f"{line.rstrip()} {written}"


def text_values(values: Table) -> dict[str, str]:
    """Return the entries of a table that are text or numbers."""
    return {name: str(value) for name, value in values.items() if isinstance(value, str | int)}


def _split(line: str) -> list[str]:
    try:
        return shlex.split(line)
    except ValueError:
        return []


FOLLOWERS: dict[str, Follower] = {
    "uv": _follow_uv,
    "uvx": _follow_uvx,
    "pipx": _follow_pipx,
    "conda": _follow_conda,
    "mamba": _follow_conda,
    "micromamba": _follow_conda,
    "poetry": _with_run("poetry", "pyproject.toml"),
    "pdm": _with_run("pdm", "pyproject.toml", "tool", "pdm", "scripts"),
    "rye": _with_run("rye", "pyproject.toml", "tool", "rye", "scripts"),
    "pixi": _with_run("pixi", "pyproject.toml", "tool", "pixi", "tasks"),
    "pipenv": _with_run("pipenv", "Pipfile", "scripts"),
    "poe": _tasks("tool", "poe", "tasks"),
    "task": _tasks("tool", "taskipy", "tasks"),
}
