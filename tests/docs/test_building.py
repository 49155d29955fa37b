"""The examples of `run`, `plan`, `resume` and `clean`."""

import json
import re
import threading
from socketserver import StreamRequestHandler

import pytest
from ruamel.yaml import YAML

from support.backends import quickest, require
from support.fake_anthropic import FakeAnthropic, HttpFault
from support.local_server import serving
from support.repos import git, write
from support.runs import DONE, ITEMS_ONLY, call, plan_of, put, task
from support.scripted_roles import NO_OBJECTION, cite, scripted_roles, submit

from . import cart
from .manual import ROOT, uses

KIRO = """\
# Requirements Document

### Requirement 1

**User Story:** As a buyer, I want a discount, so that I pay less.

#### Acceptance Criteria

1. WHEN a percentage is given THEN the system SHALL take it off
"""


def program(path, script):
    write(path.parent, {path.name: f"#!/bin/sh\n{script}\n"})
    path.chmod(0o755)


def built(terminal):
    return git(terminal.folder, "show", f"proofmill/{terminal.newest_run()}:cart.py") + "\n"


@pytest.mark.thorough
@uses(commands="run.md#plan-and-build-in-one-command")
def test_a_run_makes_its_repository(tmp_path, terminal, model, commands):
    write(folder := tmp_path / "new", {"spec.md": cart.SPEC, **ITEMS_ONLY})
    terminal.cd(folder)
    terminal.type(commands)
    assert built(terminal) == cart.SOLUTION


@pytest.mark.thorough
@uses(commands="plan-format.md#specs:2")
def test_a_spec_from_a_folder_and_from_standard_input(terminal, model, repo, commands):
    write(repo, {".kiro/specs/discounts/requirements.md": KIRO})
    kiro = cart.calls("discounts", "1.1", args=[100, 50], returns=50)
    model.plan = plan_of(
        task("discount", *cart.PLAN["tasks"][0]["checklist"], kiro),
        requirements=cart.PLAN["requirements"] | {"1.1": "It is taken off."},
    )
    terminal.type(commands)
    assert "1.1" in (repo / "discounts.yaml").read_text()
    assert built(terminal) == cart.SOLUTION


@pytest.mark.thorough
@uses(night="run.md#watch-stop-and-resume", cleaning="run.md#clean-up")
def test_a_night_with_an_outage_and_cleaning_up(tmp_path, terminal, model, repo, night, cleaning):
    program(tmp_path / "bin/mail", f"cat >> '{tmp_path}/mailed'")
    terminal.enter(f"PATH='{tmp_path}/bin':$PATH")
    model.faults = [HttpFault(402, "No credit.")]
    terminal.type(night, codes=[4, 0, 0])
    assert re.findall(r'"stop": ?"(\w+)"', (tmp_path / "mailed").read_text()) == ["error", "done"]

    # Neither the tests' shared cache nor an engine is this test's to clean.
    terminal.export({"PROOFMILL_HOME": tmp_path / "home", "DOCKER_HOST": f"unix://{tmp_path}/no"})
    terminal.type(cleaning)
    assert git(repo, "branch", "--list", "proofmill/*") == ""
    assert list(repo.glob(".git/proofmill/runs/*")) == []


@uses(command="models.md#agent-programs:2")
def test_any_program_as_the_generator(terminal, repo, command):
    given = 'test "$1 $MY_KEY" = "--task mine" && grep -q discount "$2"'
    program(repo / "my-agent", f"{given} && {put('cart.py', cart.SOLUTION)}")
    git(repo, "add", "-A")
    git(repo, "commit", "-qm", "Add the agent")
    terminal.export({"MY_KEY": "mine"})
    terminal.type(command)
    assert built(terminal) == cart.SOLUTION


@pytest.mark.thorough
@uses(command="models.md#agent-programs")
def test_a_preset_as_the_generator(terminal, repo, command):
    """The real aider. Traffic that is not for the loopback model goes to a dead end."""
    old, model = cart.FILES["cart.py"], cart.Model()
    edit = f"cart.py\n```\n<<<<<<< SEARCH\n{old}=======\n{cart.SOLUTION}>>>>>>> REPLACE\n```\n"

    def respond(request):
        return model(request) if request.get("tools") else [{"type": "text", "text": edit}]

    with FakeAnthropic(respond) as server, serving(StreamRequestHandler) as dead_end:
        proxy = {"http_proxy": dead_end, "https_proxy": dead_end, "no_proxy": "127.0.0.1"}
        proxy |= {name.upper(): value for name, value in proxy.items()}
        lines = [f'env.{name} = "{value}"\n' for name, value in proxy.items()]
        write(repo, {"proofmill.toml": ["", "".join(lines)]})
        git(repo, "commit", "-qam", "Keep the agent on this machine")
        terminal.export({"ANTHROPIC_BASE_URL": server.url, "ANTHROPIC_API_KEY": server.key})
        terminal.export({"PROOFMILL_SANDBOX": require("bwrap")})
        terminal.type(command)
    assert built(terminal) == cart.SOLUTION


@pytest.mark.thorough
@uses(command="run-rules.md#review")
def test_a_revision_is_accepted(terminal, repo, command):
    right, refuses = cart.PLAN["tasks"][0]["checklist"]
    wrong = cart.calls("rounds", "R1", args=[199, 10], returns=180)
    plan = cart.PLAN | {"tasks": [task("discount", wrong, refuses)]}
    disputes = call("dispute", item="rounds", evidence="The spec rounds down.")
    quotes = [cite("spec", "rounds down to a whole cent"), cite("check", "returns: 180")]
    with scripted_roles(
        planner=[submit(**plan)],
        plan=[NO_OBJECTION],
        generator=[[call("write", path="cart.py", content=cart.SOLUTION), disputes], DONE],
        doubt=[submit(ruling="wrong", reason="It rounds up.", quotes=quotes)],
        replanner=[submit(mendings=[{"key": "rounds", "item": right}])],
        last_pass=[cart.Model().approval()],
    ) as cast:
        terminal.export(cast.env)
        terminal.enter("proofmill run spec.md", code=3)
        assert "PASSED" in terminal.type(command)


@pytest.mark.thorough
@uses(commands="CONTRIBUTING.md#trying-prompts-without-a-model-service")
def test_the_relay(terminal, repo, commands):
    model, is_over = cart.Model(), threading.Event()

    def read_and_reply():
        while not is_over.wait(0.05):
            for page in repo.glob("box/*.request.md"):
                reply = page.with_name(page.name.replace("request.md", "reply.json"))
                if not reply.exists():
                    request = json.loads(page.with_suffix(".json").read_text())
                    reply.write_text(json.dumps(model(request)))

    threading.Thread(target=read_and_reply, daemon=True).start()
    terminal.export({"CLONE": ROOT})
    try:
        terminal.type(commands)
    finally:
        is_over.set()
    assert built(terminal) == cart.SOLUTION


@pytest.mark.thorough
@uses(commands="settings.md#worked-examples:3")
def test_fastapi_and_vite(terminal, model, commands):
    example = cart.EXAMPLES / "fastapi-vite"
    paths = git(example / "solution", "ls-files").splitlines()
    model.plan = YAML(typ="safe").load(example / "plan.yaml")
    model.files = {path: (example / "solution" / path).read_text() for path in paths}
    terminal.export({"PROOFMILL_SANDBOX": quickest(browser=True)})
    terminal.cd(ROOT)
    assert "3 of 3 requirements supported" in terminal.type(commands)
