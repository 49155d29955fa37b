"""A verdict as the generator is told it: root causes first, repeats folded, within a size limit."""

import re
import textwrap
from collections.abc import Iterable, Mapping

from proofmill.evaluators.text import clip, join_truncated
from proofmill.evaluators.verdict import Finding, Verdict

SIZE_LIMIT = 16_000
_FOR_ONE_CHECK = 12
_ROOT_CAUSE = re.compile(
    r"SyntaxError|syntax\]|ImportError|No module named|the app (exited|did not|kept)"
    r"|cannot be installed|no longer builds|ignored by git|is locked"
)


def group_by_cause(findings: Iterable[Finding]) -> list[list[Finding]]:
    """Groups of findings with one cause, root causes first."""
    groups: dict[object, list[Finding]] = {}
    for finding in findings:
        is_root = _is_root_cause(finding)
        cause = (finding.observed, None if is_root else (finding.place, finding.check))
        groups.setdefault(cause if finding.observed else finding, []).append(finding)
    return sorted(groups.values(), key=lambda group: not _is_root_cause(group[0]))


def _is_root_cause(finding: Finding) -> bool:
    return bool(_ROOT_CAUSE.search(f"{finding.message} {finding.observed}"))


def describe_group(group: list[Finding]) -> dict[str, str]:
    first = group[0]
    others = dict.fromkeys(f.message if f.check == first.check else f.check for f in group[1:])
    others.pop(first.message, None)
    found = {
        "Expected": first.expected,
        "Observed": first.observed,
        "Place": first.place,
        "Same cause": join_truncated(others, 5),
        "Reproduce": first.reproduce,
    }
    return {label: clip(text, 1000) for label, text in found.items() if text}


def critique(
    verdict: Verdict,
    earlier: Verdict | None,
    not_taken: Mapping[str, str],
    ignored: Iterable[str] = (),
) -> str:
    """`not_taken` holds the files that were kept out of the attempt, with the reasons."""
    parts = [_progress(verdict, earlier)] if earlier else []
    not_taken = {**not_taken, **dict.fromkeys(ignored, "git ignores it")}
    reasons = [f"{clip(path, 200)} ({reason})" for path, reason in not_taken.items()]
    parts += [f"Left out of the attempt: {join_truncated(reasons, 5)}."] if reasons else []
    shown: list[str] = []
    left_out = 0
    for group in group_by_cause(verdict.findings):
        first = group[0]
        lines = [f"### [{first.check}] {clip(first.message, 1000)}"]
        lines += [f"- {label}: {text}" for label, text in describe_group(group).items()]
        lines += ["", textwrap.indent(clip(first.detail, 3000), "    ")] if first.detail else []
        text = "\n".join(lines)
        too_long = sum(map(len, parts)) + len(text) > SIZE_LIMIT - 500
        if too_long or shown.count(first.check) >= _FOR_ONE_CHECK:
            left_out += len(group)
        else:
            parts.append(text)
            shown.append(first.check)
    if left_out:
        failing = [check.key for check in verdict.checks if check.status == "failed"]
        parts.append(
            f"{left_out} more findings are left out. Failing: {clip(join_truncated(failing, 30), 300)}."
        )
    return "\n\n".join(filter(None, parts))


def _progress(verdict: Verdict, earlier: Verdict) -> str:
    before = {check.key: check.status for check in earlier.checks}
    moves = {(before.get(c.key), c.status, c.key) for c in verdict.checks}
    fixed = sorted(key for old, new, key in moves if (old, new) == ("failed", "passed"))
    broke = sorted(key for old, new, key in moves if (old, new) == ("passed", "failed"))
    told = {"fixed": fixed, "broke": broke}
    return " ".join(
        f"The last attempt {verb} {join_truncated(keys, 10)}."
        for verb, keys in told.items()
        if keys
    )
