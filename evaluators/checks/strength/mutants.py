"""Makes mutants: versions of a function with one small fault. They follow from the code alone.

mutmut is not used, since it mutates whole files, and drives only pytest.
"""

import ast
import re
from collections import Counter
from collections.abc import Hashable, Iterator
from dataclasses import dataclass, replace
from enum import IntEnum, auto
from itertools import accumulate
from typing import Literal

from proofmill.evaluators.checks.python_syntax import (
    FunctionNode,
    is_inert,
    last_name,
    lines_of,
    own_nodes,
    shape,
)
from proofmill.evaluators.checks.strength.plausible_values import plausible_values
from proofmill.evaluators.formatting import clip
from proofmill.sandbox.git.tree import Entry, Tree
from proofmill.tasks.parse_python import parse_python

_MAX_CHARACTERS = 1_000_000
_MAX_EXPRESSION_BYTES = 500
_DIFF_WIDTH = 160

_UNTESTED_FUNCTIONS = {"__repr__", "__rich_repr__", "__del__", "__dir__", "__hash__"}
_UNTESTED_DECORATORS = {"overload", "abstractmethod"}
# These tune how something is done, and leave its result alone.
_TUNING_ARGUMENTS = re.compile(r"timeout|stacklevel|size$|exc_info|daemon|flush|help|usedforsec")

_OPPOSITES: dict[type[ast.AST], tuple[str, str]] = {
    ast.Eq: ("==", "!="),
    ast.NotEq: ("!=", "=="),
    ast.Is: ("is", "is not"),
    ast.IsNot: (r"is\s+not", "is"),
    ast.In: ("in", "not in"),
    ast.NotIn: (r"not\s+in", "in"),
}
_BOUNDARIES: dict[type[ast.AST], tuple[str, str]] = {
    ast.Lt: ("<", "<="),
    ast.LtE: ("<=", "<"),
    ast.Gt: (">", ">="),
    ast.GtE: (">=", ">"),
}
_OPERATORS: dict[type[ast.AST], tuple[str, str]] = {
    ast.And: ("and", "or"),
    ast.Or: ("or", "and"),
    ast.Add: (r"\+", "-"),
    ast.Sub: ("-", "+"),
    ast.Mult: (r"\*", "//"),
    ast.Div: ("/", "*"),
    ast.FloorDiv: ("//", "*"),
}
_NO_NUMBERS = (ast.JoinedStr, ast.List, ast.Tuple, ast.ListComp)
_NORMALISING_METHODS = {"strip", "lstrip", "rstrip", "lower", "upper", "casefold", "title"}


class Fault(IntEnum):
    """What is wrong with a mutant. The earlier, the more it says if no test notices."""

    EMPTIED = auto()
    FLIPPED_CONDITION = auto()
    DROPPED_STATEMENT = auto()
    OTHER_RESULT = auto()
    OTHER_OPERATOR = auto()
    MOVED_BOUNDARY = auto()
    OTHER_CONSTANT = auto()


@dataclass(frozen=True, kw_only=True)
class Mutant:
    """One edit to a file. `start` and `end` count the bytes of its text in UTF-8."""

    file: str
    function: str
    """The function's name, after those of the classes and functions around it."""
    line: int
    fault: Fault
    start: int
    end: int
    replacement: str
    replaces: Literal["expression", "statement", "nothing"]
    """With "nothing", the replacement is a new first statement of the function."""
    diff: str
    """The line as it is, and as the mutant has it."""
    statement: Hashable = None
    """The shape of the statement that it alters, without any block below that."""
    may_change_type: bool = False
    """True if it returns None only because the function's type is not known."""

    def applied_to(self, tree: Tree) -> Tree:
        """Return the tree with this fault in it."""
        source = tree.text(self.file).encode()
        text = self.replacement
        if self.replaces == "nothing":
            text += f"\n{indent_at(source, self.start)}"
        mutated = source[: self.start] + text.encode() + source[self.end :]
        return tree.overlay({self.file: as_python_file(mutated, tree[self.file])})


