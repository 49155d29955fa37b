"""Follows the Linux jobs of GitHub workflows, through their matrices, steps and actions."""

import itertools
import posixpath
import re
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

from proofmill.sandbox.env.discovery.github_expressions import PartlyKnown, fill, is_false
from proofmill.sandbox.env.discovery.model import FROM_DEFAULT
from proofmill.sandbox.env.discovery.traced_calls import (
    ROOT,
    SHARED_WORKFLOW,
    UNKNOWN,
    Context,
    TooComplex,
    as_text,
)
from proofmill.sandbox.env.discovery.tracer import Tracer
from proofmill.sandbox.git.parse_project_files import Table, entries, read_yaml, table, texts

_WORKFLOW = re.compile(r"\.github/workflows/[^/]+\.ya?ml")
_EVENTS = ("pull_request", "pull_request_target", "merge_group", "push")
_OTHER_SYSTEM = re.compile(r"(?i)windows|macos")
_PYTHON_INPUTS = ("python-version", "python_version", "python")
_MAX_DEPTH = 5
# Actions that only run a command: the command, and the input that is added to it. Any action with
# an input named `run`, as those for xvfb have, is taken to run that.
_COMMAND_ACTIONS = {
    "pre-commit/action": ("pre-commit run", "extra_args"),
    "j178/prek-action": ("pre-commit run", "extra-args"),
    "nick-fields/retry": ("", "command"),
    "nick-invision/retry": ("", "command"),
    "paambaati/codeclimate-action": ("", "coverageCommand"),
}
_RUFF_ACTIONS = ("astral-sh/ruff-action", "chartboost/ruff-action")

_MAX_COMBINATIONS = 256  # GitHub's own limit.
_MAX_AXES = 20
_PYTHON_KEYS = ("python", "python-version", "python_version", "py")


def follow_workflows(tracer: Tracer) -> None:
    """Follow each workflow. One that does not run on every change is optional."""
    paths = [path for path in tracer.tree if _WORKFLOW.fullmatch(path)]
    # Of two jobs that are equally good, the first is taken.
    for path in sorted(paths, key=lambda path: (not re.search("test|ci|main", path), path)):
        triggers = tracer.parsed(path, read_yaml).get("on")
        if not isinstance(triggers, dict):
            triggers = dict.fromkeys(texts(triggers))
        if set(table(triggers, "push")) == {"tags"}:
            triggers = {name: value for name, value in triggers.items() if name != "push"}
        event = next((event for event in _EVENTS if event in triggers), UNKNOWN)
        _Workflow(tracer, path, event, {}).follow(())


class _Workflow:
    def __init__(self, tracer: Tracer, path: str, event: str, inputs: Table) -> None:
        self._tracer = tracer
        self._path = path
        self._event = event
        self._data = tracer.parsed(path, read_yaml)
        declared = table(self._data, "on", "workflow_call", "inputs")
        self._contexts: dict[str, Any] = {
            "github": PartlyKnown(event_name=event, workspace=ROOT),
            "runner": PartlyKnown(os="Linux", arch="X64"),
            "inputs": {**_defaults(declared), **inputs},
        }

    def follow(self, callers: tuple[str, ...]) -> None:
        """Follow each job. `callers` are the labels of the jobs that use this workflow."""
        for name, job in table(self._data, "jobs").items():
            matrix = table(job, "strategy").get("matrix")
            for key in ("include", "exclude"):
                self._tracer.spend(len(entries(table(matrix).get(key))) * 10)
            for combination in _combinations(matrix, self._contexts):
                self._tracer.spend(5 + _size(self._data) + _size(table(job)) + len(combination))
                self._job(name, table(job), combination, callers)

    def _job(self, name: str, job: Table, matrix: Table, callers: tuple[str, ...]) -> None:
        is_python_assumed = _assume_python(matrix, self._tracer.python)
        contexts = {**self._contexts, "matrix": matrix}
        machines = " ".join(as_text(fill(each, contexts)) for each in texts(job.get("runs-on")))
        if _OTHER_SYSTEM.search(machines) or is_false(job.get("if"), contexts):
            return
        labels = (*callers, name, *_matrix_labels(matrix))
        called = as_text(job.get("uses")).removeprefix("./")
        if _WORKFLOW.fullmatch(called):
            if len(labels) > 100:
                raise TooComplex
            inputs = {key: fill(value, contexts) for key, value in table(job, "with").items()}
            _Workflow(self._tracer, called, self._event, inputs).follow(labels)
            return

        file_name = posixpath.basename(self._path).partition(".")[0]
        context = self._tracer.start(self._path, f"{file_name}.yml", *labels)
        session = context.session
        may_fail = fill(job.get("continue-on-error"), contexts) is True
        session.is_optional = may_fail or self._event == UNKNOWN
        session.services = tuple(table(job, "services"))
        if re.search(r"(?i)test|tox|nox|python|\bci\b", f"{name} {called}") and called:
            self._tracer.note(SHARED_WORKFLOW, (), context)
        if is_python_assumed:
            session.python_source = FROM_DEFAULT
        container = table(job, "container").get("image") or job.get("container")
        context.use_image(as_text(fill(container, contexts)))
        for level in (self._data, job):
            context = _with_env(self._tracer, level, contexts, context)
            folder = table(level, "defaults", "run").get("working-directory")
            if folder:
                context = replace(context, folder="").in_folder(as_text(fill(folder, contexts)))
        context.use_python(context.variables.get("UV_PYTHON", ""))
        _Steps(self._tracer, contexts).follow(job, replace(context, may_fail=may_fail))


