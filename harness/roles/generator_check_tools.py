"""The tools with which a generator tries its work: the visible checks, and the browser."""

from collections.abc import Callable
from dataclasses import replace

from pydantic import BaseModel, Field

from proofmill.evaluators.critique import critique
from proofmill.evaluators.formatting import join_truncated
from proofmill.evaluators.runtime import EvaluationRuntime
from proofmill.evaluators.verdict import ENVIRONMENT, INTEGRITY, Check, Verdict
from proofmill.harness.models.tools import Tool, ToolError
from proofmill.harness.record.budget import Budget
from proofmill.harness.roles.browse_tool import AppSession, browse_tool
from proofmill.harness.roles.generator_attempt import AttemptContext
from proofmill.harness.roles.generator_sandbox import GeneratorSandbox
from proofmill.sandbox.env.python.install_plan import InstallPlanError
from proofmill.sandbox.env.python.installer import InstallError
from proofmill.sandbox.exec.collect_changes import CollectedChanges
from proofmill.sandbox.exec.protocol import SandboxError
from proofmill.sandbox.git.tree import Tree


class NoArguments(BaseModel):
    pass


class OneCheckArguments(BaseModel):
    key: str = Field(description="An item's key, or a project-wide check such as pytest or mypy.")


RUN_CHECKS = Tool(
    "run_checks",
    "Evaluate your files as they are now: the visible items, the tests, the linters, "
    "`test-strength`, which tries your tests on wrong versions of your code, and "
    "`integrity`, which looks for weakened tests and silenced errors.",
    NoArguments,
)
RUN_ONE_CHECK = Tool(
    "run_one_check",
    "Run one visible item, or one project-wide check, on your files as they are now, and get "
    "what is wrong. It is quicker than `run_checks`.",
    OneCheckArguments,
)


class CheckTools:
    """Runs checks and the app on the generator's files, in other sandboxes than its own."""

    def __init__(
        self,
        attempt: AttemptContext,
        work: GeneratorSandbox,
        runtime: EvaluationRuntime,
        budget: Budget,
        collect: Callable[[], CollectedChanges],
    ) -> None:
        """`collect` returns the files as they would be committed now."""
        self._attempt = attempt
        self._work = work
        self._runtime = runtime
        self._collect = collect
        self._app = AppSession(runtime, budget, self._installable_tree)

    def tools(self) -> list[Tool]:
        tools = [RUN_CHECKS.bind(self._run_checks), RUN_ONE_CHECK.bind(self._run_one_check)]
        if self._runtime.settings.app:
            tools.append(browse_tool().bind(self._app.browse))
        return tools

    def close(self) -> None:
        """Stop the app that `browse` has started."""
        self._app.close()

    def _installable_tree(self) -> Tree:
        """Return the work. Broken dependencies are the generator's to mend, and end no run."""
        tree = self._collect().tree
        try:
            self._runtime.environments.provide(tree)
        except (InstallError, InstallPlanError) as error:
            raise ToolError(f"The dependencies cannot be installed.\n{error}") from None
        return tree

    def _run_checks(self, _: NoArguments) -> str:
        attempt = self._attempt
        changes = self._collect()
        verdict = self._evaluate(attempt, changes)
        lines = [_describe(check, verdict) for check in verdict.checks]
        hidden = [item.key for item in attempt.items if attempt.plan.is_hidden(item)]
        if hidden:
            lines.append(
                f"Hidden, and run only once you have finished: {join_truncated(hidden, 30)}"
            )
        changed = attempt.progress.base.differences(changes.tree)
        lines.append(f"Files that would be committed: {join_truncated(changed, 30) or 'none'}")
        lines.append("")
        lines.append(critique(verdict, None, changes.left_out, changes.ignored))
        return "\n".join(lines).strip()

    def _run_one_check(self, arguments: OneCheckArguments) -> str:
        attempt = self._attempt
        key = arguments.key
        hidden = [item.key for item in attempt.items if attempt.plan.is_hidden(item)]
        if key in hidden:
            raise ToolError(f"{key} is hidden, and runs only once you have finished.")
        keys = [each for each in attempt.check_keys(self._runtime.settings) if each not in hidden]
        if key not in keys:
            raise ToolError(f"No check has the key {key!r}. The keys are: {', '.join(keys)}.")

        changes = self._collect()
        verdict = self._evaluate(replace(attempt, only_check=key), changes)
        lines = [_describe(check, verdict) for check in verdict.checks if check.key == key]
        # The environment can keep a check from running, and `integrity` reports what one finds.
        told = (key, ENVIRONMENT, INTEGRITY)
        findings = [finding for finding in verdict.findings if finding.check in told]
        narrowed = verdict.model_copy(update={"findings": findings})
        feedback = critique(narrowed, None, changes.left_out, changes.ignored)
        return "\n\n".join([*lines, feedback]).strip() or f"{key} found nothing."

    def _evaluate(self, attempt: AttemptContext, changes: CollectedChanges) -> Verdict:
        self._app.close()  # The checks need the browser.
        verdict = attempt.run_visible_checks(attempt, changes)
        if verdict.error:
            raise SandboxError(verdict.error)
        self._work.prestart_sandboxes()
        return verdict


def _describe(check: Check, verdict: Verdict) -> str:
    line = f"{check.key}: {check.status}, {check.summary}"
    findings = [finding for finding in verdict.findings if finding.check == check.key]
    if findings and not any(finding.needs_work for finding in findings):
        return f"{line} (for a person or a reviewer to settle: do not work around it)"
    return line
