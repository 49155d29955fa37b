"""A command-line agent as the generator. The files that it leaves are the attempt."""

import re
import time
from collections.abc import Collection, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass, replace
from functools import cached_property

from proofmill.evaluators.formatting import clip
from proofmill.evaluators.runtime import EvaluationRuntime
from proofmill.harness.agents.agent_command import AGENT_TIMEOUT, CliAgent, configure_cli_agent
from proofmill.harness.agents.install import install_agent
from proofmill.harness.agents.proxy import ModelProxy
from proofmill.harness.agents.tool_bridge import (
    CALLS_PER_TURN,
    ToolBridge,
    describe_tools,
    run_request,
)
from proofmill.harness.errors import AgentError
from proofmill.harness.models.protocol import ToolResult, UserTurn
from proofmill.harness.models.tools import Tool
from proofmill.harness.record.budget import Budget, BudgetSpent
from proofmill.harness.record.events import AgentEnded, Emit, LogMessage
from proofmill.harness.roles.generator_attempt import AttemptContext
from proofmill.harness.roles.generator_check_tools import CheckTools
from proofmill.harness.roles.generator_sandbox import GeneratorSandbox
from proofmill.harness.roles.prompt_templates import render
from proofmill.harness.roles.record_conversation import Transcript
from proofmill.sandbox.env.update_lockfiles import LockfileUpdater
from proofmill.sandbox.exec.collect_changes import CollectedChanges
from proofmill.sandbox.exec.protocol import CommandResult, Sandbox
from proofmill.sandbox.git.tree import Entry, Tree
from proofmill.tasks.globs import compile_globs
from proofmill.tasks.settings.model import AgentSettings

_DISPUTE_FILE = "dispute.txt"
_CONCERNS_FILE = "concerns.txt"
_REMARKS_LIMIT = 2**20
_POLL_SECONDS = 0.03
# `KEY: reason`, with any Markdown bullet, bold or backticks around the key.
_DISPUTE_LINE = re.compile(r"[-*\s]*[`*]*(?P<key>[^\s:`*]+)[`*]*\s*:[`*]*\s*(?P<reason>.*)")


@dataclass
class CliAgentGenerator:
    """A `Generator` that runs a command-line agent once for each attempt."""

    agent_settings: AgentSettings
    runtime: EvaluationRuntime
    budget: Budget
    emit: Emit

    @cached_property
    def _lockfile_updater(self) -> LockfileUpdater:
        """One for all attempts, so that the same dependencies always get the same lock file."""
        return LockfileUpdater(self.runtime.environments)

    def attempt(self, attempt: AttemptContext) -> CollectedChanges:
        settings = self.runtime.settings
        agent = configure_cli_agent(self.agent_settings, settings.roles.generator.chosen_model)
        proxy = ModelProxy(agent.routes, "generator", self.budget, self.emit)
        with closing(self._open_sandbox(agent, attempt)) as work:

            def collect() -> CollectedChanges:
                return sanitize_changes(work.collect(), attempt.progress.tree, agent)

            with closing(CheckTools(attempt, work, self.runtime, self.budget, collect)) as checks:
                result = self._run(agent, proxy, work.sandbox, attempt, checks.tools())
            dispute_text = _read_remarks(work.sandbox, agent, _DISPUTE_FILE)
            concerns = _read_remarks(work.sandbox, agent, _CONCERNS_FILE)
            changes = collect()
        log = agent.redact(result.stdout)
        log_file = attempt.artifacts.keep("agent.log", log)
        ending = result.ending
        if proxy.has_reached_cap:
            ending = "was stopped, since the budget is spent"
        self.emit(AgentEnded(ending=ending, log=log_file, metered=agent.is_metered))

        disputes = parse_disputes(dispute_text, attempt.check_keys(settings))
        for key, reason in disputes.items():
            attempt.dispute(key, reason)
        for concern in concerns.splitlines():
            attempt.raise_concern(concern)

        if changes.tree != attempt.progress.tree or disputes:
            return changes  # Work that has been paid for is worth evaluating, however it ended.
        proxy.raise_if_refused()
        failure = agent.describe_failure(result)
        if failure:
            self.budget.check()  # If the time ran out, report that instead.
            raise AgentError(f"The agent {failure} and changed nothing.\n{clip(log, 1000)}".strip())
        return changes

    def _open_sandbox(self, agent: CliAgent, attempt: AttemptContext) -> GeneratorSandbox:
        def say(text: str) -> None:
            self.emit(LogMessage(text=text))

        def add_agent(environment: str) -> str | None:
            return install_agent(self.runtime.backend, agent, environment, say)

        variables = agent.safe_project_variables(self.runtime.options.variables)
        options = replace(self.runtime.options, network=agent.settings.network, variables=variables)
        return GeneratorSandbox(self.runtime, attempt, options, self._lockfile_updater, add_agent)

    def _run(
        self,
        agent: CliAgent,
        proxy: ModelProxy,
        sandbox: Sandbox,
        attempt: AttemptContext,
        tools: Sequence[Tool],
    ) -> CommandResult:
        """Run the agent, serve its tool calls, and return how it ended."""
        settings = self.runtime.settings
        bridge = ToolBridge(sandbox, agent)
        prompt = attempt.prompt(settings, for_cli_agent=True)
        if agent.preset is None or agent.preset.runs_commands:
            prompt += "\n\n" + render("generator_agent_tools", tools=describe_tools(tools))
        transcript = Transcript(
            "generator", agent.name, "", self.budget, self.emit, agent.is_metered
        )
        transcript.sent(UserTurn(prompt))
        self.budget.check()

        own = sandbox.layout.own
        sandbox.write(f"{own}/prompt.md", prompt.encode(errors="replace"))
        sandbox.write(f"{own}/{_DISPUTE_FILE}", b"")
        sandbox.write(f"{own}/{_CONCERNS_FILE}", b"")
        variables = agent.variables(sandbox.layout, "generator") | {
            "PROOFMILL_PROMPT": f"{own}/prompt.md",
            "PROOFMILL_DISPUTE": f"{own}/{_DISPUTE_FILE}",
            "PROOFMILL_CONCERNS": f"{own}/{_CONCERNS_FILE}",
            "PROOFMILL_TOOL": bridge.command_path,
            "PROOFMILL_ITERATION": str(attempt.iteration),
        }
        server = _ToolServer(bridge, tools, transcript, settings.max_turns * CALLS_PER_TURN)
        timeout = max(1, min(AGENT_TIMEOUT, self.budget.seconds_left))
        with proxy.serving(sandbox) as proxy_variables:
            job = sandbox.start(agent.argv(), variables | proxy_variables, merge_output=True)
            return _wait_for_agent(sandbox, job, proxy, server, timeout)


