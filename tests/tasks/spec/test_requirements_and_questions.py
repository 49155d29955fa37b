"""What counts as a requirement or an unknown, and what does not."""

import json
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from proofmill.tasks.errors import InputError
from proofmill.tasks.spec.load import load_spec
from support.specs import spec_from_text

SAMPLES = Path(__file__).parent / "samples"


@pytest.mark.parametrize(
    ("text", "requirements"),
    [
        ("Add a page.\n\n- It has a form\n- It is blue\n", {}),
        ("- UTF-8: the encoding\n- S3: the store\n- R2: the other\n- FR-3 is late\n", {}),
        ("# Requirements\n\n## History\n\n- It was slow\n", {}),
        ("REQ-1: Sell\nREQ-2: Refund in\nfull\n", {"REQ-1": "Sell", "REQ-2": "Refund in full"}),
        ("Add a cart.\nRequirements:\n* Add\n* Remove\n", {"R1": "Add", "R2": "Remove"}),
        ("## 2. Requirements\n- Add\n\nOut of scope:\n- Pay\n", {"R1": "Add"}),
        ("## Requirements\nThe answer holds:\n- a total\n", {"R1": "The answer holds: a total"}),
        ("## Requirements\n- Add\n- R1: Pay\n- ~~Ship~~\n", {"R2": "Add", "R1": "Pay"}),
        ("## Requirements\n- SEC-001 Hash it\n", {"SEC-001": "Hash it"}),
        ("- FR-1: Add\n- FR-1: Pay\n- FR-1: Add\n", {"FR-1": "Add", "FR-1#2": "Pay"}),
        ("- ~~FR-1: Add~~\n- FR-2: ~~Pay~~\n- FR-3: Ship\n", {"FR-3": "Ship"}),
        ("- FR-1: Pay\n  - FR-1a: By card\n", {"FR-1": "Pay", "FR-1a": "By card"}),
        ("- " * 24 + "FR-1: Deep", {"FR-1": "Deep"}),
        ("def f():\n    import math\n    ...\n", {"f": "`def f()`"}),
        ("FR-1: It shows:\n- a total\n", {"FR-1": "It shows: a total"}),
        ("| Id | Text |\n|-|-|\n| NFR-1 | Be quick |\n", {"NFR-1": "Be quick"}),
        (
            "### US-001: Pay\n**Acceptance:**\n- [ ] By card\n",
            {"US-001": "Pay; Acceptance: By card"},
        ),
        ("FR-1: 2**3 + 4**2 in __init__.py, <b>", {"FR-1": "2**3 + 4**2 in __init__.py, <b>"}),
        ("FR-1: Drop `<!--`\nFR-2: Drop `-->`\n", {"FR-1": "Drop `<!--`", "FR-2": "Drop `-->`"}),
        (
            "## Acceptance criteria\n- Given A\n- When B\n- Then C\n- And D\n- When E, then F\n",
            {"R1": "Given A; When B; Then C; And D", "R2": "When E, then F"},
        ),
        ("### Requirement 3\n1. Add\n4. Pay\n", {"3.1": "Add", "3.4": "Pay"}),
        ("### Requirement 3\nIt pays.\n", {"3": "Requirement 3; It pays."}),
        ("### Requirement 3\n- A note\n### Acceptance Criteria\n1. Pay\n", {"3.1": "Pay"}),
        ("### 需求 1\n#### 验收标准\n1. 系统 SHALL 付款\n", {"1.1": "系统 SHALL 付款"}),
        (
            "### Current Behavior (Defect)\n1.1 It fails\n### Expected Behavior (Correct)\n"
            "2.1 It pays\n2.2 It mails\n### Unchanged Behavior\n3.1 It adds",
            {"2.1": "It pays", "2.2": "It mails", "3.1": "It adds"},
        ),
        ("### Acceptance Scenarios\n1. Given A\n", {"AS1": "Given A"}),
        ("### User Story 1\n- FR-1: Pay\n", {"FR-1": "Pay"}),
        (
            "## REMOVED Requirements\n- `### Requirement: Fax`\n",
            {"Fax": '"Fax" is removed: the system no longer does this.'},
        ),
        ("Write this:\n\n```python\ndef f(): ...\n```\n", {}),
        (
            "def helper(x):\n    return x + 1\n\nclass P(Protocol):\n    def m(self): ...\n\n"
            "async def f(x=1):\n    # TODO: write it\n    raise NotImplementedError\n",
            {"f": "`async def f(x=1)`"},
        ),
    ],
)
def test_requirements(text, requirements):
    spec = spec_from_text(text)
    assert (spec.requirements, spec.unknowns) == (requirements, {})


