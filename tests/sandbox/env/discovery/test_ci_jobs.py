"""Which job of a project's CI is taken for the reference, and what is made of it."""

import json

import pytest

from proofmill.sandbox.env.discovery.github_expressions import PartlyKnown, evaluate
from proofmill.sandbox.env.discovery.model import Sourced
from proofmill.sandbox.env.discovery.traced_calls import UNKNOWN
from support.statements import WORKFLOW, installs_of, line_of, one_step, stated, workflow

MATRIX = workflow("""
    test:
      runs-on: ${{ matrix.os || 'ubuntu-latest' }}
      strategy:
        matrix:
          python: [3.9, 3.11, "3.12", pypy-3.10]
          django: ["4.2", "5.1", main]
          exclude: [{python: 3.11, django: "5.1"}]
          include: [{python: 3.10, os: windows-latest}, {django: "5.1", flags: -q}]
      steps:
      - {uses: actions/setup-python@v5, with: {python-version: "${{ matrix.python }}"}}
      - run: pip install django==${{ matrix.django }}
      - run: pytest ${{ matrix.flags }}
""")


@pytest.mark.parametrize(
    ("at_hand", "line", "installs"),
    [(["3.10", "3.11"], "pytest", ["django==4.2"]), (["3.12"], "pytest -q", ["django==5.1"])],
)
def test_the_newest_release_is_taken_on_the_lowest_python_at_hand(at_hand, line, installs):
    statements = stated(MATRIX, at_hand)
    assert statements.pythons == Sourced(("3.9", "3.11", "3.12"), WORKFLOW)
    assert (line_of(statements), installs_of(statements)) == (line, installs)


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        (MATRIX | {".python-version": "3.12.4\n"}, Sourced(("3.12",), ".python-version")),
        (MATRIX | {".python-version": "3.14"}, Sourced(("3.9", "3.11", "3.12"), WORKFLOW)),
        ({".python-version": "3.14"}, Sourced(("3.14",), ".python-version")),
        ({".tool-versions": "node 22\npython 3.10.2"}, Sourced(("3.10",), ".tool-versions")),
        ({"Pipfile": '[requires]\npython_version = "3.11"'}, Sourced(("3.11",), "Pipfile")),
        ({"runtime.txt": "python-3.12.1"}, Sourced(("3.12",), "runtime.txt")),
        ({".python-version": "my-virtualenv"}, None),
    ],
)
def test_the_first_statement_of_a_python_at_hand_counts(files, expected):
    assert stated(files).pythons == expected


def test_variables_and_folders_come_from_each_level():
    top = "on: push\nenv: {A: top, B: top, KEY: '${{ secrets.KEY }}'}"
    jobs = """
        test:
          env: {B: job, C: job}
          defaults: {run: {working-directory: docs}}
          steps:
          - id: pick
            run: |
              echo "D=kept" >> "$GITHUB_ENV"
              echo "tag=py$(echo 3.10 | tr -d .)" >> $GITHUB_OUTPUT
          - {run: pytest -k never, if: "runner.os != 'Linux'"}
          - run: pytest --tag=${{ steps.pick.outputs.tag }}
            working-directory: tests
            env: {C: "${{ env.B }}-step", E: "${{ github.workspace }}/data"}
    """
    expected = "cd tests && A=top B=job C=job-step D=kept E=../data pytest --tag=py310"
    assert line_of(stated(workflow(jobs, top))) == expected


def test_local_actions_and_reusable_workflows_are_followed():
    files = workflow("call: {uses: ./.github/workflows/shared.yml, with: {extra: lxml}}") | {
        ".github/workflows/shared.yml": """
            on: {workflow_call: {inputs: {extra: {}, flags: {default: -q}}}}
            jobs:
              test:
                steps:
                - {uses: ./.github/prepare, with: {packages: "${{ inputs.extra }}"}}
                - run: pytest ${{ inputs.flags }}
        """,
        ".github/prepare/action.yml": """
            inputs: {packages: {}, python: {default: "3.12"}}
            runs:
              steps:
              - {uses: astral-sh/setup-uv@v6, with: {python-version: "${{ inputs.python }}"}}
              - run: pip install ${{ inputs.packages }}
        """,
    }
    statements = stated(files)
    assert (line_of(statements), installs_of(statements)) == ("pytest -q", ["lxml"])
    assert statements.pythons.value == ("3.12",)


@pytest.mark.parametrize(
    "other",
    [
        "docs: {steps: [run: pip install a b; pytest -o]}",
        "oldest: {steps: [run: pip install a b; pytest -o]}",
        "a: {steps: [run: pip install --pre a b; pytest -o]}",
        "a: {continue-on-error: true, steps: [run: pip install a b; pytest -o]}",
        "a: {runs-on: macos-14, steps: [run: pip install a b; pytest -o]}",
        "postgres: {steps: [run: pip install a b; pytest -o]}",
        "old-parser: {steps: [run: pip install a 'b<2'; pytest -o]}",
        "a: {steps: [run: pytest -o]}",
    ],
)
def test_the_plain_job_is_preferred(other):
    statements = stated(workflow(f"{other}\ntest: {{steps: [run: pip install a; pytest -q]}}"))
    assert (line_of(statements), installs_of(statements)) == ("pytest -q", ["a"])


