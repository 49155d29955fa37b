"""Locks a revision of the plan, and works out what it adds and what it weakens."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import count
from typing import Literal

from pydantic import BaseModel

from proofmill.harness.record.context import RunContext
from proofmill.harness.record.result import PlanRevision
from proofmill.tasks.plan.model import Item, Plan


def fresh_key(prefix: str, taken: Iterable[str]) -> str:
    folded = {key.lower() for key in taken}
    return next(key for n in count(1) if (key := f"{prefix}{n}").lower() not in folded)


def revise(
    session: RunContext,
    plan: Plan,
    cause: Literal["doubt", "fault"],
    reason: str,
    author: tuple[str, str],
    replaces: Sequence[str] = (),
) -> None:
    """`author` is the model's name and the version of its prompt."""
    old, locked = session.plan, session.record.history.locked
    assert old is not None
    assert locked is not None
    known = {item.key for item in old.items}
    # Whatever else changed, these are put to the reviewer again, who had failed them.
    reheard = [item.key for item in old.items if item.review and item.key in replaces]
    change = PlanRevision(
        revision=locked.revision + 1,
        predecessor=locked.digest,
        cause=cause,
        reason=reason,
        by=author[0],
        prompt_version=author[1],
        adds=[item.key for item in plan.items if item.key not in known],
        replaces=list(replaces),
        weakens=list(dict.fromkeys([*find_weakened(old, plan), *reheard])),
    )
    session.lock(plan, approved=locked.approved, change=change)


def find_weakened(old: Plan, new: Plan) -> Iterator[str]:
    """The items and files of `old` of which `new` might let through what they would have failed."""
    items = {item.key: item for item in new.items}
    for item in old.items:
        if (now := items.get(item.key)) is None or not _is_as_strict(old, item, new, now):
            yield item.key
    files = new.files | new.hidden_files
    yield from (p for p, text in (old.files | old.hidden_files).items() if files.get(p) != text)


def _is_as_strict(old: Plan, was: Item, new: Plan, now: Item) -> bool:
    if was.kind != now.kind or now.allow_errors > was.allow_errors:
        return False
    if not set(was.covers) <= set(now.covers) or old.is_hidden(was) > new.is_hidden(now):
        return False
    if was.examples and now.examples:
        # As JSON, since Python takes True for 1.
        cases = [_written(side.cases) for side in (was.examples, now.examples)]
        return was.examples.call == now.examples.call and set(cases[0]) <= set(cases[1])
    if was.pytest and now.pytest:
        return set(was.pytest) <= set(now.pytest)
    if steps := _written(old.steps(was)):
        return _written(new.steps(now))[: len(steps)] == steps
    is_same = getattr(was, was.kind) == getattr(now, now.kind)
    return is_same and (was.command is not None or was.text == now.text)


def _written(parts: Sequence[BaseModel]) -> list[str]:
    return [part.model_dump_json(exclude_unset=True) for part in parts]
