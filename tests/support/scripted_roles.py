"""A stand-in model that answers each role from a script of its own."""

import json
from collections import defaultdict
from contextlib import contextmanager

from support.fake_anthropic import FakeAnthropic, scripted
from support.runs import call, pointing_at

_OPENINGS = {
    "planner": "You turn a spec into a plan",
    "plan": "You review a plan",
    "generator": "You are a software engineer",
    "items": "You review a change",
    "doubt": "One check in a plan",
    "replanner": "A plan for a Python project is being built",
    "last_pass": "You make the last pass",
}


def submit(**answer):
    return [call("submit", **answer)]


def cite(source, text):
    return {"source": source, "text": text}


NO_OBJECTION = submit(objections=[])
NO_FAULT = submit(faults=[])


class ScriptedRoles:
    def __init__(self, scripts):
        self._scripts = {role: scripted(scripts.get(role, ())) for role in _OPENINGS}
        self.requests = defaultdict(list)
        self.env = {}

    def __call__(self, request):
        system = json.dumps(request["system"])
        role = next(role for role, opening in _OPENINGS.items() if opening in system)
        self.requests[role].append(request)
        return self._scripts[role](request)

    def sent_to(self, *roles):
        assert all(self.requests[role] for role in roles)
        return json.dumps([self.requests[role] for role in roles])


@contextmanager
def scripted_roles(**scripts):
    cast = ScriptedRoles(scripts)
    with FakeAnthropic(cast) as server:
        cast.env = pointing_at(server)
        yield cast
