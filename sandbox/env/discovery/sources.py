"""The places that may hold a project's commands, in the order in which they are believed."""

import logging
import re
from collections.abc import Callable, Iterator, Sequence
from functools import partial

from proofmill.sandbox.env.discovery import package_managers
from proofmill.sandbox.env.discovery.calls import Session, TooComplex
from proofmill.sandbox.env.discovery.ci.github import follow_workflows
from proofmill.sandbox.env.discovery.ci.others import follow_circle, follow_gitlab, follow_travis
from proofmill.sandbox.env.discovery.read_yaml import texts
from proofmill.sandbox.env.discovery.task_runners import hatch, just, make, nox, pre_commit, tox
from proofmill.sandbox.env.discovery.task_runners.tox_reader import ToxReader
from proofmill.sandbox.env.discovery.tracer import MAX_STEPS, Follower, Tracer
from proofmill.sandbox.git.read_toml_and_ini import read_toml, table
from proofmill.sandbox.git.tree import Tree

logger = logging.getLogger(__name__)

# What projects call the task that does each job, the likeliest first.
_TASK_NAMES = {
    "tests": ("test", "tests", "pytest", "unittest", "unittests", "check", "coverage", "cov"),
    "mypy": ("mypy", "typecheck", "type-check", "typing", "types", "type", "lint", "check"),
    "ruff": ("lint", "ruff", "check", "style", "lint-check"),
}
_SCRIPT_TOOLS = {
    ("pdm", "scripts"): ("pdm", "run"),
    ("rye", "scripts"): ("rye", "run"),
    ("poe", "tasks"): ("poe",),
    ("taskipy", "tasks"): ("task",),
    ("pixi", "tasks"): ("pixi", "run"),
}


class Sources:
    """Follows each source when it is first needed."""

    def __init__(self, tree: Tree, python: str, tox_reader: ToxReader) -> None:
        """`python` is the version to assume where the project names none."""
        self._tree = tree
        self._python = python
        self._followers: dict[str, Follower] = {
            **package_managers.FOLLOWERS,
            "tox": partial(tox.follow_tox, tox_reader),
            "nox": nox.follow_nox,
            "hatch": hatch.follow_hatch,
            "make": make.follow_make,
            "just": just.follow_just,
            "pre-commit": pre_commit.follow_pre_commit,
            "prek": pre_commit.follow_pre_commit,
        }
        self._sessions: dict[object, list[Session]] = {}
        self._files = Tracer(tree, {})
        self._steps_left = 3 * MAX_STEPS  # For all sources together.

    def in_ci(self) -> Iterator[list[Session]]:
        """Yield the sessions of each CI service that is in common use."""
        for follow in (follow_workflows, follow_gitlab, follow_circle):
            yield self._follow(follow, follow)

    def outside_ci(self, job: str) -> Iterator[list[Session]]:
        """Yield the sessions of each command that may do a job: "tests", "mypy" or "ruff"."""
        try:
            for argv in self._commands(job):
                yield self._follow(argv, partial(_follow_command, argv))
        except (TooComplex, RecursionError):
            logger.debug("Stopped looking for tasks at the limit on work")
        # A `.travis.yml` is most often left over from the past.
        yield self._follow(follow_travis, follow_travis)

    def _commands(self, job: str) -> Iterator[tuple[str, ...]]:
        files = self._files
        names = _TASK_NAMES[job]
        if job != "tests":
            yield ("pre-commit", "run")
        config = tox.find_config(files, "")
        if config and job == "tests":
            yield ("tox",)
        elif config and job in files.text(config):
            yield ("tox", "-e", "ALL")
        yield ("nox",)
        yield ("nox", "-s", *names)

        _, environments = hatch.read_environments(files, "")
        if job == "tests" and "hatch-test" in environments:
            yield ("hatch", "test")
        for environment in environments:
            for name, script in table(environments, environment, "scripts").items():
                is_named = name in names or environment in names
                if is_named and re.search(job.rstrip("s"), " ".join(texts(script))):
                    yield ("hatch", "run", f"{environment}:{name}")
        tools = table(files.parsed("pyproject.toml", read_toml), "tool")
        for name in names:
            yield from ((program, name) for program in ("make", "just"))
            for keys, runner in _SCRIPT_TOOLS.items():
                if name in table(tools, *keys):
                    yield (*runner, name)
            if name in table(files.parsed("Pipfile", read_toml), "scripts"):
                yield ("pipenv", "run", name)
            scripts = [f"scripts/{name}", f"scripts/{name}.sh", f"script/{name}", f"{name}.sh"]
            yield from ((f"./{path}",) for path in scripts if path in self._tree)

    def _follow(self, key: object, follow: Callable[[Tracer], None]) -> list[Session]:
        if key not in self._sessions:
            steps = min(MAX_STEPS, self._steps_left)
            tracer = Tracer(self._tree, self._followers, self._python, steps)
            try:
                tracer.spend()
                follow(tracer)
            except (TooComplex, RecursionError):
                # What has been read may be a part of the suite, so none of it is believed.
                logger.debug("Stopped following %s at the limit on work", key)
                tracer.sessions.clear()
            self._steps_left -= steps - max(tracer.steps_left, 0)
            self._sessions[key] = tracer.sessions
        return self._sessions[key]


def _follow_command(argv: Sequence[str], tracer: Tracer) -> None:
    tracer.run(argv, tracer.start(argv[0]))
