"""`setup`, `build` and the services must work before anything is judged. Who is to blame if not."""

import re

from proofmill.evaluators.inputs import EvaluationInput
from proofmill.evaluators.ledger import Ledger
from proofmill.evaluators.runtime import EvaluationRuntime
from proofmill.evaluators.text import clip, join_truncated
from proofmill.evaluators.verdict import Finding, Status
from proofmill.sandbox.env.app_requirements import SetupFailure
from proofmill.sandbox.env.environments import Environment
from proofmill.sandbox.env.python.installer import InstallError
from proofmill.sandbox.env.setup_and_build import paths_in_command
from proofmill.sandbox.exec.protocol import SandboxError
from proofmill.sandbox.git.tree import Tree

KEY = "environment"
_NOT_FOUND = "exited with status 127"
_TOOL_FRAME = re.compile(r"(?m)^ +at .*(node_modules/|node:).*\n?")
_SETUP_HINT = "setup sees only the files that match setup_inputs, and is not given env."
_PROGRAM_HINT = "A program is missing. Name it in the settings `node` or `system_packages`."


def check_groundwork(
    runtime: EvaluationRuntime,
    subject: EvaluationInput,
    base: Environment | None,
    own: Environment,
    ledger: Ledger,
) -> bool:
    """Whether the checks can go on. `base` is None if the base has no files or no environment."""
    # Also when the change is sound: a baseline must never be taken with a service down by chance.
    old = runtime.faults(base, subject.base, is_base=True) if base else []
    new = runtime.faults(own, subject.tree)
    if not new:
        return True
    fault = new[0]
    if not fault.has_inputs and (base is None or any(not f.has_inputs for f in old)):
        if len(new) == 1:
            _not_begun(subject, fault, ledger)
            return True
        fault = new[1]
    if _is_old(subject, fault, old):
        _report(ledger, fault, f"{fault.summary}, and fails on the base as well", "unresolved")
    else:
        _report(ledger, fault, fault.summary, "failed")
    return False


def _not_begun(subject: EvaluationInput, fault: SetupFailure, ledger: Ledger) -> None:
    """There is nothing for `setup` to work on yet. A later task may bring it; the last one must."""
    message = "setup cannot work, since no file matches setup_inputs"
    if subject.is_final:
        _report(ledger, fault, message, "failed" if _is_asked_for(subject, fault) else "unresolved")
    else:
        ledger.not_checked.append(message)


def _is_asked_for(subject: EvaluationInput, fault: SetupFailure) -> bool:
    """A run whose plan brings a setting is there to make it work."""
    settings = subject.plan.settings if subject.plan and subject.task_start is not None else None
    return bool(settings and settings.is_set(fault.setting))


def _is_old(subject: EvaluationInput, fault: SetupFailure, old: list[SetupFailure]) -> bool:
    """A step that could not work on the base, for lack of the change's files, excuses nothing."""
    # Where setup failed, the base never got as far as its build.
    alike = {fault.subject, *(["setup"] if fault.setting == "build" else [])}
    earlier = [f for f in old if f.subject in alike and f.has_inputs]
    if not earlier or not subject.has_baseline or _is_asked_for(subject, fault):
        return False
    added = _places(subject.tree) - _places(subject.base)
    return not any(paths_in_command(f.command) & added for f in earlier)


def _places(tree: Tree) -> set[str]:
    """Files and folders, and modules as `python -m` names them."""
    places = {*tree, *tree.folders} - {""}
    return places | {p.removesuffix(".py").replace("/", ".") for p in tree if p.endswith(".py")}


def _report(ledger: Ledger, fault: SetupFailure, message: str, status: Status) -> None:
    hints = [_PROGRAM_HINT] * (_NOT_FOUND in fault.ending)
    hints += [_SETUP_HINT] * (fault.setting == "setup")
    log = _TOOL_FRAME.sub("", fault.log)  # They would crowd out the error. The evidence has them.
    finding = {
        "check": KEY,
        "message": message,
        "status": status,
        "observed": clip(log, 600) or "it printed nothing",
        "detail": "\n".join([clip(log, 2500) * (len(log) > 600), *hints]).strip() or None,
        "evidence": ledger.keep(f"{fault.setting}.log", fault.log),
        "reproduce": fault.command,
    }
    ledger.record(KEY, message, [Finding.model_validate(finding)])


# The environments of the base and the change, and what a difference between them means.

__all__ = ["KEY", "provide", "require_environment"]


def _uninstallable(error: InstallError) -> SandboxError:
    return SandboxError(
        f"The project's dependencies cannot be installed.\n{error}\nUnder [environment] in "
        "proofmill.toml, set python, extras, groups or requirements to what the tests need."
    )


def require_environment(runtime: EvaluationRuntime, tree: Tree) -> Environment:
    """The environment of a tree that no change can be blamed for."""
    try:
        return runtime.environments.provide(tree)
    except InstallError as error:
        raise _uninstallable(error) from None


def provide(
    runtime: EvaluationRuntime, subject: EvaluationInput, ledger: Ledger
) -> tuple[Environment, Environment] | None:
    """The base's and the change's; None, with a finding, if nothing can be judged in them."""
    change = subject.change
    try:
        base = runtime.environments.provide(change.base) if change.base else None
        base_broken = False
    except InstallError:
        base, base_broken = None, True
    try:
        own = runtime.environments.provide(change.tree)
    except InstallError as error:
        if base_broken:
            raise _uninstallable(error) from None
        _fail(ledger, "The change's dependencies cannot be installed", str(error))
        return None
    old = base.installed.left_out if base else []
    if new := [line for line in own.installed.left_out if line not in old and not base_broken]:
        _fail(
            ledger, f"{join_truncated(new)} cannot be installed beside the other dependencies", ""
        )
    elif own.installed.left_out:
        ledger.not_checked.append(
            f"Could not be installed: {join_truncated(own.installed.left_out, 10)}"
        )
    if own.installed.ignored_pins:
        ledger.notes.append("The locked versions could not be installed; newer ones were used")
    if base and base.key_before_setup != own.key_before_setup:
        ledger.notes.append(
            f"Dependencies changed, so the environment was rebuilt: {_changes(base, own)}"
        )
    return (base or own, own) if check_groundwork(runtime, subject, base, own, ledger) else None


def _fail(ledger: Ledger, message: str, log: str) -> None:
    evidence = ledger.keep("install.log", log) if log else None
    finding = Finding(check=KEY, message=message, detail=clip(log) or None, evidence=evidence)
    ledger.record(KEY, message, [finding])


def _changes(base: Environment, own: Environment) -> str:
    old, new = base.installed.versions, own.installed.versions
    changes = [
        f"{name} {old.get(name, 'none')} -> {new.get(name, 'none')}"
        for name in sorted({*old, *new})
        if old.get(name) != new.get(name)
    ]
    return join_truncated(changes, 10) or "the same versions"
