"""A pre-started sandbox is handed out once, and cannot be told from one started on demand."""

import os
from contextlib import closing

import pytest

from proofmill.sandbox.backends.local_base import find_interpreters
from proofmill.sandbox.backends.registry import open_backend
from proofmill.sandbox.env.workspace import make_git_folder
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
def backend(request):
    with closing(open_backend(require(request.param), print)) as backend:
        yield backend


def prestart_one(backend):
    backend.prestart([SandboxOptions()])
    return backend._prestarted._entries[0].future.result()


def describe(sandbox):
    make_git_folder(sandbox, "1.0")
    result = sandbox.run(["sh", "-ec", DESCRIBE], timeout=60)
    assert result.ok, result.output
    return result.stdout


def test_a_prestarted_sandbox_is_empty_until_it_is_loaded_like_a_new_one(backend):
    prestarted = prestart_one(backend)
    assert prestarted.scan([], 100) == {}

    warm = backend.open(SandboxOptions(), TREE)
    cold = backend.open(SandboxOptions(), TREE)

    assert warm is prestarted
    assert cold is not prestarted
    assert describe(warm) == describe(cold)


def test_one_that_died_or_has_other_options_is_not_handed_out(backend):
    prestarted = prestart_one(backend)
    assert backend.open(SandboxOptions(variables={"A": "1"}), TREE) is not prestarted

    prestarted.close()

    assert backend.open(SandboxOptions(), TREE).read("a/1") == b"1"


def test_work_that_nobody_waits_for_takes_none(backend):
    prestarted = prestart_one(backend)

    assert backend.open_extra(SandboxOptions(), TREE).read("a/1") == b"1"
    assert backend.open(SandboxOptions(), TREE) is prestarted


def test_one_that_is_still_wanted_is_kept_and_one_that_is_not_is_given_up(backend):
    prestarted = prestart_one(backend)
    assert prestart_one(backend) is prestarted

    backend.prestart([])

    assert backend.open(SandboxOptions(), TREE) is not prestarted


def test_one_from_before_a_python_was_installed_is_given_up(tmp_path, monkeypatch, request):
    request.addfinalizer(find_interpreters.cache_clear)
    monkeypatch.setenv("PATH", str(tmp_path), prepend=os.pathsep)
    with closing(open_backend("none", print)) as backend:
        prestarted = prestart_one(backend)
        backend.prepare(print)
        assert prestart_one(backend) is prestarted

        (tmp_path / "python3.99").touch()
        backend.prepare(print)

        assert "3.99" in backend.interpreters()
        assert backend.open(SandboxOptions(), TREE) is not prestarted
