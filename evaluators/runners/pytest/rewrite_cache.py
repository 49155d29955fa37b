"""Cache the code that pytest's assertion rewriting makes of test files and installed plugins.

It is made in the background, in a sandbox where no code of the project runs, and is never taken
from a test run. `inside/rewrite_assertions.py` makes it, and decides whether a test process
may use it.
"""

import json
import logging
import posixpath
from contextlib import closing

from filelock import Timeout
from pydantic import BaseModel, ValidationError

from proofmill.evaluators.runners.protocol import RunOptions
from proofmill.evaluators.runners.results import file_of
from proofmill.sandbox import cache
from proofmill.sandbox.backends.unconfined import UnconfinedBackend
from proofmill.sandbox.env.environments import Environment
from proofmill.sandbox.exec.client import inside_source
from proofmill.sandbox.exec.protocol import (
    CONFINED_ROOT,
    Backend,
    Sandbox,
    SandboxError,
    SandboxOptions,
)
from proofmill.sandbox.git.tree import LINK, Entry, Tree, is_within

logger = logging.getLogger(__name__)

_CACHE_KIND = "rewritten"
_CACHE_FORMAT = 1
_WORK = f"{CONFINED_ROOT}/work/"
# Less test code than this is rewritten sooner than a sandbox starts.
_LEAST_SOURCE_BYTES = 8 * 2**10
_MOST_SOURCE_BYTES = 4 * 2**20  # In one evaluation.
_MOST_CACHED_BYTES = 8 * 2**20  # For one project and environment. Each test process is sent it.
# The work is stored in steps, since it ends when the command does.
_STEP_SECONDS = 2
_TIME_LIMIT = 60


class _File(BaseModel):
    blob: str
    """The id of its content, or "" for a file of the environment."""
    code: dict[str, str]
    """The code under its key. Empty if the file is left to pytest."""


class _Cached(BaseModel):
    files: dict[str, _File] = {}
    """By their paths in the sandbox."""
    is_complete: bool = True
    """False if the work was cut short."""

    def has(self, path: str, entry: Entry) -> bool:
        file = self.files.get(_WORK + path)
        return file is not None and file.blob == entry.sha

    def is_full(self) -> bool:
        size = sum(len(code) for file in self.files.values() for code in file.code.values())
        return size >= _MOST_CACHED_BYTES

    def of_tree(self, tree: Tree) -> dict[str, _File]:
        """Return the environment's files, and those that the tree holds unchanged."""
        files = {}
        for path, file in self.files.items():
            entry = tree.get(path.removeprefix(_WORK))
            if not file.blob or (entry and entry.sha == file.blob):
                files[path] = file
        return files


class _Answer(BaseModel):
    entries: dict[str, dict[str, str]]
    is_complete: bool


def rewritten_code(environment: Environment, tree: Tree, options: RunOptions) -> dict[str, str]:
    """Return the entries for a test process. They tell of no file that its sandbox lacks."""
    if not _can_cache(environment):
        return {}
    entries = {}
    for path, file in _load(environment).of_tree(tree).items():
        if not file.blob or _is_of_use(path.removeprefix(_WORK), options):
            entries.update(file.code)
    return entries


def _can_cache(environment: Environment) -> bool:
    """Return False if the project is pytest itself, or an image may hold the project's code."""
    return environment.python_layer is not None and "pytest" in environment.installed.versions


def _is_of_use(path: str, options: RunOptions) -> bool:
    if path in options.changed_lines:
        return False  # It may be compiled with line markers.
    if options.places is None or posixpath.basename(path) == "conftest.py":
        return True
    return any(is_within(path, file_of(place).rstrip("/")) for place in options.places)


def rewrite_in_background(backend: Backend, environment: Environment, tree: Tree) -> None:
    """Start to cache a tree of test files, and the plugins, unless too little is missing."""
    if not _can_cache(environment):
        return
    if backend.name == UnconfinedBackend.name:
        return  # Code holds its file's path, which differs in each of those sandboxes.
    cached = _load(environment)
    cached.files = cached.of_tree(tree)
    if cached.is_full():
        return
    missing = {}
    size = 0
    for path, entry in tree.items():
        if entry.mode == LINK or cached.has(path, entry):
            continue
        source = entry.fetch()  # Now, since the repository may be closed before the work ends.
        missing[path] = Entry.of(source)
        size += len(source)
        if size > _MOST_SOURCE_BYTES:
            break
    if size >= _LEAST_SOURCE_BYTES or not cached.is_complete:
        backend.in_background(lambda: _rewrite(backend, environment, Tree(missing), cached))


def _rewrite(backend: Backend, environment: Environment, files: Tree, cached: _Cached) -> None:
    """Add the files and the plugins to the cache, unless that is being done already."""
    key = _cache_key(environment)
    options = SandboxOptions(environment=environment.key_before_setup or environment.key)
    try:
        with (
            cache.lock(key).acquire(blocking=False),
            closing(backend.open_extra(options, files)) as sandbox,
        ):
            cached.is_complete = False
            while not cached.is_complete and not cached.is_full():
                _rewrite_some(sandbox, files, cached)
                cache.store_bytes(_CACHE_KIND, key, cached.model_dump_json().encode())
    except (Timeout, SandboxError, OSError) as error:
        logger.debug("Stopped rewriting assertions: %s", error)


def _rewrite_some(sandbox: Sandbox, files: Tree, cached: _Cached) -> None:
    """Take one step. If it fails, the files are left to pytest, and are not tried again."""
    blobs = {_WORK + path: entry.sha for path, entry in files.items()}
    script = f"{sandbox.layout.own}/rewrite_assertions.py"
    answer_file = f"{sandbox.layout.own}/answer.json"
    request = {
        "paths": list(blobs),
        "done": list(cached.files),
        "seconds": _STEP_SECONDS,
        "answer": answer_file,
    }
    sandbox.write(script, _script().encode())
    result = sandbox.run(
        [sandbox.layout.venv_python, script],
        timeout=_TIME_LIMIT,
        stdin=json.dumps(request).encode(),
        variables={"PYTHONHASHSEED": "0"},
    )
    text = sandbox.read(answer_file)
    if result.ok and text:
        answer = _Answer.model_validate_json(text)
    else:
        logger.debug("Rewriting assertions %s", result.ending)
        untried = blobs.keys() - cached.files.keys()
        answer = _Answer(entries={path: {} for path in untried}, is_complete=True)
    for path, code in answer.entries.items():
        cached.files[path] = _File(blob=blobs.get(path, ""), code=code)
    cached.is_complete = answer.is_complete


def _script() -> str:
    return inside_source("proofmill.evaluators.runners.pytest.inside", "rewrite_assertions")


def _cache_key(environment: Environment) -> str:
    key = environment.key_before_setup or environment.key
    return cache.key_of(_CACHE_FORMAT, _script(), key, environment.name)


def _load(environment: Environment) -> _Cached:
    data = cache.load_bytes(_CACHE_KIND, _cache_key(environment))
    try:
        return _Cached.model_validate_json(data or b"{}")
    except ValidationError:
        return _Cached()
