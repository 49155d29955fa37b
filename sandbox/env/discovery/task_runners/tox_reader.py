"""Asks tox about a project's settings, in a sandbox that is opened only if the cache cannot say."""

import logging
import posixpath
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack
from typing import Any

from proofmill.sandbox import cache
from proofmill.sandbox.env.discovery.calls import ROOT, UNKNOWN
from proofmill.sandbox.exec.client import inside_source
from proofmill.sandbox.exec.protocol import NoAnswer, Sandbox, SandboxError
from proofmill.sandbox.git.tree import Tree

logger = logging.getLogger(__name__)

OpenTools = Callable[[set[str]], AbstractContextManager[Sandbox]]
"""Opens an offline sandbox whose `python` has these packages."""

TOX = "tox>=4.64,<4.72"
_INSIDE_PACKAGE = "proofmill.sandbox.env.discovery.inside"
_SECONDS = 120  # For all the questions about one tree.


class ToxReader:
    """Answers for one tree. It has to be closed."""

    def __init__(self, tree: Tree, open_tools: OpenTools) -> None:
        self._tree = tree
        self._open_tools = open_tools
        self._script = inside_source(_INSIDE_PACKAGE, "tox_config")
        self._stack = ExitStack()
        self._job: tuple[Sandbox, int] | None = None
        self._deadline = 0.0
        self._files: dict[str, Tree] = {}
        self._answers: dict[str, dict[str, Any]] = {}

    def ask(
        self, config: str, name: str | None, posargs: Sequence[str], variables: Mapping[str, str]
    ) -> dict[str, Any]:
        """Return an environment's settings, or the names of all. Empty if tox refuses them."""
        text = self._tree.text(config)
        question = {
            "config": f"./{config}",
            "name": name,
            "posargs": list(posargs),
            "variables": {key: value for key, value in variables.items() if key and key in text},
            "root": ROOT,
            "unknown": UNKNOWN,
        }
        files = self._files_for(config)
        key = cache.key_of(TOX, self._script, files.digest(), question)
        if key not in self._answers:
            answer = cache.load_json("tox", key)
            if answer is None:
                answer = self._ask_tox(config, files, question)
                cache.store_json("tox", key, answer)
            if "error" in answer:
                logger.debug("tox cannot read %s: %s", config, answer["error"])
                answer = {}
            self._answers[key] = answer
        return self._answers[key]

    def _files_for(self, config: str) -> Tree:
        """Return the settings, with the files of variables that they may name. No code is there."""
        if config not in self._files:
            text = self._tree.text(config)
            paths = [path for path in self._tree if "file" in text and _holds_variables(path)]
            self._files[config] = Tree().overlay(
                {path: self._tree.text(path) for path in [config, *paths[:20]]}
            )
        return self._files[config]

    def _ask_tox(self, config: str, files: Tree, question: dict[str, Any]) -> Any:
        """Return tox's answer. Going on without one would make a verdict depend on luck."""
        if self._job is None:
            sandbox = self._stack.enter_context(self._open_tools({TOX}))
            script = f"{sandbox.layout.own}/tox_config.py"
            sandbox.write(script, self._script.encode())
            self._job = sandbox, sandbox.start(["python", "-I", "-X", "utf8", script])
            self._deadline = time.monotonic() + _SECONDS
        sandbox, job = self._job
        sandbox.load(files)
        try:
            return sandbox.ask(job, question, max(self._deadline - time.monotonic(), 0.001))
        except NoAnswer as error:
            raise SandboxError(f"tox was asked to read {config}, and gave {error}.") from None

    def close(self) -> None:
        self._stack.close()


def _holds_variables(path: str) -> bool:
    return path.endswith(".env") or posixpath.basename(path).startswith(".env")
