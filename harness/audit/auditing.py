"""One audit of one repository: what the command's three uses share."""

from collections.abc import Callable, Mapping
from dataclasses import asdict

from proofmill.harness.audit.cases import VERDICTS, Case, read_log
from proofmill.harness.audit.exhibit import Exhibit, exhibit
from proofmill.harness.audit.labels import Label, Labeller, Labels, Opinion
from proofmill.harness.audit.rates import Rates, rates
from proofmill.harness.audit.sampling import draw
from proofmill.sandbox.git.repository import Repository
from proofmill.tasks.errors import InputError, quote


class Audit:
    def __init__(self, repository: Repository, warn: Callable[[str], None]) -> None:
        self._repository = repository
        self.labels = Labels(repository.common_dir)
        self.log = read_log(repository.common_dir, warn)

    def sample(self, labeller: Labeller | None, count: int, seed: int) -> list[Case]:
        if not self.log.cases:
            raise InputError(
                "This repository has no verdict of passed or failed to audit yet. "
                "`proofmill check` or `run` makes one."
            )
        done = {label.case for label in self.labels.read() if label.by == labeller}
        return draw(self.log.cases, done, count, seed)

    def exhibit(self, case: Case) -> Exhibit:
        return exhibit(case, self._repository)

    def label(self, labeller: Labeller, opinions: Mapping[str, Opinion], note: str = "") -> None:
        """Stores all of them or none."""
        cases = {case.id: case for case in self.log.cases}
        labels = []
        for name, opinion in opinions.items():
            if (case := cases.get(name)) is None:
                raise InputError(f"There is no case {quote(name)}. `proofmill audit` shows ids.")
            run, verdict = case.folder.name, case.verdict
            labels.append(
                Label(case=name, run=run, verdict=verdict, label=opinion, by=labeller, note=note)
            )
        self.labels.add(labels)

    def rates(self) -> list[Rates]:
        return rates(self.log.cases, self.labels.read())

    @property
    def verdicts(self) -> dict[str, int]:
        counts: dict[str, int] = {
            kind: sum(c.verdict == kind for c in self.log.cases) for kind in VERDICTS
        }
        return {**counts, "undecided": self.log.undecided}

    def report(self) -> dict[str, object]:
        return {
            "version": 1,
            "verdicts": self.verdicts,
            "labellers": [each.model_dump(mode="json") for each in self.rates()],
            "reviewer_cost": asdict(self.log.reviewing),
            "total_cost": asdict(self.log.all_roles),
        }
