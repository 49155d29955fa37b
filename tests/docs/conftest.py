import json
from contextlib import closing

import pytest

from support.fake_anthropic import FakeAnthropic
from support.repos import make_repo
from support.runs import ITEMS_ONLY

from . import cart
from .terminal import Terminal


@pytest.fixture
def terminal(tmp_path):
    with closing(Terminal(tmp_path)) as opened:
        yield opened


@pytest.fixture
def model(terminal):
    with FakeAnthropic(playing := cart.Model()) as server:
        terminal.export({"ANTHROPIC_BASE_URL": server.url, "ANTHROPIC_API_KEY": server.key})
        terminal.blanks["..."] = server.key
        yield playing


@pytest.fixture
def repo(tmp_path, terminal):
    """The terminal stands in it. test_first_run.py tries the project-wide checks, here off."""
    asked = {"spec.md": cart.SPEC, "plan.yaml": json.dumps(cart.PLAN)}
    terminal.cd(made := make_repo(tmp_path / "cart", cart.FILES, ITEMS_ONLY, asked))
    return made
