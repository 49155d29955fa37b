"""The worked examples in docs/examples, with the real PostgreSQL, Node and Chromium."""

import json
from pathlib import Path

import pytest
from ruamel.yaml import YAML

from proofmill.evaluators.critique import critique
from proofmill.evaluators.verdict import Verdict
from proofmill.harness import api
from support.backends import ISOLATED, require
from support.repos import git, make_repo, statuses, write
from support.runs import DONE, call, command, model_service, run_plan, tool_results

pytestmark = pytest.mark.thorough
EXAMPLES = Path(__file__).parents[2] / "docs/examples"
DJANGO, VITE = EXAMPLES / "django", EXAMPLES / "fastapi-vite"
WRONG = {
    "missing-migration": (
        {"articles/migrations/0001_initial.py": None},
        {"migrations", "is-kept", "only-the-author", "two-browsers"},
        ["Create model Article", 'relation "articles_article" does not exist'],
    ),
    "missing-ownership-check": (
        {"articles/models.py": ["user == self.author", "user.is_authenticated"]},
        {"only-the-author", "two-browsers"},
        ["Expected: status 403", "status 200 from PUT /api/articles/1"],
    ),
    "lost-on-restart": (
        {
            "site_config/settings.py": ["", 'WSGI_APPLICATION = "site_config.wsgi.application"\n'],
            "site_config/wsgi.py": (
                "from django.apps import apps\n"
                "from django.core.wsgi import get_wsgi_application\n\n"
                "application = get_wsgi_application()\n"
                'apps.get_model("articles.Article").objects.all().delete()\n'
            ),
        },
        {"is-kept"},
        ["status 404 from GET /api/articles/1", "comes after `restart: app`"],
    ),
}


def files_in(folder):
    paths = [
        path for path in folder.rglob("*") if path.is_file() and "_cache" not in path.parent.name
    ]
    return {path.relative_to(folder).as_posix(): path.read_text() for path in paths}


def check_django(folder, sandbox, fault):
    if sandbox == "bwrap" and not list(Path("/usr/lib/postgresql").glob("*/bin/initdb")):
        pytest.skip("MISSING postgresql: it is not installed")
    repo = make_repo(folder / "repo", files_in(DJANGO / "base"))
    write(repo, files_in(DJANGO / "change"))
    write(repo, fault)
    return api.check(repo, plan=DJANGO / "plan.yaml", sandbox=require(sandbox, browser=True))


@pytest.mark.parametrize("sandbox", ISOLATED)
def test_django_the_right_change_passes(tmp_path, sandbox):
    result = check_django(tmp_path, sandbox, {})
    assert set(statuses(result).values()) == {"passed"}, (result.findings, result.error)
    assert result.outcome == "passed"


@pytest.mark.parametrize("fault", WRONG)
@pytest.mark.parametrize("sandbox", ISOLATED)
def test_django_the_critique_points_at_the_cause(tmp_path, sandbox, fault):
    edits, failing, causes = WRONG[fault]
    result = check_django(tmp_path, sandbox, edits)
    text = critique(Verdict(outcome=result.outcome, findings=result.findings), None, {})
    print(text)
    assert {key for key, status in statuses(result).items() if status == "failed"} == failing
    assert [cause for cause in causes if cause not in text] == []


@pytest.mark.parametrize("sandbox", ISOLATED)
def test_fastapi_and_vite_from_an_empty_folder(tmp_path, sandbox):
    """The replies are scripted. The first attempt does not build."""
    solution = files_in(VITE / "solution")
    broken = solution | {"web/src/main.js": 'import "./missing.js";\n'}
    replies = [
        [call("submit", **YAML(typ="safe").load(VITE / "plan.yaml"))],
        [call("write", path=path, content=text) for path, text in broken.items()],
        [call("install_dependencies"), call("shell", command="node -v; ls web web/node_modules")],
        DONE,
        [call("write", path="web/src/main.js", content=solution["web/src/main.js"])],
        DONE,
    ]
    (folder := tmp_path / "new").mkdir()
    (settings := tmp_path / "settings.toml").write_text("review = false")
    flags = ["--init", "--sandbox", require(sandbox, browser=True), "--settings", settings]
    with model_service(*replies) as (server, env):
        ran = command(folder, "run", VITE / "spec.md", *flags, env=env)
    assert ran.ending == (0, "passed", "done", 2)
    seen = tool_results(server.requests[3])[1]
    assert [word for word in ("v22.", "package-lock.json", "vite") if word not in seen] == []
    second_brief = json.dumps(server.requests[4]["messages"])
    assert "The build exited with status 1" in second_brief
    assert "missing.js" in second_brief
    committed = git(folder, "ls-tree", "-r", "--name-only", ran["branch"]).split()
    standing = ".proofmill/checks/reading-list.yaml"
    assert set(committed) == {*solution, "web/package-lock.json", standing}


def test_an_agent_program_gets_its_lock_files_updated(tmp_path):
    project = '[project]\nname = "shop"\nversion = "1"\nrequires-python = ">=3.11"\n'
    lock = 'version = 1\nrequires-python = ">=3.11"\n'
    settings = 'node = "22"\nsetup = ["npm ci"]\n'
    repo = make_repo(tmp_path / "repo", {"pyproject.toml": project, "uv.lock": lock})
    make_repo(repo, {"proofmill.toml": settings})
    # An install script would run with network.
    manifest = {"dependencies": {"is-number": "7.0.0"}, "scripts": {"postinstall": "touch ran"}}
    agent = f"echo '{json.dumps(manifest)}' > package.json\n"
    agent += """echo 'dependencies = ["six"]' >> pyproject.toml"""
    uses = """python -c "import six" && node -e "require('is-number')" && test ! -e ran"""
    item = {"key": "uses", "text": "Both are there", "command": {"run": uses}}
    plan = {"version": 1, "tasks": [{"key": "add", "goal": "Add two.", "checklist": [item]}]}
    ran = run_plan(repo, plan, agent)
    assert ran.ending == (0, "passed", "done", 1)
    assert 'name = "six"' in git(repo, "show", f"{ran['branch']}:uv.lock")
    assert "node_modules/is-number" in git(repo, "show", f"{ran['branch']}:package-lock.json")
