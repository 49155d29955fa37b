"""New source may import only what the project declares."""

from types import SimpleNamespace

import pytest

from proofmill.evaluators.checks.declared_and_installed_packages import Distribution
from proofmill.evaluators.checks.undeclared_imports import find_undeclared_imports
from proofmill.evaluators.inputs import EvaluationInput
from proofmill.sandbox.env.python.install_plan import InstallPlan
from proofmill.sandbox.git.change import Change
from proofmill.sandbox.git.read_repository import open_repository
from proofmill.tasks.settings.model import Settings
from support.repos import check, make_repo, statuses, write

PYPROJECT = """\
[project]
name = "depot"
version = "1"
dependencies = ["httpx[http2]", "PyYAML"]
optional-dependencies = {images = ["Pillow"], cloud = ["boto3"]}

[dependency-groups]
test = ["pytest", "freezegun"]
docs = ["sphinx", "furo"]
"""
BASE = {
    "pyproject.toml": PYPROJECT,
    "depot/__init__.py": "",
    "depot/old.py": "import uwsgi\n",
    "depot/images.py": "import PIL\n",
    "depot/cloud.py": "import boto3\n",
    "docs/conf.py": "import theme_of_the_docs\n",
    "tests/test_depot.py": "import helper_of_the_tests\n",
}
REQUIRES = {
    "httpx": ["anyio", 'h2; extra == "http2"', "rich; extra == 'cli'"],
    "pytest": ["packaging", "rich"],
    "freezegun": ["python-dateutil"],
}
MODULES = {"pyyaml": "yaml", "python-dateutil": "dateutil"}
INSTALLED = {
    name: Distribution(paths=[], modules=[MODULES.get(name, name)], requires=REQUIRES.get(name, []))
    for name in (*REQUIRES, *MODULES, "anyio", "h2", "rich", "packaging")
}
ENVIRONMENT = SimpleNamespace(
    name="depot",
    install_plan=InstallPlan(needed={"httpx[http2]", "PyYAML"}, local={"."}),
    installed=SimpleNamespace(versions=dict.fromkeys(INSTALLED, "1")),
)
NEW = "depot/new.py"


def found_in(tmp_path, files):
    repo = make_repo(tmp_path, BASE)
    write(repo, files)
    with open_repository(repo) as repository:
        change = Change(repository, repository.merge_base(None), repository.snapshot())
        inputs = EvaluationInput(change, Settings())
        return find_undeclared_imports(inputs, ENVIRONMENT, lambda: INSTALLED)


def test_each_way_to_import_what_nothing_declares_is_found(tmp_path):
    sources = [
        "import scanner",
        "from printer.usb import send",
        "def late():\n    import modem",
        "import importlib\nimportlib.import_module('plotter')",
        "if TYPE_CHECKING:\n    import scale\ndef weigh():\n    import scale",
        "try:\n    import belt\nexcept KeyError:\n    pass",
        "def send(kind):\n    if kind == 'fax':\n        import fax",
        "import theme_of_the_docs",
        "import helper_of_the_tests",
        "import faked",
        "import stubbed",
        "import overridden",
        "import redis",
        "import docker",
        "import packaging",  # Only pytest brings it.
        "import dateutil",  # Only another of the tests' packages does.
        "import rich",  # It belongs to an extra of httpx that the project does not ask for.
    ]
    files = {f"depot/new_{number}.py": source for number, source in enumerate(sources)}
    files |= {
        "depot/stripe.py": "import stripe",
        "depot/tools/lift.py": "import hydraulics",
        "tests/fakes/faked.py": "",
        "stubs/stubbed.pyi": "",
        "deploy/redis.conf": "",
        "docker/start.sh": "",
        "pyproject.toml": ["", '[[tool.mypy.overrides]]\nmodule = "overridden"\n'],
    }

    findings, notes = found_in(tmp_path, files)

    assert {finding.file for finding in findings} == {name for name in files if "depot/" in name}
    assert {finding.status for finding in findings} == {"failed"}
    assert notes == []


def test_imports_that_are_declared_standard_own_or_guarded_are_not(tmp_path):
    sources = [
        "import yaml, httpx, anyio, h2, freezegun, sphinx",
        "from PIL import Image",
        "import tomllib, distutils, annotationlib, winreg, __main__",
        "import depot.old, shelves_pb2, _speedups, fastpath, engine\nfrom . import anything",
        "import uwsgi",
        "try:\n    import ujson\nexcept ImportError:\n    import simplejson",
        "with contextlib.suppress(ModuleNotFoundError):\n    import uvloop",
        "if typing.TYPE_CHECKING:\n    import only_types",
        "if sys.version_info < (3, 11):\n    import tomli",
        "if os.name == 'nt':\n    import colorama",
        "def beep():\n    if sys.platform != 'darwin':\n        return\n    import AppKit",
        "HAS = find_spec('numba')\ndef fast():\n    import numba",
        "try:\n    from . import redis_store\nexcept ImportError:\n    pass",
        "import unparsable syntax",
    ]
    files = {f"depot/new_{number}.py": source for number, source in enumerate(sources)}
    elsewhere = ("docs/x.py", "scripts/x.py", "noxfile.py", "tests/x.py", "one_off/x.py")
    files |= dict.fromkeys(elsewhere, "import whatever")
    files |= {
        "depot/redis_store.py": "import redis",
        "depot/_windows.py": "import win32api",
        "native/fastpath.pyx": "",
        "Cargo.toml": '[lib]\nname = "engine"\n',
        "report.py": "# /// script\n# dependencies = ['tabulate']\n# ///\nimport tabulate",
    }

    assert found_in(tmp_path, files) == ([], [])


@pytest.mark.parametrize(
    "files",
    [
        {NEW: "import boto3\nimport botocore"},
        {NEW: "import Xlib2", "pyproject.toml": ['"boto3"', '"boto3", "screens"']},
    ],
)
def test_what_an_uninstalled_extra_may_bring_is_only_noted(tmp_path, files):
    findings, [note] = found_in(tmp_path, files)

    assert findings == []
    assert (note.code, note.not_checked) == ("import-unconfirmed", True)


def test_a_faked_import_and_one_that_only_pytest_brings_fail_the_change(tmp_path):
    settings = "[checks]\npytest.enabled = false\nmypy.enabled = false\nruff.enabled = false\n"
    repo = make_repo(tmp_path / "repo", {"depot/__init__.py": "", "proofmill.toml": settings})
    write(repo, {NEW: "import json\nimport label_maker\nimport pluggy\n"})

    result = check(repo)

    assert statuses(result)["undeclared imports"] == result.outcome == "failed"
    assert [(finding.line, finding.observed) for finding in result.findings] == [
        (2, "no installed package provides it"),
        (3, "pluggy is here only for the tests' tools"),
    ]
