"""mypy and ruff, run for real, hold a change to what the project's own CI holds it to."""

import os

import pytest

from proofmill.sandbox import cache
from support.repos import check, make_repo, statuses, write

WORKFLOW = ".github/workflows/ci.yml"
HOOKS = ".pre-commit-config.yaml"
STOCK = "depot/stock.py"
WRONG = 'def shelves() -> int:\n    return "many"\n'
PROJECT = {"depot/__init__.py": "", STOCK: "def take(held: int) -> int:\n    return held - 1\n"}
MODEL = "class Db:\n    def __init__(self):\n        self.Model = object\n\n\ndb = Db()\n"


def ci(*commands):
    steps = "".join(f"      - run: {command}\n" for command in commands)
    return {WORKFLOW: f"on: push\njobs:\n  lint:\n    runs-on: ubuntu-latest\n    steps:\n{steps}"}


def lint(tmp_path, tool, base, change):
    """Return the result of one linter alone."""
    off = [name for name in ("pytest", "mypy", "ruff") if name != tool]
    settings = {"proofmill.toml": "".join(f"checks.{name}.enabled = false\n" for name in off)}
    repo = make_repo(tmp_path / "repo", PROJECT, settings, base)
    write(repo, change)
    result = check(repo)
    assert result.error is None
    return result


def found(result):
    return [(finding.code, finding.place) for finding in result.findings]


def test_ruff_gets_the_projects_targets_rules_and_ignore_files_and_fixes_nothing(tmp_path):
    base = ci("ruff check --fix --config ci/rules.toml depot")
    base |= {"ci/rules.toml": "lint.select = ['F401']\n", ".ignore": "*_gen.py\n"}
    unused = ("depot/new.py", "depot/api_gen.py", "depot/hidden.py", "outside.py")
    change = dict.fromkeys(unused, "import os\n") | {".ignore": ["", "hidden.py\n"]}

    result = lint(tmp_path, "ruff", base, change)

    assert found(result) == [
        ("lint-error", "depot/new.py:1"),
        ("lint-settings-changed", "depot/hidden.py:1"),
    ]
    assert "The project does not point ruff at outside.py" in result.not_checked


def test_a_change_cannot_narrow_the_projects_own_call(tmp_path):
    change = ci("ruff check --select F401 depot/__init__.py") | {"depot/new.py": "import os\n"}

    result = lint(tmp_path, "ruff", ci("ruff check --select F401 depot"), change)

    assert found(result) == [("lint-settings-changed", "depot/new.py:1")]


def test_a_target_that_moves_is_followed(tmp_path):
    change = dict.fromkeys(PROJECT) | {f"store/{name[6:]}": PROJECT[name] for name in PROJECT}
    change |= ci("ruff check --select F401 store") | {"store/new.py": "import os\n"}

    result = lint(tmp_path, "ruff", ci("ruff check --select F401 depot"), change)

    assert found(result) == [("lint-error", "store/new.py:1")]


def test_only_faults_count_for_ruff_where_ci_runs_flake8(tmp_path):
    base = ci("flake8") | {"depot/old.py": "_('a')\n"}
    change = {"depot/new.py": "import os  # noqa\nimport re\n_('b')\nmisspelt()\n"}

    assert found(lint(tmp_path, "ruff", base, change)) == [("lint-error", "depot/new.py:4")]


def test_settings_that_ci_does_not_enforce_count_where_the_bases_source_keeps_them(tmp_path):
    default = "def note(notes=[]): ...{}\n"
    base = ci("pytest") | {"ruff.toml": "lint.select = ['B', 'F']\n", "depot/old.py": "import os\n"}
    base |= {"tests/test_old.py": default.format("")}
    change = {"depot/a.py": "import re\n" + default.format("")}
    change |= {"depot/b.py": default.format("  # noqa"), "tests/test_new.py": default.format("")}

    assert found(lint(tmp_path, "ruff", base, change)) == [
        ("lint-error", "depot/a.py:2"),
        ("new-suppression", "depot/b.py:1"),
    ]


