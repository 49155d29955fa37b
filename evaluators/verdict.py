"""The verdict of an evaluation, its parts, and the rule that decides its outcome.

`decide_outcome` is the only code that yields the outcome `passed`. Later steps of a run can
only lower an outcome, with `lower_outcome`.
"""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Literal, Self

from pydantic import (
    BaseModel,
    ConfigDict,
    TypeAdapter,
    computed_field,
    field_validator,
    model_validator,
)

from proofmill.evaluators.codes import Code
from proofmill.sandbox.env.discovery.model import FROM_DEFAULT
from proofmill.tasks.plan.model import Plan
from proofmill.tasks.settings.model import ApprovalKind

Status = Literal["passed", "failed", "unresolved", "not_run", "not_applicable"]
FindingStatus = Literal["failed", "unresolved"]
RequirementStatus = Literal["supported", "unsupported", "unresolved"]
Outcome = Literal["passed", "failed", "unresolved", "error"]
MutantStatus = Literal["caught", "survived", "untried", "invalid"]
"""An invalid mutant cannot be imported or run at all, and counts neither way."""

# The keys of the checks that are neither a checklist item nor a linter.
CRITERIA = "criteria"
ENVIRONMENT = "environment"
PYTEST = "pytest"
COVERAGE = "coverage"
INTEGRITY = "integrity"
TEST_STRENGTH = "test-strength"
STANDING = "standing/"
"""With a file's name after it. No item or tool can have a key with a slash."""

_WEAK_TESTS = (Code.HOLLOW_TESTS, Code.TEST_STRENGTH_LOST)


class FrozenModel(BaseModel):
    """An immutable model whose strings can always be written as UTF-8."""

    model_config = ConfigDict(frozen=True)

    @field_validator("*", mode="before")
    @classmethod
    def _escape_surrogates(cls, value: object) -> object:
        """Escape the surrogates that file names and test output can hold."""
        if isinstance(value, list):
            return [cls._escape_surrogates(entry) for entry in value]
        if isinstance(value, str):
            return value.encode(errors="backslashreplace").decode()
        return value


class Finding(FrozenModel):
    """One problem that a check found."""

    check: str
    code: Code = Code.UNSPECIFIED
    message: str
    expected: str | None = None
    observed: str | None = None
    file: str | None = None
    line: int | None = None
    evidence: str | None = None
    status: FindingStatus = "failed"
    detail: str | None = None
    reproduce: str | None = None
    accept: ApprovalKind | None = None
    """The kind of approval that lifts it, besides `--accept-test-changes`."""

    @property
    def needs_work(self) -> bool:
        """True if another attempt could help. It cannot with a flaky test or an open question."""
        return self.status == "failed" or self.can_be_accepted

    @property
    def can_be_accepted(self) -> bool:
        """True if a person's approval would lift it."""
        if self.code == Code.FINDING_DISPUTED:
            return False
        is_of_such_a_check = self.check == INTEGRITY or self.code in _WEAK_TESTS
        return is_of_such_a_check and self.status == "unresolved"

    @property
    def place(self) -> str:
        """The file and line as `file:line`, as far as they are known."""
        if self.file and self.line:
            return f"{self.file}:{self.line}"
        return self.file or ""


class Check(FrozenModel):
    """The status of one check, with a summary of one line."""

    key: str
    code: Code = Code.UNSPECIFIED
    status: Status
    summary: str
    picture: str | None = None
    """For a browser item that passed, the path of a screenshot of its last page."""
    base_picture: str | None = None
    """The same page on the base, if it exists there."""

    @property
    def blocks_pass(self) -> bool:
        """True unless the check has passed or does not apply."""
        return self.status not in ("passed", "not_applicable")


class ResultOnBase(FrozenModel):
    """How an item fared on the base, before any work."""

    item: str
    status: Status
    account: str
    """Where and why it failed. It can quote a hidden check."""


class Note(FrozenModel):
    """A remark that does not affect the outcome."""

    code: Code = Code.UNSPECIFIED
    text: str
    not_checked: bool = False
    """True if the note names something that the evaluation did not check."""


class Requirement(FrozenModel):
    """Whether the checks support one requirement of the spec."""

    key: str
    status: RequirementStatus
    checks: list[str]
    review: str | None = None
    """The final review's reasoning."""
    quotes: list[str] = []
    """What the reviewer cited, each quote confirmed by code."""


