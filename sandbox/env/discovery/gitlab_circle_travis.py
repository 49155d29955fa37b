"""Follows the jobs of GitLab CI, CircleCI and Travis CI, in their plain forms."""

import itertools
import re
from dataclasses import replace
from string import Template

from proofmill.sandbox.env.discovery.traced_calls import UNKNOWN, Context, as_text
from proofmill.sandbox.env.discovery.tracer import Tracer
from proofmill.sandbox.git.parse_project_files import Table, entries, read_yaml, table, texts

_GITLAB = ".gitlab-ci.yml"
_CIRCLE = ".circleci/config.yml"
_TRAVIS = ".travis.yml"
_MAX_COMBINATIONS = 64


def _with_variables(context: Context, values: Table) -> Context:
    """Add variables. One that refers to another counts as unknown."""
    written = {name: as_text(value) for name, value in values.items()}
    return context.with_variables(
        {name: re.sub(r"\$|<<", UNKNOWN, value) for name, value in written.items()}
    )


def _image(value: object) -> str:
    return as_text(table(value).get("name") or table(value).get("image") or value)


def follow_gitlab(tracer: Tracer) -> None:
    data = tracer.parsed(_GITLAB, read_yaml)
    shared = {key: data.get(key) for key in ("image", "before_script", "services")}
    for name in data:
        job = {**shared, **table(data, "default"), **_extended(tracer, data, name)}
        if name.startswith(".") or "script" not in job:
            continue
        for values in _gitlab_matrix(job):
            context = tracer.start(_GITLAB, name, *values.values())
            for variables in (table(data, "variables"), table(job, "variables"), values):
                tracer.spend(len(variables))
                context = _with_variables(context, variables)
            may_fail = job.get("allow_failure") is True
            context.session.is_optional = may_fail or job.get("when") == "manual"
            context.session.services = tuple(_image(each) for each in entries(job["services"]))
            context.use_image(
                Template(_image(job["image"])[:200]).safe_substitute(context.variables)
            )
            script = "\n".join(texts([job["before_script"], job["script"]]))
            tracer.script(script, replace(context, may_fail=may_fail))


def _extended(tracer: Tracer, data: Table, name: str) -> Table:
    """Return a GitLab job, with what it inherits."""
    tracer.spend(5)
    job: Table = {}
    own = table(data, name)
    for layer in [*(_extended(tracer, data, parent) for parent in texts(own.get("extends"))), own]:
        variables = {**table(job, "variables"), **table(layer, "variables")}
        job = {**job, **layer, "variables": variables}
    return job


def _gitlab_matrix(job: Table) -> list[dict[str, str]]:
    found = []
    for axes in map(table, entries(table(job, "parallel").get("matrix"))[:_MAX_COMBINATIONS]):
        product = itertools.product(*(texts(values) for values in axes.values()))
        for values in itertools.islice(product, _MAX_COMBINATIONS):
            found.append(dict(zip(axes, values, strict=True)))
    return found or [{}]


def follow_circle(tracer: Tracer) -> None:
    for name, job in table(tracer.parsed(_CIRCLE, read_yaml), "jobs").items():
        if "macos" in table(job):
            continue
        context = tracer.start(_CIRCLE, name)
        first, *services = entries(table(job).get("docker")) or [{}]
        context.use_image(_image(first))
        context.session.services = tuple(_image(each) for each in services)
        for owner in (first, job):
            context = _with_variables(context, table(owner, "environment"))
        for step in entries(table(job).get("steps")):
            run = table(step).get("run")
            script = as_text(table(run).get("command") or run)
            inner = _with_variables(context, table(run, "environment"))
            inner = inner.in_folder(as_text(table(run).get("working_directory")))
            shell = tracer.script(re.sub(r"<< ?[\w.-]+ ?>>", UNKNOWN, script), inner)
            context = context.with_variables(shell.kept)


def follow_travis(tracer: Tracer) -> None:
    data = tracer.parsed(_TRAVIS, read_yaml)
    shared = texts(table(data, "env").get("global"))
    rows = table(data, "env").get("jobs") or table(data, "env").get("matrix") or data.get("env")
    product = itertools.product(texts(data.get("python")), texts(rows) or [""])
    jobs = [{"python": python, "env": row} for python, row in itertools.islice(product, 256)]
    for key in ("jobs", "matrix"):
        jobs += map(table, entries(table(data, key).get("include")))
    for own in jobs or [{}]:
        job = {**data, **own}
        if "script" not in job or job.get("os") in ("osx", "windows"):
            continue
        rows = texts(own.get("env"))
        context = tracer.start(_TRAVIS, *rows)
        context.use_python(as_text(job.get("python")))
        context.session.services = tuple(texts(job.get("services")))
        phases = [job.get(key) for key in ("before_install", "install", "before_script", "script")]
        exports = [f"export {row}" for row in shared + rows]
        tracer.script("\n".join(exports + texts(phases)), context)