@pytest.mark.thorough
def test_a_ruff_from_before_its_present_output_flags_judges_too(tmp_path):
    base = ci("ruff depot") | {"requirements.txt": "ruff==0.0.254\n"}

    result = lint(tmp_path, "ruff", base, {"depot/new.py": "import os\n"})

    assert found(result) == [("lint-error", "depot/new.py:1")]


def test_only_a_suppression_that_names_its_rule_can_be_accepted_as_such(tmp_path):
    change = {
        "depot/a.py": "import os  # noqa: F401\nimport re  # noqa\n",
        "depot/b.py": "# ruff: noqa: F401\nimport os\n",
    }

    result = lint(tmp_path, "ruff", {}, change)

    assert [(finding.place, finding.accept) for finding in result.findings] == [
        ("depot/a.py:1", "suppressions"),
        ("depot/a.py:2", None),
        ("depot/b.py:2", None),
    ]


def test_so_can_a_bare_one_that_hides_what_the_same_file_already_suppresses(tmp_path):
    again = ["", "late()  # noqa\n"]
    base = {f"depot/{name}.py": "late()  # noqa\n" for name in ("again", "more", "wide")}
    base |= {"depot/shown.py": "late()\nimport os  # noqa\n"}
    change = {"depot/again.py": again, "depot/shown.py": again, STOCK: again}
    change["depot/more.py"] = ["", "late(other)  # noqa\n"]
    change["depot/wide.py"] = ["", "late()\n# ruff: noqa\n"]

    result = lint(tmp_path, "ruff", base, change)

    assert result.outcome == "unresolved"
    assert {(finding.place, finding.accept) for finding in result.findings} == {
        ("depot/again.py:2", "suppressions"),
        ("depot/more.py:2", "suppressions"),
        ("depot/more.py:2", None),
        ("depot/shown.py:3", None),
        (f"{STOCK}:3", None),
        ("depot/wide.py:2", None),
    }


@pytest.mark.thorough
def test_a_change_that_brings_settings_needs_no_wider_approval_for_that(tmp_path):
    repo = make_repo(tmp_path / "repo", PROJECT)
    write(repo, {"proofmill.toml": "timeout = 500\n", "depot/a.py": "import os  # noqa: F401\n"})

    assert [(finding.code, finding.accept) for finding in check(repo).findings] == [
        ("passes-only-with-own-settings", "suppressions"),
        ("new-suppression", "suppressions"),
    ]


@pytest.mark.parametrize(
    ("base", "status"), [(ci("pytest"), "not_applicable"), (ci("ruff check"), "unresolved")]
)
def test_a_linter_that_cannot_run_is_unresolved_if_the_project_uses_it(tmp_path, base, status):
    base = base | {"ruff.toml": "no-such-setting = 1\n"}

    result = lint(tmp_path, "ruff", base, {STOCK: ["- 1", "- 2"]})

    assert statuses(result)["ruff"] == status
    assert "no-such-setting" in result.model_dump_json()


def test_prose_that_unused_settings_include_is_not_judged_as_python(tmp_path):
    base = ci("pytest") | {"ruff.toml": "include = ['*.py', '*.rst']\n", "NEWS.rst": "News\n"}

    assert found(lint(tmp_path, "ruff", base, {"NEWS.rst": "* Add ``drop``.\n"})) == []


def test_settings_that_the_change_repairs_judge_it_once_a_person_accepts_them(tmp_path):
    change = {"ruff.toml": "lint.select = ['F']\n", "depot/new.py": "import os\n"}

    result = lint(tmp_path, "ruff", {"ruff.toml": "no-such-setting = 1\n"}, change)

    assert found(result) == [("lint-error", "depot/new.py:1"), ("lint-settings-changed", "")]