class TestCounts(FrozenModel):
    """How much of the project's tests ran on the change. Each test is counted once."""

    __test__ = False  # pytest would take the class for a test, by its name.

    passed: int = 0
    failed: int = 0
    skipped: int = 0
    already_failing: int = 0
    """Tests that fail as they do on the base. They are not among `failed`."""
    files_not_collected: int = 0

    def __add__(self, other: "TestCounts") -> "TestCounts":
        return TestCounts(**{name: count + getattr(other, name) for name, count in self})


class Survivor(FrozenModel):
    """A wrong version of the change with which every test passes."""

    file: str
    line: int
    diff: str
    """Two lines: the code after `- `, and the wrong version after `+ `."""
    function: str = ""
    reached: bool = True
    """False if no test runs that line."""


class TriedMutant(FrozenModel):
    """What became of a mutant that was tried against a checklist."""

    file: str
    line: int
    function: str
    diff: str
    status: MutantStatus
    caught_by: list[str] = []
    """The keys of the items that are known to fail with it."""


class Strength(FrozenModel):
    """How many wrong versions of the change the tests notice."""

    mutants: int = 0
    caught: int = 0
    untried: int = 0
    survivors: list[Survivor] = []
    """All the others, the most telling first."""

    @classmethod
    def of(cls, tried: Sequence[TriedMutant]) -> Self:
        """Return the numbers and the survivors of these mutants."""
        statuses = [mutant.status for mutant in tried]
        survivors = [
            Survivor(file=mutant.file, line=mutant.line, diff=mutant.diff, function=mutant.function)
            for mutant in tried
            if mutant.status == "survived"
        ]
        return cls(
            mutants=len(statuses) - statuses.count("invalid"),
            caught=statuses.count("caught"),
            untried=statuses.count("untried"),
            survivors=survivors,
        )

    @property
    def shown(self) -> list[Survivor]:
        """The few to show to a person: one for a line, and none that no test reaches."""
        by_line: dict[tuple[str, int], Survivor] = {}
        for survivor in self.survivors:
            if survivor.reached:
                by_line.setdefault((survivor.file, survivor.line), survivor)
        return list(by_line.values())[:5]


class Choice(FrozenModel):
    """A value that was chosen for the project, and where it came from."""

    value: str | list[str]
    source: str
    """The path of a file of the project, `settings`, or `default`."""

    def __str__(self) -> str:
        value = self.value
        if isinstance(value, list):
            value = ", ".join(value) or "none"
        if self.source == FROM_DEFAULT:
            return f"{value} (default)"
        return f"{value} (from {self.source})"


class ChosenEnvironment(FrozenModel):
    """How the project was installed and tested."""

    python: Choice
    extras: Choice
    groups: Choice
    requirements: Choice
    test_command: Choice
    exclude_newer: Choice | None = None
    build: Choice | None = None

    def listed(self) -> dict[str, Choice]:
        """Return the choices by their settings' names, without the empty defaults."""
        listed = {}
        for name, choice in self:
            if choice and (choice.value or choice.source != FROM_DEFAULT):
                listed[name] = choice
        return listed

    def lines(self) -> list[str]:
        """Return a line for each choice, such as "python: 3.9 (from .python-version)"."""
        return [f"{name.replace('_', ' ')}: {choice}" for name, choice in self.listed().items()]


class Verdict(FrozenModel):
    """The outcome of an evaluation, with everything that led to it."""

    outcome: Outcome
    checks: list[Check] = []
    findings: list[Finding] = []
    requirements: list[Requirement] = []
    coded_notes: list[Note] = []
    error: str | None = None
    tests: TestCounts | None = None
    """None if no test check ran."""
    environment: ChosenEnvironment | None = None
    """None if none could be prepared."""
    strength: Strength | None = None
    """None if no mutants of the change were made."""

    @computed_field  # type: ignore[prop-decorator]
    @property
    def not_checked(self) -> list[str]:
        """The texts of the notes that name something which was not checked."""
        return [note.text for note in self.coded_notes if note.not_checked]

    @computed_field  # type: ignore[prop-decorator]
    @property
    def notes(self) -> list[str]:
        """The texts of all other notes."""
        return [note.text for note in self.coded_notes if not note.not_checked]

    @property
    def failing(self) -> int:
        """The number of checks that failed or did not run."""
        return sum(check.status in ("failed", "not_run") for check in self.checks)

    @property
    def needs_work(self) -> bool:
        """True if another attempt could help."""
        return any(finding.needs_work for finding in self.findings)

    def with_notes(self, *notes: Note) -> Self:
        """Return a copy with more notes at the end."""
        return self.model_copy(update={"coded_notes": [*self.coded_notes, *notes]})

    def model_copy(self, *, update: Mapping[str, Any] | None = None, deep: bool = False) -> Self:
        """Return a copy. As in the constructor, `notes` and `not_checked` may be given as text."""
        fields = _convert_plain_notes(update or {}, self.coded_notes)
        return super().model_copy(update=fields, deep=deep)

    @model_validator(mode="before")
    @classmethod
    def _accept_plain_notes(cls, data: object) -> object:
        if isinstance(data, dict):
            return _convert_plain_notes(data, [])
        return data


