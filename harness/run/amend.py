"""`amend`: starts a new run that builds on an earlier one's work, and changes what differs."""

from dataclasses import dataclass, replace
from pathlib import Path

from proofmill.evaluators.formatting import diff_hunks
from proofmill.harness.agents.agent_command import DEFAULT
from proofmill.harness.config import Options, SettingsLayers
from proofmill.harness.record.events import Emit
from proofmill.harness.record.list_runs import list_runs
from proofmill.harness.record.result import Result
from proofmill.harness.record.store import find_run, new_record
from proofmill.harness.roles.prompt_templates import spec_text
from proofmill.harness.run.amend_start import find_start
from proofmill.harness.run.amended_run import AmendedRun, earlier_work, read_amended_run
from proofmill.harness.run.amendment import Amendment
from proofmill.harness.run.finish_hook import FinishHook
from proofmill.harness.run.proposal import Prompter
from proofmill.harness.run.request_and_manifest import RunSpec
from proofmill.harness.run.runner import open_run
from proofmill.harness.run.withhold_plan import path_in, withhold_plan
from proofmill.sandbox.git.read_repository import Repository, open_repository
from proofmill.tasks.errors import InputError
from proofmill.tasks.plan.amendment import (
    renamed_requirements,
    with_guards_of,
    with_requirement_keys,
    with_review_items,
)
from proofmill.tasks.plan.difference import compare_plans, compare_texts
from proofmill.tasks.plan.io import dump_plan, load_plan
from proofmill.tasks.plan.model import Plan
from proofmill.tasks.settings.model import AgentSettings
from proofmill.tasks.spec.load import load_spec, spec_from_text
from proofmill.tasks.spec.model import Spec

_FLAGS = "Say what changes, with --spec FILE, --plan FILE or --prompt TEXT."
_EDITED = "The spec was edited. Lines with `-` no longer hold, and lines with `+` are new."
_LATER = "## What the spec's owner has asked for since, in order"


@dataclass(frozen=True)
class AmendSpec:
    """Which run to amend, and how. At most one of the three changes is given."""

    run: str
    spec_file: Path | None = None
    plan_file: Path | None = None
    sentence: str | None = None
    agent: str | AgentSettings = DEFAULT
    prompter: Prompter | None = None


def amend(
    options: Options, request: AmendSpec, listener: Emit, on_finish: FinishHook | None = None
) -> Result:
    """Amend a run, on a new branch. Options that are not given stay as the run had them."""
    with open_repository(options.repo) as repository:
        run = read_amended_run(find_run(repository.common_dir, request.run))
        manifest = run.manifest
        request = _with_default_file(request, run)
        repository = repository.with_view(manifest.view)
        start = find_start(repository, run.name, run.state, run.plan, run.start)
        inherited = manifest.approvals - options.accept
        options = replace(options, accept=options.accept | inherited)
        layers = SettingsLayers.read(options, repository.tree(start.base))
        layers = layers.with_saved(manifest.callers)
        unchanged = Amendment(
            earlier=earlier_work(repository, run, start, layers.settings()),
            start=start.commit,
            plan=dump_plan(run.plan),
            spec=run.spec,
            sentences=run.sentences,
            plan_file_digest=run.plan_file_digest,
        )
        source, amendment = _read_change(request, run, unchanged)
        for commit in {start.base, start.commit}:
            repository = withhold_plan(repository, run.plan, None, commit, commit)
            if isinstance(source, Plan):
                own_path = path_in(repository, request.plan_file)
                repository = withhold_plan(repository, source, own_path, commit, commit)

        spec = RunSpec(
            source,
            manifest.agent if request.agent == DEFAULT else request.agent,
            plan_file=request.plan_file,
            spec_file=request.spec_file,
            prompter=request.prompter,
            amendment=amendment,
        )
        if request.sentence is not None:  # A later `amend` with no flag still knows the file.
            spec = replace(spec, plan_file=manifest.plan_file, spec_file=manifest.spec_file)
        title = source.title or run.plan.title or "amend"
        with new_record(repository.common_dir, title, listener) as record:
            if on_finish:
                on_finish.arm(layers, record)
            with open_run("run", options, spec, layers, repository, start.base, record) as runner:
                record.say(f"Amending {run.name}, from {start.description}.")
                if inherited:
                    record.say(f"Accepting, as its flags did: {', '.join(sorted(inherited))}.")
                for later in _passed_amendments(repository, run.name):
                    record.say(f"{later} has amended it before. To keep its changes, amend that.")
                return runner.build()