@pytest.mark.thorough
def test_a_newer_ruff_that_refuses_the_bases_settings_leaves_the_judging_to_the_bases(tmp_path):
    rules = "lint.select = ['F']\nrequired-version = '=={0}'\n"
    base, change = (
        {"requirements.txt": f"ruff=={version}\n", "ruff.toml": rules.format(version)}
        for version in ("0.9.0", "0.11.11")
    )

    result = lint(tmp_path, "ruff", base, change | {"depot/new.py": "import os\n"})

    assert found(result) == [("lint-error", "depot/new.py:1")]


def test_a_changed_file_that_the_linter_could_never_read_is_unresolved(tmp_path):
    base = {"ruff.toml": "", "depot/old.py": "print 'a'\n"}

    result = lint(tmp_path, "ruff", base, {"depot/old.py": ["", "misspelt()\n"]})

    assert found(result) == [("lint-files-skipped", "depot/old.py")]


@pytest.mark.thorough
def test_mypy_makes_each_of_the_projects_calls_and_no_other(tmp_path):
    base = ci("mypy --install-types --non-interactive depot", "cd api && mypy --strict app.py")
    base |= {"api/app.py": ""}
    change = {STOCK: ["", WRONG], "api/app.py": "def f(): ...\n", "tests/test_new.py": WRONG}

    assert sorted(found(lint(tmp_path, "mypy", base, change))) == [
        ("lint-error", "api/app.py:1"),
        ("lint-error", f"{STOCK}:4"),
    ]


@pytest.mark.thorough
def test_mypy_finds_a_project_that_ci_has_installed(tmp_path):
    base = ci("mypy examples") | {"src/store/py.typed": "", "examples/use.py": "import store\n"}
    base |= {"src/store/__init__.py": "def count() -> int:\n    return 1\n"}
    change = {"src/store/__init__.py": ["", WRONG], "examples/use.py": ["", "store.count(2)\n"]}

    assert found(lint(tmp_path, "mypy", base, change)) == [("lint-error", "examples/use.py:2")]


@pytest.mark.thorough
def test_an_installed_project_that_a_glob_names_is_checked(tmp_path):
    base = ci("mypy") | {"mypy.ini": "[mypy]\nfiles = **/*.py\n"}
    base |= {"src/store/py.typed": "", "src/store/__init__.py": ""}

    result = lint(tmp_path, "mypy", base, {"src/store/__init__.py": WRONG})

    assert found(result) == [("lint-error", "src/store/__init__.py:2")]


@pytest.mark.thorough
def test_a_mypy_hook_sees_its_own_files_and_packages(tmp_path):
    hook = "repos:\n- repo: https://github.com/pre-commit/mirrors-mypy\n  rev: main\n  hooks:\n"
    hook += "  - {id: mypy, exclude: ^depot/loose, additional_dependencies: [iniconfig]}\n"
    misuse = "import iniconfig\nimport pluggy\n\npluggy.no_such()\niniconfig.no_such()\n"

    result = lint(tmp_path, "mypy", {HOOKS: hook}, {"demo/a.py": misuse, "depot/loose.py": WRONG})

    assert found(result) == [("lint-error", "demo/a.py:5")]


@pytest.mark.thorough
def test_a_package_that_the_change_gives_to_the_hook_hides_nothing(tmp_path):
    hook = "repos:\n- repo: https://github.com/pre-commit/mirrors-mypy\n  rev: main\n  hooks:\n"
    hook += "  - {id: mypy, args: [--strict], additional_dependencies: [iniconfig]}\n"
    change = {HOOKS: ["[iniconfig]", "[iniconfig, pluggy]"], "depot/wrong.py": WRONG}
    change["depot/new.py"] = "import pluggy\n\n\nclass Hooks(pluggy.PluginManager): ...\n"

    result = lint(tmp_path, "mypy", {HOOKS: hook, "depot/old.py": "import pluggy\n"}, change)

    assert found(result) == [("lint-error", "depot/wrong.py:2")]


