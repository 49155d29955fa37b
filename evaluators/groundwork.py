"""`setup`, `build` and the services must work before anything is judged. Who is to blame if not."""

import re

from proofmill.evaluators.lab import Lab
from proofmill.evaluators.ledger import Ledger
from proofmill.evaluators.subject import Subject
from proofmill.evaluators.verdict import Finding, Status
from proofmill.evaluators.wording import clip
from proofmill.sandbox.apps.needs import Fault
from proofmill.sandbox.apps.setup import paths_in
from proofmill.sandbox.project.environment import Environment
from proofmill.sandbox.tree import Tree

KEY = "environment"
_NOT_FOUND = "exited with status 127"
_TOOL_FRAME = re.compile(r"(?m)^ +at .*(node_modules/|node:).*\n?")
_SETUP_HINT = "setup sees only the files that match setup_inputs, and is not given env."
_PROGRAM_HINT = "A program is missing. Name it in the settings `node` or `system_packages`."


def check_groundwork(
    lab: Lab, subject: Subject, base: Environment | None, own: Environment, ledger: Ledger
) -> bool:
    """Whether the checks can go on. `base` is None if the base has no files or no environment."""
    # Also when the change is sound: a baseline must never be taken with a service down by chance.
    old = lab.faults(base, subject.base, is_base=True) if base else []
    new = lab.faults(own, subject.tree)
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


def _not_begun(subject: Subject, fault: Fault, ledger: Ledger) -> None:
    """There is nothing for `setup` to work on yet. A later task may bring it; the last one must."""
    message = "setup cannot work, since no file matches setup_inputs"
    if subject.is_final:
        _report(ledger, fault, message, "failed" if _is_asked_for(subject, fault) else "unresolved")
    else:
        ledger.not_checked.append(message)


def _is_asked_for(subject: Subject, fault: Fault) -> bool:
    """A run whose plan brings a setting is there to make it work."""
    settings = subject.plan.settings if subject.plan and subject.task_start is not None else None
    return bool(settings and settings.states(fault.setting))


def _is_old(subject: Subject, fault: Fault, old: list[Fault]) -> bool:
    """A step that could not work on the base, for lack of the change's files, excuses nothing."""
    # Where setup failed, the base never got as far as its build.
    alike = {fault.subject, *(["setup"] if fault.setting == "build" else [])}
    earlier = [f for f in old if f.subject in alike and f.has_inputs]
    if not earlier or not subject.excuses_old or _is_asked_for(subject, fault):
        return False
    added = _places(subject.tree) - _places(subject.base)
    return not any(paths_in(f.command) & added for f in earlier)


def _places(tree: Tree) -> set[str]:
    """Files and folders, and modules as `python -m` names them."""
    places = {*tree, *tree.folders} - {""}
    return places | {p.removesuffix(".py").replace("/", ".") for p in tree if p.endswith(".py")}


def _report(ledger: Ledger, fault: Fault, message: str, status: Status) -> None:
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
