"""What the terminal shows while a command works: its events, as they happen."""

from collections import Counter
from datetime import datetime
from time import monotonic

from proofmill.evaluators.critique import group_by_cause
from proofmill.evaluators.formatting import clip, join_truncated, pluralize
from proofmill.evaluators.verdict import Check, Finding
from proofmill.harness.cli.summary import format_cost
from proofmill.harness.record import events
from proofmill.harness.record.result import Result, Usage
from proofmill.harness.report.safe_terminal_writer import STYLES, Screen

_KEY_WIDTH = 22
_TASK_WIDTH = 12
_MAX_FINDINGS = 3
_MAX_LEFT_OUT = 5
_PROGRESS_SECONDS = 20
_FIRST_STEPS_IN_A_LOG = 10
_STEP_WIDTH = 100
_STEP_SUBJECTS = ("path", "command", "folder", "key", "item")


def show_check(screen: Screen, check: Check, *, whole: bool = False) -> None:
    """Print a check's line. Unless `whole` is set, a long summary is shortened."""
    status = check.status.replace("_", " ")
    if check.status == "not_applicable":
        status = "n/a"
    summary = check.summary
    if not whole:
        summary = _one_line(summary, 160)
    styled_status = (f"{status:<10} ", STYLES[check.status])
    screen.entry(f"  {check.key:<{_KEY_WIDTH}} ", styled_status, text=summary)


