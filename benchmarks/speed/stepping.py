"""A real run, held at the generator's first request of each iteration and let go step by step."""

import queue
import shutil
import sys
import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from importlib import resources
from pathlib import Path
from typing import Any

from proofmill.harness.config import Options
from proofmill.harness.models.anthropic import AnthropicModel
from proofmill.harness.record.events import Attempted, Evaluated, Event
from proofmill.harness.run import runner
from proofmill.harness.run.request_and_manifest import RunSpec
from proofmill.tasks.plan.model import Plan
from support.fake_anthropic import Answer, FakeAnthropic, HttpFault

Call = dict[str, Any]


def copy_demo_app(repo: Path) -> None:
    with resources.as_file(
        resources.files("proofmill.harness.commands.demo") / "project"
    ) as project:
        shutil.copytree(project, repo, ignore=shutil.ignore_patterns("__pycache__", ".*_cache"))


def call(tool: str, **arguments: str) -> Call:
    return {"type": "tool_use", "name": tool, "input": arguments}


class SteppedRun:
    def __init__(self) -> None:
        self._events: list[Event] = []
        self._answers: queue.SimpleQueue[Answer] = queue.SimpleQueue()
        self._is_asking: queue.SimpleQueue[bool] = queue.SimpleQueue()

    def step(self, calls: Sequence[Call]) -> list[Event]:
        """Make one attempt of these calls. Returns once the next iteration's model is asked."""
        self._events.clear()
        self._answers.put(calls)
        self._wait()
        return list(self._events)

    def seconds_to_evaluate(self, files: Mapping[str, str], expected: Mapping[str, str]) -> float:
        """Make an attempt that writes these files. Return the time from commit to verdict."""
        events = self.step([call("write", path=path, content=text) for path, text in files.items()])
        made = next(event for event in events if isinstance(event, Attempted))
        evaluated = next(event for event in events if isinstance(event, Evaluated))
        statuses = {check.key: check.status for check in evaluated.verdict.checks}
        if not expected.items() <= statuses.items():
            sys.exit(f"The attempt was given a wrong verdict: {evaluated.verdict}")
        return (evaluated.time - made.time).total_seconds()

    def _wait(self) -> None:
        if not self._is_asking.get():
            sys.exit(f"The run ended early: {self._events[-1:]}")

    def _respond(self, request: dict[str, Any]) -> Answer:
        if len(request["messages"]) > 1:
            return [{"type": "text", "text": "Done."}]
        self._is_asking.put(True)
        return self._answers.get()

    def _run(self, repo: Path, plan: Plan, server: FakeAnthropic) -> None:
        spec = RunSpec(
            plan,
            open_model=lambda name: AnthropicModel(name, api_key=server.key, base_url=server.url),
        )
        options = Options(repo, flags={"max_iterations": 100, "review": False})
        try:
            runner.run(options, spec, self._events.append)
        finally:
            self._is_asking.put(False)

    @contextmanager
    def going(self, repo: Path, plan: Plan) -> Iterator["SteppedRun"]:
        with FakeAnthropic(self._respond) as server:
            thread = threading.Thread(target=self._run, args=(repo, plan, server))
            thread.start()
            try:
                self._wait()
                yield self
            finally:
                self._answers.put(HttpFault(400, "The measurement is over."))
                thread.join()