@dataclass
class _ToolServer:
    """Answers an agent's tool calls, up to a number."""

    bridge: ToolBridge
    tools: Sequence[Tool]
    transcript: Transcript
    calls_left: int

    def serve_next(self) -> None:
        """Answer the next call, if one is waiting."""
        request = self.bridge.next_request()
        if request is None:
            return
        result = ToolResult("", "No more calls are allowed. Finish your work.", is_error=True)
        if self.calls_left > 0:
            self.calls_left -= 1
            # The agent is then stopped as at any spent budget, and its work is kept.
            with suppress(BudgetSpent):
                tools = {tool.name: tool for tool in self.tools}
                result = run_request(request, tools, self.transcript)
        self.bridge.reply(result)


def _read_remarks(sandbox: Sandbox, agent: CliAgent, name: str) -> str:
    data = sandbox.read(f"{sandbox.layout.own}/{name}", _REMARKS_LIMIT)
    return agent.decode_output(data or b"")


def _wait_for_agent(
    sandbox: Sandbox, job: int, proxy: ModelProxy, server: _ToolServer, timeout: float
) -> CommandResult:
    """Serve and charge the agent's requests until it exits, times out or reaches the money cap."""
    deadline = time.monotonic() + timeout
    while not (sandbox.has_ended(job) or proxy.has_reached_cap):
        if time.monotonic() >= deadline:
            return replace(sandbox.stop(job), limit="time")
        proxy.charge()
        server.serve_next()
        time.sleep(_POLL_SECONDS)
    return sandbox.stop(job)


def sanitize_changes(changes: CollectedChanges, before: Tree, agent: CliAgent) -> CollectedChanges:
    """Return the changes without the agent's scratch files, and without any file that leaks a key.

    Scratch files are dropped silently. A file with a key is reverted, and listed as left out.
    """
    scratch_globs: tuple[str, ...] = ()
    if agent.preset:
        scratch_globs = agent.preset.scratch_globs
    is_scratch = compile_globs(scratch_globs).match_file

    reverted: dict[str, Entry | None] = {}
    left_out = dict(changes.left_out)
    for path in before.differences(changes.tree):
        if path not in before and is_scratch(path):
            reverted[path] = None
            continue
        variable = _find_leaked_key(agent, path, before, changes.tree)
        if variable:
            reverted[path] = before.get(path)
            left_out[path] = f"it holds the value of {variable}"
    return replace(
        changes,
        tree=changes.tree.overlay(reverted),
        left_out={
            agent.redact(path): why for path, why in left_out.items() if not is_scratch(path)
        },
        ignored=[agent.redact(path) for path in changes.ignored if not is_scratch(path)],
    )


def _find_leaked_key(agent: CliAgent, path: str, before: Tree, after: Tree) -> str | None:
    """Return the variable whose value is in the path, or is new in the file's content."""
    for name, key in agent.keys.items():
        was_there = key.encode() in (before.read(path) or b"")
        is_there = key.encode() in (after.read(path) or b"")
        if key in path or (is_there and not was_there):
            return name
    return None


def parse_disputes(text: str, keys: Collection[str]) -> dict[str, str]:
    """Return the reason for each `KEY: reason` line. Other lines continue the reason before."""
    lines_by_key: dict[str, list[str]] = {}
    current_key = None
    for line in text.splitlines():
        match = _DISPUTE_LINE.fullmatch(line)
        if match and match["key"] in keys:
            current_key = match["key"]
            lines_by_key.setdefault(current_key, []).append(match["reason"])
        elif current_key is not None:
            lines_by_key[current_key].append(line)
    disputes = {}
    for key, lines in lines_by_key.items():
        reason = "\n".join(lines).strip()
        if reason:
            disputes[key] = reason
    return disputes
