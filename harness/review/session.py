"""One conversation with a reviewer.

The reviewer may resubmit its citations once, but cannot change a ruling that was accepted.
"""

import logging
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

from pydantic import BaseModel

from proofmill.evaluators.formatting import join_truncated
from proofmill.harness.errors import INFRASTRUCTURE_ERRORS
from proofmill.harness.models.tools import Finished, Tool, ToolError
from proofmill.harness.record.budget import BudgetSpent
from proofmill.harness.record.events import (
    ReviewClaim,
    Reviewed,
    ReviewPurpose,
    RoleName,
    accepted_claims,
)
from proofmill.harness.roles.prompt_templates import prompt_version, render
from proofmill.harness.roles.structured_agent import AgentRequest, StructuredAgent
from proofmill.harness.roles.tool_schemas import compact_schema, loosened
from proofmill.sandbox.git.tree import Tree

logger = logging.getLogger(__name__)

_MAX_SUBMISSIONS = 2
GAP = "gap"
"""The claim that the checklist lets a wrong version pass. It says nothing against the work."""
_FAVOURABLE_CLAIMS = ("passed", "supported", "stands", GAP)
_SUBMIT = "Submit your answer. Each quote is then verified."
_RESUBMIT = "The rest is recorded. Submit once more, with only what you can correct or add."


@dataclass(frozen=True)
class _ReviewKind:
    role: RoleName
    system_template: str
    input_template: str


_KINDS: dict[ReviewPurpose, _ReviewKind] = {
    "plan": _ReviewKind("plan_reviewer", "plan_review_system", "plan_review_input"),
    "doubt": _ReviewKind("plan_reviewer", "dispute_review_system", "dispute_review_input"),
    "items": _ReviewKind("reviewer", "item_review_system", "item_review_input"),
    "last_pass": _ReviewKind("reviewer", "final_review_system", "final_review_input"),
}


def submit_tool(answer_model: type[BaseModel]) -> Tool:
    """Return the tool through which a reviewer gives an answer of this form."""
    return Tool("submit", _SUBMIT, answer_model, schema=compact_schema(answer_model))


@dataclass
class ReviewSession:
    """Asks a reviewer one question, and collects its accepted and rejected claims."""

    reviewer: StructuredAgent
    purpose: ReviewPurpose
    answer_model: type[BaseModel]
    verify_answer: Callable[[Any], Iterable[ReviewClaim]]
    """Turns an instance of `answer_model` into claims, each accepted or rejected."""
    required_subjects: Collection[str] = ()
    """The keys that need a claim. The first accepted claim on each is final."""
    files: Tree | None = None
    tools: Sequence[Tool] = ()
    max_turns: int = 30
    loose_parts: Sequence[str] = ()
    """The parts of the tools' schemas that are left out, since the prompt describes them."""
    _claims: list[ReviewClaim] = field(default_factory=list)
    _submissions: int = 0
    _only_gaps_remain: bool = False

    def run(self, record: Callable[[Reviewed], None], **prompt_values: object) -> None:
        """Hold the conversation, and pass its result to `record`."""
        kind = _KINDS[self.purpose]
        submit = submit_tool(self.answer_model).bind(self._submit)
        request = AgentRequest(
            role=kind.role,
            system=render(kind.system_template, **prompt_values),
            prompt=render(kind.input_template, **prompt_values),
            answer_tools=[loosened(submit, *self.loose_parts)],
            files=self.files,
            tools=[loosened(tool, *self.loose_parts) for tool in self.tools],
            max_turns=self.max_turns,
        )
        try:
            self.reviewer.ask(request)
        except BaseException as error:
            if self._only_gaps_remain and isinstance(error, (*INFRASTRUCTURE_ERRORS, BudgetSpent)):
                logger.info("The reviewer did not get to correct its gaps: %s", error)
                record(self._event())
                return
            # Keep an unfavourable claim, or `resume` would ask again and might get a kinder answer.
            accepted = accepted_claims(self._claims)
            if any(claim.claim not in _FAVOURABLE_CLAIMS for claim in accepted):
                record(self._event())
            raise
        record(self._event())

    def _event(self) -> Reviewed:
        kind = _KINDS[self.purpose]
        if self.required_subjects:
            answered = any(claim.claim != GAP for claim in accepted_claims(self._claims))
        else:
            answered = self._submissions > 0
        return Reviewed(
            purpose=self.purpose,
            by=self.reviewer.name,
            prompt_version=prompt_version(kind.system_template, kind.input_template),
            answered=answered,
            remarks=self._claims,
        )

    def _submit(self, answer: BaseModel) -> str:
        self._submissions += 1
        self._only_gaps_remain = False
        problems = []
        for claim in self.verify_answer(answer):
            if self._is_already_settled(claim):
                continue
            self._claims.append(claim)
            if claim.rejected:
                problems.append(f"- Rejected ({claim.subject or claim.claim}): {claim.rejected}")
        missing = self._missing_subjects()
        if missing:
            problems.append(f"- Still needed: {join_truncated(missing, 50)}")
        has_other_problems = any(claim.rejected and claim.claim != GAP for claim in self._claims)
        self._only_gaps_remain = not missing and not has_other_problems
        logger.debug(
            "Answer %d of the %s review has %d problems",
            self._submissions,
            self.purpose,
            len(problems),
        )
        if problems and self._submissions < _MAX_SUBMISSIONS:
            raise ToolError("\n".join([*problems, _RESUBMIT]))
        raise Finished

    def _is_already_settled(self, claim: ReviewClaim) -> bool:
        """Return whether the claim repeats an accepted one, or its subject has a final ruling."""
        if claim in accepted_claims(self._claims):
            return True
        is_required = claim.subject in self.required_subjects
        return is_required and claim.subject not in self._missing_subjects()

    def _missing_subjects(self) -> list[str]:
        settled = {claim.subject for claim in accepted_claims(self._claims)}
        return [subject for subject in self.required_subjects if subject not in settled]
