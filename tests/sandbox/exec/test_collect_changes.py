"""Which of a generator's edits are collected from its sandbox."""

from contextlib import closing

import pytest

from proofmill.sandbox.backends.registry import open_backend
from proofmill.sandbox.exec.collect_changes import collect_changes, list_files
from proofmill.sandbox.exec.protocol import SandboxOptions
from proofmill.sandbox.git.tree import EXECUTABLE, LINK, Tree
from support.backends import quickest


def off_limits(path):
    return "barred" if path.startswith("sub/") else ""


@pytest.fixture
def after():
    """Return a function that runs a script on some files, and collects the changes."""
    with closing(open_backend(quickest(), print)) as backend:

        def edit(files, script, build="true"):
            tree, sandbox = Tree().overlay(files), backend.open(SandboxOptions())
            sandbox.load(tree)
            assert sandbox.run(["sh", "-ec", build], timeout=60).ok
            before = list_files(sandbox)
            assert sandbox.run(["sh", "-ec", script], timeout=60).ok
            return collect_changes(sandbox, tree, before, off_limits)

        yield edit


def test_edits_are_taken_and_by_products_are_not(after):
    script = (
        "echo 2 > a; chmod +x b; rm c; mkfifo pipe; mkdir __pycache__ x.egg-info env; "
        "touch __pycache__/a.pyc x.egg-info/PKG-INFO .coverage env/pyvenv.cfg env/big.py"
    )

    taken = after(dict.fromkeys("abc", "1\n"), script)

    assert (sorted(taken.tree), taken.tree.text("a")) == (["a", "b"], "2\n")
    assert taken.tree["b"].mode == EXECUTABLE
    assert taken.left_out["env/"] == "it holds installed packages"


def test_an_edit_that_leaves_the_times_alone_is_taken(after):
    edit = "import mmap; f = open('a', 'r+b'); m = mmap.mmap(f.fileno(), 0); m[:3] = m[:3].upper()"

    assert after({"a": "old"}, f'python3 -c "{edit}"').tree.text("a") == "OLD"


def test_what_a_build_copied_with_its_time_is_no_edit(after):
    assert (
        after({"in": "new", "out": "old"}, "true", build="cp -p in out").tree.text("out") == "old"
    )


def test_ignore_rules_apply_to_new_files_only(after):
    files = {".gitignore": "*.log\n", "d/.gitignore": "!keep.log\n", "tracked.log": "1\n"}

    taken = after(files, "echo 2 | tee tracked.log new.log d/keep.log d/other.log")

    assert taken.ignored == ["d/other.log", "new.log"]
    assert taken.tree.text("tracked.log") == taken.tree.text("d/keep.log") == "2\n"


def test_only_links_that_stay_inside_are_taken(after):
    inside = {"d/up": "../a", "here": "."}
    outside = {"root": "/etc", "d/far": "../../x", "hop": "here/../x", "git": ".git/config"}
    script = "; ".join(f"ln -s {target} {name}" for name, target in (inside | outside).items())

    taken = after({"a": "1", "d/b": "1"}, script)

    assert {path for path, entry in taken.tree.items() if entry.mode == LINK} == set(inside)
    assert taken.left_out == dict.fromkeys(outside, "it is a link that leaves the project")


def test_paths_that_are_off_limits_stay_as_they_were(after):
    files = {"sub/a": "1", "sub/b": "1"}

    taken = after(files, "rm sub/a; echo 2 | tee sub/b sub/c")

    assert taken.tree == Tree().overlay(files)
    assert taken.left_out == dict.fromkeys(["sub/a", "sub/b", "sub/c"], "barred")
