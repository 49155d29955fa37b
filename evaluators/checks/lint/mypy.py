"""Keeps mypy's reading of an environment's libraries from one sandbox to the next.

Most of a cold run goes on them. A cache is saved only from a sandbox in which mypy has run once,
with no plugin, so no code of any project can have written to it.
"""

import fnmatch
import posixpath
import re
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial

from proofmill.evaluators.checks.lint.linter import ForPython, LintIssue, Scan, ScanRequest
from proofmill.evaluators.text import clip
from proofmill.sandbox import cache
from proofmill.sandbox.exec.protocol import CommandResult
from proofmill.sandbox.git.toml_and_ini import Table, read_ini, read_toml, table
from proofmill.sandbox.git.tree import Tree, folders_of, is_safe_path

CACHE = "mypy"
_SIZE_LIMIT = 512 * 2**20


@contextmanager
def seeded_cache(request: ScanRequest, configuration: tuple[str, Table] | None) -> Iterator[None]:
    sandbox, own = request.sandbox, request.sandbox.layout.own
    values = configuration[1] if configuration else {}
    key = cache.key_of(request.environment, str(values), list(request.args))
    is_first = sandbox.run(["mkdir", f"{own}/{CACHE}"], timeout=60).ok
    seed = cache.recall_bytes("mypy", key) if is_first else None
    if seed:
        sandbox.run(["tar", "-xC", own], timeout=300, stdin=seed)
    yield
    if is_first and not seed and not values.get("plugins"):
        packed = sandbox.run(["tar", "-cf", f"{own}/seed", "-C", own, CACHE], timeout=300)
        if packed.ok and (seed := sandbox.read(f"{own}/seed", _SIZE_LIMIT)):
            cache.remember_bytes("mypy", key, seed)


# mypy, on as much of the project as it can take in one run.

_FILES = ("mypy.ini", ".mypy.ini", "pyproject.toml", "setup.cfg")
_DEFAULTS = ("--ignore-missing-imports", "--disable-error-code=var-annotated")
# Text, since the versions that projects pin may have no JSON.
_FORMAT = (
    "--no-pretty",
    "--no-color-output",
    "--error-summary",
    "--show-error-codes",
    "--hide-error-context",
    "--soft-error-limit=-1",
)
_ERROR = re.compile(
    r"^(.+?\.pyi?)(?::(\d+))?(?::\d+)*: error: (.*?)(?:  \[([\w-]+)\])?$", re.MULTILINE
)
_FINISHED = re.compile(r"^(Success: no issues|Found \d+ errors? .*\(checked \d+)", re.MULTILINE)
_NO_TYPE_CHECK = re.compile(r"(?m)^[ \t]*@(\w+\.)?no_type_check\b.*")
_TARGET_GONE = re.compile(r"(?i)can(no|')t (read file|find package|find module ')")
_ASKS_FOR_ANNOTATIONS = ("no-untyped-def", "no-untyped-call", "var-annotated", "type-arg")
_TRIES = 40


def _configuration(tree: Tree) -> tuple[str, Table] | None:
    for path in _FILES:
        if path == "pyproject.toml":
            values = table(read_toml(tree, path), "tool", "mypy")
        else:
            sections = {k: v for k, v in read_ini(tree, path).items() if k.startswith("mypy")}
            values = sections and {**sections, **sections.get("mypy", {})}
        if values:
            return path, values
    return None


def _names_its_files(tree: Tree) -> bool:
    found = _configuration(tree)
    return bool(found and found[1].keys() & {"files", "packages", "modules"})


def _missing_target(request: ScanRequest) -> list[LintIssue]:
    """A fault of the tree's own settings; but not if it is only being judged by another's."""
    found = _configuration(request.tree)
    if found is None or found != _configuration(request.as_written):
        return []
    message = "mypy's settings name a file, folder or module that does not exist"
    return [LintIssue(file=found[0], line=1, code="settings", message=message)]


def _listed(tree: Tree, key: str) -> list[str]:
    found = _configuration(tree)
    value = found[1].get(key, []) if found else []
    words = map(str, value) if isinstance(value, list) else re.split(r"[,:]", str(value))
    return [word.strip().replace("$MYPY_CONFIG_FILE_DIR", ".") for word in words if word.strip()]


def _moved_targets(request: ScanRequest) -> list[str]:
    """For when the judging settings name what is gone: the rest, and what the change names."""
    own = request.as_written
    modules = [f"--{k}={name}" for k in ("package", "module") for name in _listed(own, f"{k}s")]
    if modules:
        return modules
    places = {*own, *own.folders, "."} - {""}
    globs = [*_listed(request.tree, "files"), *(_listed(own, "files") or ["."])]
    patterns = [posixpath.normpath(glob).replace("**/", "*") for glob in globs]
    found = {place for pattern in patterns for place in fnmatch.filter(places, pattern)}
    return ["."] if "." in found else sorted(p for p in found if found.isdisjoint(folders_of(p)))


def _issues(done: CommandResult, root: str) -> Iterator[LintIssue]:
    for file, line, message, code in _ERROR.findall(done.output):
        path = file.removeprefix(f"{root}/").removeprefix("./")
        yield LintIssue(file=path, line=int(line or 0), code=code or "error", message=message)


def _top(path: str) -> str:
    return path.partition("/")[0]


