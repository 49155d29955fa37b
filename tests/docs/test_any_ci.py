"""The GitLab job, the pre-commit hook, and the entry for the MCP server."""

import json
from pathlib import Path
from subprocess import PIPE, Popen
from xml.etree import ElementTree

import pytest
from ruamel.yaml import YAML

from support.repos import PROOFMILL, git, make_repo, write

from . import cart
from .manual import ROOT, uses

PYTEST_ONLY = {"proofmill.toml": "checks.mypy.enabled = false\nchecks.ruff.enabled = false\n"}
read = YAML(typ="safe").load


@pytest.mark.thorough
@uses(job="pull-requests.md#gitlab-and-other-ci")
def test_the_gitlab_job_fails_with_a_report(terminal, tmp_path, job):
    job = read(job.text)["proofmill"]
    terminal.cd(repo := make_repo(tmp_path / "cart", cart.FILES, PYTEST_ONLY))
    terminal.export({"CI_MERGE_REQUEST_DIFF_BASE_SHA": git(repo, "rev-parse", "HEAD")})
    git(repo, "switch", "-q", "--detach")
    git(repo, "branch", "-qD", "main")
    write(repo, cart.BREAKS)
    git(repo, "commit", "-qam", "Break the total")
    [line] = job["script"]
    terminal.enter(line, code=1)
    report = ElementTree.parse(repo / job["artifacts"]["reports"]["junit"])
    assert "test_total" in report.find(".//testcase[@name='pytest']/failure").text
    assert "failed" in (repo / job["artifacts"]["paths"][0]).read_text()


def install_hook(terminal, tmp_path, config):
    """pre-commit gets our manifest, but runs this checkout's proofmill and installs no other."""
    manifest = {".pre-commit-hooks.yaml": (ROOT / ".pre-commit-hooks.yaml").read_text()}
    source = make_repo(tmp_path / "source", manifest)
    config = read(config.text)
    config["repos"][0] |= {"repo": str(source), "rev": git(source, "rev-parse", "HEAD")}
    config["repos"][0]["hooks"][0]["language"] = "system"
    files = {".pre-commit-config.yaml": json.dumps(config)}
    terminal.cd(repo := make_repo(tmp_path / "cart", cart.FILES, PYTEST_ONLY, files))
    terminal.export({"PRE_COMMIT_HOME": str(tmp_path / "pre-commit")})
    terminal.enter("pre-commit install")
    return repo


@pytest.mark.thorough
@uses(config="check.md#before-each-commit")
def test_pre_commit_judges_the_staged_part_of_a_file(terminal, tmp_path, config):
    repo = install_hook(terminal, tmp_path, config)
    write(repo, cart.BREAKS)
    git(repo, "add", "cart.py")
    write(repo, {"cart.py": cart.SOLUTION})
    assert "test_total" in terminal.enter("git commit -m Broken", code=1)
    assert (repo / "cart.py").read_text() == cart.SOLUTION

    git(repo, "add", "cart.py")
    write(repo, cart.BREAKS)
    terminal.enter("git commit -m Sound")
    assert git(repo, "show", "HEAD:cart.py") == cart.SOLUTION.strip()
    assert git(repo, "status", "--porcelain") == "M cart.py"


@pytest.mark.thorough
@uses(config="check.md#before-each-commit")
def test_pre_commit_sees_a_deletion_and_blames_no_rewording(terminal, tmp_path, config):
    repo = install_hook(terminal, tmp_path, config)
    git(repo, "rm", "-q", "cart.py")
    assert "FAILED" in terminal.enter("git commit -m Delete", code=1)
    git(repo, "reset", "-q", "--hard")

    write(repo, {"test_old.py": "def test_old():\n    assert 1 == 2\n"})
    terminal.enter("git add -A && SKIP=proofmill git commit -m Old")
    terminal.enter("git commit --amend -m Reworded")
    assert "test_old" in terminal.enter("pre-commit run --all-files", code=1)


@pytest.mark.thorough
@uses(entry="hook.md#the-mcp-server")
def test_the_mcp_entry_starts_a_server(repo, entry):
    server = json.loads(entry.text)["mcpServers"]["proofmill"]
    hello = {"protocolVersion": "2025-06-18", "capabilities": {}}
    hello["clientInfo"] = {"name": "reader", "version": "1"}
    request = json.dumps({"jsonrpc": "2.0", "id": 1, "method": "initialize", "params": hello})
    argv = [Path(PROOFMILL).with_name(server["command"]), *server["args"]]
    with Popen(argv, cwd=repo, stdin=PIPE, stdout=PIPE, text=True) as process:
        print(request, file=process.stdin, flush=True)
        reply = json.loads(process.stdout.readline())
        process.stdin.close()
    assert (reply["result"]["serverInfo"]["name"], process.returncode) == ("proofmill", 0)
