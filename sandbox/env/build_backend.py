"""Asks a project's build back end, in a sandbox, for the metadata that only it knows."""

import json
import logging
from dataclasses import asdict, dataclass
from typing import Any

from proofmill.sandbox.env.build_cache import BuildCache
from proofmill.sandbox.env.layers import Layers
from proofmill.sandbox.env.node_and_rust import cargo_variables
from proofmill.sandbox.env.python.declared_deps import (
    ProjectMetadata,
    parse_requirement,
    with_built_metadata,
)
from proofmill.sandbox.env.python.indexes import read_indexes
from proofmill.sandbox.env.python.install_plan import InstallPlan
from proofmill.sandbox.env.python.installer import refuse_new_variables
from proofmill.sandbox.exec.client import INSIDE_PACKAGE, inside_source
from proofmill.sandbox.exec.protocol import Layout, SandboxOptions
from proofmill.sandbox.git.tree import Tree

logger = logging.getLogger(__name__)

_METADATA_SECONDS = 300
# Each tells one build tool the version, in place of git.
VERSION_VARIABLES = (
    "SETUPTOOLS_SCM_PRETEND_VERSION",
    "VCS_VERSIONING_PRETEND_VERSION",
    "PDM_BUILD_SCM_VERSION",
    "POETRY_DYNAMIC_VERSIONING_BYPASS",
    "UV_DYNAMIC_VERSIONING_BYPASS",
    "PBR_VERSION",
)


def build_variables(layout: Layout, version: str) -> dict[str, str]:
    """Return the variables under which the project's build back end runs."""
    folders = [f"{layout.env}/{name}/bin" for name in ("build", "venv", "rust")]
    return {
        "PYTHONPATH": f"{layout.env}/build",
        "PATH": ":".join([*folders, layout.system_path]),
        **cargo_variables(layout),
        **dict.fromkeys(VERSION_VARIABLES, version),
    }


@dataclass(frozen=True)
class BuildBackend:
    """The build back end of one tree."""

    layers: Layers
    tree: Tree
    declared: ProjectMetadata
    version: str
    base_plan: InstallPlan | None
    """The base's, whose indexes and variables bound those of the build's requirements."""

    def metadata(self, python: str, date: str | None) -> ProjectMetadata:
        """Return what the tree declares, with what the back end adds, if that can answer."""
        tools = InstallPlan(
            python,
            build=set(self.declared.build),
            exclude_newer=date,
            indexes=read_indexes(self.tree, (), ()),
        )
        inputs = [python, date, self.version, sorted(tools.build), asdict(tools.indexes)]
        identity = self.layers.backend.identity()
        known = BuildCache(self.tree, "metadata", identity, self._build_system, inputs)
        answer = json.loads(known.find() or b"{}")
        if not answer:
            answer, opened = self._ask(tools)
            if "metadata" not in answer and answer.get("build"):
                tools.build.update(filter(parse_requirement, answer["build"]))
                answer, also_opened = self._ask(tools)
                opened |= also_opened
            if "metadata" not in answer:
                logger.debug("The build back end gave no metadata")
                return self.declared
            known.store(opened, json.dumps(answer).encode())
        return with_built_metadata(self.declared, answer["metadata"], answer["build"])

    @property
    def _build_system(self) -> str:
        return json.dumps(self.declared.build_system, default=str)

    def _ask(self, tools: InstallPlan) -> tuple[dict[str, Any], set[str]]:
        """Return as much as it tells, offline, and the files that it may have read.

        That is "build", its requirements, and "metadata".
        """
        if self.base_plan:
            refuse_new_variables(tools, self.base_plan)
            tools.indexes = tools.indexes.without_new_names(self.base_plan.indexes)
        key = self.layers.python_layer(tools).key
        backend = self.layers.backend
        sandbox = backend.open(SandboxOptions(environment=key), self.tree)
        try:
            script = f"{sandbox.layout.own}/build_metadata.py"
            answer_file = f"{sandbox.layout.own}/answer.json"
            sandbox.write(script, inside_source(INSIDE_PACKAGE, "build_metadata").encode())
            argv = ["python", script, self._build_system, answer_file]
            variables = build_variables(sandbox.layout, self.version)
            sandbox.watch_files()
            sandbox.run(argv, timeout=_METADATA_SECONDS, variables=variables)
            use = sandbox.file_use()
            answer = sandbox.read(answer_file)
        finally:
            backend.discard(sandbox)
        # The sandbox has no `.git`, though a build may make one.
        opened = set(self.tree).intersection(use.opened if use else self.tree)
        try:
            return dict(json.loads(answer or b"{}")), opened
        except (ValueError, TypeError):
            return {}, opened
