"""Evaluates one change: runs the checks and combines their results into a verdict.

`check`, `pr`, `run` and `bench` all call `evaluate`, and differ only in their `Policy`.
The stages are: the environment, the main checks, the final checks, then the reviewer.
"""

import logging
import posixpath
import re
import threading
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

from proofmill.evaluators.check_context import (
    Artifacts,
    ArtifactSink,
    CheckContext,
    CheckFunction,
    CheckResult,
    EnvironmentPair,
    ItemReview,
    ReviewError,
)
from proofmill.evaluators.checks.ci_matrix import check_ci_matrix
from proofmill.evaluators.checks.environment import prepare_environments, require_environment
from proofmill.evaluators.checks.fallback_environment import EnvironmentReplaced
from proofmill.evaluators.checks.items.checklist import browser_sandbox_for, due_items, run_items
from proofmill.evaluators.checks.junit_tests import check_junit_tests
from proofmill.evaluators.checks.upheld_disputes import with_upheld_disputes
from proofmill.evaluators.codes import Code
from proofmill.evaluators.describe_environment import describe_environment
from proofmill.evaluators.formatting import join_truncated
from proofmill.evaluators.inputs import EvaluationInput, Policy, UntrustedPlan
from proofmill.evaluators.registry import (
    FINAL_CHECKS,
    ITEM_KINDS,
    MAIN_CHECKS,
    check_items,
    check_python_tests_and_strength,
    check_standing_items,
    check_statically,
)
from proofmill.evaluators.runtime import EvaluationRuntime
from proofmill.evaluators.verdict import (
    COVERAGE,
    CRITERIA,
    ENVIRONMENT,
    INTEGRITY,
    PYTEST,
    STANDING,
    TEST_STRENGTH,
    Check,
    ChosenEnvironment,
    Finding,
    Note,
    TestCounts,
    Verdict,
    assess_requirements,
    decide_outcome,
)
from proofmill.sandbox.env.environments import Environment
from proofmill.sandbox.exec.protocol import SandboxError, SandboxOptions
from proofmill.tasks.plan.model import Plan, Task
from proofmill.tasks.plan.validate import ordered_tasks

logger = logging.getLogger(__name__)

_TOOL_OUTPUT = re.compile(
    r"(^|/)(__pycache__|\.\w+_cache|\.?venv|\.tox|node_modules)/|\.egg-info/|\.pyc$"
)


class EvaluationInterrupted(KeyboardInterrupt):
    """Ctrl-C ended an evaluation. `verdict` holds the checks that had finished."""

    def __init__(self, verdict: Verdict) -> None:
        super().__init__()
        self.verdict = verdict


def evaluate(
    runtime: EvaluationRuntime,
    inputs: EvaluationInput,
    policy: Policy,
    artifacts: ArtifactSink,
    review: ItemReview | None = None,
) -> Verdict:
    """Run every check on a change and return the verdict.

    `inputs.settings` apply, whichever settings `runtime` has.
    """
    if not policy.enabled:
        return _verdict_without_checks(inputs)
    if not policy.include_hidden:
        review = None  # Otherwise the generator could ask the reviewer until it agrees.

    trusted = _Evaluation(runtime, inputs, policy, artifacts)
    untrusted = None
    try:
        trusted.run_all_checks()
        trusted.run_review(review)
        if policy.untrusted_plan:
            plan_inputs = _with_untrusted_plan(inputs, policy.untrusted_plan)
            untrusted = _Evaluation(runtime, plan_inputs, policy, artifacts)
            if trusted.environment_works:
                untrusted.run_items_only()
            untrusted.add_missing(untrusted.item_keys)
            if not trusted.error and not trusted.needs_work:
                untrusted.run_review(review)
    except KeyboardInterrupt:
        raise EvaluationInterrupted(_verdict_so_far(trusted, untrusted)) from None
    return _build_verdict(trusted, untrusted, policy, artifacts)


def evaluate_items(
    runtime: EvaluationRuntime,
    inputs: EvaluationInput,
    artifacts: ArtifactSink,
    *,
    on_base: bool = False,
) -> list[CheckResult]:
    """Run the checklist items alone, and return their results. This yields no verdict.

    With `on_base` they run as when a plan is validated, where no page error is a new one.
    """
    runtime = runtime.with_settings(inputs.settings)
    context = CheckContext(runtime, inputs, Policy(), Artifacts(artifacts))
    return list(run_items(_with_own_environment(context), ITEM_KINDS, on_base=on_base))


