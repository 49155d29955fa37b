"""Everything that proofmill reports has a code, and every code is in use."""

import ast
import re
from pathlib import Path

from proofmill.evaluators.codes import Code

ROOT = Path(__file__).parents[2]
SOURCES = {
    path.relative_to(ROOT).as_posix(): path.read_text()
    for package in ("evaluators", "harness")
    for path in (ROOT / package).rglob("*.py")
}
MODELS = {"Finding", "Check", "Note"}


def calls_without_a_code(text):
    """Return the lines that build one of the models with no `code=`, or from a dictionary."""
    lines = []
    for node in ast.walk(ast.parse(text)):
        if isinstance(node, ast.Call):
            name, _, method = ast.unparse(node.func).partition(".")
            has_code = any(keyword.arg == "code" for keyword in node.keywords)
            if name in MODELS and (method or not has_code):
                lines.append(node.lineno)
    return lines


def test_the_search_finds_a_call_without_a_code():
    text = "Note(text='a')\nNote(code=c, text='a')\nFinding.model_validate(fields)\nCheck(**fields)"

    assert calls_without_a_code(text) == [1, 3, 4]


def test_no_finding_check_or_note_is_built_without_a_code():
    lines = {path: calls_without_a_code(text) for path, text in SOURCES.items()}

    assert {path: found for path, found in lines.items() if found} == {}


def test_only_input_from_outside_can_be_unspecified():
    users = {path for path, text in SOURCES.items() if "Code.UNSPECIFIED" in text}

    assert users <= {"evaluators/verdict.py", "harness/record/migrations.py"}


def test_every_code_is_used():
    used = set(re.findall(r"\bCode\.([A-Z_]+)", "\n".join(SOURCES.values())))

    assert {code.name for code in Code} - used == set()


def test_a_value_is_its_name_in_kebab_case():
    assert [code for code in Code if code.value != code.name.lower().replace("_", "-")] == []