@dataclass(frozen=True)
class Function:
    """A function whose behaviour a test may be expected to check."""

    file: str
    name: str
    lines: range
    node: FunctionNode
    source: "_Source"

    @property
    def shape(self) -> Hashable:
        return shape(self.node, with_inner_functions=False)

    @property
    def statements(self) -> set[Hashable]:
        """The shapes of its statements, as `Mutant.statement` has them."""
        return {_shape_of_head(node) for node in own_nodes(self.node) if isinstance(node, ast.stmt)}

    def mutants(self) -> list[Mutant]:
        return list(_Mutator(self).mutants())

    def with_other_errors(self) -> list[Mutant]:
        """Return the mutants that raise a plain `Exception` in place of a narrower one."""
        return list(_Mutator(self).other_errors())


def functions_in(tree: Tree, path: str) -> list[Function]:
    """Return a file's functions, or none if it cannot be parsed."""
    text = tree.text(path)
    module = parse_python(text[:_MAX_CHARACTERS])
    if module is None or len(text) > _MAX_CHARACTERS:
        return []
    source = _Source(text)
    return [
        Function(path, name, lines_of(node), node, source)
        for name, node in _definitions(module, "")
    ]


def _definitions(scope: ast.AST, prefix: str) -> Iterator[tuple[str, FunctionNode]]:
    for node in ast.iter_child_nodes(scope):
        if isinstance(node, ast.expr) or is_inert(node):
            continue
        if isinstance(node, ast.ClassDef):
            if "Protocol" not in map(last_name, node.bases):
                yield from _definitions(node, f"{prefix}{node.name}.")
        elif not isinstance(node, FunctionNode):
            yield from _definitions(node, prefix)
        elif not _is_untested(node):
            yield prefix + node.name, node
            yield from _definitions(node, f"{prefix}{node.name}.")


def _is_untested(function: FunctionNode) -> bool:
    if function.name in _UNTESTED_FUNCTIONS:
        return True
    if _UNTESTED_DECORATORS.intersection(map(last_name, function.decorator_list)):
        return True
    if all(map(is_inert, function.body)):
        # One that only logs is left alone. One that does nothing at all is not.
        return any(isinstance(node, ast.Call) for node in own_nodes(function))
    last = function.body[-1]
    is_abstract = isinstance(last, ast.Raise) and last_name(last.exc) == "NotImplementedError"
    return is_abstract and all(map(is_inert, function.body[:-1]))


def in_order_of_trial(mutants: list[Mutant]) -> list[Mutant]:
    """Order mutants so that any number of the first spread over the functions and their lines."""
    on_line: Counter[tuple[str, int]] = Counter()
    by_line = []
    for mutant in sorted(mutants, key=lambda each: each.fault):
        on_line[mutant.file, mutant.line] += 1
        by_line.append((on_line[mutant.file, mutant.line], mutant))
    in_function: Counter[tuple[str, str]] = Counter()
    by_function = []
    for _, mutant in sorted(by_line, key=lambda pair: pair[0]):
        in_function[mutant.file, mutant.function] += 1
        by_function.append((in_function[mutant.file, mutant.function], mutant))
    return [mutant for _, mutant in sorted(by_function, key=lambda pair: pair[0])]


def indent_at(source: bytes, offset: int) -> str:
    """Return what stands before an offset on its line."""
    return source[source.rfind(b"\n", 0, offset) + 1 : offset].decode()


def as_python_file(source: bytes, original: Entry) -> Entry:
    """Return UTF-8 source as a file in place of another, whichever encoding that one declared."""
    *first_lines, rest = [*source.split(b"\n", 2), b"", b""][:3]
    head = re.sub(
        rb"(?m)^([ \t]*#.*?coding[:=][ \t]*)[-\w.]+", rb"\1utf-8", b"\n".join(first_lines)
    )
    return Entry.of(head + b"\n" + rest, original.mode)


