"""Follows a call of tox into the environments that it selects, by asking tox in a sandbox."""

import fnmatch
import logging
import posixpath
import re
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack
from dataclasses import replace
from typing import Any

from proofmill.sandbox import cache
from proofmill.sandbox.env.discovery.traced_calls import (
    ROOT,
    UNKNOWN,
    Context,
    SplitArguments,
    cpython_version,
    split_options,
)
from proofmill.sandbox.env.discovery.tracer import Tracer
from proofmill.sandbox.exec.client import INSIDE_PACKAGE, inside_source
from proofmill.sandbox.exec.protocol import NoAnswer, Sandbox, SandboxError
from proofmill.sandbox.git.parse_project_files import read_ini, read_toml, table, texts
from proofmill.sandbox.git.tree import Tree

logger = logging.getLogger(__name__)


OpenTools = Callable[[set[str]], AbstractContextManager[Sandbox]]
"""Opens an offline sandbox whose `python` has these packages."""

TOX = "tox>=4.64,<4.72"
_SECONDS = 120  # For all the questions about one tree.

_OPTIONS = """-e -m -f -c --conf -x --override --installpkg --workdir --root --discover --skip-env
    --result-json --hashseed --runner --colored --exit-and-dump-after"""
_COMMANDS_THAT_RUN_NOTHING = {"list", "l", "config", "c", "devenv", "d", "depends", "exec", "e"}
_FLAGS_THAT_RUN_NOTHING = ("--notest", "-n", "--version", "-l", "-a", "--listenvs", "--showconfig")
# In tox's order, each with what shows that it holds settings for tox.
_CONFIG_FILES = {
    "tox.ini": r"^\[(tox|testenv)",
    "setup.cfg": r"^\[tox:tox\]",
    "pyproject.toml": r"^ *+(\[+tool\.tox\b|tox\.)",
    "tox.toml": r"\S",
}
_PYTHON_FACTOR = re.compile(r"(?:^|-)((?:py|pypy|cpython)\d[\d.]*t?|pypy|\d\.\d+t?|3\d\d?)(?=-|$)")
_UNFILLED = re.compile(r"\{(\w+|\[[^{}]*)\}")
_INSTALLED_PACKAGE = re.compile(r"/__site__/?([\w.]*)")
_MAX_ENVIRONMENTS = 300


class ToxReader:
    """Answers for one tree. It has to be closed."""

    def __init__(self, tree: Tree, open_tools: OpenTools) -> None:
        self._tree = tree
        self._open_tools = open_tools
        self._script = inside_source(INSIDE_PACKAGE, "tox_config")
        self._stack = ExitStack()
        self._job: tuple[Sandbox, int] | None = None
        self._deadline = 0.0
        self._files: dict[str, Tree] = {}
        self._answers: dict[str, dict[str, Any]] = {}

    def ask(
        self, config: str, name: str | None, posargs: Sequence[str], variables: Mapping[str, str]
    ) -> dict[str, Any]:
        """Return an environment's settings, or the names of all. Empty if tox refuses them."""
        text = self._tree.text(config)
        question = {
            "config": f"./{config}",
            "name": name,
            "posargs": list(posargs),
            "variables": {key: value for key, value in variables.items() if key and key in text},
            "root": ROOT,
            "unknown": UNKNOWN,
        }
        files = self._files_for(config)
        key = cache.key_of(TOX, self._script, files.digest(), question)
        if key not in self._answers:
            answer = cache.load_json("tox", key)
            if answer is None:
                answer = self._ask_tox(config, files, question)
                cache.store_json("tox", key, answer)
            if "error" in answer:
                logger.debug("tox cannot read %s: %s", config, answer["error"])
                answer = {}
            self._answers[key] = answer
        return self._answers[key]

    def _files_for(self, config: str) -> Tree:
        """Return the settings, with the files of variables that they may name. No code is there."""
        if config not in self._files:
            text = self._tree.text(config)
            paths = [path for path in self._tree if "file" in text and _holds_variables(path)]
            self._files[config] = Tree().overlay(
                {path: self._tree.text(path) for path in [config, *paths[:20]]}
            )
        return self._files[config]

    def _ask_tox(self, config: str, files: Tree, question: dict[str, Any]) -> Any:
        """Return tox's answer. Going on without one would make a verdict depend on luck."""
        if self._job is None:
            sandbox = self._stack.enter_context(self._open_tools({TOX}))
            script = f"{sandbox.layout.own}/tox_config.py"
            sandbox.write(script, self._script.encode())
            self._job = sandbox, sandbox.start(["python", "-I", "-X", "utf8", script])
            self._deadline = time.monotonic() + _SECONDS
        sandbox, job = self._job
        sandbox.load(files)
        try:
            return sandbox.ask(job, question, max(self._deadline - time.monotonic(), 0.001))
        except NoAnswer as error:
            raise SandboxError(f"tox was asked to read {config}, and gave {error}.") from None

    def close(self) -> None:
        self._stack.close()


