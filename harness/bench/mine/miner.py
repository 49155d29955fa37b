"""Turns one commit into a benchmark task, or says why it cannot become one."""

import json
import re
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass, field
from typing import Any

from proofmill.evaluators.formatting import join_truncated
from proofmill.evaluators.runtime import EvaluationRuntime, open_runtime
from proofmill.harness.bench.grading.dated_environments import dated_environments, with_environment
from proofmill.harness.bench.mine.candidates import (
    CandidateCommit,
    HistoryCommit,
    SkipCommit,
    check_commit_shape,
    to_candidate,
)
from proofmill.harness.bench.mine.fail_to_pass import ClassifyOptions, CommitTests, classify_tests
from proofmill.harness.bench.mine.required_names import find_required_names
from proofmill.harness.bench.trial_repo import NOT_TASK_SETTINGS, patch_between
from proofmill.harness.config import Options, SettingsLayers
from proofmill.sandbox.exec.protocol import Backend
from proofmill.sandbox.git.change import Change
from proofmill.sandbox.git.read_repository import Repository
from proofmill.sandbox.git.tree import Tree
from proofmill.tasks.benchmark.model import BenchTask, NamedTests, TaskCheckout, TreeEdit
from proofmill.tasks.errors import InputError
from proofmill.tasks.settings.model import Settings
from proofmill.tasks.text_files import MAX_BYTES, MAX_SIZE

# The test ids go into one file, which needs a little room for its keys.
_MAX_TEST_ID_BYTES = MAX_BYTES - 100
_QUARTER_ENDS = ("03-31", "06-30", "09-30", "12-31")
# Only the last two parts of the URL's path are captured, and so never a password.
_OWNER_AND_NAME = re.compile(r"(?:\w+://[^/]+/|[\w.@-]+:)(?:.*/)?([\w.-]+)/([\w.-]+?)(?:\.git)?/*")


@dataclass(frozen=True)
class MinerOptions:
    """Which commits may become tasks."""

    max_lines: int
    give_names: bool = False
    """Add the names that the tests require to the spec, and do not skip the commit for them."""
    classify: ClassifyOptions = field(default_factory=ClassifyOptions)


@dataclass(frozen=True)
class MinedTask:
    """A task, and what was found while making it."""

    task: BenchTask
    starting_files: Tree
    tests: CommitTests
    names_given: list[str]
    """The names and strings that were added to the spec."""


