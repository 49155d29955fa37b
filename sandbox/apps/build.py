"""`build`: runs offline, in the work folder of each commit."""

import re

from proofmill.sandbox.apps.needs import BUILD_SECONDS, Fault, Needs, readable
from proofmill.sandbox.protocol import Sandbox
from proofmill.sandbox.tree import FILE, Tree

# A build may renew a committed bundle. It may not rewrite what the tests are made of.
_JUDGED_AS_COMMITTED = re.compile(r"\.(py|toml|ini|cfg)$|(^|/)(tests?|testing|fixtures)/")
_SWAYS_THE_TESTS = re.compile(
    r"(^|/)(conftest\.pyc?|(site|user)customize\.pyc?|\.?pytest\.(ini|toml)|pyproject\.toml|tox\.ini"
    r"|setup\.cfg|[^/]*\.pth|[^/]*\.(dist|egg)-info/entry_points\.txt|tests?/(.*/)?[^/]*\.pyc?)$"
)
_LIST = "find . -name node_modules -prune -o -name .git -prune -o ! -type d -print0"


def exam_files(sandbox: Sandbox, tree: Tree) -> set[str]:
    """Files that pytest or Python would load unasked, and that the commit does not hold."""
    listed = sandbox.run(["sh", "-c", _LIST], timeout=BUILD_SECONDS, output_limit=2**27).stdout
    paths = (path.removeprefix("./") for path in listed.split("\0"))
    return {path for path in paths if path not in tree and _SWAYS_THE_TESTS.search(path)}


def remove_exam_files(sandbox: Sandbox, tree: Tree, spared: set[str]) -> None:
    """A script in package.json must not be a way to add fixtures to the base's tests."""
    if added := exam_files(sandbox, tree) - spared:
        names = "\0".join(sorted(added)).encode()
        sandbox.run(["xargs", "-0", "rm", "-f", "--"], timeout=BUILD_SECONDS, stdin=names)


def run_build(sandbox: Sandbox, tree: Tree, needs: Needs) -> Fault | None:
    if needs.build is None:
        return None
    installed = exam_files(sandbox, tree)
    sandbox.mark()
    seconds = needs.timeout or BUILD_SECONDS
    done = sandbox.run(["sh", "-c", needs.build], timeout=seconds, merge_output=True)
    for path in filter(_JUDGED_AS_COMMITTED.search, sandbox.altered()):
        if (entry := tree.get(path)) and (data := tree.read(path)) is not None:
            sandbox.write(path, data)
            if entry.mode != FILE:
                sandbox.run(["chmod", "+x", f"./{path}"], timeout=seconds)
    remove_exam_files(sandbox, tree, installed)
    if done.ok:
        return None
    log = readable(done.stdout).replace(f"{sandbox.layout.work}/", "")
    return Fault("build", "The build", done.ending, needs.build, log)
