"""Confirms that what a judging role quotes stands where it says."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from pydantic import BaseModel, Field

from proofmill.evaluators.text import clip, join_truncated
from proofmill.harness.record.remarks import Quote, Remark
from proofmill.sandbox.git.tree import Tree

SPEC = "spec"
_SHORTEST = 8
_LONGEST = 2000


class Citation(BaseModel):
    source: str = Field(description="A file's path, or the name of a text that you were shown.")
    text: str = Field(description="One unbroken passage, copied exactly, without line numbers.")


@dataclass(frozen=True)
class Exhibits:
    """All that may be quoted."""

    texts: Mapping[str, str]
    files: Tree | None = None

    def examine(self, subject: str, claim: str, reason: str, cited: Sequence[Citation]) -> Remark:
        """One invented quote throws the whole remark out."""
        found = [self._find(citation) for citation in cited]
        faults = [fault for _, fault in found if fault] if found else ["it quotes no evidence"]
        return Remark(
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


def needing(remark: Remark, source: str, number: int = 1) -> Remark:
    """Thrown out unless it has so many different quotes from that source."""
    passages = {" ".join(q.text.split()) for q in remark.quotes if q.source == source}
    wanted = f"{number} passages of" if number > 1 else "from"
    return (
        remark if len(passages) >= number else rejected(remark, f"it must quote {wanted} {source}")
    )


def rejected(remark: Remark, why: str) -> Remark:
    return remark.model_copy(update={"rejected": remark.rejected or why})