def sandboxes_for(
    runtime: EvaluationRuntime, environment: Environment, plan: Plan, tasks: Sequence[Task]
) -> list[SandboxOptions]:
    """Predict the sandboxes that evaluating these tasks opens. A wrong guess costs only time."""
    options = replace(runtime.options, environment=environment.key)
    items = [item for task in tasks for item in task.checklist if not item.review]
    predicted = []
    for hidden in (False, True):
        group = [item for item in items if plan.is_hidden(item) == hidden]
        if group:
            predicted.append(replace(options, network_of=browser_sandbox_for(runtime, group)))
    if runtime.settings.checks.pytest.enabled:
        predicted += [options, options]
    return predicted


class _Evaluation:
    """Runs checks on one input. It collects their results and reports each as it arrives."""

    def __init__(
        self,
        runtime: EvaluationRuntime,
        inputs: EvaluationInput,
        policy: Policy,
        sink: ArtifactSink,
    ) -> None:
        runtime = runtime.with_settings(inputs.settings)
        self.inputs = inputs
        self.item_keys = [item.key for item in due_items(inputs, policy)]
        self.error: str | None = None
        self._context = CheckContext(
            runtime, inputs, policy, Artifacts(sink), report_early=self._add
        )
        self._sink = sink
        self._results: dict[str, CheckResult] = {}
        self._lock = threading.Lock()
        self._is_stopping = False

    @property
    def results(self) -> list[CheckResult]:
        """The results in the verdict's order, which does not depend on which finished first."""
        linters = [name for name in self.inputs.settings.checks.names if name != PYTEST]
        known = [ENVIRONMENT, *self.item_keys, PYTEST, COVERAGE, *linters]
        others = sorted(self._results.keys() - {*known, INTEGRITY})
        keys = dict.fromkeys([*known, *others, INTEGRITY])
        return [self._results[key] for key in keys if key in self._results]

    @property
    def checks(self) -> list[Check]:
        return [result.as_check() for result in self.results if result.is_listed]

    @property
    def findings(self) -> list[Finding]:
        return [finding for result in self.results for finding in result.findings]

    @property
    def notes(self) -> list[Note]:
        return [note for result in self.results for note in result.notes]

    @property
    def needs_work(self) -> bool:
        return any(finding.needs_work for finding in self.findings)

    @property
    def has_evidence(self) -> bool:
        """True if a test, an item or standing checks passed. A clean lint shows nothing."""
        keys = {*self.item_keys, PYTEST, *self.inputs.settings.checks.test_runners}
        passed = [check.key for check in self.checks if check.status == "passed"]
        return any(key in keys or key.startswith(STANDING) for key in passed)

    @property
    def environment_works(self) -> bool:
        """True if no sandbox broke down and the environment check found nothing."""
        return not self.error and all(check.key != ENVIRONMENT for check in self.checks)

    @property
    def test_counts(self) -> TestCounts | None:
        """The sum over all test checks, or None if none ran."""
        counts = [result.test_counts for result in self.results if result.test_counts]
        if not counts:
            return None
        return sum(counts, TestCounts())

    @property
    def chosen_environment(self) -> ChosenEnvironment | None:
        """The choices behind the change's environment, or None if there is none."""
        if self._context.environments is None:
            return None
        environment = self._context.environment
        return describe_environment(self.inputs.tree, environment, self.inputs.settings)

    def run_all_checks(self) -> None:
        """Run the environment check, the main checks and the final checks."""
        self._context.runtime.environments.forget_fallback()
        try:
            try:
                self._run_main_checks()
            except EnvironmentReplaced:
                self._results.clear()
                self._run_main_checks()
            if self._context.environments and not self._context.policy.only_check:
                self._run(check_ci_matrix, self._context_with_results())
        except SandboxError as error:
            self.error = str(error)
        for check in FINAL_CHECKS:
            self._run(check, self._context_with_results())
        disputed = [finding.check for finding in self._context.policy.disputed_findings]
        self.add_missing([*self.item_keys, *self.inputs.settings.checks.names, *disputed])

    def _run_main_checks(self) -> None:
        """Run the environment check and, if it gives environments, the main checks in them."""
        result, environments = prepare_environments(self._context)
        self._add(result)
        self._context = replace(self._context, environments=environments)
        if environments:
            self._run_in_parallel(self._main_checks())

    def _main_checks(self) -> Sequence[CheckFunction]:
        """Return all the main checks or, if one check is asked for, those that it needs."""
        key = self._context.policy.only_check
        settings = self.inputs.settings.checks
        if key in self.item_keys:
            return [check_items]
        if key and key.startswith(STANDING):
            return [check_standing_items]
        if key in (PYTEST, TEST_STRENGTH):
            return [check_python_tests_and_strength]
        if key in settings.test_runners:
            return [check_junit_tests]
        if key in settings.names:
            return [check_statically]
        return MAIN_CHECKS

    def run_items_only(self) -> None:
        """Run the checklist, and none of the project-wide checks."""
        try:
            self._run(check_items, _with_own_environment(self._context))
        except SandboxError as error:
            self.error = str(error)

    def run_review(self, review: ItemReview | None) -> None:
        """Ask the reviewer about the `review` items, if code has found nothing that needs work."""
        keys = {item.key for item in self.inputs.items if item.review}
        if review is None or not keys or self.error or self.needs_work:
            return
        try:
            for result in review(self._context_with_results()):
                assert result.key in keys, "a reviewer cannot overrule what code has checked"
                self._add(result)
        except ReviewError as error:
            self.error = str(error)

    def add_missing(self, keys: Sequence[str]) -> None:
        """Add a `not_run` result for each of these checks that gave none."""
        for key in keys:
            if key not in self._results or not self._results[key].is_listed:
                self._add(
                    CheckResult(key=key, code=Code.NOT_RUN, summary="did not run", status="not_run")
                )

    def _context_with_results(self) -> CheckContext:
        return replace(self._context, earlier=self.results)

    def _run_in_parallel(self, checks: Sequence[CheckFunction]) -> None:
        """Run all the checks to their end, then raise the first one's exception, if any."""
        context = self._context_with_results()
        with ThreadPoolExecutor(len(checks)) as pool:
            try:
                futures = [pool.submit(self._run, check, context) for check in checks]
                errors = [future.exception() for future in futures]
            except BaseException:
                self._is_stopping = True
                context.runtime.backend.close()  # Or the pool would wait for every check to end.
                raise
        for error in errors:
            if error:
                raise error

    def _run(self, check: CheckFunction, context: CheckContext) -> None:
        for result in check(context):
            self._add(result)

    def _add(self, result: CheckResult) -> None:
        """Store a result, in place of any earlier one with its key, and report it."""
        if self._is_stopping:
            return  # It may have failed only because its sandbox was closed.
        blocked = self._context.policy.blocked_items.get(result.key)
        if blocked:
            result = replace(
                result,
                code=Code.ITEM_BLOCKED,
                summary="blocked: the item is in dispute",
                status=blocked.status,
                findings=[blocked],
            )
        result = with_upheld_disputes(result, self._context.policy.disputed_findings)
        with self._lock:
            is_new = result.key not in self._results
            assert result.is_listed or is_new, "notes cannot replace a check's result"
            self._results[result.key] = result
            if result.is_listed:
                logger.debug("check %s: %s", result.key, result.status)
                self._sink.checked(result.as_check())


