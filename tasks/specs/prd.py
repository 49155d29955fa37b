"""A `prd.json` of user stories. One that `passes` is built already."""

import json
import re
from pathlib import PurePath

from proofmill.tasks.loading.document import Node, error_at
from proofmill.tasks.loading.parsers import read_json
from proofmill.tasks.spec.model import ParsedRequirement, ParsedSpec
from proofmill.tasks.specs.outline import joined
from proofmill.tasks.specs.unknowns import questions_in

_LOOKS_LIKE = re.compile(r'"(user_?stories|acceptance_?criteria)"\s*:', re.IGNORECASE)
_STORIES = ("userstories", "stories")
_WORDING = ("title", "description", "acceptancecriteria")
_FLAGS = {"true": True, "1": True, "false": False, "0": False, "null": False, "": False}
_DONE = "# Built already\n\nPlan no work for these stories. They must go on holding."


def read(text: str, source: str) -> ParsedSpec | None:
    is_named = PurePath(source).name.lower() == "prd.json"
    if not is_named and not (re.match(r'\s*(\[\s*)?\{\s*["/]', text) and _LOOKS_LIKE.search(text)):
        return None
    try:
        root = read_json(text, source)
    except json.JSONDecodeError as error:
        message = f"not valid JSON: {error.msg} (column {error.colno})."
        fix = "Check the commas, quotes and brackets, and remove any comment."
        raise error_at(source, error.lineno, f"{message} {fix}") from None
    stories = _stories(root, source)
    to_build = [story for story in stories if not _passes(story, source)]
    if not to_build:
        fix = 'Set "passes" to false in those that should be built.'
        raise error_at(source, None, f"every story passes already. {fix}")
    to_build.sort(key=_priority)
    about = _lines(root, without=(*_STORIES, "branchname"))
    sections = [*about, "# Stories to build, in order of priority", *map(_section, to_build)]
    if done := [story for story in stories if _passes(story, source)]:
        sections += [_DONE, *map(_section, done)]
    others = [line for story in to_build for line in _lines(story, without=_WORDING)]
    return ParsedSpec(
        _words(_field(root, "project", "title", "name")),
        "\n\n".join(sections) + "\n",
        [_requirement(story, source) for story in to_build],
        [question for line in (*about, *others) for question in questions_in(line)],
        frozenset({"prd.json"}),
    )


def _stories(root: Node, source: str) -> list[Node]:
    listed = root if isinstance(root.value, list) else _field(root, *_STORIES)
    if listed is None or not isinstance(listed.value, list) or not listed.value:
        message = 'there are no stories. List them under "userStories".'
        raise error_at(source, listed.line if listed else None, message)
    return listed.value


def _requirement(story: Node, source: str) -> ParsedRequirement:
    if not (text := joined([_words(_field(story, name)) for name in _WORDING])):
        fix = 'Write it as an object with "id", "title" and "acceptanceCriteria".'
        raise error_at(source, story.line, f"this story asks for nothing. {fix}")
    return ParsedRequirement(_words(_field(story, "id")) or None, text)


def _passes(story: Node, source: str) -> bool:
    flag = _field(story, "passes")
    if flag is None:
        return False
    if isinstance(flag.value, dict | list) or flag.text.strip().lower() not in _FLAGS:
        raise error_at(source, flag.line, '"passes" is neither true nor false. Write one of them.')
    return _FLAGS[flag.text.strip().lower()]


def _priority(story: Node) -> float:
    number = re.fullmatch(r"[Pp]?(\d{1,9}(\.\d+)?)", _words(_field(story, "priority")))
    return float(number[1]) if number else float("inf")


def _section(story: Node) -> str:
    heading = ": ".join(filter(None, (_words(_field(story, name)) for name in ("id", "title"))))
    return "\n\n".join([f"## {heading}", *_lines(story, ("id", "title", "priority", "passes"))])


def _lines(node: Node, without: tuple[str, ...]) -> list[str]:
    """Every other field, so that one which we do not know still reaches the planner."""
    entries = node.value.items() if isinstance(node.value, dict) else ()
    worded = [(key, _words(value)) for key, value in entries if _folded(key) not in without]
    return [f"{key}: {words}" for key, words in worded if words]


def _field(node: Node, *names: str) -> Node | None:
    entries = node.value.items() if isinstance(node.value, dict) else ()
    by_name = {_folded(key): value for key, value in entries}
    return next((by_name[name] for name in names if name in by_name), None)


def _folded(key: str) -> str:
    return re.sub(r"[\s_-]", "", key).lower()


def _words(node: Node | None) -> str:
    if node is None or node.value is None:
        return ""
    if isinstance(node.value, list):
        return joined([_words(member) for member in node.value])
    if isinstance(node.value, dict):
        return joined([f"{key}: {_words(value)}" for key, value in node.value.items()])
    return node.text.strip().encode(errors="replace").decode()