def _holds_variables(path: str) -> bool:
    return path.endswith(".env") or posixpath.basename(path).startswith(".env")


def find_config(tracer: Tracer, folder: str) -> str | None:
    """Return the path of the file from which tox would take its settings in this folder."""
    for name, pattern in _CONFIG_FILES.items():
        path = posixpath.join(folder, name)
        if re.search(pattern, tracer.text(path), re.MULTILINE):
            return path
    return None


def follow_tox(reader: ToxReader, tracer: Tracer, args: Sequence[str], context: Context) -> None:
    options = split_options(args, _OPTIONS)
    command = options.operands[:1]
    if options.has(*_FLAGS_THAT_RUN_NOTHING) or _COMMANDS_THAT_RUN_NOTHING.intersection(command):
        return
    config = context.path(options.last("-c", "--conf") or ".")
    if not tracer.text(config):
        config = find_config(tracer, config) or ""
    if not config.endswith((".ini", ".cfg", ".toml")):
        return
    names = reader.ask(config, None, (), context.variables)
    if not names:
        tracer.note("tox", args, context)
        return
    for name in _select(names, options, context, tracer, config)[:_MAX_ENVIRONMENTS]:
        tracer.spend(100)
        settings = reader.ask(config, name, options.after_dashes, context.variables)
        if settings and (not settings["platform"] or "linux" in settings["platform"]):
            _follow_environment(tracer, name, settings, config, context)


def _select(
    names: dict[str, Any], options: SplitArguments, context: Context, tracer: Tracer, config: str
) -> list[str]:
    """Return the environments that a call runs."""
    if options.has("-m"):
        labels = options.values("-m") + options.operands
        return [name for label in labels for name in names["labels"].get(label, [])]
    if options.has("-f") and UNKNOWN not in "".join(options.values("-f")):
        more = [word for word in options.operands[1:] if UNKNOWN not in word]
        wanted = [set("-".join([each, *more]).split("-")) for each in options.values("-f")]
        return [name for name in names["all"] if any(w <= set(name.split("-")) for w in wanted)]

    written = ",".join(options.values("-e")) or context.variables.get("TOXENV", "")
    if written == "ALL":
        return list(names["all"])
    if written and not re.search(rf"[{UNKNOWN}{{]", written):
        return [name.strip() for name in written.split(",") if name.strip()]

    # Of the rest, a job runs those that are for its own Python.
    version = cpython_version(context.session.python)
    if context.session.python and not version:
        return []
    selected = [name for name in names["default"] or ["py"] if _fits(name, version)]
    if not written:
        for factors in _plugin_factors(tracer, config, version, context):
            selected = [name for name in selected if _has_any(name, factors)]
        if version and not selected:  # tox-gh can also name environments outside the list.
            selected = [*_plugin_factors(tracer, config, version, context), []][0]
    return selected


