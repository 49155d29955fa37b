"""What an agent program leaves behind, other than its work."""

import re
from dataclasses import replace

from pathspec import GitIgnoreSpec

from proofmill.harness.agents.program import Program
from proofmill.sandbox.exec.collect_changes import CollectedChanges
from proofmill.sandbox.git.tree import Entry, Tree

_DISPUTE = re.compile(r"[-*\s]*[`*]*([^\s:`*]+)[`*]*\s*:[`*]*\s*(.*)")


def without_leavings(harvest: CollectedChanges, before: Tree, program: Program) -> CollectedChanges:
    """The program's own files are dropped in silence. A file with its key is named."""
    droppings = GitIgnoreSpec.from_lines(program.preset.droppings if program.preset else ())
    undone: dict[str, Entry | None] = {}
    left_out = {}
    for path in before.differences(harvest.tree):
        if path not in before and droppings.match_file(path):
            undone[path] = None
            continue
        for name, key in program.keys.items():
            now, then = (tree.read(path) or b"" for tree in (harvest.tree, before))
            if key in path or (key.encode() in now and key.encode() not in then):
                undone[path], left_out[path] = before.get(path), f"it holds the value of {name}"
    return replace(
        harvest,
        tree=harvest.tree.overlay(undone),
        left_out={
            program.redacted(path): why
            for path, why in (harvest.left_out | left_out).items()
            if not droppings.match_file(path)
        },
        ignored=[program.redacted(p) for p in harvest.ignored if not droppings.match_file(p)],
    )


def disputes_in(text: str, keys: set[str]) -> dict[str, str]:
    """Each `KEY: reason`. A line that starts with no item's key goes on with the reason before."""
    reasons: dict[str, list[str]] = {}
    current: list[str] = []
    for line in text.splitlines():
        if (found := _DISPUTE.fullmatch(line)) and found[1] in keys:
            current, line = reasons.setdefault(found[1], []), found[2]
        current.append(line)
    joined = {key: "\n".join(lines).strip() for key, lines in reasons.items()}
    return {key: reason for key, reason in joined.items() if reason}
