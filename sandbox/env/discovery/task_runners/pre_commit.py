"""Follows the hooks of pre-commit that call mypy or ruff."""

import re
import shlex
from collections.abc import Sequence
from dataclasses import replace

from proofmill.sandbox.env.discovery.model import HookFiles
from proofmill.sandbox.env.discovery.traced_calls import Context, Hook, split_options
from proofmill.sandbox.env.discovery.tracer import Tracer
from proofmill.sandbox.git.parse_project_files import Table, entries, read_yaml, table, texts

CONFIG = ".pre-commit-config.yaml"
# What the hooks' own repositories define.
_MYPY_HOOK: Table = {
    "entry": "mypy",
    "language": "python",
    "args": ["--ignore-missing-imports", "--scripts-are-modules"],
}
_RUFF_HOOK: Table = {"entry": "ruff check --force-exclude", "language": "python"}
_KNOWN_HOOKS = {"mypy": _MYPY_HOOK, "ruff": _RUFF_HOOK, "ruff-check": _RUFF_HOOK}
_USUAL_STAGES = {"commit", "pre-commit", "push", "pre-push"}


def follow_pre_commit(tracer: Tracer, args: Sequence[str], outer: Context) -> None:
    options = split_options(args, "-c --config --hook-stage --from-ref --to-ref --color --files")
    if options.operands[:1] != ["run"]:
        return
    path = outer.path(options.last("-c", "--config") or CONFIG)
    config = tracer.parsed(path, read_yaml)
    stages = set(options.values("--hook-stage")) or _USUAL_STAGES
    skipped = re.findall(r"[\w-]+", outer.variables.get("SKIP", ""))
    for repository in map(table, entries(config.get("repos"))):
        for own in map(table, entries(repository.get("hooks"))):
            tracer.spend()
            name = str(own.get("id"))
            hook = own
            if repository.get("repo") != "local":
                hook = {**_KNOWN_HOOKS.get(name, {}), **own}
            is_selected = options.operands[1:2] in ([], [name], [hook.get("alias")])
            is_in_stage = stages.intersection(texts(hook.get("stages")) or stages)
            if is_selected and is_in_stage and name not in skipped:
                _follow_hook(tracer, hook, config, replace(outer, source=path, folder=""))


def _follow_hook(tracer: Tracer, hook: Table, config: Table, context: Context) -> None:
    try:
        argv = [*shlex.split(" ".join(texts(hook.get("entry")))), *texts(hook.get("args"))]
    except ValueError:
        return
    if "entry" not in hook:
        return
    files = None
    if hook.get("pass_filenames") is not False:
        files = HookFiles(
            include=tuple(filter(None, texts([config.get("files"), hook.get("files")]))),
            exclude=tuple(filter(None, texts([config.get("exclude"), hook.get("exclude")]))),
        )
    packages = None
    if hook.get("language") == "python":
        packages = tuple(texts(hook.get("additional_dependencies")))
        default = table(config, "default_language_version").get("python")
        python = next(iter(texts([hook.get("language_version"), default])), None)
        context = tracer.enter(context, context.source, str(hook.get("id")), python)
    tracer.run(argv, replace(context, hook=Hook(files, packages)))