def _shape_of_head(statement: ast.stmt) -> Hashable:
    parts = [shape(part) for part in _expressions_of(statement)]
    return type(statement).__name__, *parts


def _expressions_of(statement: ast.stmt) -> list[ast.expr]:
    children = ast.iter_child_nodes(statement)
    annotation = getattr(statement, "annotation", None)
    return [each for each in children if isinstance(each, ast.expr) and each is not annotation]


class _Source:
    """A file's text, addressed as the nodes of its syntax tree do."""

    def __init__(self, text: str) -> None:
        self.data = text.encode()
        lengths = (len(line) + 1 for line in self.data.split(b"\n"))
        self._line_starts = [0, *accumulate(lengths)]

    def span(self, node: ast.expr | ast.stmt) -> tuple[int, int]:
        start = self._line_starts[node.lineno - 1] + node.col_offset
        return start, self._line_starts[(node.end_lineno or 1) - 1] + (node.end_col_offset or 0)

    def text(self, node: ast.expr | ast.stmt) -> str:
        start, end = self.span(node)
        return self.data[start:end].decode()

    def first_word_of(self, line: int) -> int:
        start = self._line_starts[line - 1]
        text = self.data[start : self._line_starts[line]]
        return start + len(text) - len(text.lstrip())

    def rest_of_line(self, offset: int) -> str:
        return self.data[offset:].partition(b"\n")[0].decode()

    def starts_its_line(self, node: ast.stmt) -> bool:
        return self.span(node)[0] == self.first_word_of(node.lineno)

    def has_its_lines_alone(self, node: ast.stmt) -> bool:
        after = self.rest_of_line(self.span(node)[1])
        return self.starts_its_line(node) and not after.lstrip().startswith(";")


