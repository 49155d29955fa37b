"""The guides' project, and a stand-in model that builds their spec in any role."""

import copy
import json

from proofmill.tasks.spec.load import spec_from_text
from support.runs import DONE, call, plan_of, task
from support.scripted_roles import NO_OBJECTION, cite, submit

from .manual import BLOCKS, ROOT

EXAMPLES = ROOT / "docs/examples"
FILES = {path.name: path.read_text() for path in (EXAMPLES / "cart").glob("*.py")}
BREAKS = {"cart.py": ["sum", "max"]}
SPEC = BLOCKS["run.md#building-from-a-spec"].text
DISCOUNTED = """

def discounted(cents: int, percent: int) -> int:
    if not 0 <= percent <= 100:
        raise ValueError(percent)
    return cents * (100 - percent) // 100
"""
SOLUTION = FILES["cart.py"] + DISCOUNTED
ROUNDING_UP = SOLUTION.replace(
    "cents * (100 - percent) // 100", "-(-cents * (100 - percent) // 100)"
)


def calls(key, covers, **case):
    examples = {"call": "cart:discounted", "cases": [case]}
    return {"key": key, "text": f"It {key}", "covers": [covers], "examples": examples}


PLAN = plan_of(
    task(
        "discount",
        calls("rounds", "R1", args=[199, 10], returns=179),
        calls("refuses", "R2", args=[199, 101], raises="ValueError"),
        goal="Add `discounted` to cart.py.",
    ),
    requirements={"R1": "It takes the percentage off.", "R2": "It refuses a bad percentage."},
)


class Model:
    """It answers by the request alone, so that it serves any number of runs, side by side too."""

    def __init__(self):
        self.plan, self.files = PLAN, {"cart.py": SOLUTION}
        self.faults = []
        """Answers to give the generator first."""

    def change_to_rounding_up(self):
        self.plan = copy.deepcopy(PLAN)
        self.plan["requirements"] = spec_from_text(SPEC.replace("down", "up")).requirements
        self.plan["tasks"][0]["checklist"][0] = calls("rounds", "R1", args=[199, 10], returns=180)
        self.files = {"cart.py": ROUNDING_UP}

    def __call__(self, request):
        tools = {tool["name"]: tool["input_schema"] for tool in request["tools"]}
        if "write" in tools and self.faults:
            return self.faults.pop()
        if "write" in tools:
            writes = [call("write", path=path, content=text) for path, text in self.files.items()]
            return DONE if "tool_result" in json.dumps(request["messages"][-1]) else writes
        asked = tools["submit"]["properties"]
        if "tasks" in asked:
            return submit(**self.plan)
        return NO_OBJECTION if "objections" in asked else self.approval()

    def approval(self):
        path, text = next((p, text) for p, text in self.files.items() if p.endswith((".py", ".sh")))
        found = {"status": "supported", "reason": "It does.", "quotes": [cite(path, text)]}
        return submit(requirements=[found | {"key": key} for key in self.plan["requirements"]])
