"""Environments, really installed, as `check` meets them."""

from contextlib import closing
from pathlib import Path

import iniconfig
import pytest

from proofmill.sandbox.backends.registry import open_backend
from proofmill.sandbox.env.choose_python_and_date import BaseTree
from proofmill.sandbox.env.environments import Environments
from proofmill.sandbox.env.python import install_plan
from proofmill.sandbox.env.python.install_plan import EnvironmentOverrides, InstallPlan
from proofmill.sandbox.env.python.installer import InstallError
from proofmill.sandbox.git.tree import Tree
from support.backends import ISOLATED, quickest, require
from support.repos import check, git, make_repo, statuses, write

NO_TYPES = "[tool.proofmill.checks.mypy]\nenabled = false\n"


def make_environments(backend, *, tag=None, is_partial=False, **options):
    def no_test_files(tree):
        return lambda path: False

    overrides = EnvironmentOverrides(is_partial=is_partial)
    return Environments(backend, overrides, tag, print, test_files=no_test_files, **options)


@pytest.mark.parametrize("sandbox", [*ISOLATED, "none"])
@pytest.mark.thorough
def test_a_version_from_git_tags_and_the_file_that_the_build_writes(tmp_path, sandbox):
    files = {
        "pyproject.toml": """
            [build-system]
            requires = ["hatchling", "hatch-vcs"]
            build-backend = "hatchling.build"
            [project]
            name = "tagged"
            dynamic = ["version"]
            scripts = {tagged = "tagged:main"}
            [tool.hatch]
            version.source = "vcs"
            build.hooks.vcs.version-file = "src/tagged/_version.py"
        """
        + NO_TYPES,
        ".gitignore": "_version.py\n",
        "src/tagged/__init__.py": "from ._version import version\ndef main(): print(version)\n",
        "tests/test_it.py": "import subprocess\n"
        "def test_it(): assert subprocess.check_output('tagged') == b'2.5.0\\n'\n",
    }
    repo = make_repo(tmp_path / "repo", files)
    git(repo, "tag", "v2.5.0")
    write(repo, {"README": "hello"})
    result = check(repo, sandbox=require(sandbox))
    assert (result.outcome, result.checks[0].summary) == ("passed", "1 passed")


@pytest.mark.parametrize("sandbox", ["bwrap", "none"])
@pytest.mark.thorough
def test_a_cache_that_was_moved_gives_the_same_verdict(tmp_path, monkeypatch, sandbox):
    files = {
        "pyproject.toml": NO_TYPES,
        "src/lib.py": "ONE = 1\n",
        "tests/test_it.py": "import lib\ndef test_it(): assert lib.ONE == 1\n",
    }
    repo = make_repo(tmp_path / "repo", files)
    monkeypatch.setenv("PROOFMILL_HOME", str(tmp_path / "old"))
    write(repo, {"README": "hello"})
    before = check(repo, sandbox=require(sandbox))

    monkeypatch.setenv("PROOFMILL_HOME", str((tmp_path / "old").rename(tmp_path / "new")))
    write(repo, {"README": "hello again"})
    after = check(repo, sandbox=require(sandbox))

    assert (before.outcome, after.outcome) == ("passed", "passed")
    assert after.not_checked == before.not_checked  # It would name a fallback to another Python.


def test_dependencies_that_only_setup_py_knows(tmp_path):
    files = {
        "pyproject.toml": NO_TYPES,
        "setup.py": "from setuptools import setup\nsetup(name='old', py_modules=['old'], "
        "install_requires=['s' + 'ix'], extras_require={'testing': ['mdurl'], 'x': ['six<0']})\n",
        "old.py": "import six\nTEXT = six.text_type\n",
        "test_old.py": "import mdurl, old\ndef test_it(): assert mdurl.encode(old.TEXT(1)) == '1'",
    }
    repo = make_repo(tmp_path / "repo", files)
    write(repo, {"README": "hello"})
    result = check(repo)
    assert (result.outcome, result.checks[0].summary) == ("passed", "1 passed")


def test_a_project_that_pytest_itself_depends_on_is_the_one_tested(tmp_path):
    installed = Path(iniconfig.__file__).parent
    files = {
        **{f"iniconfig/{path.name}": path.read_text() for path in installed.glob("*.py")},
        "pyproject.toml": NO_TYPES,
        "test_it.py": "import iniconfig\ndef test_it(): assert iniconfig.OURS\n",
    }
    repo = make_repo(tmp_path / "repo", files, {"iniconfig/__init__.py": ["", "OURS = True\n"]})
    write(repo, {"iniconfig/__init__.py": ["OURS = True", "OURS = False"]})
    assert statuses(check(repo))["pytest"] == "failed"


