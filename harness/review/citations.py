"""Verifies the quotes that a reviewer gives as evidence for a claim."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from pydantic import BaseModel, Field

from proofmill.evaluators.formatting import clip, join_truncated
from proofmill.harness.record.events import Quote, ReviewClaim
from proofmill.sandbox.git.tree import Tree

# The names under which a reviewer cites the spec and the change.
SPEC = "spec"
DIFF = "diff"
DIFF_LIMIT = 80_000

_MIN_QUOTE_LENGTH = 8
_MAX_QUOTE_LENGTH = 2000
_REASON_LIMIT = 2000


class Citation(BaseModel):
    source: str = Field(description="A file's path, or the name of a text that you were shown.")
    text: str = Field(description="One unbroken passage, copied exactly, without line numbers.")


@dataclass(frozen=True)
class CitationVerifier:
    """Looks up a reviewer's quotes in the texts and files that it may cite."""

    texts: Mapping[str, str]
    files: Tree | None = None

    def verify(
        self,
        subject: str,
        claim: str,
        reason: str,
        citations: Sequence[Citation],
        *,
        needs_quote: bool = True,
    ) -> ReviewClaim:
        """Return the claim with its quotes. It is rejected if even one quote is not found."""
        quotes = []
        rejection = None
        if needs_quote and not citations:
            rejection = "it quotes no evidence"
        for citation in citations:
            quote, problem = self._look_up(citation)
            quotes.append(quote)
            rejection = rejection or problem
        return ReviewClaim(
            subject=clip(subject, 200),
            claim=claim,
            reason=clip(reason.strip(), _REASON_LIMIT),
            quotes=quotes,
            rejected=rejection,
        )

    def _look_up(self, citation: Citation) -> tuple[Quote, str | None]:
        """Return the quote, with its line if it is in a file, and what is wrong with it."""
        path = citation.source.removeprefix("./")
        quote = Quote(source=clip(path, 300), text=clip(citation.text, _MAX_QUOTE_LENGTH))
        problem = length_problem(citation.text)
        if problem:
            return quote, problem

        pattern = passage_pattern(citation.text)
        is_text = citation.source in self.texts
        if is_text and pattern.search(self.texts[citation.source]):
            return quote, None
        if self.files is not None and path in self.files:
            content = self.files.text(path)
            match = pattern.search(content)
            if match:
                line = content.count("\n", 0, match.start()) + 1
                return quote.model_copy(update={"line": line}), None
        elif not is_text:
            return quote, f"there is no source {quote.source!r}; use {self._describe_sources()}"
        return quote, f"{clip(citation.text, 120)!r} is not in {quote.source}"

    def _describe_sources(self) -> str:
        names = join_truncated(self.texts, 12)
        if self.files is None:
            return names
        return f"{names}, or a file's path"


def length_problem(passage: str) -> str | None:
    """Return why a passage is too short or too long to be quoted, if it is."""
    if len(" ".join(passage.split())) < _MIN_QUOTE_LENGTH or len(passage) > _MAX_QUOTE_LENGTH:
        return f"a quote must have {_MIN_QUOTE_LENGTH} to {_MAX_QUOTE_LENGTH:,} characters"
    return None


def passage_pattern(passage: str) -> re.Pattern[str]:
    """Return a pattern that finds the passage, however its lines are wrapped and indented."""
    return re.compile(r"\s+".join(re.escape(word) for word in passage.split()))


def passages_from(claim: ReviewClaim, source: str) -> list[str]:
    """Return what the claim quotes from one source, with white space collapsed."""
    return [" ".join(quote.text.split()) for quote in claim.quotes if quote.source == source]


def require_quotes(claim: ReviewClaim, source: str, count: int = 1) -> ReviewClaim:
    """Return the claim, rejected unless it quotes `count` different passages of the source."""
    if len(set(passages_from(claim, source))) >= count:
        return claim
    if count == 1:
        return reject(claim, f"it must quote from {source}")
    return reject(claim, f"it must quote {count} passages of {source}")


def reject(claim: ReviewClaim, reason: str) -> ReviewClaim:
    """Return the claim as rejected. If it already is, the first reason stays."""
    return claim.model_copy(update={"rejected": claim.rejected or reason})
