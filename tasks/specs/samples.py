"""A stub's sample inputs with their outputs: doctests and assertions."""

import ast
import doctest
from collections.abc import Iterator

_Documented = ast.Module | ast.ClassDef | ast.FunctionDef | ast.AsyncFunctionDef


def split_docstring(node: _Documented) -> tuple[str, list[str]]:
    """Its prose, and its samples."""
    docstring = (ast.get_docstring(node) or "").encode(errors="replace").decode()
    try:
        parts = doctest.DocTestParser().parse(docstring)
    except ValueError:  # Not laid out as doctest wants it, but a planner can still read it.
        return docstring, []
    prose = "".join(part for part in parts if isinstance(part, str)).strip()
    examples = [
        part
        for part in parts
        if isinstance(part, doctest.Example) and not part.source.startswith(("import ", "from "))
    ]
    if all(example.want for example in examples):
        return prose, [_sentence(example) for example in examples]
    # A line with no output prepares those after it, so none of them holds alone.
    return prose, [", then ".join(map(_sentence, examples))]


def _sentence(example: doctest.Example) -> str:
    call = f"`{example.source.strip()}`"
    if example.exc_msg:
        return f"{call} raises `{example.exc_msg.strip()}`"
    output = example.want.rstrip().replace("<BLANKLINE>", "")
    return f"{call} gives `{output}`" if output else call


def asserted(module: ast.Module) -> Iterator[str]:
    """Assertions at the top level or under `if __name__`, and the stub's own test functions."""
    for node in module.body:
        for statement in node.body if isinstance(node, ast.If) else [node]:
            if isinstance(statement, ast.Assert):
                yield f"`{ast.unparse(statement.test)}` holds"
            elif isinstance(statement, ast.FunctionDef) and statement.name.startswith("test_"):
                yield f"This test passes: ```{ast.unparse(statement)}```"