class Miner:
    """Makes tasks from the commits of one repository."""

    def __init__(
        self,
        repository: Repository,
        backend: Backend,
        common: Options,
        options: MinerOptions,
        say: Callable[[str], None],
    ) -> None:
        self._repository = repository
        self._backend = backend
        self._common = common
        self._options = options
        self._say = say
        self._repo_name = repository_name(repository)
        # A test that was flaky at one commit may happen to pass all the reruns of another.
        self._flaky: set[str] = set()

    def task_name(self, commit: HistoryCommit) -> str:
        return f"{self._repo_name.replace('/', '__')}-{commit.sha[:10]}"

    def mine(self, commit: HistoryCommit) -> MinedTask:
        """Return the commit's task, or raise SkipCommit."""
        check_commit_shape(self._repository, commit)
        change = Change(self._repository, commit.parents[0], commit.sha)
        try:
            settings = SettingsLayers.read(self._common, change.base).settings()
        except InputError as error:
            raise SkipCommit("environment", str(error).partition("\n")[0]) from None
        candidate = to_candidate(commit, change, settings, self._options.max_lines)

        # Names are checked before the slow test runs, and again with what those reveal.
        required = find_required_names(change, candidate.source_paths, candidate.test_paths)
        self._check_names(required.missing_from(candidate.spec))
        version = self._repository.tagged_version(change.base_id)
        tests, settings = self._run_tests(candidate, settings, version)
        names = required.missing_from(candidate.spec, tests.failures)
        self._check_names(names)

        task = self._build_task(candidate, tests, names, _task_settings(settings, version))
        return MinedTask(task, change.base, tests, names)

    def _check_names(self, missing: list[str]) -> None:
        if missing and not self._options.give_names:
            raise SkipCommit("unnamed", join_truncated(missing))

    def _run_tests(
        self, candidate: CandidateCommit, settings: Settings, version: str | None
    ) -> tuple[CommitTests, Settings]:
        """Return the tests that will grade the task and what they ran with, or raise SkipCommit."""
        with closing(open_runtime(self._backend, settings, version, self._say)) as runtime:
            tests, settings = self._classify_as_of_its_date(runtime, candidate)
        tests = tests.without(self._flaky)
        self._flaky.update(tests.flaky)
        if tests.skip:
            raise SkipCommit(*tests.skip)
        if not tests.fail_to_pass:
            raise SkipCommit("flaky", join_truncated(tests.flaky))
        if len(json.dumps([tests.fail_to_pass, tests.pass_to_pass], indent=2)) > _MAX_TEST_ID_BYTES:
            raise SkipCommit("too_large", f"over {MAX_SIZE} of test ids. Try --changed-tests-only")
        return tests, settings

    def _classify_as_of_its_date(
        self, runtime: EvaluationRuntime, candidate: CandidateCommit
    ) -> tuple[CommitTests, Settings]:
        """Return the result in the first environment that works, or else in the first of all."""
        day = self._repository.commit_date(candidate.commit.sha)
        shared_day = _end_of_quarter(day) if day else None
        results = []
        for choice in dated_environments(runtime, candidate.change.base, shared_day, day):
            dated = with_environment(runtime, choice)
            tests = classify_tests(dated, candidate, self._options.classify)
            if not tests.blames_environment:
                return tests, dated.settings
            results.append((tests, dated.settings))
        return results[0]

    def _build_task(
        self,
        candidate: CandidateCommit,
        tests: CommitTests,
        names_given: list[str],
        settings: dict[str, Any],
    ) -> BenchTask:
        commit = candidate.commit
        base = candidate.change.base_id
        git = self._repository.git
        prefix = self._repository.prefix
        solution_patch = patch_between(git, base, commit.sha, candidate.source_paths, prefix)
        test_patch = patch_between(git, base, commit.sha, candidate.test_paths, prefix)

        spec = candidate.spec
        if names_given:
            spec += "\nThe tests need these names and texts:\n\n"
            spec += "".join(f"- `{name}`\n" for name in names_given)
        origin = {
            "repo": self._repo_name,
            "base_commit": base,
            "commit": commit.sha,
            "date": commit.date,
        }
        if prefix:
            origin["project"] = prefix
        return BenchTask(
            name=self.task_name(commit),
            title=candidate.spec.partition("\n")[0][:100],
            kind="mined",
            spec=spec,
            start=TaskCheckout(self._repository.top, base, prefix),
            grading=NamedTests(tuple(tests.fail_to_pass), tuple(tests.pass_to_pass), test_patch),
            solution=TreeEdit(patch=solution_patch),
            settings=settings,
            origin=origin,
        )


def _end_of_quarter(day: str) -> str:
    """Return the last day of a day's quarter, whose packages all its commits can then share."""
    return next(end for end in (f"{day[:4]}-{each}" for each in _QUARTER_ENDS) if day <= end)


def _task_settings(settings: Settings, version: str | None) -> dict[str, Any]:
    """Return the settings that the tests ran with, and the version, since a task has no tags."""
    values = settings.model_dump(mode="json", exclude_defaults=True, exclude=NOT_TASK_SETTINGS)
    if version:
        values["environment"] = {"version": version, **values.get("environment", {})}
    return values


def repository_name(repository: Repository) -> str:
    """Return "owner/name" from the URL of the remote `origin`, or else "local/<folder>"."""
    owner = "local"
    name = repository.top.name
    url = repository.git.maybe("config", "--get", "remote.origin.url") or ""
    match = _OWNER_AND_NAME.fullmatch(url)
    if match and not url.startswith("file:"):
        owner, name = match.groups()
    return f"{_slug(owner)}/{_slug(name)}"


def _slug(text: str) -> str:
    return re.sub(r"[^A-Za-z0-9_.-]+", "-", text).strip(".-")[:30] or "repo"