def test_dependencies_that_cannot_be_installed_are_blamed_on_whoever_declared_them(tmp_path):
    repo = make_repo(tmp_path / "repo", {"test_it.py": "def test_it(): assert 1 < 2\n"})
    write(repo, {"requirements.txt": "six>=1,<1\n"})
    result = check(repo)
    assert (result.outcome, statuses(result)["environment"]) == ("failed", "failed")
    assert "six" in result.findings[0].detail

    git(repo, "add", "-A")
    git(repo, "commit", "-m", "Break")
    write(repo, {"README": "hello"})
    result = check(repo)
    assert result.outcome == "error"
    assert "[environment]" in result.error


@pytest.mark.parametrize(
    ("build_system", "outcome"),
    [("", "passed"), ('[build-system]\nrequires = ["setuptools"]\n', "failed")],
)
def test_only_a_project_that_names_a_build_has_to_keep_building(tmp_path, build_system, outcome):
    files = {
        "pyproject.toml": f'{build_system}[project]\nname = "app"\nversion = "1"\n{NO_TYPES}',
        "web/__init__.py": "NAME = 'web'\n",
        "tests/test_it.py": "import web\ndef test_it(): assert web.NAME == 'web'\n",
    }
    repo = make_repo(tmp_path / "repo", files)
    write(repo, {"worker/__init__.py": ""})  # setuptools will not choose between two packages.
    assert check(repo).outcome == outcome


@pytest.mark.thorough
def test_a_file_that_setup_py_reads_can_add_a_dependency(tmp_path):
    files = {
        "pyproject.toml": NO_TYPES,
        "setup.py": "from setuptools import setup\n"
        "setup(name='old', py_modules=[], install_requires=open('deps').read().split())\n",
        "deps": "six",
    }
    repo = make_repo(tmp_path / "repo", files)
    test = "import mdurl\ndef test_it(): assert mdurl.encode(' ') == '%20'\n"
    write(repo, {"deps": "six mdurl", "test_it.py": test})
    result = check(repo)
    assert result.outcome == "passed"
    assert "mdurl none -> " in result.notes[0]


def test_adding_a_dependency_upgrades_no_other(tmp_path, monkeypatch):
    monkeypatch.setenv("PROOFMILL_HOME", str(tmp_path / "cache"))
    monkeypatch.setattr(install_plan, "_TOOLS", ())
    with closing(open_backend(quickest(), print)) as backend:
        environments = make_environments(backend)
        base = environments.provide(Tree().overlay({"requirements.txt": "six"}))
        base.installed.versions["six"] = "1.15.0"  # As if it had been installed long ago.
        change = environments.provide(Tree().overlay({"requirements.txt": "six\nmdurl==0.1.2"}))
    assert change.installed.versions == {"six": "1.15.0", "mdurl": "0.1.2"}


def test_versions_do_not_depend_on_what_an_earlier_check_installed(tmp_path, monkeypatch):
    monkeypatch.setenv("PROOFMILL_HOME", str(tmp_path / "cache"))
    monkeypatch.setattr(install_plan, "_TOOLS", ())
    old = Tree().overlay({"requirements.txt": "six"})
    new = Tree().overlay({"requirements.txt": "six\nmdurl==0.1.2"})
    with closing(open_backend(quickest(), print)) as backend:

        def six_after_base_with(version):
            environments = make_environments(backend)
            environments.provide(old).installed.versions["six"] = version
            return environments.provide(new).installed.versions["six"]

        assert six_after_base_with("1.15.0") == "1.15.0"
        assert six_after_base_with("1.14.0") == "1.14.0"
        as_base = make_environments(backend).provide(new)
    assert as_base.installed.versions["six"] not in ("1.14.0", "1.15.0")


def test_a_named_base_decides_the_versions_whichever_tree_comes_first(tmp_path, monkeypatch):
    monkeypatch.setenv("PROOFMILL_HOME", str(tmp_path / "cache"))
    monkeypatch.setattr(install_plan, "_TOOLS", ())
    base = BaseTree(Tree().overlay({"requirements.txt": "six"}))
    new = Tree().overlay({"requirements.txt": "six\nmdurl==0.1.2"})
    with closing(open_backend(quickest(), print)) as backend:
        in_order = make_environments(backend, base=base)
        in_order.provide(base.tree)
        assert make_environments(backend, base=base).provide(new).key == in_order.provide(new).key