class Mypy(ForPython):
    name = command = "mypy"
    suppression = re.compile(r"#\s*(type:\s*ignore|mypy:)")

    def settings(self, tree: Tree) -> dict[str, object]:
        found = _configuration(tree)
        if found is None:
            return {}
        # A plugin is code that mypy runs, so it too must be the base's.
        plugins = re.findall(r"(?:\./)?([\w/.-]+\.py)\b", str(found[1].get("plugins", "")))
        return {found[0]: found[1]} | {path: tree.get(path) for path in plugins if path in tree}

    def scan(self, request: ScanRequest) -> Scan:
        with seeded_cache(request, _configuration(request.tree)):
            return self._scan(request)

    def _scan(self, request: ScanRequest) -> Scan:
        """One file that mypy cannot take stops it altogether, so such files are set aside."""
        scan = Scan()
        own_version = moved = False
        for _ in range(_TRIES):
            done = self._run(request, scan.left_out, own_version, moved)
            issues = list(_issues(done, request.sandbox.layout.work))
            if done.limit is None and _FINISHED.search(done.stdout) and not done.truncated:
                scan.issues += [issue for issue in issues if issue.file in request.tree]
                return scan
            if not moved and _TARGET_GONE.search(done.output):
                moved = True
                scan.issues += _missing_target(request)
                continue
            obstacles = [issue for issue in issues if issue.file in request.tree]
            if issues and not obstacles and not own_version:
                own_version = True  # A dependency uses syntax newer than `python_version`.
                continue
            places = {self._place_to_leave_out(issue, request) for issue in obstacles}
            scan.issues += [i for i in obstacles if i.line and i not in scan.issues]
            if done.limit or places <= set(scan.left_out):
                break
            scan.left_out += sorted(places - set(scan.left_out))
        scan.failure = f"mypy {done.ending}: {clip(done.output, 600)}"
        return scan

    def _place_to_leave_out(self, obstacle: LintIssue, request: ScanRequest) -> str:
        if obstacle.line:
            return obstacle.file
        twin = re.search(r'also at "(?:\./)?(.+?)"', obstacle.message)
        files = [obstacle.file, *(twin.groups() if twin else ())]
        auxiliary = [file for file in files if request.is_auxiliary(file)]
        # Tests are worth more than other auxiliary folders, such as docs and examples.
        auxiliary.sort(key=lambda file: "test" in _top(file))
        if not auxiliary:
            return obstacle.file
        # The widest folder that holds no source. In a workspace, that is not one at the top.
        inwards = reversed(list(folders_of(auxiliary[0])))
        return next((f for f in inwards if request.is_auxiliary(f"{f}/_.py")), auxiliary[0])

    def _run(
        self, request: ScanRequest, left_out: list[str], own_version: bool, moved: bool
    ) -> CommandResult:
        layout, found = request.sandbox.layout, _configuration(request.tree)
        python = f"{layout.env}/venv/bin/python"
        argv = [python, "-I", "-m", "mypy", f"--config-file={found[0] if found else ''}", *_FORMAT]
        argv += [f"--cache-dir={layout.own}/{CACHE}", f"--python-executable={python}"]
        argv += () if found else _DEFAULTS
        argv += [f"--exclude=(^|^\\./){re.escape(path)}(/|$)" for path in left_out]
        if own_version:
            ask = "import sys; print(*sys.version_info[:2], sep='.', end='')"
            argv += [
                "--python-version",
                request.sandbox.run([python, "-c", ask], timeout=60).stdout,
            ]
        chosen = any(arg in ("-p", "-m") or arg in _folders(request.tree) for arg in request.args)
        argv += request.args
        variables = {}
        if moved and not chosen:
            argv += _moved_targets(request)
            variables["MYPYPATH"] = ":".join(_listed(request.as_written, "mypy_path"))
        elif not chosen and not _names_its_files(request.tree):
            argv.append(".")
        run = partial(
            request.sandbox.run, timeout=request.seconds, variables=variables, output_limit=2**25
        )
        done = run(argv)
        # The cache repeats a moved module's errors under its old path, where they would be lost.
        files = {issue.file for issue in _issues(done, layout.work)}
        if any(is_safe_path(file) and file not in request.tree for file in files):
            done = run([*argv, "--cache-dir=/dev/null"])
        return done

    def other_suppressions(self, base: Tree, tree: Tree) -> dict[str, str | None]:
        undone: dict[str, str | None] = {}
        for path in base.differences(tree):
            if path.endswith(".pyi") and path not in base and path[:-1] in tree:
                undone[path] = None  # mypy reads a stub in place of its module.
            elif path.endswith(".py"):
                plain, number = _NO_TYPE_CHECK.subn("", tree.text(path))
                if number > len(_NO_TYPE_CHECK.findall(base.text(path))):
                    undone[path] = plain
        return undone

    def excuses(self, issue: LintIssue, old: Scan, request: ScanRequest) -> bool:
        if issue.code == "import-untyped":
            return True
        if issue.code in ("import-not-found", "import"):
            return any(known.message == issue.message for known in old.issues)
        if not request.is_auxiliary(issue.file) or _names_its_files(request.tree):
            return False
        # Few projects type-check their tests or examples. What the base lets stand there tells.
        folder = _top(issue.file)
        usual = {known.code for known in old.issues if _top(known.file) == folder}
        if issue.code in _ASKS_FOR_ANNOTATIONS:
            return not usual.isdisjoint(_ASKS_FOR_ANNOTATIONS)
        is_untyped = "->" not in request.as_written.text(issue.file)
        is_usual = issue.code in usual and "test" in folder
        return is_usual or (is_untyped and _configuration(request.tree) is None)


def _folders(tree: Tree) -> set[str]:
    return {name for path in tree for name in (path, _top(path), f"{_top(path)}/")}
