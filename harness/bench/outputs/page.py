"""The results as one HTML file, with no script and nothing to fetch."""

import base64
import hashlib
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from jinja2 import Environment, FileSystemLoader, StrictUndefined
from markupsafe import Markup

from proofmill.evaluators.text import pluralize
from proofmill.harness import report
from proofmill.harness.bench.outputs import phrases
from proofmill.harness.bench.results import AgentSummary, Results
from proofmill.harness.bench.trial import Trial
from proofmill.harness.record.outcome import REPORT_FILE
from proofmill.harness.text import escape_unprintable, format_duration

_TEMPLATES = Path(__file__).parent / "templates"
_STYLES = (Path(report.__file__).parent / "templates/style.css", _TEMPLATES / "bench.css")
_TROUBLES_SHOWN = 200


def render(results: Results, trials: Sequence[Trial]) -> str:
    grid: dict[str, dict[str, list[Trial]]] = defaultdict(lambda: defaultdict(list))
    for trial in trials:
        grid[trial.task][trial.entrant].append(trial)
    troubles = [trial for trial in trials if trial.error or trial.escaped or trial.tampering]
    style = "".join(path.read_text("utf-8") for path in _STYLES)
    environment = Environment(
        loader=FileSystemLoader(_TEMPLATES),
        autoescape=True,
        undefined=StrictUndefined,
        finalize=lambda value: escape_unprintable(value) if type(value) is str else value,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    return environment.get_template("bench.html").render(
        style=Markup(style),
        style_hash=Markup(base64.b64encode(hashlib.sha256(style.encode()).digest()).decode()),
        results=results,
        names={agent.key: agent.name for agent in results.agents},
        k=phrases.common_k(results.agents),
        prices=_prices(results.agents),
        grid=grid,
        troubles=troubles[:_TROUBLES_SHOWN],
        more_troubles=len(troubles[_TROUBLES_SHOWN:]),
        versions=_versions(trials),
        link=_link,
        count=pluralize,
        say=phrases,
    )


def _link(trial: Trial) -> str:
    return f"{trial.run_folder}/{REPORT_FILE}" if trial.run_folder else f"{trial.folder}/trial.json"


def _prices(agents: Sequence[AgentSummary]) -> dict[str, list[tuple[str, float, str]]]:
    """For each plot of what a resolved task takes: each bar's name, share of the width and text."""
    plots = {}
    for title, values, spell in (
        ("Cost", [agent.usd_per_resolved for agent in agents], phrases.dollars),
        ("Time", [agent.seconds_per_resolved for agent in agents], format_duration),
    ):
        if longest := max((value or 0 for value in values), default=0):
            plots[title] = [
                (
                    agent.name,
                    (value or 0) / longest,
                    phrases.NONE if value is None else spell(value),
                )
                for agent, value in zip(agents, values, strict=True)
            ]
    return plots


def _versions(trials: Sequence[Trial]) -> dict[str, list[str]]:
    seen: dict[str, dict[str, None]] = defaultdict(dict)
    for trial in filter(lambda trial: trial.played, trials):
        versions = trial.versions
        parts = [f"agent {versions.agent}", f"{versions.sandbox} {versions.image}"]
        parts += [f"{role} {model}" for role, model in versions.models.items()]
        seen[trial.entrant] |= dict.fromkeys(parts)
    return {key: list(parts) for key, parts in seen.items()}