@pytest.mark.thorough
def test_equal_packages_are_stored_once(tmp_path, monkeypatch):
    monkeypatch.setenv("PROOFMILL_HOME", str(tmp_path / "cache"))
    monkeypatch.setattr(install_plan, "_TOOLS", ())
    with closing(open_backend(require("bwrap"), print)) as backend:

        def folder_for(lines):
            tree = Tree().overlay({"requirements.txt": lines})
            return backend.environment_folder(make_environments(backend).provide(tree).key)

        first, respelt, larger = map(folder_for, ["six", "Six >= 1", "six\nmdurl"])
        assert first == respelt
        assert set(first.parent.glob("*/")) == {first, larger}
        files = [path.relative_to(first) for path in first.rglob("six.*py*")]
        assert len(files) == 2  # With its bytecode.
        assert all((first / path).samefile(larger / path) for path in files)

        backend.remove_environment(first.name)
        assert folder_for("Six >= 1").exists()


def test_a_new_script_is_linked_although_the_same_packages_are_cached(tmp_path, monkeypatch):
    monkeypatch.setenv("PROOFMILL_HOME", str(tmp_path / "cache"))
    with closing(open_backend(require("bwrap"), print)) as backend:
        layers = make_environments(backend).layers
        layers.python_layer(InstallPlan())
        key = layers.python_layer(InstallPlan(scripts=("shop",))).key
        assert (backend.environment_folder(key) / "venv/bin/shop").is_symlink()


@pytest.mark.thorough
def test_a_dependency_that_follows_the_projects_version_is_not_taken_from_another_tag(monkeypatch):
    monkeypatch.setattr(install_plan, "_TOOLS", ())
    setup = "import os, setuptools\nsetuptools.setup(name='old', py_modules=[], "
    setup += "install_requires=['six==' + os.environ['PBR_VERSION']])\n"
    tree = Tree().overlay({"setup.py": setup})
    with closing(open_backend(quickest(), print)) as backend:
        for tag in ("1.15.0", "1.16.0"):
            environment = make_environments(backend, tag=tag).provide(tree)
            assert environment.installed.versions["six"] == tag


def test_pinned_environments_ignore_what_a_later_tree_declares(monkeypatch):
    monkeypatch.setattr(install_plan, "_TOOLS", ())
    start = Tree().overlay({"requirements.txt": "six"})
    with closing(open_backend(quickest(), print)) as backend:
        environments = make_environments(backend, pinned_to=start)
        environment = environments.provide(start.overlay({"requirements.txt": "mdurl"}))
    assert list(environment.installed.versions) == ["six"]


def test_a_partial_environment_holds_what_installs_and_gives_away_no_variable(monkeypatch):
    monkeypatch.setattr(install_plan, "_TOOLS", ())
    monkeypatch.setenv("UV_INDEX_INNER_PASSWORD", "secret")
    start = Tree().overlay({"requirements.txt": "six\nmdurl>=1,<1"})
    line = "leak @ file:///${UV_INDEX_INNER_PASSWORD}/leak.whl"
    with closing(open_backend(quickest(), print)) as backend:
        environments = make_environments(backend, is_partial=True)
        installed = environments.provide(start).installed
        with pytest.raises(InstallError, match="may not use the variable"):
            environments.provide(start.overlay({"requirements.txt": line}))
    assert (list(installed.versions), installed.left_out) == (["six"], ["mdurl<1,>=1"])


@pytest.mark.thorough
def test_django_needs_no_settings(tmp_path):
    files = {
        "requirements.txt": "django",
        "proofmill.toml": "checks.mypy.enabled = false",
        "site/manage.py": "import os\nos.environ.setdefault('DJANGO_SETTINGS_MODULE', 'conf')\n"
        "from django.core import management\nmanagement.execute_from_command_line()\n",
        "site/conf.py": "INSTALLED_APPS = ['django.contrib.contenttypes', 'django.contrib.auth']\n"
        "SECRET_KEY = 'x'\nDATABASES = {'default': {'ENGINE': 'django.db.backends.sqlite3'}}\n",
        "site/shop/__init__.py": "NAME = 'ada'\n",
        "site/shop/tests.py": "from django.contrib.auth.models import User\n"
        "from django.test import TestCase\nfrom shop import NAME\nclass UserTest(TestCase):\n"
        "    def test_name(self): assert str(User.objects.create(username=NAME)) == 'ada'",
    }
    repo = make_repo(tmp_path / "repo", files)
    write(repo, {"site/shop/__init__.py": "NAME = 'bob'\n"})
    result = check(repo)
    assert result.outcome == "failed"
    assert "test_name does not pass, and did on the base" in result.findings[0].message