@pytest.mark.parametrize(
    "files",
    [
        workflow("test: {steps: [run: pytest]}", "on: {schedule: [cron: 0 0 * * *]}"),
        workflow("smoke: {steps: [run: pytest -m quick]}"),
        workflow(
            "test: {steps: [run: docker compose run web pytest, run: pytest tests/api/test_c.py]}"
        ),
    ],
)
def test_a_side_check_is_not_taken_for_the_suite(files):
    assert line_of(stated(files)) is None
    assert line_of(stated(files | {"Makefile": "test:\n\tpytest -q\n"})) == "pytest -q"


@pytest.mark.parametrize(
    ("script", "expected"),
    [
        ("pytest tests/unit -v; pytest tests/api -v", "pytest tests/unit tests/api -v"),
        ("pytest tests/unit; pytest tests", "pytest tests"),
        ("pytest -n auto -m 'not serial'; pytest -m serial", "pytest"),
        (
            "pytest -m 'not web' tests/unit; pytest -m 'not web' tests/api",
            "pytest tests/unit tests/api -m 'not web'",
        ),
        ("pytest --nbval demo.ipynb; pytest -k 'not a'", "pytest -k 'not a'"),
        ("pytest --splits 4 --group 1", "pytest"),
        ("pytest tests; pytest --doctest-modules shop", "pytest tests shop --doctest-modules"),
        ("pytest tests/unit; pytest $(python rest.py)", "pytest"),
        ("python manage.py test a; python manage.py test b", "python manage.py test a b"),
        ("python -m unittest discover tests/api; python -m unittest discover tests/unit", None),
        ("(cd tests/unit; pytest); (cd tests/api; pytest)", None),
    ],
)
def test_a_suite_that_runs_in_parts_is_run_whole(script, expected):
    files = {"shop/a.py": "", "manage.py": "", "demo.ipynb": ""}
    assert line_of(stated(one_step(script) | files)) == expected


def test_parts_in_a_matrix_are_joined_with_what_each_needs():
    jobs = """
        test:
          strategy: {matrix: {part: [unit, api]}}
          steps: [run: "pip install for-${{ matrix.part }}; pytest tests/${{ matrix.part }}"]
    """
    statements = stated(workflow(jobs))
    assert line_of(statements) == "pytest tests/unit tests/api"
    assert sorted(installs_of(statements)) == ["for-api", "for-unit"]


@pytest.mark.parametrize(
    ("settings", "kept"),
    [
        ("URL = getenv('DATABASE_URL', 'sqlite://')", {"SECRET_KEY"}),
        ("URL = environ['DATABASE_URL']", {"SECRET_KEY", "DATABASE_URL"}),
    ],
)
def test_a_services_variables_are_dropped_unless_nothing_can_take_their_place(settings, kept):
    jobs = """
        test:
          services: {db: {image: postgres}}
          env: {SECRET_KEY: x, DATABASE_URL: "postgres://localhost/x", CACHE: "redis://localhost"}
          steps: [run: pytest]
    """
    command = stated(workflow(jobs) | {"shop/settings.py": settings}).test_command
    assert set(command.variables) == kept


@pytest.mark.parametrize(
    ("path", "text"),
    [
        (
            ".gitlab-ci.yml",
            """
            .base: {image: "python:$UV_V", before_script: [pip install a], variables: {UV_V: 3.12}}
            test: {extends: .base, script: [pytest -q]}
            """,
        ),
        (
            ".circleci/config.yml",
            """
            jobs:
              test:
                docker: [image: "cimg/python:3.12"]
                steps: [checkout, run: pip install a, run: {command: pytest -q}]
            """,
        ),
        (".travis.yml", "python: [3.12]\ninstall: pip install a\nscript: [pytest -q]"),
    ],
)
def test_other_ci_services(path, text):
    statements = stated({path: text})
    assert (line_of(statements), installs_of(statements)) == ("pytest -q", ["a"])
    assert statements.pythons == Sourced(("3.12",), path)


@pytest.mark.parametrize(
    ("expression", "expected"),
    [
        ("matrix.tox || format('py{0}', matrix.python)", "py3.10"),
        ("startsWith(matrix['python'], '3.') && 'it''s' || 'no'", "it's"),
        ("!contains(fromJSON('[\"3.10\"]'), matrix.python)", False),
        ("github.ref == 'main' && matrix.tox", None),
        ("github.ref == 'main' && 'a' || 'b'", UNKNOWN),
        ("hashFiles('a')", UNKNOWN),
        ("matrix.python ==", UNKNOWN),
    ],
)
def test_expressions(expression, expected):
    contexts = {"matrix": {"python": "3.10"}, "github": PartlyKnown()}
    assert evaluate(expression, contexts) == expected