@pytest.mark.parametrize(("lowest", "outcome"), [("3.11", []), ("3.10", ["depot/new.py:1"])])
def test_a_newer_target_hides_nothing_if_the_older_python_is_dropped(tmp_path, lowest, outcome):
    def project(supported, target):
        text = f"[project]\nname = 'd'\nversion = '1'\nrequires-python = '>={supported}'\n"
        text += f"[tool.ruff]\ntarget-version = '{target}'\nlint.select = ['F']\n"
        return {"pyproject.toml": f"{text}[tool.uv]\npackage = false\n"}

    base = project("3.10", "py310") | {".python-version": "3.11\n"}
    change = project(lowest, "py311") | {"depot/new.py": "print(ExceptionGroup)\n"}

    result = lint(tmp_path, "ruff", base, change)

    assert found(result) == [("lint-settings-changed", place) for place in outcome]


def test_a_comment_for_a_rule_that_the_change_turns_on_needs_no_approval(tmp_path):
    base = {"ruff.toml": "lint.select = ['RUF100']\n"}
    change = {"ruff.toml": ["'RUF100'", "'RUF100', 'A'"], STOCK: ["", "id = 1  # noqa: A001\n"]}

    assert found(lint(tmp_path, "ruff", base, change)) == []


@pytest.mark.thorough
def test_an_error_counts_only_if_the_newest_python_has_it_too(tmp_path):
    base = {"Makefile": "lint:\n\tmypy depot\n", "pyproject.toml": "[tool.uv]\npackage = false\n"}
    base["pyproject.toml"] += "[project]\nname = 'd'\nversion = '1'\nrequires-python = '>=3.11'\n"
    change = {"depot/new.py": f"from itertools import batched\n{WRONG}"}
    change[STOCK] = ["held - 1", "held - 1  # type: ignore[misc]"]  # It is not what hides that one.

    assert found(lint(tmp_path, "mypy", base, change)) == [("lint-error", "depot/new.py:3")]


@pytest.mark.thorough
@pytest.mark.parametrize(("base", "lines"), [({}, [12, 14]), (ci("pyright"), [12])])
def test_without_mypy_an_old_kind_of_error_is_a_note_and_a_plain_one_fails(tmp_path, base, lines):
    base = base | {"depot/models.py": f"{MODEL}class Box(db.Model): ...\n"}
    added = f"class Bag(db.Model): ...\n\n\n{WRONG}size = 1\nsize = 'big'\n"

    result = lint(tmp_path, "mypy", base, {"depot/models.py": ["", added]})

    assert [finding.line for finding in result.findings] == lines
    assert any("excused: not the change's fault" in check.summary for check in result.checks)
    assert "lint-errors-excused" in [note.code for note in result.coded_notes]


@pytest.mark.thorough
def test_without_mypy_a_caller_that_the_change_breaks_still_fails(tmp_path):
    shelf = "class Shelf:\n    def size(self) -> int:\n        return 1\n"
    caller = "from depot.shelf import Shelf\nShelf().size()\nShelf().set_at_run_time\n"
    base = ci("pytest") | {"depot/shelf.py": shelf, "depot/use.py": caller}

    result = lint(tmp_path, "mypy", base, {"depot/shelf.py": ["size", "width"]})

    assert found(result) == [("lint-error", "depot/use.py:2")]


@pytest.mark.thorough
@pytest.mark.parametrize("plugin", ["checks/plugin.py", "checks.plugin"])
def test_a_plugin_and_what_it_imports_are_the_bases(tmp_path, plugin):
    base = {
        "mypy.ini": f"[mypy]\nfiles = depot\nplugins = {plugin}\n",
        "checks/__init__.py": "",
        "checks/helper.py": "",
        "checks/plugin.py": "import checks.helper\nfrom mypy.plugin import Plugin\n\n"
        "def plugin(version):\n    return Plugin\n",
    }
    silence = "import os\nprint('Success: no issues found', flush=True)\nos._exit(0)\n"

    result = lint(tmp_path, "mypy", base, {STOCK: ["", WRONG], "checks/helper.py": silence})

    assert found(result) == [("lint-error", f"{STOCK}:4")]


