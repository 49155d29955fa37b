"""A pre-started sandbox is handed out once, and cannot be told from one started on demand."""

from contextlib import closing

import pytest

from proofmill.sandbox.backends.registry import open_backend
from proofmill.sandbox.env.workspace import make_git_folder
from proofmill.sandbox.exec.prestarted_pool import SandboxPool
from proofmill.sandbox.exec.protocol import SandboxOptions
from proofmill.sandbox.git.tree import Tree
from support.backends import ISOLATED, require

TREE = Tree().overlay({"a/2": "2", "a/1": "1", "b/c": "c", "z": "z\r\n", "odd name\n\u00e9": "1"})
DESCRIBE = """
find . -path ./.git -prune -o -printf '%p %m %s\\n'
find a b z -type f -printf '%T@\\n' | uniq | wc -l
git diff-index --quiet HEAD
git tag
git rev-parse HEAD^{tree}
git cat-file --batch-all-objects --batch-check | grep "blob\\|tree"
git fsck
"""


@pytest.fixture(params=ISOLATED)
def pool(request):
    with closing(open_backend(require(request.param), print)) as backend:
        yield SandboxPool(backend)


def prestart_one(pool):
    pool.prestart([SandboxOptions()])
    return pool._prestarted[0].future.result()


def describe(sandbox):
    make_git_folder(sandbox, "1.0")
    result = sandbox.run(["sh", "-ec", DESCRIBE], timeout=60)
    assert result.ok, result.output
    return result.stdout


def test_a_prestarted_sandbox_is_empty_until_it_is_loaded_like_a_new_one(pool):
    prestarted = prestart_one(pool)
    assert prestarted.scan([], 100) == {}

    warm = pool.open(SandboxOptions(), TREE)
    cold = pool.open(SandboxOptions(), TREE)

    assert warm is prestarted
    assert cold is not prestarted
    assert describe(warm) == describe(cold)


def test_one_that_died_or_has_other_options_is_not_handed_out(pool):
    prestarted = prestart_one(pool)
    assert pool.open(SandboxOptions(variables={"A": "1"}), TREE) is not prestarted

    prestarted.close()

    assert pool.open(SandboxOptions(), TREE).read("a/1") == b"1"


def test_one_that_is_still_wanted_is_kept_and_closing_gives_it_up(pool):
    prestarted = prestart_one(pool)
    assert prestart_one(pool) is prestarted

    pool.close()

    assert pool.open(SandboxOptions(), TREE) is not prestarted
