"""Shows a run's events as they happen."""

from proofmill.evaluators.critique import group_by_cause
from proofmill.evaluators.text import clip, join_truncated, pluralize
from proofmill.evaluators.verdict import Check
from proofmill.harness.cli.summary import cost
from proofmill.harness.record import events
from proofmill.harness.record.result import Result, Usage
from proofmill.harness.report.terminal import STYLES, Screen

_KEY_WIDTH = 22
_FINDINGS_SHOWN = 3


def show_check(screen: Screen, check: Check, *, whole: bool = False) -> None:
    status = "n/a" if check.status == "not_applicable" else check.status.replace("_", " ")
    summary = check.summary if whole else clip(" ".join(check.summary.split()), 160)
    styled = (f"{status:<10} ", STYLES[check.status])
    screen.entry(f"  {check.key:<{_KEY_WIDTH}} ", styled, text=summary)


class Progress:
    def __init__(self, screen: Screen) -> None:
        self._screen = screen
        self._stage = ""
        self._spent = Usage()
        self._replayed = False
        self._is_run = False
        self._result: Result | None = None

    def __call__(self, event: events.Event) -> None:
        if show := getattr(self, f"_{event.type}", None):
            show(event)

    def interrupted(self) -> Result | None:
        """The first result on record, for a command that Ctrl-C kept from returning it."""
        if self._result is None or self._result.outcome == "passed":
            return None
        return self._result.model_copy(update={"stop": "interrupted"})

    def _ended(self, event: events.Ended) -> None:
        self._result = self._result or event.result

    def _busy(self, doing: str) -> None:
        parts = (self._stage, doing, cost(self._spent, self._replayed))
        self._screen.busy(" | ".join(filter(None, parts)))

    def _started(self, event: events.Started) -> None:
        self._replayed, self._is_run = event.replayed, event.command == "run"
        base = event.base[:10] if event.base else "empty"
        facts = f"base {base}, sandbox {event.sandbox}{', resumed' * event.resumed}"
        self._screen.line((event.run, "bold"), f"  {facts}")
        self._busy("preparing" if self._is_run else "checking")

    def _said(self, event: events.LogMessage) -> None:
        self._screen.line((event.text, "dim"))
        self._busy("working")

    def _plan_refused(self, event: events.PlanRefused) -> None:
        self._screen.line(("The plan goes back to the planner:", "yellow"))
        self._screen.entry("  ", text=clip(event.problems, 800))

    def _plan_locked(self, event: events.PlanLocked) -> None:
        items = sum(map(len, event.checklists.values()))
        size = f"{pluralize(len(event.checklists), 'task')}, {pluralize(items, 'item')}"
        what = f"Revision {event.revision}" if event.change else "Plan"
        self._screen.line(f"{what} locked ({event.digest[:10]}): {size}.")

    def _disputed(self, event: events.Disputed) -> None:
        head = (f"  The {event.by} doubts {event.item}: ", "yellow")
        self._screen.entry(head, text=clip(" ".join(event.reason.split()), 240))

    def _reviewed(self, event: events.Reviewed) -> None:
        """What holds is not told: the checks' own lines do that."""
        for remark in event.remarks:
            said = " ".join(filter(None, [remark.subject, remark.claim]))
            if remark.rejected:
                said, text = f"thrown out, {said}", remark.rejected
            elif event.purpose == "items" or remark.claim in ("supported", "unsupported"):
                continue
            else:
                text = remark.reason
            head = (f"  Reviewer: {clip(said, 60)}. ", "yellow")
            self._screen.entry(head, text=clip(" ".join(text.split()), 240) * (not event.secret))

    def _iteration_started(self, event: events.IterationStarted) -> None:
        task = f"Task {event.number} of {event.tasks}: {event.task}"
        self._stage = f"{task}, iteration {event.iteration} of {event.cap}"
        self._screen.line("\n", (self._stage, "bold"))
        self._busy("working")

    def _prompted(self, event: events.Prompted) -> None:
        self._busy(f"the {event.role.replace('_', ' ')} is at work")

    def _replied(self, event: events.Replied) -> None:
        self._spent = event.total
        self._busy(f"{event.role}: {join_truncated([call.name for call in event.calls]) or 'done'}")

    def _agent_ended(self, event: events.AgentEnded) -> None:
        self._screen.line((f"  The agent {event.ending}.", "dim"))

    def _attempted(self, event: events.Attempted) -> None:
        spent = cost(self._spent, self._replayed)
        if event.again:
            self._screen.line(("  The last attempt is judged again, on the new terms.", "dim"))
            return
        name = "Attempt" if event.finished else "Unfinished attempt"
        attempt = f"  {name} {event.commit[:10]} changes {pluralize(event.files, 'file')}."
        self._screen.line((attempt + (f" So far: {spent}." if spent else ""), "dim"))
        for path, reason in list(event.left_out.items())[:5]:
            self._screen.line((f"  Left out {path}: {reason}.", "yellow"))
        self._busy("checking")

    def _repeated(self, event: events.Repeated) -> None:
        self._screen.line(("  It is the same as an attempt that was judged before.", "yellow"))

    def _checked(self, event: events.Checked) -> None:
        show_check(self._screen, event.check)

    def _judged(self, event: events.Evaluated) -> None:
        for first, *_ in group_by_cause(event.verdict.findings)[: _FINDINGS_SHOWN * self._is_run]:
            facts = [first.expected and f"expected {first.expected}", first.observed, first.place]
            told = clip(" ".join("; ".join(filter(None, facts)).split()), 240)
            self._screen.entry(("  > ", "red"), text=f"{first.message}: {told}".removesuffix(": "))
