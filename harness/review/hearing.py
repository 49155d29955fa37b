"""One conversation with a judging role. It may correct its evidence once, and never its word."""

from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

from pydantic import BaseModel

from proofmill.evaluators.text import join_truncated
from proofmill.harness.models.tools import Finished, Tool, ToolError
from proofmill.harness.record.events import Purpose, Reviewed, Role
from proofmill.harness.record.remarks import Remark, counted
from proofmill.harness.roles.consulting import Consultant, Question
from proofmill.harness.roles.prompt_templates import render, version_of
from proofmill.harness.roles.schemas import lean_schema
from proofmill.sandbox.git.tree import Tree

_SUBMISSIONS = 2
_FAVOURABLE = ("passed", "supported", "stands")
_SUBMIT = "Hand in your answer. Code then confirms each quote."


@dataclass
class Hearing:
    """The system prompt is `review_PURPOSE.md`, and the first message `review_PURPOSE_case.md`."""

    consultant: Consultant
    purpose: Purpose
    form: type[BaseModel]
    examine: Callable[[Any], Iterable[Remark]]
    owed: Collection[str] = ()
    """Subjects that need a remark. The first one that counts is final."""
    files: Tree | None = None
    tools: Sequence[Tool] = ()
    max_turns: int = 30
    remarks: list[Remark] = field(default_factory=list)
    _submissions: int = 0

    def hold(self, record: Callable[[Reviewed], None], **values: object) -> None:
        names = (f"review_{self.purpose}", f"review_{self.purpose}_case")
        system, prompt = (render(name, **values) for name in names)
        submit = Tool("submit", _SUBMIT, self.form, self._submit, lean_schema(self.form))
        role: Role = "plan_reviewer" if self.purpose in ("plan", "doubt") else "reviewer"
        question = Question(role, system, prompt, [submit], self.files, self.tools, self.max_turns)
        try:
            self.consultant.consult(question)
        except BaseException:
            # Or `resume` would ask afresh, and might get a kinder answer.
            if any(remark.claim not in _FAVOURABLE for remark in counted(self.remarks)):
                record(self._said(names))
            raise
        record(self._said(names))

    def _said(self, prompts: Sequence[str]) -> Reviewed:
        return Reviewed(
            purpose=self.purpose,
            by=self.consultant.name,
            prompt_version=version_of(*prompts),
            answered=bool(counted(self.remarks) if self.owed else self._submissions),
            remarks=self.remarks,
        )

    def _unsettled(self) -> list[str]:
        settled = {remark.subject for remark in counted(self.remarks)}
        return [subject for subject in self.owed if subject not in settled]

    def _submit(self, answer: BaseModel) -> str:
        self._submissions += 1
        faults = []
        for remark in self.examine(answer):
            is_settled = remark.subject in self.owed and remark.subject not in self._unsettled()
            if not is_settled and remark not in counted(self.remarks):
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
