"""A Python stub: signatures, docstrings and samples. It is parsed, and never run."""

import ast
import re
import textwrap
import warnings
from collections.abc import Iterator
from pathlib import PurePath

from proofmill.tasks.loading.document import error_at
from proofmill.tasks.loading.markdown_fences import fenced
from proofmill.tasks.spec.model import ParsedRequirement, ParsedSpec
from proofmill.tasks.specs.samples import asserted, split_docstring
from proofmill.tasks.specs.unknowns import questions_in

_Function = ast.FunctionDef | ast.AsyncFunctionDef
_DEFINITION = re.compile(r"^[ \t]*(?:async +)?(?:def|class) +\w+ *[(:\[]", re.MULTILINE)
_COMMENT = re.compile(r"(?:^| )# (.*)", re.MULTILINE)
_NOTE = (
    "This is a Python stub{named}. Build what it declares, with these names and signatures. "
    "Each sample in it must hold, and so must the same behaviour on other inputs."
)


def read(text: str, source: str) -> ParsedSpec | None:
    path = PurePath(source)
    is_named = path.suffix.lower() in (".py", ".pyi")
    if not is_named and not _DEFINITION.search(text):
        return None
    try:
        with warnings.catch_warnings(action="ignore"):
            module = ast.parse(textwrap.dedent(text))
        prose, samples = split_docstring(module)
        requirements = _requirements(module, samples)
    except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
        if not is_named:
            return None
        cause = getattr(error, "msg", "it is nested too deeply")
        message = f"not valid Python: {cause}. Mend it, or save it as .txt to have it read as text."
        raise error_at(source, getattr(error, "lineno", None), message) from None
    note = _NOTE.format(named=f", {path.name}" if is_named else "")
    remarks = [*prose.split("\n\n"), *_COMMENT.findall(text)]
    return ParsedSpec(
        prose.partition("\n")[0].removesuffix("."),
        f"{note}\n\n{fenced(text, 'python')}\n",
        requirements,
        [question for remark in remarks for question in questions_in(remark)],
    )


def _requirements(module: ast.Module, loose_samples: list[str]) -> list[ParsedRequirement]:
    defined: dict[str, list[_Function | ast.ClassDef]] = {}
    for name, node in _definitions(module.body, ""):
        defined.setdefault(name, []).append(node)  # Overloads and setters share a name.
    samples = {
        name: [sample for node in nodes for sample in split_docstring(node)[1]]
        for name, nodes in defined.items()
    }
    by_last_name = {name.rpartition(".")[2]: name for name in reversed(defined)}
    unowned: list[str] = []
    for sample in (*loose_samples, *asserted(module)):
        called = [by_last_name[n] for n in re.findall(r"\b(\w+)\(", sample) if n in by_last_name]
        (samples[called[0]] if called else unowned).append(sample)
    found = []
    for name, nodes in defined.items():
        if samples[name] or any(map(_is_unwritten, nodes)):
            found.append(ParsedRequirement(name, " ".join(map(_declaration, nodes))))
            found += [ParsedRequirement(f"{name}.{n}", s) for n, s in enumerate(samples[name], 1)]
    return found + [ParsedRequirement(None, sample) for sample in unowned]


def _definitions(
    body: list[ast.stmt], prefix: str
) -> Iterator[tuple[str, _Function | ast.ClassDef]]:
    for node in body:
        if isinstance(node, ast.ClassDef):
            if not any("Protocol" in ast.unparse(base) for base in node.bases):
                yield prefix + node.name, node
                yield from _definitions(node.body, f"{prefix}{node.name}.")
        elif isinstance(node, _Function):
            is_abstract = any("abstractmethod" in ast.unparse(d) for d in node.decorator_list)
            if not is_abstract and not node.name.startswith("test_"):
                yield prefix + node.name, node


def _is_unwritten(node: _Function | ast.ClassDef) -> bool:
    if isinstance(node, ast.ClassDef):  # Its docstring can say what no method's does.
        methods = [part for part in node.body if isinstance(part, _Function)]
        return ast.get_docstring(node) is not None and any(map(_is_unwritten, methods))
    return all(map(_is_placeholder, node.body))


def _is_placeholder(statement: ast.stmt) -> bool:
    if isinstance(statement, ast.Import | ast.ImportFrom):
        return True
    if isinstance(statement, ast.Expr):
        return isinstance(statement.value, ast.Constant)
    placeholder = r"pass|raise NotImplemented.*|return( (None|NotImplemented|False|0|''|\[]|\{}))?"
    return re.fullmatch(placeholder, ast.unparse(statement)) is not None


def _declaration(node: _Function | ast.ClassDef) -> str:
    if isinstance(node, ast.ClassDef):
        head = f"class {node.name}"
    else:
        returns = f" -> {ast.unparse(node.returns)}" if node.returns else ""
        keyword = "async def" if isinstance(node, ast.AsyncFunctionDef) else "def"
        head = f"{keyword} {node.name}({ast.unparse(node.args)}){returns}"
    decorators = "".join(f"@{ast.unparse(decorator)} " for decorator in node.decorator_list)
    prose = " ".join(split_docstring(node)[0].split())
    return f"`{decorators}{head}`: {prose}" if prose else f"`{decorators}{head}`"