class Progress:
    """A listener that prints a command's events as they happen."""

    def __init__(
        self, screen: Screen, *, public: bool = False, steps_since: datetime | None = None
    ) -> None:
        """Set `public` for a log that many can read, such as that of a CI job.

        The generator's steps from before `steps_since` get no lines.
        """
        self._steps_since = steps_since
        self._steps_shown: Counter[str | None] = Counter()
        self._is_side_by_side = False
        self._screen = screen
        self._public = public
        self._iteration = ""
        self._at_work: list[str] = []
        """The tasks whose generator is at work."""
        self._usage = Usage()
        self._replayed = False
        self._is_run = False
        self._first_result: Result | None = None
        self._last_progress_line = monotonic()

    def __call__(self, event: events.Event) -> None:
        """Print an event. Where tasks are built side by side, each line starts with its task."""
        task = getattr(event, "task", None)
        margin = ""
        if self._is_side_by_side and isinstance(task, str):
            margin = f"{task:<{_TASK_WIDTH}} | "
        with self._screen.margin(margin):
            self._show(event)

    def _show(self, event: events.Event) -> None:  # noqa: C901 (one case for each event)
        match event:
            case events.Started():
                self._show_start(event)
            case events.LogMessage():
                self._screen.line((event.text, "dim"))
                self._set_status("working")
            case events.PlanRefused():
                self._show_refused_plan(event)
            case events.PlanLocked():
                self._show_locked_plan(event)
            case events.Disputed():
                head = (f"  The {event.by} disputes {event.item}: ", "yellow")
                self._screen.entry(head, text=_one_line(event.reason, 240))
            case events.Reviewed():
                self._show_review(event)
            case events.IterationStarted():
                self._show_iteration(event)
            case events.Prompted():
                self._show_activity(event.role, [])
            case events.Replied():
                self._usage = event.total
                self._show_calls(event)
            case events.Hinted():
                self._screen.entry(("  Note: ", "bold"), text=_one_line(event.text, 240))
            case events.AgentEnded():
                self._screen.line((f"  The agent {event.ending}.", "dim"))
            case events.Attempted():
                self._show_attempt(event)
            case events.Repeated():
                text = "  It is the same as an attempt that was evaluated before."
                self._screen.line((text, "yellow"))
            case events.Advanced():
                self._show_test_progress(event)
            case events.Failing():
                self._show_failing(event)
            case events.Rerunning():
                self._show_rerun(event)
            case events.Checked():
                show_check(self._screen, event.check)
            case events.Evaluated() if self._is_run:  # `check` and `pr` show them in the summary.
                for group in group_by_cause(event.verdict.findings)[:_MAX_FINDINGS]:
                    self._screen.entry(("  > ", "red"), text=_describe_finding(group[0]))
            case events.TaskEnded(task=task) if self._is_side_by_side:
                text = f"{task.key} is on the branch: {task.status}."
                self._screen.line((text, STYLES[task.status]))
            case events.TaskSetAside():
                text = f"  Set aside ({event.stop}). The tasks that do not need it go on."
                self._screen.line((text, "yellow"))
            case events.Regressed():
                self._iteration = f"Back to {event.task}"
                text = f"{self._iteration}, which broke {join_truncated(event.items)}."
                self._screen.line((text, "bold"), " The tasks after it will land again.")
            case events.Ended() if self._first_result is None:
                self._first_result = event.result

    def interrupted(self) -> Result | None:
        """Return the first recorded result, for a command that Ctrl-C kept from returning it.

        A pass is never returned, because an interrupted command must not report one.
        """
        if self._first_result is None or self._first_result.outcome == "passed":
            return None
        return self._first_result.model_copy(update={"stop": "interrupted"})

    def _show_iteration(self, event: events.IterationStarted) -> None:
        task = f"Task {event.number} of {event.tasks}: {event.task}"
        self._iteration = f"{task}, iteration {event.iteration} of {event.cap}"
        if not self._is_side_by_side:
            self._screen.line()
        self._screen.line((self._iteration, "bold"))
        self._steps_shown[event.task] = 0
        self._at_work.append(event.task)
        self._set_status("working")

    def _set_status(self, activity: str) -> None:
        subject = self._iteration
        if self._is_side_by_side:
            subject = join_truncated(self._at_work)
        parts = [subject, activity, format_cost(self._usage, self._replayed)]
        self._screen.busy(" | ".join(part for part in parts if part))

    def _show_calls(self, event: events.Replied) -> None:
        """Name the files and commands of a reply. The generator's also get a line each."""
        steps = [self._describe_call(event.role, call) for call in event.calls]
        is_past = self._steps_since is not None and event.time < self._steps_since
        if event.role == "generator" and not is_past:
            for step in steps:
                self._show_step(event.task, step)
        self._show_activity(event.role, steps)

    def _describe_call(self, role: events.RoleName, call: events.RecordedCall) -> str:
        # The other roles know the hidden checks, so their words stay out of any log. The planner
        # views only the base, and that is shown on the status line alone.
        may_name = role == "generator" or (role == "planner" and call.name in ("view", "list"))
        subject = ""
        if may_name and not self._public:
            values = [call.arguments.get(name) for name in _STEP_SUBJECTS]
            subject = next((value for value in values if isinstance(value, str)), "")
        text = " ".join(f"{call.name} {subject}".split())
        if len(text) > _STEP_WIDTH:
            return f"{text[:_STEP_WIDTH]}..."
        return text

    def _show_step(self, task: str | None, step: str) -> None:
        """A terminal gets every step. A log gets an attempt's first, and then one now and then."""
        self._steps_shown[task] += 1
        is_wanted = self._screen.is_terminal or self._steps_shown[task] <= _FIRST_STEPS_IN_A_LOG
        if is_wanted or self._is_line_due():
            self._screen.line((f"    {step}", "dim"))

    def _is_line_due(self) -> bool:
        """Return True once in a while, for a log."""
        now = monotonic()
        if now - self._last_progress_line < _PROGRESS_SECONDS:
            return False
        self._last_progress_line = now
        return True

    def _show_activity(self, role: events.RoleName, tools: list[str]) -> None:
        """Show the tools that a role calls. A reply with none need not be its last."""
        if tools:
            self._set_status(f"{role}: {join_truncated(tools)}")
        else:
            self._set_status(f"the {role.replace('_', ' ')} is at work")

    def _show_test_progress(self, event: events.Advanced) -> None:
        """Update a terminal's status line. A log has none, so it gets a line now and then."""
        text = f"{event.name}: {event.done} of {pluralize(event.total, 'test')}"
        self._set_status(text)
        if not self._screen.is_terminal and self._is_line_due():
            self._screen.line((f"  {text}", "dim"))

    def _show_failing(self, event: events.Failing) -> None:
        first_line = event.message.partition("\n")[0]
        text = f"{_one_line(event.test, 200)}: {_one_line(first_line, 160)}"
        self._screen.line(("  failing, not yet judged: ", "yellow"), text)

    def _show_rerun(self, event: events.Rerunning) -> None:
        """The first rerun gets a line. The others are progress, like that of the tests."""
        tests = pluralize(event.tests, "test")
        text = f"{event.name}: rerun {event.attempt} of at most {event.most}"
        text += f", of {tests}, to rule out chance"
        self._set_status(text)
        if event.attempt == 1 or (not self._screen.is_terminal and self._is_line_due()):
            self._screen.line((f"  {text}", "dim"))

    def _show_start(self, event: events.Started) -> None:
        self._replayed = event.replayed
        self._is_run = event.command == "run"
        self._is_side_by_side = event.jobs > 1
        self._at_work = []
        base = event.base or "empty"
        details = f"base {base[:10]}, sandbox {event.sandbox}"
        if self._is_side_by_side:
            details += f", {event.jobs} jobs"
        if event.resumed:
            details += ", resumed"
        self._screen.line((event.run, "bold"), f"  {details}")
        self._set_status("preparing" if self._is_run else "checking")

    def _show_refused_plan(self, event: events.PlanRefused) -> None:
        if self._public:  # The reasons can quote hidden checks.
            self._screen.line(("The plan goes back to the planner.", "yellow"))
            return
        self._screen.line(("The plan goes back to the planner:", "yellow"))
        self._screen.entry("  ", text=clip(event.problems, 800))

    def _show_locked_plan(self, event: events.PlanLocked) -> None:
        name = "Plan"
        if event.revision > 1:
            name = f"Revision {event.revision}"
        tasks = pluralize(len(event.checklists), "task")
        items = pluralize(sum(len(keys) for keys in event.checklists.values()), "item")
        self._screen.line(f"{name} locked ({event.digest[:10]}): {tasks}, {items}.")

    def _show_review(self, event: events.Reviewed) -> None:
        """Print the claims that no check's own line will show."""
        for claim in event.remarks:
            title = f"{claim.subject} {claim.claim}".strip()
            text = claim.reason
            if claim.rejected:
                title = f"rejected, {title}"
                text = claim.rejected
            elif event.purpose == "items" or claim.claim in ("supported", "unsupported"):
                continue
            if event.secret:
                text = "The reason is withheld, since it may quote a hidden check."
            head = (f"  Reviewer: {clip(title, 60)}. ", "yellow")
            self._screen.entry(head, text=_one_line(text, 240))

    def _show_attempt(self, event: events.Attempted) -> None:
        self._at_work = [task for task in self._at_work if task != event.task]
        if event.joined:
            text = f"  Joining {event.task} with {join_truncated(event.joined)}."
            self._screen.line((text, "dim"))
            self._set_status("checking")
            return
        if event.again:
            self._screen.line(("  The last attempt is evaluated again.", "dim"))
            return
        name = "Attempt" if event.finished else "Unfinished attempt"
        text = f"  {name} {event.commit[:10]} changes {pluralize(event.files, 'file')}."
        cost = format_cost(self._usage, self._replayed)
        if cost:
            text += f" So far: {cost}."
        self._screen.line((text, "dim"))
        for path, reason in list(event.left_out.items())[:_MAX_LEFT_OUT]:
            self._screen.line((f"  Left out {path}: {reason}.", "yellow"))
        self._set_status("checking")


def _describe_finding(finding: Finding) -> str:
    details = []
    if finding.expected:
        details.append(f"expected {finding.expected}")
    if finding.observed:
        details.append(finding.observed)
    if finding.place:
        details.append(finding.place)
    text = _one_line("; ".join(details), 240)
    if not text:
        return finding.message
    return f"{finding.message}: {text}"


def _one_line(text: str, limit: int) -> str:
    return clip(" ".join(text.split()), limit)