_NOTES = TypeAdapter(list[Note])
_TEXTS = TypeAdapter(list[str])


def _convert_plain_notes(fields: Mapping[str, Any], default: list[Note]) -> dict[str, Any]:
    """Return a verdict's fields with `notes` and `not_checked` turned into `coded_notes`."""
    converted = dict(fields)
    for name, not_checked in (("not_checked", True), ("notes", False)):
        if name in converted:
            notes = _NOTES.validate_python(converted.get("coded_notes", default))
            texts = _TEXTS.validate_python(converted.pop(name))
            converted["coded_notes"] = _replace_texts(notes, texts, not_checked)
    return converted


def _replace_texts(notes: list[Note], texts: list[str], not_checked: bool) -> list[Note]:
    """Replace the notes of one kind by `texts`. A text that was there already keeps its code."""
    old = [note for note in notes if note.not_checked == not_checked]
    if [note.text for note in old] == texts:
        return notes
    codes = {note.text: note.code for note in old}
    replaced = [note for note in notes if note.not_checked != not_checked]
    for text in texts:
        code = codes.get(text, Code.UNSPECIFIED)
        replaced.append(Note(code=code, text=text, not_checked=not_checked))
    return replaced


def integrity_finding(
    code: Code,
    message: str,
    *,
    expected: str | None = None,
    observed: str | None = None,
    file: str | None = None,
    line: int | None = None,
    evidence: str | None = None,
    detail: str | None = None,
    accept: ApprovalKind | None = None,
) -> Finding:
    """Return a finding about something that only a person can allow, such as a weakened test."""
    return Finding(
        check=INTEGRITY,
        code=code,
        status="unresolved",
        message=message,
        expected=expected,
        observed=observed,
        file=file,
        line=line,
        evidence=evidence,
        detail=detail,
        accept=accept,
    )


def decide_outcome(
    checks: Sequence[Check], *, error: str | None, has_evidence: bool, has_open_questions: bool
) -> Outcome:
    """Return the outcome of an evaluation.

    A pass needs positive evidence: at least one test or trusted checklist item that passed.
    Every other check must have passed too, or not apply. A failure outranks an error, because
    what a check has shown stays true whatever broke afterwards.
    """
    statuses = {check.status for check in checks}
    if "failed" in statuses:
        return "failed"
    if error:
        return "error"
    if not has_evidence or has_open_questions:
        return "unresolved"
    if statuses <= {"passed", "not_applicable"}:
        return "passed"
    return "unresolved"


def lower_outcome(outcome: Outcome, to: Literal["failed", "unresolved", "error"]) -> Outcome:
    """Return the outcome after a later step found a problem. A failure stays a failure."""
    if outcome == "failed":
        return "failed"
    return to


def status_of(findings: Iterable[Finding]) -> Status:
    """Return the status of a check that ran and found these problems."""
    statuses = {finding.status for finding in findings}
    if "failed" in statuses:
        return "failed"
    if statuses:
        return "unresolved"
    return "passed"


def assess_requirements(plan: Plan, checks: Sequence[Check]) -> list[Requirement]:
    """Return how far the checks support each requirement of the plan."""
    status_by_key = {check.key: check.status for check in checks}
    requirements = []
    for key in dict.fromkeys([*plan.requirements, *plan.open]):
        covering = [item.key for item in plan.items if key in item.covers]
        statuses = {status_by_key.get(item_key) for item_key in covering}
        status: RequirementStatus
        if "failed" in statuses:
            status = "unsupported"
        elif statuses == {"passed"} and key not in plan.open:
            status = "supported"
        else:
            status = "unresolved"
        requirements.append(Requirement(key=key, status=status, checks=covering))
    return requirements