@pytest.mark.parametrize(
    ("text", "unknowns"),
    [
        ("The limit is TBD.", {"Q1": "The limit is TBD."}),
        ("Fee: to be decided.", {"Q1": "Fee: to be decided."}),
        ("Pay by [needs clarification]", {"Q1": "Pay by [needs clarification]"}),
        ('FR-1: [TBD: "cash" too?] [NEEDS CLARIFICATION: when?]', {"FR-1": '"cash" too? / when?'}),
        ("## Open questions\n- [x] Cash?\n- Card? A: yes\n- None\n- Tips?", {"Q1": "Tips?"}),
        ('Show "TBD" or `TBD` in the TODO list, for a missing date.', {}),
        ("An address has to be confirmed. The winner is to be determined by score.", {}),
        ("- [ ] No [NEEDS CLARIFICATION] markers remain", {}),
        (
            "## Purpose\nTBD - created by archiving change add-fax. Update Purpose after archive.",
            {},
        ),
    ],
)
def test_unknowns(text, unknowns):
    assert spec_from_text(text).unknowns == unknowns


def test_the_planner_is_told_what_is_not_to_be_built():
    to_build, built = load_spec(SAMPLES / "prd.json").text.split("# Built already")
    assert "Show the menu" in built
    assert "Show the menu" not in to_build
    assert "RENAMED only retitles" in load_spec(SAMPLES / "openspec.md").text


def test_a_stub_is_never_run(tmp_path):
    touch = f"open({str(tmp_path / 'ran')!r}, 'w')"
    spec = spec_from_text(f'{touch}\ndef f(x={touch}):\n    """\n    >>> {touch}\n    1\n    """\n')
    assert list(spec.requirements) == ["f", "f.1"]
    assert list(tmp_path.iterdir()) == []


def stories(*listed):
    return json.dumps({"userStories": listed}, indent=1)


@pytest.mark.parametrize(
    ("source", "text", "message"),
    [
        ("prd.json", stories({"title": "A", "passes": True}), "every story passes already"),
        ("prd.json", stories({"title": "A", "passes": "nearly"}), r'json:5: "passes" is neither'),
        ("prd.json", stories({"id": "US-1"}), r"json:3: this story asks for nothing"),
        ("prd.json", stories(), "there are no stories"),
        ("piped", '{"userStories": [\n{"id": 1}}', r"piped:2: not valid JSON"),
        ("cart.py", "\ndef f(:\n", r"cart\.py:2: not valid Python"),
        ("cart.py", "\n", "the spec is empty"),
        ("spec.md", "<!-- Describe it here -->\n", "the spec is empty"),
        ("deep.md", "- " * 25 + "FR-1: A", "nested more than 24 deep"),
        ("deep.md", "*a " * 2000 + "b* " * 2000, "nested more than 24 deep"),
        ("big.md", "".join(f"- FR-{n}: A\n" for n in range(1001)), "at most 1,000. Split it"),
    ],
    ids=lambda value: value[:20],
)
def test_invalid_input_is_refused(source, text, message):
    with pytest.raises(InputError, match=message):
        spec_from_text(text, source)


PIECES = [
    *["\n", "\n\n", " ", "    ", "# ", "### ", "- ", "1. ", "> ", "**", "_", "`", "```", "~~"],
    *["<!--", "-->", "|a|b|\n|-|-|\n", "|", "[", "](x)", "![", ":", "FR-1", "2.1 A", "TBD", "é"],
    *["Requirement 1", "Requirement:", "User Story 1", "Requirements", "REMOVED Requirements"],
    *["def f():", '"""', ">>> f()", '{"userStories":', "[{}]", "}", "\ud800"],
]


@settings(derandomize=True, max_examples=300, deadline=None, database=None)
@given(st.lists(st.sampled_from(PIECES), max_size=25))
def test_any_text_is_read_or_refused(pieces):
    try:
        spec = spec_from_text("".join(pieces))
    except InputError:
        return
    assert spec.title
    assert all(key and text for key, text in spec.requirements.items())