def _with_own_environment(context: CheckContext) -> CheckContext:
    """Return the context with the change's environment, for checks that never run the base."""
    environment = require_environment(context.runtime, context.input.change.tree)
    return replace(context, environments=EnvironmentPair(environment, environment))


def _with_untrusted_plan(inputs: EvaluationInput, untrusted: UntrustedPlan) -> EvaluationInput:
    tasks = ordered_tasks(untrusted.plan)
    return replace(inputs, settings=untrusted.settings, plan=untrusted.plan, tasks=tasks)


def _verdict_without_checks(inputs: EvaluationInput) -> Verdict:
    summary = "this run has no evaluator"
    checks = [
        Check(key=item.key, code=Code.EVALUATION_OFF, status="not_run", summary=summary)
        for item in inputs.items
    ]
    return Verdict(outcome="unresolved", checks=checks)


def _verdict_so_far(trusted: _Evaluation, untrusted: _Evaluation | None) -> Verdict:
    """Return what the finished checks found. It decides nothing."""
    parts = [part for part in (untrusted, trusted) if part]
    return Verdict(
        outcome="unresolved",
        checks=[check for part in parts for check in part.checks],
        findings=[finding for part in parts for finding in part.findings],
        coded_notes=[note for part in parts for note in part.notes],
        tests=trusted.test_counts,
    )


def _build_verdict(
    trusted: _Evaluation, untrusted: _Evaluation | None, policy: Policy, sink: ArtifactSink
) -> Verdict:
    """Combine the results. Those of an untrusted plan are added, and never replace any."""
    inputs = trusted.inputs
    checks = trusted.checks
    findings = [*_ignored_files_needed(inputs, trusted.findings), *trusted.findings]
    notes = trusted.notes
    error = trusted.error
    has_evidence = trusted.has_evidence

    if untrusted and policy.untrusted_plan:
        inputs = untrusted.inputs
        checks = [*untrusted.checks, *checks]
        # `integrity` has run already, so what the plan's items raise for it is listed with them.
        raised = [finding for result in untrusted.results for finding in result.integrity_findings]
        findings = [*untrusted.findings, *raised, *findings]
        notes = [*notes, *untrusted.notes]
        error = error or untrusted.error
        if policy.untrusted_plan.counts_as_evidence and untrusted.has_evidence:
            has_evidence = True

    gaps = []
    if not has_evidence and not trusted.findings and not trusted.error:
        gaps.append(_no_evidence(untrusted is not None))
    open_questions = _open_questions(inputs)
    gaps += [*open_questions, *_inapplicable_checks(checks), *_changes_out_of_reach(inputs)]

    if policy.missing_criteria:
        summary = policy.missing_criteria.summary
        missing = Check(key=CRITERIA, code=Code.CRITERIA_MISSING, status="not_run", summary=summary)
        sink.checked(missing)
        checks = [missing, *checks]
        error = error or policy.missing_criteria.error

    if policy.only_check:
        has_evidence = False  # One check supports no pass of the whole.

    return Verdict(
        outcome=decide_outcome(
            checks, error=error, has_evidence=has_evidence, has_open_questions=bool(open_questions)
        ),
        checks=checks,
        findings=findings,
        requirements=assess_requirements(inputs.plan, checks) if inputs.plan else [],
        coded_notes=list(dict.fromkeys([*policy.notes, *gaps, *notes])),
        error=error,
        tests=trusted.test_counts,
        environment=trusted.chosen_environment,
        strength=next((result.strength for result in trusted.results if result.strength), None),
    )


