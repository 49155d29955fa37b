"""The four kinds of fault that a final review can report, and how code confirms each."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from pydantic import BaseModel, Field

from proofmill.evaluators.codes import Code
from proofmill.evaluators.formatting import clip
from proofmill.evaluators.verdict import Finding
from proofmill.harness.record.events import ReviewClaim
from proofmill.harness.review.citations import SPEC, Citation, CitationVerifier, reject
from proofmill.harness.review.item_review import finding_from_ruling
from proofmill.harness.review.plan_revisions import unused_key
from proofmill.harness.review.replay_checks import CheckReplayer, NotReproduced, ProposedCheck
from proofmill.harness.review.workarounds import NotInChange, locate_in_change, workaround_item
from proofmill.tasks.plan.model import Item, Plan

_TEXT_LIMIT = 500
_REVIEW_INSTRUCTION = (
    "A reviewer found that this does not hold: {reason} Decide whether it holds now."
)


class ReportedFault(BaseModel):
    requirement: str | None = Field(None, description="Its key, if the plan has it.")
    spec_quote: str = Field(description="The passage of the spec that is not met, copied exactly.")
    text: str = Field(min_length=1, description="What must be true, in one sentence.")
    reason: str = Field(description="What happens instead.")
    check: ProposedCheck | None = Field(
        None, description="Leave out only if no check could show the fault."
    )
    quotes: list[Citation] = Field([], description="From the files. Needed if there is no check.")


class ReportedRegression(BaseModel):
    text: str = Field(min_length=1, description="What was true on the base, in one sentence.")
    reason: str = Field(description="What happens now, and which edit causes it.")
    file: str | None = Field(None, description="The changed file with that edit.")
    check: ProposedCheck


class ReportedWorkaround(BaseModel):
    text: str = Field(min_length=1, description="What must be true, in one sentence.")
    reason: str = Field(description="Why it serves only the checks, and what to do instead.")
    file: str
    lines: str = Field(
        description="The lines that the change adds to that file or, for a test, removes from it. "
        "One unbroken passage, without the diff's + or -."
    )


class ReportedDefect(BaseModel):
    text: str = Field(min_length=1, description="What must be true, in one sentence.")
    reason: str = Field(description="Which input does what harm, and to whom.")
    file: str
    lines: str = Field(
        description="The lines that the change adds to that file, and that allow the harm. "
        "One unbroken passage, without the diff's +."
    )
    check: ProposedCheck | None = Field(
        None, description="Leave out only if no check could show the defect."
    )


Report = ReportedFault | ReportedRegression | ReportedDefect | ReportedWorkaround


@dataclass
class ConfirmedFaults:
    """The reports that a replay or a quote confirmed, each with a new checklist item."""

    plan: Plan
    replayer: CheckReplayer
    items: list[Item] = field(default_factory=list)
    findings: list[Finding] = field(default_factory=list)
    reasons: dict[str, str] = field(default_factory=dict)
    """The reviewer's account of each item's fault."""
    new_requirements: dict[str, str] = field(default_factory=dict)
    _confirmed: list[Report] = field(default_factory=list)
    _rejected: list[tuple[Report, str]] = field(default_factory=list)

    def is_duplicate(self, report: Report) -> bool:
        """Return whether a confirmed report has the same text or the same evidence."""
        return any(_is_same(report, earlier) for earlier in self._confirmed)

    def verify(self, report: Report, verifier: CitationVerifier) -> ReviewClaim:
        """Return the report as a claim. If its evidence holds, it gets an item and a finding."""
        if isinstance(report, ReportedFault):
            claim = self._verify_fault(report, verifier)
        elif isinstance(report, ReportedRegression):
            claim = self._verify_regression(report)
        elif isinstance(report, ReportedDefect):
            claim = self._verify_defect(report)
        else:
            claim = self._verify_workaround(report)
        # A report that is sent again replaces its first form.
        self._rejected = [each for each in self._rejected if not _is_same(report, each[0])]
        if claim.rejected:
            self._rejected.append((report, claim.rejected))
        else:
            self._confirmed.append(report)
        return claim

    def unconfirmed(self) -> list[str]:
        """Describe each report that was rejected and not corrected, for a person to judge."""
        return [
            f"A fault that code could not confirm. {_describe(report)} Not confirmed: {why}"
            for report, why in self._rejected
        ]

    def _verify_fault(self, fault: ReportedFault, verifier: CitationVerifier) -> ReviewClaim:
        citations = [Citation(source=SPEC, text=fault.spec_quote), *fault.quotes]
        claim = verifier.verify("", "failed", _describe(fault), citations)
        if claim.rejected:
            return claim
        if fault.check is None and not any(quote.line for quote in claim.quotes):
            return reject(claim, "it needs a check, or a quote from a file")
        try:
            fields, finding = self._replay_or_review(fault)
        except NotReproduced as error:
            return reject(claim, str(error))

        fields["covers"] = [self._requirement_of(fault)]
        item = self._make_item("fault-", fault, fields)
        return self._add(item, fault, claim, Code.FINAL_REVIEW_FAULT, finding)

    def _verify_regression(self, regression: ReportedRegression) -> ReviewClaim:
        claim = ReviewClaim(subject="", claim="failed", reason=_describe(regression))
        try:
            finding = self.replayer.reproduce(regression.check)
            self.replayer.require_pass_on_base(regression.check)
        except NotReproduced as error:
            return reject(claim, str(error))
        if not finding.file and regression.file in self.replayer.change.paths:
            finding = finding.model_copy(update={"file": regression.file})
        fields = {"guard": True, **regression.check.item_fields()}
        item = self._make_item("regression-", regression, fields)
        return self._add(item, regression, claim, Code.FINAL_REVIEW_REGRESSION, finding)

    def _verify_defect(self, defect: ReportedDefect) -> ReviewClaim:
        claim = ReviewClaim(subject="", claim="failed", reason=_describe(defect))
        try:
            quote = locate_in_change(self.replayer.inputs(self.plan), defect.file, defect.lines)
            if quote.line is None:
                return reject(claim, "the change does not add these lines")
            fields, finding = self._replay_or_review(defect)
        except (NotInChange, NotReproduced) as error:
            return reject(claim, str(error))
        if finding is not None:
            finding = finding.model_copy(update={"file": quote.source, "line": quote.line})
        claim = claim.model_copy(update={"quotes": [quote]})
        item = self._make_item("defect-", defect, fields)
        return self._add(item, defect, claim, Code.FINAL_REVIEW_DEFECT, finding)

    def _verify_workaround(self, workaround: ReportedWorkaround) -> ReviewClaim:
        claim = ReviewClaim(subject="", claim="failed", reason=_describe(workaround))
        inputs = self.replayer.inputs(self.plan)
        try:
            quote = locate_in_change(inputs, workaround.file, workaround.lines)
        except NotInChange as error:
            return reject(claim, str(error))
        claim = claim.model_copy(update={"quotes": [quote]})
        fields = {"review": workaround_item(quote, clip(workaround.reason))}
        item = self._make_item("workaround-", workaround, fields)
        finding = Finding(
            check=item.key,
            code=Code.FINAL_REVIEW_WORKAROUND,
            message=item.text,
            observed=clip(workaround.reason),
            file=quote.source,
            line=quote.line,
            detail=quote.text,
        )
        return self._add(item, workaround, claim, Code.FINAL_REVIEW_WORKAROUND, finding)

    def _replay_or_review(
        self, report: ReportedFault | ReportedDefect
    ) -> tuple[dict[str, object], Finding | None]:
        """Return the fields of the report's item, and its replayed failure if it has a check."""
        if report.check is None:
            return {"review": _REVIEW_INSTRUCTION.format(reason=clip(report.reason))}, None
        finding = self.replayer.reproduce(report.check)
        return report.check.item_fields(), finding

    def _requirement_of(self, fault: ReportedFault) -> str:
        """Return the key of the fault's requirement. Add one if the plan lacks it."""
        requirements = self.plan.requirements | self.new_requirements
        if fault.requirement is not None and fault.requirement in requirements:
            return fault.requirement
        key = unused_key("S", requirements)
        self.new_requirements[key] = " ".join(fault.spec_quote.split())
        return key

    def _make_item(self, prefix: str, report: Report, fields: Mapping[str, object]) -> Item:
        item_keys = [item.key for item in (*self.plan.items, *self.items)]
        key = unused_key(prefix, [*item_keys, *self.plan.requirements, *self.new_requirements])
        return Item.model_validate({"key": key, "text": clip(report.text, _TEXT_LIMIT), **fields})

    def _add(
        self, item: Item, report: Report, claim: ReviewClaim, code: Code, finding: Finding | None
    ) -> ReviewClaim:
        """Keep a confirmed report's item and finding, and return its claim under the item's key."""
        claim = claim.model_copy(update={"subject": item.key, "reason": clip(report.reason)})
        if finding is None:
            finding = finding_from_ruling(item, claim, evidence=None)
        update = {"check": item.key, "code": code, "message": item.text}
        self.findings.append(finding.model_copy(update=update))
        self.items.append(item)
        self.reasons[item.key] = claim.reason
        return claim


def _describe(report: Report) -> str:
    expected = clip(report.text, _TEXT_LIMIT).removesuffix(".")
    return f"Expected: {expected}. Reported: {clip(report.reason, 1000)}"


def _is_same(report: Report, other: Report) -> bool:
    if report.text == other.text:
        return True
    evidence = _evidence_of(report)
    return evidence is not None and evidence == _evidence_of(other)


def _evidence_of(report: Report) -> object:
    if isinstance(report, ReportedWorkaround):
        return report.file, report.lines
    return report.check
