"""The environments of the base and the change, and what a difference between them means."""

from proofmill.evaluators.groundwork import KEY, check_groundwork
from proofmill.evaluators.lab import Lab
from proofmill.evaluators.ledger import Ledger
from proofmill.evaluators.subject import Subject
from proofmill.evaluators.verdict import Finding
from proofmill.evaluators.wording import clip, some
from proofmill.sandbox.project.environment import Environment
from proofmill.sandbox.project.installer import InstallError
from proofmill.sandbox.protocol import SandboxError
from proofmill.sandbox.tree import Tree

__all__ = ["KEY", "insist", "provide"]


def _uninstallable(error: InstallError) -> SandboxError:
    return SandboxError(
        f"The project's dependencies cannot be installed.\n{error}\nUnder [environment] in "
        "proofmill.toml, set python, extras, groups or requirements to what the tests need."
    )


def insist(lab: Lab, tree: Tree) -> Environment:
    """The environment of a tree that no change can be blamed for."""
    try:
        return lab.environments.provide(tree)
    except InstallError as error:
        raise _uninstallable(error) from None


def provide(lab: Lab, subject: Subject, ledger: Ledger) -> tuple[Environment, Environment] | None:
    """The base's and the change's; None, with a finding, if nothing can be judged in them."""
    change = subject.change
    try:
        base = lab.environments.provide(change.base) if change.base else None
        base_broken = False
    except InstallError:
        base, base_broken = None, True
    try:
        own = lab.environments.provide(change.tree)
    except InstallError as error:
        if base_broken:
            raise _uninstallable(error) from None
        _fail(ledger, "The change's dependencies cannot be installed", str(error))
        return None
    old = base.installed.left_out if base else []
    if new := [line for line in own.installed.left_out if line not in old and not base_broken]:
        _fail(ledger, f"{some(new)} cannot be installed beside the other dependencies", "")
    elif own.installed.left_out:
        ledger.not_checked.append(f"Could not be installed: {some(own.installed.left_out, 10)}")
    if own.installed.ignored_pins:
        ledger.notes.append("The locked versions could not be installed; newer ones were used")
    if base and base.key_before_setup != own.key_before_setup:
        ledger.notes.append(
            f"Dependencies changed, so the environment was rebuilt: {_changes(base, own)}"
        )
    return (base or own, own) if check_groundwork(lab, subject, base, own, ledger) else None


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
    return some(changes, 10) or "the same versions"
