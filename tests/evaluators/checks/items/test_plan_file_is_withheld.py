"""A plan file that lies in the working tree is no part of the change."""

import json

from proofmill.harness import api
from support.backends import quickest
from support.items import TOOLS_OFF
from support.repos import make_repo, statuses, write


def test_code_cannot_read_hidden_answers_from_it_and_it_is_not_out_of_scope(tmp_path):
    cases = {"call": "calc:answer", "cases": [{"returns": 42}]}
    item = {"key": "secret", "text": "It knows.", "hidden": True, "examples": cases}
    task = {"key": "task", "goal": "Know.", "scope": ["calc.py"], "checklist": [item]}
    plan = json.dumps({"version": 1, "settings": TOOLS_OFF, "tasks": [task]})
    peek = "def answer():\n    return int(open('plan.json').read().split('returns\": ')[1][:2])\n"
    repo = make_repo(tmp_path / "repo", {"calc.py": ""})
    write(repo, {"calc.py": peek, "plan.json": plan})
    found = statuses(api.check(repo, plan=repo / "plan.json", sandbox=quickest()))
    assert (found["secret"], found["integrity"]) == ("failed", "passed")
