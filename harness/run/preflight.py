"""The checks of the set-up. `doctor` shows them all; a run makes them before it spends anything."""

from proofmill.evaluators.runtime import EvaluationRuntime
from proofmill.harness.models.prices import has_price
from proofmill.harness.models.protocol import Model
from proofmill.harness.record.store import BRANCH_FOLDER, branch_name
from proofmill.sandbox.git.repository import Repository
from proofmill.tasks.errors import InputError
from proofmill.tasks.settings.model import Settings


def check_model(model: Model, settings: Settings) -> None:
    if settings.max_usd and not has_price(model.name):
        raise InputError(
            f"No price is known for {model.name}, so --max-usd could not hold. "
            "Use --max-minutes, or a model with a known price."
        )
    model.verify()


def check_branch_folder(repository: Repository) -> None:
    if repository.commit(f"refs/heads/{BRANCH_FOLDER}"):
        raise InputError(
            f"Git cannot make {branch_name('RUN')} while a branch is named {BRANCH_FOLDER}. "
            f"Rename it: git branch -m {BRANCH_FOLDER} NAME"
        )


def check_browser(runtime: EvaluationRuntime) -> None:
    probe = runtime.probe()
    probe.begin("http://127.0.0.1", uses_browser=True)
    probe.ask("end")