def _no_evidence(has_untrusted_plan: bool) -> Note:
    text = "No test and no item gave any evidence"
    if has_untrusted_plan:
        text = "No test gave any evidence"
    return Note(code=Code.NO_EVIDENCE, text=text, not_checked=True)


def _open_questions(inputs: EvaluationInput) -> list[Note]:
    """Return a note for each requirement that the plan leaves open, once its last task is due."""
    if inputs.plan is None or not inputs.is_final:
        return []
    return [
        Note(code=Code.OPEN_QUESTION, text=f"{key} is open: {question}", not_checked=True)
        for key, question in inputs.plan.open.items()
    ]


def _inapplicable_checks(checks: Sequence[Check]) -> Iterator[Note]:
    for check in checks:
        if check.status == "not_applicable":
            text = f"{check.key} did not apply: {check.summary}"
            yield Note(code=Code.CHECK_NOT_APPLICABLE, text=text, not_checked=True)


def _changes_out_of_reach(inputs: EvaluationInput) -> Iterator[Note]:
    """Yield a note for each part of the repository that the evaluated tree does not hold."""
    repository = inputs.change.repository
    if repository.prefix:
        outside = inputs.change.outside_project()
        if outside:
            text = f"Changed outside the project in {repository.prefix}: {join_truncated(outside)}"
            yield Note(code=Code.CHANGED_OUTSIDE_PROJECT, text=text, not_checked=True)
    if repository.missing_submodules:
        names = join_truncated(sorted(repository.missing_submodules))
        text = f"Submodules not checked out: {names}. Run `git submodule update --init`."
        yield Note(code=Code.SUBMODULES_MISSING, text=text, not_checked=True)
    if repository.lfs_pointers:
        names = join_truncated(repository.lfs_pointers)
        text = f"LFS files that are too large, or that need `git lfs fetch`: {names}"
        yield Note(code=Code.LFS_FILES_MISSING, text=text, not_checked=True)
    bytecode = sorted(set(inputs.change.tree.bytecode).intersection(inputs.change.paths))
    if bytecode:
        text = f"Committed bytecode: {join_truncated(bytecode)}"
        yield Note(code=Code.BYTECODE_LEFT_OUT, text=text, not_checked=True)
    edited = repository.edited_submodules()
    if edited:
        text = f"Uncommitted work inside submodules: {join_truncated(edited)}"
        yield Note(code=Code.SUBMODULES_MODIFIED, text=text, not_checked=True)


def _ignored_files_needed(inputs: EvaluationInput, findings: list[Finding]) -> Iterator[Finding]:
    """Yield a finding for each git-ignored file that a failure or the changed source mentions."""
    failures = [finding for finding in findings if finding.status == "failed"]
    if not failures or not inputs.ignored_files:
        return
    texts = [f"{failure.message} {failure.observed} {failure.detail}" for failure in failures[:50]]
    texts += [inputs.change.tree.text(path) for path in list(inputs.changed_source)[:200]]
    text = " ".join(texts)
    for path in inputs.ignored_files:
        if not _TOOL_OUTPUT.search(path) and _mentions_file(text, path):
            yield Finding(
                check=failures[0].check,
                code=Code.IGNORED_FILE_NEEDED,
                message=f"{path} is ignored by git, so it is no part of the change",
                expected="every file that the code needs is committed",
                file=path,
            )


def _mentions_file(text: str, path: str) -> bool:
    """Return whether the text names a data file, or refers to a module or a folder."""
    name = re.escape(posixpath.basename(path.rstrip("/")).removesuffix(".py"))
    if path.endswith((".py", "/")):
        pattern = rf"(['\"./]|import ){name}['\"./ \n]"
    else:
        pattern = rf"(?<![\w.]){name}\b"
    return re.search(pattern, text) is not None
