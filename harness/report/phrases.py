"""The report's own words for statuses, endings, times and prices."""

from proofmill.harness.models.protocol import TokenUsage
from proofmill.harness.record.result import Usage
from proofmill.harness.report.stored_run import StoredRun

# A sign for each status, so that none is told by colour alone, and its tone in the style sheet.
SIGNS = {
    "passed": ("✓", "good"),
    "supported": ("✓", "good"),
    "failed": ("✕", "bad"),
    "unsupported": ("✕", "bad"),
    "error": ("!", "bad"),
    "unresolved": ("?", "open"),
    "not_run": ("○", "open"),
    "not_applicable": ("/", "quiet"),
    "unjudged": ("○", "quiet"),
    "running": ("…", "quiet"),
    "planned": ("○", "quiet"),
}
_MEANINGS = {
    "passed": "Every check that applies gave positive evidence.",
    "failed": "Evidence shows that the change is wrong.",
    "unresolved": "The change was shown neither right nor wrong.",
    "error": "Something broke that says nothing about the code.",
    "running": "The run is still going. This is how it stood when the report was written.",
    "planned": "A plan was written. Nothing was built or judged.",
}
_STOPS = {
    "iteration_cap": "The run stopped at the iteration cap.",
    "cycle": "The run stopped when an attempt repeated an earlier one.",
    "budget": "The run stopped when its budget was spent.",
    "no_plan": "The run stopped without a plan.",
    "blocked": "The run stopped at a blocked task.",
    "interrupted": "The run was interrupted.",
}


def headline(source: StoredRun) -> tuple[str, str]:
    """The status at the top of the page, and what it means."""
    result = source.result
    if source.state == "running":
        return "running", _MEANINGS["running"]
    if result.command == "plan" and result.stop == "done":
        return "planned", _MEANINGS["planned"]
    killed = source.state == "killed"
    stop = "The run was killed before it could end." if killed else _STOPS.get(result.stop, "")
    return result.outcome, f"{_MEANINGS[result.outcome]} {stop}".strip()


def tokens_in(usage: TokenUsage | Usage) -> int:
    return usage.input_tokens + usage.cache_read_tokens + usage.cache_write_tokens


def price(usage: TokenUsage | Usage) -> str:
    if usage.usd is None:
        return "price unknown"
    return "under $0.01" if 0 < usage.usd < 0.005 else f"${usage.usd:,.2f}"
