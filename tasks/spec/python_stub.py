"""Parse a Python stub as a spec: signatures, docstrings, doctests and assertions. It never runs."""

import ast
import doctest
import re
import textwrap
import warnings
from collections.abc import Iterator
from pathlib import PurePath

from proofmill.tasks.errors import error_at
from proofmill.tasks.loading.fence_wrapping import fenced
from proofmill.tasks.spec.model import ParsedRequirement, ParsedSpec
from proofmill.tasks.spec.open_questions import find_questions

_Function = ast.FunctionDef | ast.AsyncFunctionDef
_Definition = _Function | ast.ClassDef

_DEFINITION_LINE = re.compile(r"^[ \t]*(?:async +)?(?:def|class) +\w+ *[(:\[]", re.MULTILINE)
_COMMENT = re.compile(r"(?:^| )# (.*)", re.MULTILINE)
_PLACEHOLDER = re.compile(
    r"pass|raise NotImplemented.*|return( (None|NotImplemented|False|0|''|\[]|\{}))?"
)
_INSTRUCTION = (
    "Build what it declares, with these names and signatures. "
    "Each sample in it must hold, and so must the same behaviour on other inputs."
)


def parse_stub(text: str, name: str) -> ParsedSpec | None:
    """Parse the text as a stub, or return None if it is not Python and is not named as Python."""
    path = PurePath(name)
    has_python_suffix = path.suffix.lower() in (".py", ".pyi")
    if not has_python_suffix and not _DEFINITION_LINE.search(text):
        return None
    try:
        with warnings.catch_warnings(action="ignore"):
            module = ast.parse(textwrap.dedent(text))
        prose, module_samples = _split_docstring(module)
        requirements = _requirements(module, module_samples)
    except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
        if not has_python_suffix:
            return None
        cause = getattr(error, "msg", "it is nested too deeply")
        message = f"not valid Python: {cause}. Fix it, or save it as .txt to have it read as text."
        raise error_at(name, getattr(error, "lineno", None), message) from None

    introduction = "This is a Python stub."
    if has_python_suffix:
        introduction = f"This is a Python stub, {path.name}."
    remarks = prose.split("\n\n") + _COMMENT.findall(text)
    return ParsedSpec(
        title=prose.partition("\n")[0].removesuffix("."),
        text=f"{introduction} {_INSTRUCTION}\n\n{fenced(text, 'python')}\n",
        requirements=requirements,
        questions=[question for remark in remarks for question in find_questions(remark)],
    )


def _requirements(module: ast.Module, module_samples: list[str]) -> list[ParsedRequirement]:
    """Return a requirement for each definition that is to be built, and one for each sample."""
    definitions: dict[str, list[_Definition]] = {}
    samples: dict[str, list[str]] = {}
    for name, node in _definitions(module.body, ""):
        definitions.setdefault(name, []).append(node)  # Overloads and setters share a name.
        _, own_samples = _split_docstring(node)
        samples.setdefault(name, []).extend(own_samples)

    # A sample outside any definition belongs to the first one that it calls.
    by_short_name = {name.rpartition(".")[2]: name for name in reversed(definitions)}
    other_samples = []
    for sample in [*module_samples, *_assertions(module)]:
        called = [name for name in re.findall(r"\b(\w+)\(", sample) if name in by_short_name]
        if called:
            samples[by_short_name[called[0]]].append(sample)
        else:
            other_samples.append(sample)

    requirements = []
    for name, nodes in definitions.items():
        if not samples[name] and not any(_is_unimplemented(node) for node in nodes):
            continue
        requirements.append(ParsedRequirement(name, " ".join(_declaration(node) for node in nodes)))
        for number, sample in enumerate(samples[name], start=1):
            requirements.append(ParsedRequirement(f"{name}.{number}", sample))
    return requirements + [ParsedRequirement(None, sample) for sample in other_samples]


def _definitions(body: list[ast.stmt], prefix: str) -> Iterator[tuple[str, _Definition]]:
    """Yield classes and functions by dotted name, but no protocols, abstract methods or tests."""
    for node in body:
        if isinstance(node, ast.ClassDef):
            if not any("Protocol" in ast.unparse(base) for base in node.bases):
                yield prefix + node.name, node
                yield from _definitions(node.body, f"{prefix}{node.name}.")
        elif isinstance(node, _Function):
            is_abstract = any("abstractmethod" in ast.unparse(each) for each in node.decorator_list)
            if not is_abstract and not node.name.startswith("test_"):
                yield prefix + node.name, node


def _is_unimplemented(node: _Definition) -> bool:
    if not isinstance(node, ast.ClassDef):
        return all(_is_placeholder(statement) for statement in node.body)
    # A class counts only for its docstring, which can say what no method's does.
    if ast.get_docstring(node) is None:
        return False
    return any(_is_unimplemented(each) for each in node.body if isinstance(each, _Function))


def _is_placeholder(statement: ast.stmt) -> bool:
    if isinstance(statement, ast.Import | ast.ImportFrom):
        return True
    if isinstance(statement, ast.Expr):
        return isinstance(statement.value, ast.Constant)
    return _PLACEHOLDER.fullmatch(ast.unparse(statement)) is not None


def _declaration(node: _Definition) -> str:
    """Return the signature and the prose of the docstring, on one line."""
    if isinstance(node, ast.ClassDef):
        signature = f"class {node.name}"
    else:
        signature = f"def {node.name}({ast.unparse(node.args)})"
        if isinstance(node, ast.AsyncFunctionDef):
            signature = f"async {signature}"
        if node.returns:
            signature += f" -> {ast.unparse(node.returns)}"
    decorators = "".join(f"@{ast.unparse(decorator)} " for decorator in node.decorator_list)
    prose, _ = _split_docstring(node)
    if not prose.strip():
        return f"`{decorators}{signature}`"
    return f"`{decorators}{signature}`: {' '.join(prose.split())}"


def _split_docstring(node: ast.Module | _Definition) -> tuple[str, list[str]]:
    """Return the prose of the docstring, and its doctests as sentences."""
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
    sentences = [_describe_example(example) for example in examples]
    if all(example.want for example in examples):
        return prose, sentences
    # A line with no output prepares those after it, so none of them holds alone.
    return prose, [", then ".join(sentences)]


def _describe_example(example: doctest.Example) -> str:
    call = f"`{example.source.strip()}`"
    if example.exc_msg:
        return f"{call} raises `{example.exc_msg.strip()}`"
    output = example.want.rstrip().replace("<BLANKLINE>", "")
    if output:
        return f"{call} gives `{output}`"
    return call


def _assertions(module: ast.Module) -> Iterator[str]:
    """Yield the assertions at the top level or under `if __name__`, and the test functions."""
    for node in module.body:
        statements = node.body if isinstance(node, ast.If) else [node]
        for statement in statements:
            if isinstance(statement, ast.Assert):
                yield f"`{ast.unparse(statement.test)}` holds"
            elif isinstance(statement, ast.FunctionDef) and statement.name.startswith("test_"):
                yield f"This test passes: ```{ast.unparse(statement)}```"