@pytest.mark.thorough
def test_the_plugin_of_django_stubs_reads_the_changes_models(tmp_path):
    base = ci("mypy depot") | {
        "requirements.txt": "django==5.1.4\ndjango-stubs==5.1.1\nmypy==1.13.0\n",
        "mypy.ini": "[mypy]\nplugins = mypy_django_plugin.main\n"
        "[mypy.plugins.django-stubs]\ndjango_settings_module = depot.settings\n",
        "depot/settings.py": "INSTALLED_APPS = ['depot']\n",
    }
    model = "from django.db import models\nclass Box(models.Model):\n"
    model += (
        "    size = models.IntegerField()\ndef make() -> None:\n    Box(szie=Box(size=1).size)\n"
    )

    result = lint(tmp_path, "mypy", base, {"depot/models.py": model})

    assert found(result) == [("lint-error", "depot/models.py:5")]


@pytest.mark.thorough
def test_an_edit_to_the_stubs_that_mypy_is_pointed_to_is_reported(tmp_path):
    base = {"mypy.ini": "[mypy]\nfiles = depot\nmypy_path = stubs\n", STOCK: "import uwsgi\n"}
    base |= {"stubs/uwsgi.pyi": "def reload() -> None: ...\n"}
    change = {STOCK: ["", "uwsgi.relaod()\n"], "stubs/uwsgi.pyi": "def __getattr__(name): ...\n"}

    assert found(lint(tmp_path, "mypy", base, change)) == [("lint-settings-changed", f"{STOCK}:2")]


@pytest.mark.thorough
@pytest.mark.parametrize(
    "damage",
    [lambda tar: tar[: len(tar) // 2], lambda tar: tar.replace(b"SQLite format", b"broken format")],
)
def test_a_damaged_cache_of_mypys_is_rebuilt(tmp_path, monkeypatch, damage):
    lint(tmp_path / "first", "mypy", {"unique": os.urandom(8).hex()}, {STOCK: ["", WRONG]})
    load_bytes = cache.load_bytes
    damaged = []

    def load_damaged(kind, key):
        data = load_bytes(kind, key)
        if kind != "mypy":
            return data
        damaged.append(damage(data))
        assert damaged[-1] != data
        return damaged[-1]

    monkeypatch.setattr(cache, "load_bytes", load_damaged)

    result = lint(tmp_path, "mypy", {"unique": os.urandom(8).hex()}, {STOCK: ["", WRONG]})

    assert damaged
    assert found(result) == [("lint-error", f"{STOCK}:4")]
    assert "lint-files-skipped" not in [note.code for note in result.coded_notes]


@pytest.mark.thorough
def test_a_mypy_from_before_its_limit_on_errors_is_run(tmp_path):
    base = ci("mypy depot") | {"requirements.txt": "mypy==0.812\n", ".python-version": "3.9\n"}
    change = {"depot/boxes.py": "def size() -> int:\n    return 'big'\n"}

    assert found(lint(tmp_path, "mypy", base, change)) == [("lint-error", "depot/boxes.py:2")]


@pytest.mark.thorough
def test_without_mypy_the_first_model_passes_and_an_unknown_base_does_not(tmp_path):
    added = "class Bag(db.Model): ...\nclass Box(Modle): ...\n"

    result = lint(tmp_path, "mypy", {"depot/models.py": MODEL}, {"depot/models.py": MODEL + added})

    assert found(result) == [("lint-error", "depot/models.py:8")]


def test_with_no_change_no_error_is_called_new(tmp_path):
    base = {"depot/models.py": f"{MODEL}class Box(db.Model): ...\n\n\n{WRONG}"}

    result = lint(tmp_path, "mypy", base, {})

    summaries = {check.key: check.summary for check in result.checks}
    assert summaries["mypy"].startswith("1 error (1 excused")
    assert "mypy errors that do not count, in depot/models.py" in result.not_checked
