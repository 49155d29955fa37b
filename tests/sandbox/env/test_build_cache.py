"""A build's result is used again only where the build would read the same."""

import secrets
from contextlib import closing

import pytest

from proofmill.sandbox.backends.registry import open_backend
from proofmill.sandbox.env.build_cache import BuildCache
from proofmill.sandbox.env.environments import Environments
from proofmill.sandbox.env.install_project import install_or_restore
from proofmill.sandbox.env.python.install_plan import EnvironmentOverrides
from proofmill.sandbox.exec.protocol import SandboxOptions
from proofmill.sandbox.git.tree import LINK, Entry, Tree
from support.backends import ISOLATED, quickest, require

TREE = Tree().overlay({"setup.py": "1", "a/read": "1", "a/unread": "1"})
SETUP = """\
import pathlib, secrets, subprocess
from setuptools import setup

version = subprocess.check_output(["cat", "data/version"], text=True)
pathlib.Path("built.py").write_text(secrets.token_hex())
setup(name="till", version=version, py_modules=["till"])
"""
DESCRIBE = "import importlib.metadata as m, till; print(m.version('till'), till.RATE)"


@pytest.mark.parametrize(
    ("edit", "is_found"),
    [
        ({"a/unread": "2"}, True),
        ({"a/read": "2"}, False),
        ({"a/new": ""}, False),
        ({"a/unread": None}, False),
        ({"a/unread": Entry.of(b"read", LINK)}, False),
    ],
)
def test_a_result_is_for_the_same_paths_and_the_same_content_of_what_was_opened(edit, is_found):
    name = secrets.token_hex()
    BuildCache(TREE, name).store(["setup.py", "a/read", "made"], b"result")

    assert (BuildCache(TREE.overlay(edit), name).find() == b"result") is is_found
    assert BuildCache(TREE, name, "another input").find() is None


def test_a_build_that_asked_git_is_not_kept():
    known = BuildCache(TREE, secrets.token_hex())
    known.store(["setup.py", ".git/HEAD"], b"result")

    assert known.find() is None


@pytest.mark.parametrize("name", ISOLATED)
def test_the_kernel_tells_what_any_process_opened_and_wrote(name):
    tree = TREE.overlay({"a/linked": "1", "b/c/odd \n\u00e9": "1"})
    with closing(open_backend(require(name), print)) as backend:
        sandbox = backend.open(SandboxOptions(), tree)

        def use_of(script):
            sandbox.watch_files()
            assert sandbox.run(["sh", "-ec", script], timeout=60).ok
            return sandbox.file_use()

        use = use_of("ls -lR; cat a/read b/c/*; ln a/linked ../tmp/l; cat ../tmp/l; rm ../tmp/l")
        assert use.opened == ["a/linked", "a/read", "b/c/odd \n\u00e9"]
        assert use_of("mkdir d; touch d/e").written == ["/sandbox/work/d", "/sandbox/work/d/e"]
        assert use_of("rm a/unread") is None


@pytest.fixture
def install():
    """Return a function that installs an edited project, and gives its sandbox."""
    files = {"setup.py": SETUP, "data/version": "1.0", "till.py": "RATE = 1"}
    tree = Tree().overlay({**files, secrets.token_hex(): ""})
    with closing(open_backend(quickest(), print)) as backend:
        environments = Environments(
            backend, EnvironmentOverrides(), None, print, test_files=lambda _: lambda _: False
        )

        def install(edit, may_keep=True):
            edited = tree.overlay(edit)
            environment = environments.provide(edited)
            sandbox = backend.open(SandboxOptions(environment=environment.key), edited)
            assert install_or_restore(sandbox, environment, edited, may_keep=may_keep) is None
            return sandbox

        yield install


def describe(sandbox):
    said = sandbox.run(["python", "-I", "-c", DESCRIBE], timeout=60).output
    return said.strip(), sandbox.read("built.py")


def test_an_installation_is_restored_until_a_file_that_the_build_read_is_edited(install):
    first, build = describe(install({}))
    assert first == "1.0 1"
    assert describe(install({"till.py": "RATE = 2"})) == ("1.0 2", build)
    said, other_build = describe(install({"data/version": "2.0"}))
    assert said == "2.0 1"
    assert other_build != build


@pytest.mark.parametrize(
    ("step", "may_keep"),
    [
        ("import till", True),
        ("open('build.ninja', 'w').close()", True),
        ("", False),
    ],
)
def test_an_installation_that_depends_on_the_times_of_files_is_not_kept(install, step, may_keep):
    edit = {"setup.py": SETUP + step}

    assert install(edit, may_keep).read("built.py") != install(edit).read("built.txt")
