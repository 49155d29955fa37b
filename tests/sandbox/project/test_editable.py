"""A build that is copied equals the real one, and no code of the project has a hand in it."""

from contextlib import closing

import pytest

from proofmill.sandbox.backends.registry import open_backend
from proofmill.sandbox.env import editable
from proofmill.sandbox.env.environments import Environments
from proofmill.sandbox.env.outline import outline
from proofmill.sandbox.env.python.overrides import EnvironmentOverrides
from proofmill.sandbox.exec.protocol import SandboxOptions
from proofmill.sandbox.git.tree import LINK, Entry, Tree
from support.backends import quickest

PROJECT = """[project]
name = "till"
version = "1.0"
description = "Adds up."
readme = "docs/about.md"
scripts = {till = "till:main"}
"""
FILES = {"docs/about.md": "About it", "LICENSE": "Free", "src/till/__init__.py": "main = print\n"}
SYSTEMS = {"setuptools": "build_meta", "hatchling": "build", "flit_core": "buildapi"}
LOOK = """till; cd ..; find own/site work -name .git -prune -o -name __pycache__ -prune -o \
-type f ! -name uv_cache.json ! -name RECORD -print | sort | xargs sha1sum"""


def project(settings="", **files):
    return Tree().overlay({**FILES, "pyproject.toml": PROJECT + settings, **files})


def built_by(name):
    return f'[build-system]\nrequires = ["{name}"]\nbuild-backend = "{name}.{SYSTEMS[name]}"\n'


def test_only_what_the_build_reads_is_left_in_the_outline():
    bare = outline(project())

    assert sorted(bare) == sorted(project())
    assert [path for path in bare if not bare.text(path)] == ["src/till/__init__.py"]


@pytest.mark.parametrize(
    "tree",
    [
        project('dynamic = ["version"]'),
        project(**{"setup.py": ""}),
        project(**{"setup.cfg": ""}),
        project(**{"till.egg-info/SOURCES.txt": ""}),
        project(LICENSE=Entry.of(b"docs/other", LINK)),
        project('[tool.setuptools]\nscript-files = ["bin/till"]'),
        project('[tool.setuptools.cmdclass]\nbuild_py = "steps.Build"'),
        project("[tool.hatch.build.targets.wheel.hooks.custom]"),
        project('[tool.hatch.build.force-include]\n"a" = "b"'),
        project('[tool.flit.external-data]\ndirectory = "data"'),
        project('[build-system]\nrequires = ["setuptools", "cython"]'),
        project('[build-system]\nrequires = ["setuptools"]\nbackend-path = ["."]'),
    ],
)
def test_a_build_that_might_run_or_copy_code_has_no_outline(tree):
    assert outline(tree) is None


def installed(backend, tree):
    environment = Environments(backend, EnvironmentOverrides(), None, print).provide(tree)
    sandbox = backend.open(SandboxOptions(environment=environment.key))
    sandbox.load(tree)
    assert editable.install_project(backend, sandbox, environment, tree) is None
    done = sandbox.run(["sh", "-ec", LOOK], timeout=60)
    assert done.ok, done.output
    return done.stdout


@pytest.mark.parametrize("system", SYSTEMS)
def test_the_copy_equals_the_real_build(system, monkeypatch):
    first = project(built_by(system))
    edited = first.overlay({"src/till/__init__.py": "def main(): print('edited')\n"})
    with closing(open_backend(quickest(), print)) as backend:
        installed(backend, first)
        with monkeypatch.context() as patch:
            patch.setattr(editable, "_build", lambda *_: pytest.fail("It was built again."))
            copied = installed(backend, edited)
        monkeypatch.setattr(editable, "outline", lambda _: None)

        assert copied == installed(backend, edited)
        assert copied.startswith("edited\n")
