"""Follows a call of `make` through a Makefile's variables, conditions and rules.

`make -n` would run `$(shell ...)`, and could read any file, so that no answer could be cached.
"""

import re
import shlex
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

MAKEFILES = ("GNUmakefile", "makefile", "Makefile")
_ASSIGNMENT = re.compile(r"((?:export +|override +)*+)([\w.-]++)\s*+(:{0,2}=|[?+!]=)\s*(.*)")
_RULE = re.compile(r"([^:=]++)::?(?!=)([^;]*+);?(.*)")
_CONDITION = re.compile(r"(else\s+)?(ifn?eq|ifn?def)\b\s*(.*)")
_LOOKS_UP_PROGRAM = re.compile(r"shell (?:which|command -v) ([\w.-]+).*")
_BRACKETS = {"(": ")", "{": "}"}
_MAX_DEPTH = 20


@dataclass
class _Rule:
    source: str
    prerequisites: list[str] = field(default_factory=list)
    variables: list[str] = field(default_factory=list)
    recipe: list[str] = field(default_factory=list)


def follow_make(tracer: Tracer, args: Sequence[str], context: Context) -> None:
    options = split_options(args, "-C --directory -f --file")
    if options.has("-n", "--dry-run", "--version"):
        return
    context = context.in_folder(options.last("-C", "--directory") or ".")
    given = dict(word.split("=", 1) for word in options.operands if "=" in word)
    makefile = Makefile(tracer, context, given, options.last("-f", "--file"))
    for target in [word for word in options.operands if "=" not in word] or makefile.default_goal():
        if target not in makefile.rules:  # A pattern rule may make it.
            tracer.note("make", [target], context)
        makefile.follow(target)