def _python_of(name: str) -> str | None:
    factor = _PYTHON_FACTOR.search(name)
    return factor[1] if factor else None


def _fits(name: str, version: str | None) -> bool:
    python = _python_of(name)
    return version is None or python in (None, "py3") or cpython_version(python) == version


def _has_any(name: str, factors: list[str]) -> bool:
    return any(set(factor.split("-")) <= set(name.split("-")) for factor in factors)


def _plugin_factors(
    tracer: Tracer, config: str, version: str | None, context: Context
) -> list[list[str]]:
    """Return the lists of factors by which tox-gh or tox-gh-actions narrow a job's environments."""
    sections: dict[str, Any] = dict(tracer.parsed(config, read_ini))
    if config.endswith(".toml"):
        data = tracer.parsed(config, read_toml)
        sections = {**data, **table(data, "tool"), **table(data, "tool", "tox")}
        if "legacy_tox_ini" in sections:
            legacy = Tree().overlay({"tox.ini": str(sections["legacy_tox_ini"])})
            sections = dict(read_ini(legacy, "tox.ini"))
    mappings = [(table(sections, name).get("python"), version) for name in ("gh", "gh-actions")]
    for variable, mapping in table(sections, "gh-actions:env").items():
        mappings.append((mapping, context.variables.get(variable.upper())))

    found = []
    for mapping, key in mappings:
        if isinstance(mapping, str):
            mapping = dict(re.findall(r"(?m)^([\w.-]+) *[:=](.*)", mapping))
        factors = re.findall(r"[\w.-]+", " ".join(texts(table(mapping).get(key or ""))))
        if factors:
            found.append(factors)
    return found


def _follow_environment(
    tracer: Tracer, name: str, settings: dict[str, Any], config: str, outer: Context
) -> None:
    python = _python_of(name) or next(iter(settings["base_python"]), None)
    context = tracer.enter(outer, config, name, python)
    context.session.is_optional |= settings["ignore_outcome"]
    patterns = re.findall(r"[^,\s]+", " ".join(settings["pass_env"]).upper())
    variables = {
        key: value
        for key, value in outer.variables.items()
        if any(fnmatch.fnmatchcase(key.upper(), pattern) for pattern in patterns)
    }
    for key, value in settings["set_env"].items():
        variables[key] = _filled(value, tracer.tree)
    variables.pop("PYTHONIOENCODING", None)  # tox's own.
    context = replace(context, variables=variables, folder=posixpath.dirname(config))

    if "lock" in settings["runner"]:
        no_defaults = settings["no_default_groups"] or settings["dependency_groups"]
        tracer.note("uv", ["sync", *["--no-default-groups"] * bool(no_defaults)], context)
    tracer.note_install(
        context,
        lines=[*settings["deps"], *(f"-c {path}" for path in settings["constraints"])],
        extras=settings["extras"],
        groups=settings["dependency_groups"],
    )
    # An empty folder only keeps the source from hiding the installed copy, and here they are one.
    if context.path(settings["change_dir"]) in tracer.tree.folders:
        context = context.in_folder(settings["change_dir"])
    for command in settings["commands"]:
        may_fail = context.may_fail or command["may_fail"] or settings["ignore_outcome"]
        argv = [_filled(word, tracer.tree) for word in command["argv"]]
        tracer.run(argv, replace(context, may_fail=may_fail))


def _filled(text: str, tree: Tree) -> str:
    """Return a value of tox, with the source of a package in place of its installed copy."""

    def source_of(installed: re.Match[str]) -> str:
        for path in (f"src/{installed[1]}", installed[1]):
            if installed[1] and (path in tree or path in tree.folders):
                return f"{ROOT}/{path}"
        return UNKNOWN

    return _INSTALLED_PACKAGE.sub(source_of, _UNFILLED.sub(UNKNOWN, text))
