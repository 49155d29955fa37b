"""Follows a call of `just` through a justfile's variables and recipes."""

import re
import textwrap
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from proofmill.sandbox.env.discovery.traced_calls import (
    ROOT,
    UNKNOWN,
    Context,
    bounded,
    split_options,
)
from proofmill.sandbox.env.discovery.tracer import Tracer

JUSTFILES = ("justfile", "Justfile", ".justfile")
_TEXT = r"""(?:"[^"]*+"|'[^']*+')"""
_ASSIGNMENT = re.compile(r"(export +)?([\w-]++) *:= *(.*)")
_HEADER = re.compile(rf"@?([\w-]++)((?:{_TEXT}|[^:\"'])*+):(?!=)([^#]*).*")
_PARAMETER = re.compile(rf"([*+]?)(\$?)([\w-]++)(?:=({_TEXT}|\S+))?")
_ATOM = rf"({_TEXT}|[\w-]++)"
_CONDITION = re.compile(rf"if +{_ATOM} *([=!]=) *{_ATOM} *\{{([^{{}}]*)\}} *else *(.*)")
_ADDITION = re.compile(rf"{_ATOM} *\+(.*)")
_INTERPOLATION = re.compile(r"\{\{((?:[^{}]|\{[^{}]*+\})*+)\}\}")
_FROM_ENVIRONMENT = re.compile(rf"env(?:_var_or_default)?\(({_TEXT}), *({_TEXT})\)")


@dataclass
class _Recipe:
    parameters: str
    dependencies: str
    lines: list[str] = field(default_factory=list)


def follow_just(tracer: Tracer, args: Sequence[str], context: Context) -> None:
    words = split_options(args, "", wraps=True).operands
    given = {}
    while words and "=" in words[0]:
        name, _, given[name] = words.pop(0).partition("=")
    justfile = Justfile(tracer, context, given)
    words = words or list(justfile.recipes)[:1]
    if words and words[0] not in justfile.recipes:  # An imported file may hold it.
        tracer.note("just", words, context)
    while words and words[0] in justfile.recipes:
        words = justfile.follow(words[0], words[1:])


class Justfile:
    """The variables and recipes that one call of `just` sees."""

    def __init__(self, tracer: Tracer, context: Context, given: dict[str, str]) -> None:
        """`given` are the variables from the command line, which no assignment replaces."""
        self._given = given
        self.recipes: dict[str, _Recipe] = {}
        self._tracer = tracer
        self._context = context
        self._variables: dict[str, str] = {}
        self._followed: set[str] = set()
        for path in map(context.path, JUSTFILES):
            if path in tracer.tree:
                self._context = replace(context, source=path)
                self._read(tracer.text(path))
                break

    def _read(self, text: str) -> None:
        recipe = _Recipe("", "")
        for line in text.replace("\\\n", " ").splitlines():
            self._tracer.spend()
            assignment = _ASSIGNMENT.fullmatch(line)
            header = _HEADER.fullmatch(line)
            if line.startswith((" ", "\t")):
                recipe.lines.append(line)
            elif assignment:
                export, name, expression = assignment.groups()
                self._variables[name] = self._given.get(
                    name, self._evaluate(expression, self._variables)
                )
                if export:
                    self._context = self._context.with_variables({name: self._variables[name]})
            elif header:
                recipe = self.recipes[header[1]] = _Recipe(header[2], header[3])

    def _evaluate(self, expression: str, variables: dict[str, str]) -> str:
        expression = expression.strip()
        from_environment = _FROM_ENVIRONMENT.fullmatch(expression)
        condition = _CONDITION.fullmatch(expression)
        addition = _ADDITION.fullmatch(expression)
        self._tracer.spend()
        if condition:
            left, operator, right, if_so, otherwise = condition.groups()
            sides = [self._evaluate(side, variables) for side in (left, right)]
            if UNKNOWN in "".join(sides):
                return UNKNOWN
            if (sides[0] == sides[1]) == (operator == "=="):
                return self._evaluate(if_so, variables)
            return self._evaluate(re.sub(r"^\{(.*)\}$", r"\1", otherwise), variables)
        if addition:
            return bounded("".join(self._evaluate(side, variables) for side in addition.groups()))
        if re.fullmatch(_TEXT, expression):
            return expression[1:-1]
        if from_environment:
            return self._context.variables.get(from_environment[1][1:-1], from_environment[2][1:-1])
        if expression == "justfile_directory()":
            return f"{ROOT}/{self._context.folder}"
        if expression == "just_executable()":
            return "just"
        self._tracer.spend(len(variables.get(expression, "")) // 100)
        return variables.get(expression, UNKNOWN)

    def follow(self, name: str, args: Sequence[str]) -> list[str]:
        """Follow a recipe after its dependencies, and return the arguments that it leaves."""
        if name in self._followed or name not in self.recipes:
            return []
        self._followed.add(name)
        recipe = self.recipes[name]
        context = self._context
        variables = dict(self._variables)
        remaining = list(args)
        for takes_rest, export, parameter, default in _PARAMETER.findall(recipe.parameters):
            count = len(remaining) if takes_rest else 1
            value = " ".join(remaining[:count]) or self._evaluate(default or "''", variables)
            variables[parameter] = value
            del remaining[:count]
            if export:
                context = context.with_variables({parameter: value})
        for call, plain in re.findall(r"\(([^()]+)\)|([\w-]+)", recipe.dependencies):
            first, *expressions = re.findall(rf"{_TEXT}|\S+", call or plain) or [""]
            self.follow(first, [self._evaluate(each, variables) for each in expressions])

        body = textwrap.dedent(bounded("\n".join(recipe.lines)))
        body = _INTERPOLATION.sub(
            lambda found: self._evaluate(found[1], variables), body, count=200
        )
        if not body.startswith("#!"):
            for line in body.splitlines():
                may_fail = context.may_fail or line.lstrip("@").startswith("-")
                self._tracer.script(line.lstrip("@-"), replace(context, may_fail=may_fail), args)
        elif "sh" in body.partition("\n")[0]:
            self._tracer.script(body, context, args)
        return remaining