class Makefile:
    """The variables and rules that one call of `make` sees."""

    def __init__(
        self, tracer: Tracer, context: Context, given: dict[str, str], name: str | None = None
    ) -> None:
        """`given` are the variables from the command line, which no assignment replaces."""
        self.rules: dict[str, _Rule] = {}
        self._tracer = tracer
        self._context = context
        self._given = given
        folder = f"{ROOT}/{context.folder}".rstrip("/")
        self._variables = {"CI": "true", "MAKE": "make", "CURDIR": folder, "PWD": folder}
        self._variables.update({"HOME": UNKNOWN, "PATH": UNKNOWN, **context.variables})
        self._exported = {*context.variables, *given}
        self._followed: set[str] = set()
        for path in map(context.path, [name] if name else MAKEFILES):
            if path in tracer.tree:
                self._read(path)
                break

    def default_goal(self) -> list[str]:
        named = self._expand("$(.DEFAULT_GOAL)").split()
        return named or [target for target in self.rules if not target.startswith(".")][:1]

    def follow(self, target: str) -> None:
        """Follow the recipes of a target's prerequisites, and then its own."""
        if target in self._followed or target not in self.rules:
            return
        self._followed.add(target)
        rule = self.rules[target]
        outer = dict(self._variables), set(self._exported)
        self._tracer.spend(len(self._variables) // 10)
        for line in rule.variables:
            self._assign(line)
        for prerequisite in rule.prerequisites:
            self.follow(prerequisite)
        self._variables.update({"@": target, "^": " ".join(rule.prerequisites)})
        exported = {name: self._expand(f"$({name})") for name in sorted(self._exported)}
        context = replace(self._context, source=rule.source).with_variables(exported)
        lines = [self._expand(line).strip() for line in rule.recipe]
        if ".ONESHELL" in self.rules:
            lines = ["\n".join(line.lstrip("@") for line in lines)]
        for line in lines:
            command = line.lstrip("@+- \t")
            may_fail = context.may_fail or "-" in line.removesuffix(command)
            self._tracer.script(command, replace(context, may_fail=may_fail))
        self._variables, self._exported = outer

    # Reading

    def _read(self, path: str) -> None:
        current: list[_Rule] = []
        branches: list[list[bool]] = []  # For each open condition, whether each branch holds.
        in_define = False
        for line in self._tracer.text(path).replace("\\\n", " ").splitlines():
            self._tracer.spend(1 + (len(branches) + len(current)) // 10)
            statement = re.sub(r"(?<!\\)#.*", "", bounded(line)).strip()
            is_active = all(results[-1] for results in branches)
            if in_define or statement.startswith("define "):
                if not in_define:
                    self._variables[statement.split()[1]] = UNKNOWN
                in_define = statement != "endef"
            elif line.startswith("\t") and current:
                for rule in current if is_active else []:
                    rule.recipe.append(line)
            elif statement and not self._branch(statement, branches) and is_active:
                current = self._statement(statement, path)

    def _branch(self, statement: str, branches: list[list[bool]]) -> bool:
        """Apply a line of a conditional. Returns False for any other line."""
        condition = _CONDITION.fullmatch(statement)
        if condition and not condition[1]:
            branches.append([self._holds(condition[2], condition[3])])
        elif branches and (condition or statement == "else"):
            holds = not condition or self._holds(condition[2], condition[3])
            branches[-1] = [any(branches[-1]), holds and not any(branches[-1])]
        elif branches and statement == "endif":
            branches.pop()
        else:
            return False
        return True

    def _holds(self, keyword: str, operands: str) -> bool:
        if keyword.endswith("def"):
            return bool(self._expand(f"$({operands})")) == (keyword == "ifdef")
        sides = re.split(r""",|["']\s+["']""", self._expand(operands[1:-1]), maxsplit=1)
        return (sides[0].strip() == sides[-1].strip()) == (keyword == "ifeq")

    def _statement(self, statement: str, path: str) -> list[_Rule]:
        """Apply a line, and return the rules that it starts."""
        keyword, _, rest = statement.partition(" ")
        header = _RULE.fullmatch(statement)
        if self._assign(statement):
            return []
        if keyword == "export":
            self._exported.update(rest.split() or self._own_names())
        elif keyword in ("include", "-include", "sinclude"):
            for included in self._expand(rest).split():
                self._read(self._context.path(included))
        elif header:
            targets = self._expand(header[1]).split()
            self._tracer.spend(len(targets))
            rules = [self.rules.setdefault(target, _Rule(path)) for target in targets]
            for rule in rules:
                if _ASSIGNMENT.fullmatch(header[2].strip()):
                    rule.variables.append(header[2].strip())
                else:
                    rule.prerequisites += self._expand(header[2]).split()
                    rule.recipe.append(header[3])
            return rules
        return []

    def _own_names(self) -> list[str]:
        return [name for name in self._variables if name not in ("CI", "MAKE", "CURDIR", "PWD")]

    def _assign(self, statement: str) -> bool:
        assignment = _ASSIGNMENT.fullmatch(statement)
        if assignment is None:
            return False
        prefix, name, operator, value = assignment.groups()
        if "export" in prefix:
            self._exported.add(name)
        if operator == "!=":
            value = UNKNOWN
        elif operator == "+=":
            value = f"{self._variables.get(name, '')} {value}".strip()
        elif operator == "?=":
            value = self._variables.get(name, value)
        elif operator != "=":
            value = self._expand(value).replace("$", "$$")
        self._variables[name] = bounded(value)
        return True

    # Expansion

    def _expand(self, text: str, depth: int = 0) -> str:
        self._tracer.spend(4 + len(text) // 100)
        if depth > _MAX_DEPTH:
            return UNKNOWN
        expanded = ""
        while "$" in text:
            before, _, text = text.partition("$")
            if text[:1] in _BRACKETS:
                end = _closing_bracket(text)
                value = self._reference(self._expand(text[1:end], depth + 1), depth + 1)
            else:
                end = 0
                value = "$" if text[:1] == "$" else self._reference(text[:1], depth + 1)
            expanded = bounded(expanded + before + value)
            self._tracer.spend(len(value) // 100)
            text = text[end + 1 :]
        return expanded + text

    def _reference(self, name: str, depth: int) -> str:
        """Return the value of `$(name)`, which can also call a function."""
        program = _LOOKS_UP_PROGRAM.fullmatch(name)
        function, _, argument = name.partition(" ")
        if program:
            return program[1]
        if name == "shell pwd":
            return self._variables["CURDIR"]
        if function == "strip":
            return argument.strip()
        if function in ("or", "if") and UNKNOWN not in argument:
            first, second, third, *_ = [*argument.split(","), "", ""]
            if function == "or":
                return first.strip() or second
            return second if first.strip() else third
        if function == "wildcard" and not re.search(r"[*?\s]", argument):
            return shlex.quote(argument) * (self._context.path(argument) in self._tracer.tree)
        if not re.fullmatch(r"[\w.@^-]+", name):
            return UNKNOWN
        return self._expand(self._given.get(name, self._variables.get(name, "")), depth)


def _closing_bracket(text: str) -> int:
    """Return the place of the bracket that closes the one at the start."""
    open_count = 0
    for place, character in enumerate(text):
        open_count += (character == text[0]) - (character == _BRACKETS[text[0]])
        if open_count == 0:
            return place
    return len(text)