def _passed_amendments(repository: Repository, run: str) -> list[str]:
    results = [listed.result for listed in list_runs(repository.top, lambda warning: None)]
    return [str(each.run) for each in results if each.amends == run and each.outcome == "passed"]


def _with_default_file(request: AmendSpec, run: AmendedRun) -> AmendSpec:
    """Return the request, with the file that the run was started from if it names no change."""
    changes = [request.spec_file, request.plan_file, request.sentence]
    given = sum(change is not None for change in changes)
    if given > 1:
        raise InputError("Give only one of --spec, --plan and --prompt.")
    if given:
        return request
    spec_file, plan_file = run.manifest.spec_file, run.manifest.plan_file
    if plan_file and plan_file.is_file():
        # After a sentence, the file differs from the run's plan though nobody has edited it.
        if load_plan(plan_file).digest != run.plan_file_digest:
            return replace(request, plan_file=plan_file)
        raise _nothing_differs(run, plan_file)
    if spec_file and (spec_file.is_file() or spec_file.is_dir()):
        return replace(request, spec_file=spec_file)
    raise InputError(_FLAGS)


def _nothing_differs(run: AmendedRun, file: Path) -> InputError:
    advice = _FLAGS
    if run.state.result is None or run.state.result.can_resume:
        advice += f" To finish the run as it is: proofmill resume {run.name}"
    return InputError(f"Nothing differs: {file} says what {run.name} was built from. {advice}")


def _read_change(
    request: AmendSpec, run: AmendedRun, amendment: Amendment
) -> tuple[Spec | Plan, Amendment]:
    """Return what the new run is to build, and the amendment with its change filled in."""
    if request.plan_file:
        written = load_plan(request.plan_file)
        edited = with_guards_of(written, run.plan)
        edited = with_review_items(edited, run.plan, amendment.earlier.review_items)
        if not compare_plans(run.plan, edited):
            raise _nothing_differs(run, request.plan_file)
        # The plan now says all that is wanted, so no older spec or sentence may overrule it.
        changes: dict[str, object] = {
            "spec": None,
            "sentences": [],
            "plan_file_digest": written.digest,
        }
        return edited, amendment.model_copy(update=changes)

    old = run.spec or Spec(run.plan.title or "", spec_text(run.plan, {}), run.plan.requirements)
    if request.spec_file:
        new = load_spec(request.spec_file)
        if new.text.split() == old.text.split():
            raise _nothing_differs(run, request.spec_file)
        amendment = _with_spec_edit(amendment, run.plan, old, new)
        asked_before = old.unknowns.values()
        unknowns = {key: text for key, text in new.unknowns.items() if text not in asked_before}
        return _with_sentences(replace(new, unknowns=unknowns), amendment.sentences), amendment

    sentence = spec_from_text(request.sentence or "")
    change = sentence.text.strip()
    sentences = [*amendment.sentences, change]
    source = replace(old, title=sentence.title, unknowns={}, left_to_planner=[])
    amendment = amendment.model_copy(update={"change": change, "sentences": sentences})
    return _with_sentences(source, sentences), amendment


def _with_sentences(spec: Spec, sentences: list[str]) -> Spec:
    """Return the spec with what was asked for since. Its list of requirements may be outdated."""
    if not sentences:
        return spec
    return replace(
        spec, text="\n\n".join([spec.text.rstrip(), _LATER, *sentences]), requirements={}
    )


def _with_spec_edit(amendment: Amendment, plan: Plan, old: Spec, new: Spec) -> Amendment:
    """Return the amendment for an edit of the spec. A renumbered requirement is the same."""
    renamed = renamed_requirements(old.requirements, new.requirements)
    plan = with_requirement_keys(plan, renamed)
    before = {renamed.get(key, key): text for key, text in old.requirements.items()}
    edited = compare_texts(before, new.requirements)
    if not new.requirements:  # The planner has to find them in the prose.
        edited = compare_texts({}, {})
    fixed = {key: text for key, text in plan.requirements.items() if key in new.requirements}
    fixed |= {key: new.requirements[key] for key in [*edited.added, *edited.changed]}
    changes = {
        "plan": dump_plan(plan),
        "change": f"{_EDITED}\n\n{diff_hunks(old.text, new.text, context=2)}",
        "asked": [*edited.added, *edited.changed, *edited.dropped],
        "fixed": fixed,
        "spec": new,
    }
    return amendment.model_copy(update=changes)
