"""Confirms that what a judging role quotes stands where it says."""

import re
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from pydantic import BaseModel, Field

from proofmill.evaluators.text import clip, join_truncated
from proofmill.harness.models.tools import Finished, Tool, ToolError
from proofmill.harness.record.events import (
    Quote,
    ReviewClaim,
    Reviewed,
    ReviewPurpose,
    RoleName,
    accepted_claims,
)
from proofmill.harness.roles.prompt_templates import render, version_of
from proofmill.harness.roles.structured_agent import AgentRequest, StructuredAgent, lean_schema
from proofmill.sandbox.git.tree import Tree

SPEC = "spec"
_SHORTEST = 8
_LONGEST = 2000


class Citation(BaseModel):
    source: str = Field(description="A file's path, or the name of a text that you were shown.")
    text: str = Field(description="One unbroken passage, copied exactly, without line numbers.")


@dataclass(frozen=True)
class CitationVerifier:
    """All that may be quoted."""

    texts: Mapping[str, str]
    files: Tree | None = None

    def examine(
        self, subject: str, claim: str, reason: str, cited: Sequence[Citation]
    ) -> ReviewClaim:
        """One invented quote throws the whole remark out."""
        found = [self._find(citation) for citation in cited]
        faults = [fault for _, fault in found if fault] if found else ["it quotes no evidence"]
        return ReviewClaim(
            subject=clip(subject, 200),
            claim=claim,
            reason=clip(reason.strip(), _LONGEST),
            quotes=[quote for quote, _ in found],
            rejected=faults[0] if faults else None,
        )

    def _find(self, citation: Citation) -> tuple[Quote, str | None]:
        source, words = citation.source, citation.text.split()
        path = source.removeprefix("./")
        quote = Quote(source=clip(path, 300), text=clip(citation.text, _LONGEST))
        if len(" ".join(words)) < _SHORTEST or len(citation.text) > _LONGEST:
            return quote, f"a quote takes {_SHORTEST} to {_LONGEST:,} characters"
        # Lines get wrapped and indented anew in the copying.
        passage = re.compile(r"\s+".join(map(re.escape, words)))
        if source in self.texts and passage.search(self.texts[source]):
            return quote, None
        if self.files is not None and path in self.files:
            text = self.files.text(path)
            if match := passage.search(text):
                line = text.count("\n", 0, match.start()) + 1
                return quote.model_copy(update={"line": line}), None
        elif source not in self.texts:
            files = "" if self.files is None else ", or a file's path"
            return (
                quote,
                f"there is no source {quote.source!r}; use {join_truncated(self.texts, 12)}{files}",
            )
        return quote, f"{clip(citation.text, 120)!r} is not in {quote.source}"


def needing(remark: ReviewClaim, source: str, number: int = 1) -> ReviewClaim:
    """Thrown out unless it has so many different quotes from that source."""
    passages = {" ".join(q.text.split()) for q in remark.quotes if q.source == source}
    wanted = f"{number} passages of" if number > 1 else "from"
    return (
        remark if len(passages) >= number else rejected(remark, f"it must quote {wanted} {source}")
    )


def rejected(remark: ReviewClaim, why: str) -> ReviewClaim:
    return remark.model_copy(update={"rejected": remark.rejected or why})


# One conversation with a judging role. It may correct its evidence once, and never its word.

_SUBMISSIONS = 2
_FAVOURABLE = ("passed", "supported", "stands")
_SUBMIT = "Hand in your answer. Code then confirms each quote."


@dataclass
class ReviewSession:
    """The system prompt is `review_PURPOSE.md`, and the first message `review_PURPOSE_case.md`."""

    structured_agent: StructuredAgent
    purpose: ReviewPurpose
    form: type[BaseModel]
    examine: Callable[[Any], Iterable[ReviewClaim]]
    owed: Collection[str] = ()
    """Subjects that need a remark. The first one that counts is final."""
    files: Tree | None = None
    tools: Sequence[Tool] = ()
    max_turns: int = 30
    remarks: list[ReviewClaim] = field(default_factory=list)
    _submissions: int = 0

    def hold(self, record: Callable[[Reviewed], None], **values: object) -> None:
        names = (f"review_{self.purpose}", f"review_{self.purpose}_case")
        system, prompt = (render(name, **values) for name in names)
        submit = Tool("submit", _SUBMIT, self.form, self._submit, lean_schema(self.form))
        role: RoleName = "plan_reviewer" if self.purpose in ("plan", "doubt") else "reviewer"
        question = AgentRequest(
            role, system, prompt, [submit], self.files, self.tools, self.max_turns
        )
        try:
            self.structured_agent.consult(question)
        except BaseException:
            # Or `resume` would ask afresh, and might get a kinder answer.
            if any(remark.claim not in _FAVOURABLE for remark in accepted_claims(self.remarks)):
                record(self._said(names))
            raise
        record(self._said(names))

    def _said(self, prompts: Sequence[str]) -> Reviewed:
        return Reviewed(
            purpose=self.purpose,
            by=self.structured_agent.name,
            prompt_version=version_of(*prompts),
            answered=bool(accepted_claims(self.remarks) if self.owed else self._submissions),
            remarks=self.remarks,
        )

    def _unsettled(self) -> list[str]:
        settled = {remark.subject for remark in accepted_claims(self.remarks)}
        return [subject for subject in self.owed if subject not in settled]

    def _submit(self, answer: BaseModel) -> str:
        self._submissions += 1
        faults = []
        for remark in self.examine(answer):
            is_settled = remark.subject in self.owed and remark.subject not in self._unsettled()
            if not is_settled and remark not in accepted_claims(self.remarks):
                self.remarks.append(remark)
                if remark.rejected:
                    faults.append(
                        f"- Thrown out ({remark.subject or remark.claim}): {remark.rejected}"
                    )
        if unsettled := self._unsettled():
            faults.append(f"- Still needed: {join_truncated(unsettled, 50)}")
        if not faults or self._submissions == _SUBMISSIONS:
            raise Finished
        again = "The rest is recorded. Submit once more, with only what you can correct or add."
        raise ToolError("\n".join([*faults, again]))