class _Steps:
    """Follows the steps of one job, or of one composite action."""

    def __init__(self, tracer: Tracer, contexts: dict[str, Any]) -> None:
        self._tracer = tracer
        self._contexts = contexts
        self._kept: dict[str, str] = {}
        self._steps = PartlyKnown()

    def follow(self, owner: Table, context: Context) -> dict[str, str]:
        """Follow the steps in `owner`, and return the variables that they pass on."""
        for step in map(table, entries(owner.get("steps"))):
            self._tracer.spend(_size(step) + (len(context.variables) + len(self._kept)) // 10)
            self._step(step, context.with_variables(self._kept))
        return self._kept

    def _step(self, step: Table, context: Context) -> None:
        contexts = {**self._contexts, "steps": self._steps}
        context = _with_env(self._tracer, step, contexts, context)
        contexts = {**contexts, "env": dict(context.variables)}
        if is_false(step.get("if"), contexts):
            return
        if fill(step.get("continue-on-error"), contexts) is True:
            context = replace(context, may_fail=True)
        if "uses" in step:
            inputs = _filled(self._tracer, table(step, "with"), contexts)
            self._action(as_text(step["uses"]), inputs, replace(context, folder=""))
        elif not re.match("python|pwsh|powershell|cmd", as_text(step.get("shell"))):
            if "working-directory" in step:
                folder = as_text(fill(step["working-directory"], contexts))
                context = replace(context, folder="").in_folder(folder)
            script = as_text(fill(step.get("run"), contexts))
            shell = self._tracer.script(script, context)
            self._kept.update(shell.kept)
            if "id" in step:
                self._steps[as_text(step["id"])] = PartlyKnown(outputs=PartlyKnown(shell.outputs))

    def _action(self, uses: str, inputs: dict[str, str], context: Context) -> None:
        name = uses.partition("@")[0].lower()
        if uses.startswith("./"):
            self._composite_action(context.path(uses), inputs, context)
        elif name in _COMMAND_ACTIONS or "run" in inputs:
            command, key = _COMMAND_ACTIONS.get(name, ("", "run"))
            context = context.in_folder(inputs.get("working-directory", "."))
            self._tracer.script(f"{command} {inputs.get(key, '')}", context)
        elif name in _RUFF_ACTIONS:
            line = f"ruff {inputs.get('args', 'check')} {inputs.get('src', '.')}"
            self._tracer.script(line, context)
        else:
            self._read_python(inputs, context)

    def _read_python(self, inputs: dict[str, str], context: Context) -> None:
        versions = " ".join(inputs.get(key, "") for key in _PYTHON_INPUTS).split()
        if "python-version-file" in inputs and not versions:
            path = context.path(inputs["python-version-file"])
            versions = self._tracer.text(path).split()
        # With several, a task runner chooses between them.
        if len(versions) == 1:
            context.use_python(versions[0])

    def _composite_action(self, folder: str, inputs: dict[str, str], context: Context) -> None:
        if context.depth > _MAX_DEPTH:
            return
        for name in ("action.yml", "action.yaml"):
            path = posixpath.join(folder, name)
            action = self._tracer.parsed(path, read_yaml)
            contexts = {
                **self._contexts,
                "inputs": {**_defaults(table(action, "inputs")), **inputs},
            }
            inner = replace(context, source=path, depth=context.depth + 1)
            self._kept.update(_Steps(self._tracer, contexts).follow(table(action, "runs"), inner))


def _size(owner: Table) -> int:
    """Return a measure of the work in the expressions of a workflow, job or step."""
    values = [*owner.values(), *table(owner, "env").values(), *table(owner, "with").values()]
    return sum(1 + len(value) // 100 for value in values if isinstance(value, str)) // 2


def _defaults(inputs: Table) -> Table:
    return {name: fill(table(details).get("default"), {}) for name, details in inputs.items()}


def _filled(tracer: Tracer, values: Table, contexts: dict[str, Any]) -> dict[str, str]:
    """Return variables or inputs, with their expressions worked out."""
    filled = {}
    for name, value in values.items():
        filled[name] = as_text(fill(value, contexts))
        tracer.spend(len(filled[name]) // 100)
    return filled


def _with_env(tracer: Tracer, owner: Table, contexts: dict[str, Any], context: Context) -> Context:
    contexts = {**contexts, "env": dict(context.variables)}
    return context.with_variables(_filled(tracer, table(owner, "env"), contexts))


def _matrix_labels(matrix: Table) -> Iterator[str]:
    """Yield the values of a combination, and the names of those that are switched on."""
    for name, value in matrix.items():
        if isinstance(value, dict):
            yield from _matrix_labels(value)
        elif value is True:
            yield name
        elif isinstance(value, str) and not re.search("^-|ubuntu|linux", value):
            yield value


def _combinations(matrix: object, contexts: Mapping[str, Any]) -> list[Table]:
    """Return the values of `matrix` in each run of a job."""
    matrix = fill(matrix, contexts)
    if not isinstance(matrix, dict) or len(matrix) > _MAX_AXES:
        return [PartlyKnown() if matrix else {}]
    axes = {name: fill(values, contexts) for name, values in matrix.items()}
    includes = axes.pop("include", [])
    excludes = [table(each) for each in entries(axes.pop("exclude", []))[:_MAX_COMBINATIONS]]

    originals = []
    product = itertools.product(*(entries(values) or [UNKNOWN] for values in axes.values()))
    for values in itertools.islice(product, _MAX_COMBINATIONS if axes else 0):
        combination = dict(zip(axes, values, strict=True))
        if not any(_is_part(exclude, combination) for exclude in excludes):
            originals.append(combination)

    added = []
    for include in map(table, entries(includes)[:_MAX_COMBINATIONS]):
        if len(include) > 5 * _MAX_AXES:
            return [PartlyKnown()]
        on_axes = {name: value for name, value in include.items() if name in axes}
        matching = [each for each in originals if all(each[n] == v for n, v in on_axes.items())]
        for combination in matching:
            combination.update(include)
        if not matching:
            added.append(include)
    if not originals and not added:
        return [PartlyKnown()]
    return [
        {name: fill(value, contexts) for name, value in combination.items()}
        for combination in originals + added
    ]


def _is_part(part: object, whole: object) -> bool:
    if isinstance(part, dict) and isinstance(whole, dict):
        return all(_is_part(value, whole.get(name)) for name, value in part.items())
    return part == whole


def _assume_python(combination: Table, python: str) -> bool:
    """Put in a version where another job works out the matrix's. Returns whether one does."""
    unknown_keys = [
        key for key, value in combination.items() if value == UNKNOWN and re.match("py", key)
    ]
    if isinstance(combination, PartlyKnown):
        unknown_keys = list(_PYTHON_KEYS)
    combination.update(dict.fromkeys(unknown_keys, python or UNKNOWN))
    return bool(unknown_keys)
