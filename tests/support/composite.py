"""Runs a composite action's own steps. Those that use another action are noted and skipped."""

import os
import re
import subprocess
from pathlib import Path

from ruamel.yaml import YAML

ROOT = Path(__file__).parents[2]
ACTION = YAML(typ="safe").load(ROOT / "action.yml")
_EXPRESSION = re.compile(r"\$\{\{\s*([\w.-]+)\s*\}\}")


class StepFailed(Exception):
    """Raised, with the action's own words, by a function that stands in for an action."""


class ActionRun:
    def __init__(self, job, temp, inputs, provided, env):
        """`provided` maps the id of a step that uses an action to a function in its place."""
        self.used, self.log, self.code = {}, "", 0
        self.context = {
            "runner.temp": str(temp),
            "runner.arch": "X64",
            "runner.environment": env.get("RUNNER_ENVIRONMENT", "self-hosted"),
            "github.token": job.env["GITHUB_TOKEN"],
            "github.sha": job.env["GITHUB_SHA"],
            "github.event_name": job.env["GITHUB_EVENT_NAME"],
        }
        for name, described in ACTION["inputs"].items():
            self.context[f"inputs.{name}"] = inputs.get(name, self._filled(described["default"]))
        self._env = os.environ | job.env | env
        self._env |= {"RUNNER_TEMP": str(temp), "GITHUB_ACTION_PATH": str(ROOT)}
        # A runner sets the token only where a step asks for it.
        del self._env["GITHUB_TOKEN"]
        for step in ACTION["runs"]["steps"]:
            if self.code or not self._holds(step.get("if")):
                continue
            if "uses" in step:
                outputs = self._use(step, provided.get(step["id"], lambda _: {}))
            else:
                outputs = self._run(step, job)
            self.context[f"steps.{step['id']}.outcome"] = "failure" if self.code else "success"
            if step.get("continue-on-error"):
                self.code = 0
            self.context |= {f"steps.{step['id']}.outputs.{k}": v for k, v in outputs.items()}
        self.outputs = {name: self._filled(o["value"]) for name, o in ACTION["outputs"].items()}

    def _filled(self, text):
        return _EXPRESSION.sub(lambda found: self.context.get(found[1], ""), str(text))

    def _all_filled(self, table):
        return {name: self._filled(value) for name, value in table.items()}

    def _holds(self, condition):
        def compare(term):
            name, operator, value = re.fullmatch(r"\s*([\w.-]+) ([!=]=) '(.*)'\s*", term).groups()
            return (self.context.get(name, "") == value) == (operator == "==")

        choices = condition.split("||") if condition else []
        return not choices or any(all(map(compare, c.split("&&"))) for c in choices)

    def _use(self, step, stand_in):
        given = self.used[step["id"]] = self._all_filled(step["with"])
        try:
            return stand_in(given) or {}
        except StepFailed as error:
            self.log += f"::error::{error}\n"
            self.code = 1
            return {}

    def _run(self, step, job):
        file = job.workspace.parent / f"{step['id']}.outputs"
        file.write_text("")
        done = subprocess.run(
            ["bash", "--noprofile", "--norc", "-eo", "pipefail", "-c", step["run"]],
            cwd=job.workspace,
            env=self._env | self._all_filled(step.get("env", {})) | {"GITHUB_OUTPUT": str(file)},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=900,
        )
        print(done.stdout, done.stderr)
        self.log += done.stdout + done.stderr
        self.code = done.returncode
        return dict(line.split("=", 1) for line in file.read_text().splitlines())