def test_variables_that_let_the_tests_start_without_a_service_stay():
    script = "REDIS_URL=redis://a BROKER=amqp://a MONGO=a USE_KAFKA=0 SKIP_REDIS=1 pytest"
    settings = "A = environ['REDIS_URL']\nB = getenv('MONGO')\nclass Settings:\n    broker: str\n"
    command = stated(one_step(script) | {"shop/settings.py": settings}).test_command
    assert set(command.variables) == {"REDIS_URL", "BROKER", "USE_KAFKA", "SKIP_REDIS"}


def test_text_that_no_command_line_can_hold_is_left_out():
    noxfile = r"""
        @nox.session
        def tests(session):
            session.run("pytest", "-k", "\ud800", "-q", env={"A": "\0", "B": "\ud800"})
    """
    assert line_of(stated({"noxfile.py": noxfile})) == "pytest -q"


def doubling(first, step):
    return first + "".join(step.format(n, n + 1) for n in range(80))


@pytest.mark.parametrize(
    "files",
    [
        {WORKFLOW: "on: [push\n\t:"},
        {WORKFLOW: "on: push\njobs: {a: 1, b: {steps: [1, {run: [x]}], strategy: {matrix: 2}}}"},
        workflow("a: {uses: ./.github/workflows/ci.yml}"),
        one_step("a|" * 9000),
        one_step("f() { f; f; }; f; pytest"),
        one_step(doubling("v0=x;", "v{1}=$v{0}$v{0};") + "pytest $v80"),
        {"scripts/test": "./scripts/test; ./scripts/test; pytest"},
        {"Makefile": "include Makefile\ntest:\n\tpytest"},
        {"Makefile": doubling("v0=x\n", "v{1}=$(v{0})$(v{0})\n") + "test:\n\tpytest $(v80)"},
        {"noxfile.py": doubling("v0=['x']\n", "v{1}=[v{0},v{0}]\n") + "nox.options.sessions=v80"},
        {"noxfile.py": "os.environ = 1\na = os.getenv('A')"},
        {"noxfile.py": "a = 0x" + "f" * 6000},
        {"Makefile": "t " * 5000 + ":\n" + "\ta\n" * 5000 + "test:\n\tpytest"},
        {"pyproject.toml": "a = " + "9" * 5000},
        workflow(
            f"test:\n  strategy: {{matrix: {{a: [{'a,' * 50}]}}}}\n  steps: [run: pytest]\n  env:\n"
            + "".join(f"    V{n}: a${{{{ env.A }}}}\n" for n in range(50)),
            f"on: push\nenv: {{A: {'a' * 19_000}}}",
        ),
    ],
)
def test_malformed_and_endless_files_state_nothing(files):
    assert stated(files).test_command is None


@pytest.mark.parametrize(
    ("step", "build"),
    [
        ("make cython", "cython shop/_fast.pyx"),
        ("cp .env.example .env; mkdir -p logs", "cp .env.example .env && mkdir -p logs"),
        ("python manage.py collectstatic --noinput", "python manage.py collectstatic --noinput"),
        (
            "(cd tests; django-admin compilemessages)",
            "(cd tests && python -m django compilemessages)",
        ),
        ("cp .env.example tests/unit/test_a.py", None),
        ("cp .env.example ~/.env; cp /etc/hosts hosts; mkdir /tmp/out", None),
        ("cp .env.example .env; sed -i s/a/b/ .env", None),
        ("cp tests/unit/test_a.py tests/unit/", None),
        ("python Makefile.py collectstatic", None),
        ("test -d out || mkdir out", "mkdir -p out"),
        ("cython $(python which_files.py)", None),
        ("python manage.py migrate; flake8", None),
    ],
)
def test_steps_that_generate_files_for_the_tests_are_the_build(step, build):
    files = {"Makefile": "cython:\n\tcython shop/_fast.pyx\n", ".env.example": "", "manage.py": ""}
    files["Makefile.py"] = ""
    statements = stated(files | one_step(f"{step}\npytest\ntouch after"))
    assert (statements.steps and " && ".join(statements.steps.value)) == build


def test_the_locales_of_the_job_are_stated():
    script = "sudo locale-gen de_DE.utf8 ../x.UTF-8\nLANG=en_US.UTF-8 LC_TIME=C.UTF-8 pytest"
    assert stated(one_step(script)).locales == ("de_DE.UTF-8", "en_US.UTF-8")


def test_a_variant_runs_the_same_tests_with_the_same_packages():
    script = "pip install qt5 x; pytest\nA=1 pytest\nB=1 pytest tests/api"
    other = "other: {steps: [run: pip install qt6; C=1 pytest]}"
    jobs = f"test: {{steps: [run: {json.dumps(script)}]}}\n{other}"
    assert stated(workflow(jobs)).other_variables == ({"A": "1"},)