class _Mutator:
    """Makes all the mutants of one function."""

    def __init__(self, function: Function) -> None:
        self._function = function
        self._node = function.node
        self._source = function.source
        self._values = plausible_values(function.node)
        self._body = [each for each in function.node.body if not is_inert(each)]
        self._bound = {arg.arg for arg in ast.walk(function.node.args) if isinstance(arg, ast.arg)}

    def mutants(self) -> Iterator[Mutant]:
        yield from self._emptied()
        for statement in self._statements(self._node):
            head = _shape_of_head(statement)
            for mutant in self._of_statement(statement):
                if mutant.end - mutant.start <= _MAX_EXPRESSION_BYTES:
                    yield replace(mutant, statement=head)

    def other_errors(self) -> Iterator[Mutant]:
        for statement in self._statements(self._node):
            match statement:
                case ast.Raise(exc=ast.Call(func=error)) if last_name(error) != "Exception":
                    yield self._mutant(error, Fault.OTHER_RESULT, "Exception")

    def _statements(self, parent: ast.AST) -> Iterator[ast.stmt]:
        for node in ast.iter_child_nodes(parent):
            if isinstance(node, FunctionNode | ast.ClassDef | ast.Assert) or is_inert(node):
                continue
            if isinstance(node, ast.stmt):
                yield node
            if not isinstance(node, ast.expr):
                yield from self._statements(node)

    def _emptied(self) -> Iterator[Mutant]:
        if not self._body or self._makes_a_function():
            return
        first = self._body[0]
        start = self._source.first_word_of(lines_of(first).start)
        if not self._source.starts_its_line(first):
            yield from self._other_results(first, Fault.EMPTIED)
            return
        for value in self._values or ["None"]:
            statement = f"return {value}".removesuffix(" None")
            if _is_return_of(first, value):
                continue
            header = f"def {self._node.name}(...):"
            yield Mutant(
                file=self._function.file,
                function=self._function.name,
                line=self._node.lineno,
                fault=Fault.EMPTIED,
                start=start,
                end=start,
                replacement=statement,
                replaces="nothing",
                diff=f"- {header} ...\n+ {header} return {value}",
                may_change_type=not self._values,
            )

    def _makes_a_function(self) -> bool:
        """Return True for a decorator, without whose result nothing could be imported."""
        inner = {each.name for each in self._body if isinstance(each, FunctionNode)}
        last = self._body[-1]
        return isinstance(last, ast.Return) and last_name(last.value) in inner

    def _of_statement(self, statement: ast.stmt) -> Iterator[Mutant]:
        if self._can_be_dropped(statement) and self._source.has_its_lines_alone(statement):
            yield self._mutant(statement, Fault.DROPPED_STATEMENT, "pass")
        if isinstance(statement, ast.If | ast.While):
            yield from self._flipped(statement.test)
        if len(self._body) > 1 or statement not in self._body:
            yield from self._other_results(statement, Fault.OTHER_RESULT)
        if not isinstance(statement, ast.Raise):  # The wording of an error is left alone.
            for expression in _expressions_of(statement):
                yield from self._of_expression(expression)
        for expression in _expressions_of(statement):
            names = (each for each in ast.walk(expression) if isinstance(each, ast.Name))
            self._bound.update(name.id for name in names if isinstance(name.ctx, ast.Store))

    def _can_be_dropped(self, statement: ast.stmt) -> bool:
        if self._body == [statement]:
            return False  # That is the emptied function.
        match statement:
            case ast.Assign(targets=[ast.Name(id=name)], value=value):
                # Without its first value a name cannot be read, which any call would show.
                uses = (each.id for each in ast.walk(value) if isinstance(each, ast.Name))
                return name in self._bound and name in uses
            case ast.Assign(targets=targets):
                return all(isinstance(each, ast.Attribute | ast.Subscript) for each in targets)
            case ast.Return(value=None):
                return statement is not self._body[-1]
            case ast.Expr(value=ast.Yield() | ast.YieldFrom()):
                yields = (ast.Yield, ast.YieldFrom)
                return sum(isinstance(each, yields) for each in own_nodes(self._node)) > 1
        return isinstance(statement, ast.Expr | ast.AugAssign | ast.Raise | ast.Continue)

    def _other_results(self, statement: ast.stmt, fault: Fault) -> Iterator[Mutant]:
        if not isinstance(statement, ast.Return) or statement.value is None:
            return
        for value in self._values or ["None"]:
            if not _is_return_of(statement, value):
                mutant = self._mutant(statement.value, fault, value)
                yield replace(mutant, may_change_type=not self._values)
                return

    def _flipped(self, test: ast.expr) -> Iterator[Mutant]:
        match test:
            case ast.Constant():
                return
            case ast.UnaryOp(op=ast.Not(), operand=operand):
                flipped = self._source.text(test).removeprefix("not").lstrip()
                if "\n" in flipped and not flipped.startswith("("):
                    flipped = f"({self._source.text(operand)})"
                yield self._mutant(test, Fault.FLIPPED_CONDITION, flipped)
            case ast.Compare(left=left, ops=[op], comparators=[right]) if type(op) in _OPPOSITES:
                words = _OPPOSITES[type(op)]
                yield self._swapped(test, left, right, words, Fault.FLIPPED_CONDITION)
            case _:
                flipped = f"not ({self._source.text(test)})"
                yield self._mutant(test, Fault.FLIPPED_CONDITION, flipped)

    def _of_expression(self, node: ast.AST) -> Iterator[Mutant]:
        if isinstance(node, ast.JoinedStr):
            return  # Before Python 3.12, the places within one are not known.
        if isinstance(node, ast.keyword) and _TUNING_ARGUMENTS.search(node.arg or ""):
            return
        yield from self._of_condition(node)
        yield from self._of_value(node)
        for child in ast.iter_child_nodes(node):
            yield from self._of_expression(child)

    def _of_condition(self, node: ast.AST) -> Iterator[Mutant]:
        match node:
            case ast.IfExp(test=test):
                yield from self._flipped(test)
            case ast.comprehension(ifs=tests):
                for test in tests:
                    yield from self._flipped(test)
            case ast.Compare(left=left, ops=ops, comparators=rights):
                for first, op, second in zip([left, *rights], ops, rights, strict=False):
                    if type(op) in _BOUNDARIES:
                        words = _BOUNDARIES[type(op)]
                        yield self._swapped(node, first, second, words, Fault.MOVED_BOUNDARY)
            case ast.BoolOp(op=op, values=[*_, left, right]):
                yield self._swapped(node, left, right, _OPERATORS[type(op)], Fault.OTHER_OPERATOR)

    def _of_value(self, node: ast.AST) -> Iterator[Mutant]:
        match node:
            case ast.BinOp(left=left, op=op, right=right) if type(op) in _OPERATORS:
                if _may_be_number(left) and _may_be_number(right):
                    words = _OPERATORS[type(op)]
                    yield self._swapped(node, left, right, words, Fault.OTHER_OPERATOR)
            case ast.Call(func=ast.Attribute(value=value, attr=name), args=[]):
                if name in _NORMALISING_METHODS:
                    text = self._source.text(node).rpartition(f".{name}")[0].rstrip()
                    if text.endswith((")", self._source.text(value))):
                        yield self._mutant(node, Fault.OTHER_OPERATOR, text)
            case ast.Constant(value=bool(value)):
                yield self._mutant(node, Fault.OTHER_CONSTANT, str(not value))
            case ast.Constant(value=int(value)) if value < 2**64:
                yield self._mutant(node, Fault.OTHER_CONSTANT, str(value + 1))

    def _swapped(
        self, node: ast.expr, left: ast.expr, right: ast.expr, words: tuple[str, str], fault: Fault
    ) -> Mutant:
        """Return the mutant with another operator between two operands of an expression."""
        start, end = self._source.span(node)
        gap = slice(self._source.span(left)[1], self._source.span(right)[0])
        data = self._source.data
        between = re.sub(*words, re.sub("#.*", "", data[gap].decode()), count=1)
        text = data[start : gap.start].decode() + between + data[gap.stop : end].decode()
        return self._mutant(node, fault, text)

    def _mutant(self, node: ast.expr | ast.stmt, fault: Fault, replacement: str) -> Mutant:
        start, end = self._source.span(node)
        before = indent_at(self._source.data, start)
        after = self._source.rest_of_line(end)
        old, new = self._source.text(node), replacement
        if len(f"{before}{old}{after}".strip()) <= _DIFF_WIDTH:
            old, new = before + old + after, before + new + after
        return Mutant(
            file=self._function.file,
            function=self._function.name,
            line=node.lineno,
            fault=fault,
            start=start,
            end=end,
            replacement=replacement,
            replaces="statement" if isinstance(node, ast.stmt) else "expression",
            diff=f"- {_on_one_line(old)}\n+ {_on_one_line(new)}",
        )


def _is_return_of(statement: ast.stmt, value: str) -> bool:
    if not isinstance(statement, ast.Return):
        return False
    return shape(statement.value or ast.Constant(None)) == shape(ast.parse(value, mode="eval").body)


def _may_be_number(node: ast.expr) -> bool:
    if isinstance(node, ast.BinOp):
        return _may_be_number(node.left) and _may_be_number(node.right)
    if isinstance(node, ast.Constant):
        return isinstance(node.value, int | float)
    return not isinstance(node, _NO_NUMBERS)


def _on_one_line(text: str) -> str:
    return clip(re.sub(r"(?<!\s)[^\S\n]*\n\s*", " ", text.strip()), 2 * _DIFF_WIDTH)
