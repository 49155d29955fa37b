"""A sandbox that was filled ahead of time cannot be told from a new one."""

import time
from contextlib import closing

import pytest

from proofmill.sandbox.backends.registry import open_backend
from proofmill.sandbox.exec.git_folder import make_git_folder
from proofmill.sandbox.exec.pool import SandboxPool
from proofmill.sandbox.exec.protocol import SandboxOptions
from proofmill.sandbox.git.tree import Tree
from support.backends import ISOLATED, require

OLD = Tree().overlay({"a/1": "old secret", "a/3": "3", "b": "a file", "gone/x": "x", "z": "z\r\n"})
OLD = OLD.overlay({"twin/x": "x", "odd name\n\u00e9": "1"})
NEW = OLD.overlay({"a/1": "new", "a/2": "2", "a/3": "4", "b/c": "in a folder", "gone/x": None})
NEW = NEW.overlay({"odd name\n\u00e9": "2"})
LOOK = """find . -path ./.git -prune -o -printf '%p %m %s\\n'; git diff-index --quiet HEAD; git tag
find a b z -type f -printf '%T@\\n' | uniq | wc -l
git rev-parse HEAD^{tree}; git cat-file --batch-all-objects --batch-check | grep "blob\\|tree"
git fsck"""


@pytest.fixture(params=ISOLATED)
def backend(request):
    with closing(open_backend(require(request.param), print)) as backend:
        yield backend


def stocked(backend):
    """The spares, and the one sandbox among them."""
    spares = SandboxPool(backend)
    spares.stock([(SandboxOptions(), OLD)])
    return spares, spares._stock[0][2].result()


def seen_in(sandbox):
    make_git_folder(sandbox, "1.0")
    done = sandbox.run(["sh", "-ec", LOOK], timeout=60)
    assert done.ok, done.output
    return done.stdout


@pytest.mark.parametrize("more", [{}, {".gitattributes": "* text\n"}])
def test_files_their_order_and_git_are_those_of_a_new_one(backend, more):
    spares, spare = stocked(backend)
    time.sleep(1)  # Git compares whole seconds.

    warm, cold = (spares.open(SandboxOptions(), NEW.overlay(more)) for _ in range(2))

    assert warm is spare
    assert bool(warm.read(".git/index")) == (not more)
    assert cold is not spare
    assert seen_in(warm) == seen_in(cold)


def test_one_that_died_or_has_other_options_is_not_handed_out(backend):
    spares, spare = stocked(backend)
    assert spares.open(SandboxOptions(variables={"A": "1"}), NEW) is not spare

    spare.close()

    assert spares.open(SandboxOptions(), NEW).read("a/1") == b"new"
