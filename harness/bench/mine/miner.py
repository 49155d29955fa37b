"""Turns one commit into a task, or says why it makes none."""

import json
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass, field
from typing import Any

from proofmill.evaluators.runtime import EvaluationRuntime
from proofmill.evaluators.text import join_truncated
from proofmill.harness.bench.mine.candidates import Commit, owner_and_name
from proofmill.harness.bench.mine.fail_to_pass import Proof, ValidationOptions, prove
from proofmill.harness.bench.mine.filters import Candidate, check_shape, sift
from proofmill.harness.bench.mine.skips import Skip
from proofmill.harness.bench.trial_repo import patch_between
from proofmill.harness.config import Options, SettingsLayers
from proofmill.sandbox.exec.protocol import Backend
from proofmill.sandbox.git.change import Change
from proofmill.sandbox.git.repository import Repository
from proofmill.sandbox.git.tree import Tree
from proofmill.tasks.benchmark.model import BenchTask, Checkout, NamedTests, TreeEdit
from proofmill.tasks.errors import InputError
from proofmill.tasks.settings.model import CALLER_ONLY_SETTINGS, Settings
from proofmill.tasks.text_files import MAX_BYTES, MAX_SIZE

_NOT_OF_A_TASK = {
    *CALLER_ONLY_SETTINGS,
    *(key for key in Settings.model_fields if key[:4] == "max_"),
}


@dataclass(frozen=True)
class Choices:
    max_lines: int
    give_names: bool = False
    rigour: ValidationOptions = field(default_factory=ValidationOptions)


@dataclass(frozen=True)
class Mined:
    task: BenchTask
    start: Tree
    proof: Proof
    given: list[str]
    """The names that were added to its spec."""


class Miner:
    def __init__(
        self,
        repository: Repository,
        backend: Backend,
        request: Options,
        choices: Choices,
        say: Callable[[str], None],
    ) -> None:
        self._repository = repository
        self._backend = backend
        self._request = request
        self._choices = choices
        self._say = say
        self._repo = owner_and_name(repository)
        self._flaky: set[str] = set()
        """A test that was caught at one commit may slip through the reruns of the next."""

    def name_of(self, commit: Commit) -> str:
        return f"{self._repo.replace('/', '__')}-{commit.sha[:10]}"

    def mine(self, commit: Commit) -> Mined:
        """Raises Skip."""
        repository, choices = self._repository, self._choices
        check_shape(repository, commit)
        change = Change(repository, commit.parents[0], commit.sha)
        try:
            settings = SettingsLayers.read(self._request, change.base).settings()
        except InputError as error:
            raise Skip("environment", str(error).partition("\n")[0]) from None
        candidate = sift(commit, change, settings, choices.max_lines)
        self._unnamed(candidate, Proof())
        version = repository.tagged_version(change.base_id)
        with closing(EvaluationRuntime(self._backend, settings, version, self._say)) as runtime:
            proof = prove(runtime, candidate, choices.rigour).without(self._flaky)
        self._flaky.update(proof.flaky)
        if proof.skip:
            raise Skip(*proof.skip)
        if not proof.fail_to_pass:
            raise Skip("flaky", join_truncated(proof.flaky))
        if len(json.dumps([proof.fail_to_pass, proof.pass_to_pass], indent=2)) > MAX_BYTES - 100:
            raise Skip("too_large", f"over {MAX_SIZE} of test ids. Try --changed-tests-only")
        given = self._unnamed(candidate, proof)
        task = self._task(candidate, proof, given, _kept(settings, version))
        return Mined(task, change.base, proof, given)

    def _unnamed(self, candidate: Candidate, proof: Proof) -> list[str]:
        spec = candidate.spec
        unnamed = candidate.wording.unnamed(spec, proof.failures)
        if unnamed and not self._choices.give_names:
            raise Skip("unnamed", join_truncated(unnamed))
        return unnamed

    def _task(
        self, candidate: Candidate, proof: Proof, given: list[str], settings: dict[str, Any]
    ) -> BenchTask:
        commit, base, prefix = candidate.commit, candidate.change.base_id, self._repository.prefix
        solution, tests = (
            patch_between(self._repository.git, base, commit.sha, paths, prefix)
            for paths in (candidate.source, candidate.tests)
        )
        hints = "".join(f"- `{name}`\n" for name in given)
        origin = {"repo": self._repo, "base_commit": base, "commit": commit.sha}
        return BenchTask(
            name=self.name_of(commit),
            title=candidate.spec.partition("\n")[0][:100],
            kind="mined",
            spec=candidate.spec + (hints and f"\nThe tests need these names and texts:\n\n{hints}"),
            start=Checkout(self._repository.top, base, prefix),
            grading=NamedTests(tuple(proof.fail_to_pass), tuple(proof.pass_to_pass), tests),
            solution=TreeEdit(patch=solution),
            settings=settings,
            origin=origin | {"date": commit.date} | ({"project": prefix} if prefix else {}),
        )


def _kept(settings: Settings, version: str | None) -> dict[str, Any]:
    """What the task was proved with. It will have no tags to take a version from."""
    kept = settings.model_dump(mode="json", exclude_defaults=True, exclude=_NOT_OF_A_TASK)
    if version:
        kept["environment"] = {"version": version, **kept.get("environment", {})}
    return kept
