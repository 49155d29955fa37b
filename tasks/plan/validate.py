"""What makes the paths and test ids in a plan safe to write and to run."""

import heapq
import re
import unicodedata
from collections.abc import Collection, Iterator
from graphlib import CycleError, TopologicalSorter

from proofmill.tasks.errors import InputError, KeyPath, Problem, quote, suggest
from proofmill.tasks.plan.model import KINDS, RESERVED_KEYS, Examples, Item, Plan, Task
from proofmill.tasks.plan.validate_steps import exactly_one, needs_browser, step_problems
from proofmill.tasks.settings.model import CALLER_ONLY_SETTINGS

# Windows also reaches `.git` with trailing dots or spaces, and by its short name.
_GIT_FOLDER = re.compile(r"(\.git|git~1)[. ]*(:.*)?", re.IGNORECASE)


def file_problems(plan: Plan) -> Iterator[Problem]:
    seen: dict[str, tuple[str, str]] = {}
    for field, files in (("files", plan.files), ("hidden_files", plan.hidden_files)):
        for path in files:
            if fault := _path_fault(path):
                yield Problem((field, path), f"the path {fault}")
            elif (first := seen.setdefault(_folded(path), (field, path))) != (field, path):
                message = f"is also in {first[0]}, as {quote(first[1])}. Keep one of them."
                yield Problem((field, path), message)
    for folded, place in seen.items():
        while folded := folded.rpartition("/")[0]:
            if folded in seen:
                message = f"is a file, but also the folder of {quote(place[1])}. Rename one."
                yield Problem(seen[folded], message)


def pytest_id_problems(tests: list[str], place: KeyPath) -> Iterator[Problem]:
    for index, test in enumerate(tests):
        if test.startswith(("-", "@")):  # pytest reads further arguments from `@file`.
            message = f"{quote(test)} is an option, not a test id. Write tests/test_a.py::test_b."
            yield Problem((*place, index), message)
        elif test != "." and (fault := _path_fault(test.partition("::")[0].removesuffix("/"))):
            yield Problem((*place, index), f"the path in {quote(test)} {fault}")


def _folded(path: str) -> str:
    """The same for paths that macOS or Windows would store as one file."""
    return unicodedata.normalize("NFC", path).casefold()


def _path_fault(path: str) -> str | None:
    parts = path.split("/")
    if re.match(r"/|[A-Za-z]:", path) or ".." in parts:
        return "must stay inside the project. Write it from the project's root, with no `..`."
    if "\\" in path:
        return "holds a backslash. Separate folders with /."
    if any(unicodedata.category(character) in ("Cc", "Cf") for character in path):
        return "holds an invisible character. Remove it."
    if "" in parts or "." in parts or path != path.strip():
        return "is not in its plain form. Write it as in tests/test_a.py, with no ./ or spare /."
    if any(_GIT_FOLDER.fullmatch(part) for part in parts):
        return "is under .git, which belongs to git. Choose another."
    if len(path) > 1024 or any(len(part.encode()) > 255 for part in parts):
        return "is too long for a file system. Shorten it."
    return None


# The rules that a plan must keep beyond its shape, and the order of its tasks.


KEY_PATTERN = r"[A-Za-z0-9_-][A-Za-z0-9._-]{0,99}"


def plan_problems(plan: Plan) -> list[Problem]:
    """Everything that makes the plan unusable. `str` of a problem names its place and the fix."""
    found = [*_keys(plan), *_requirements(plan), *_settings(plan), *file_problems(plan)]
    found += pytest_id_problems(plan.retires, ("retires",))
    for name, steps in plan.flows.items():
        found += step_problems(steps, ("flows", name))
    if not plan.tasks:
        found.append(Problem(("tasks",), "is empty. Add a task."))
    task_keys = dict.fromkeys(task.key for task in plan.tasks)
    for index, task in enumerate(plan.tasks):
        place = ("tasks", index)
        found += _filled(task.goal, (*place, "goal"))
        found += _references(task.needs, task_keys, "task", (*place, "needs"))
        if not task.checklist:
            found.append(Problem((*place, "checklist"), "is empty. Add an item."))
        for number, item in enumerate(task.checklist):
            found += _item(plan, item, (*place, "checklist", number))
    return [*found, *_cycle(plan)]


def ordered_tasks(plan: Plan) -> list[Task]:
    """Each task after those it needs, and otherwise in the order written."""
    for problem in _cycle(plan):
        raise InputError(str(problem))
    graph = _graph(plan)
    graph.prepare()
    ready: list[int] = []
    ordered = []
    while graph.is_active():
        for index in graph.get_ready():
            heapq.heappush(ready, index)
        first = heapq.heappop(ready)
        ordered.append(plan.tasks[first])
        graph.done(first)
    return ordered


def _graph(plan: Plan) -> TopologicalSorter[int]:
    position = {task.key: index for index, task in enumerate(plan.tasks)}
    graph: TopologicalSorter[int] = TopologicalSorter()
    for index, task in enumerate(plan.tasks):
        graph.add(index, *(position[key] for key in task.needs if key in position))
    return graph


def _cycle(plan: Plan) -> Iterator[Problem]:
    try:
        _graph(plan).prepare()
    except CycleError as error:
        ring = error.args[1][::-1]
        keys = " -> ".join(plan.tasks[index].key for index in ring)
        message = f"these tasks need each other in a cycle: {keys}. Remove one of the needs."
        yield Problem(("tasks", ring[0], "needs"), message)


def _keys(plan: Plan) -> Iterator[Problem]:
    tasks: set[str] = set()
    items: set[str] = set()
    for index, task in enumerate(plan.tasks):
        yield from _key(task.key, "task", tasks, ("tasks", index, "key"))
        for number, item in enumerate(task.checklist):
            place = ("tasks", index, "checklist", number, "key")
            yield from _key(item.key, "item", items, place)
            if item.key.lower() in RESERVED_KEYS:
                yield Problem(place, f"{quote(item.key)} names a project-wide check. Rename it.")


def _key(key: str, what: str, taken: set[str], place: KeyPath) -> Iterator[Problem]:
    """Keys become file names, and some file systems ignore case."""
    if not re.fullmatch(KEY_PATTERN, key):
        fix = "Use up to 100 of A-Z, a-z, 0-9, `.`, `_` and `-`, with no dot first."
        yield Problem(place, f"{quote(key)} is not safe as a file name. {fix}")
    elif key.lower() in taken:
        yield Problem(place, f"another {what} already has the key {quote(key)}. Rename one.")
    taken.add(key.lower())


def _requirements(plan: Plan) -> Iterator[Problem]:
    for field in ("requirements", "open", "assumptions"):
        for key, text in getattr(plan, field).items():
            yield from _filled(key and text, (field, key))
    for key in plan.open:
        if key not in plan.requirements:
            yield _unknown(key, plan.requirements, "requirement", ("open", key))
    covered = {key for item in plan.items for key in item.covers}
    for key in plan.requirements:
        if key not in covered and key not in plan.open:
            message = "no item covers it. Name it in an item's `covers`, or list it under `open`."
            yield Problem(("requirements", key), message)


def _settings(plan: Plan) -> Iterator[Problem]:
    for name in CALLER_ONLY_SETTINGS:
        if plan.settings and plan.settings.is_set(name):
            yield Problem(("settings", name), "a plan may not set this. Move it to proofmill.toml.")
    if plan.app:
        yield from _shell_line(plan.app.start, ("app", "start"))


def _item(plan: Plan, item: Item, place: KeyPath) -> Iterator[Problem]:
    yield from exactly_one(item, KINDS, place)
    yield from _filled(item.text, (*place, "text"))
    yield from _references(item.covers, plan.requirements, "requirement", (*place, "covers"))
    yield from _references(item.given, plan.flows, "flow", (*place, "given"))
    yield from _steps(plan, item, place)
    if item.pytest == []:
        yield Problem((*place, "pytest"), "is empty. Add a test id.")
    yield from pytest_id_problems(item.pytest or [], (*place, "pytest"))
    if item.examples:
        yield from _examples(item.examples, (*place, "examples"))
    if item.command:
        yield from _shell_line(item.command.run, (*place, "command", "run"))
    if item.review is not None:
        yield from _filled(item.review, (*place, "review"))


def _steps(plan: Plan, item: Item, place: KeyPath) -> Iterator[Problem]:
    if item.browser is not None:
        yield from step_problems(item.browser, (*place, "browser"))
    if item.http is not None:
        yield from step_problems(item.http, (*place, "http"))
        fix = "Change the item's `http` to `browser`, which takes requests too."
        for index, step in enumerate(item.http):
            if needs_browser(step):
                yield Problem((*place, "http", index), f"this step needs a browser. {fix}")
        for index, name in enumerate(item.given):
            if any(map(needs_browser, plan.flows.get(name, ()))):
                message = f"the flow {quote(name)} needs a browser. {fix}"
                yield Problem((*place, "given", index), message)
    elif item.given and item.browser is None:
        yield Problem((*place, "given"), "only `http` and `browser` items run flows. Remove it.")


def _examples(examples: Examples, place: KeyPath) -> Iterator[Problem]:
    module, _, attribute = examples.call.partition(":")
    if not (_is_dotted_name(module) and _is_dotted_name(attribute)):
        fix = "Write it as in shop.users:normalise."
        yield Problem((*place, "call"), f"{quote(examples.call)} is not module:function. {fix}")
    if not examples.cases:
        yield Problem((*place, "cases"), "is empty. Add a case.")
    for index, case in enumerate(examples.cases):
        here = (*place, "cases", index)
        if case.is_set("returns") == (case.raises is not None):
            yield Problem(here, "needs exactly one of returns and raises. Give one.")
        elif case.raises is not None and not _is_dotted_name(case.raises.replace(":", ".", 1)):
            message = f"{quote(case.raises)} is not a class name. Write it as in ValueError."
            yield Problem((*here, "raises"), message)


def _is_dotted_name(text: str) -> bool:
    return all(part.isidentifier() for part in text.split("."))


def _filled(text: str, place: KeyPath) -> Iterator[Problem]:
    if not text.strip():
        yield Problem(place, "is blank. Fill it in.")


def _shell_line(text: str, place: KeyPath) -> Iterator[Problem]:
    yield from _filled(text, place)
    if "\0" in text:
        yield Problem(place, "holds a zero byte, which no shell takes. Write it with printf.")


def _references(
    names: list[str], known: Collection[str], what: str, place: KeyPath
) -> Iterator[Problem]:
    for index, name in enumerate(names):
        if name not in known:
            yield _unknown(name, known, what, (*place, index))


def _unknown(name: str, known: Collection[str], what: str, place: KeyPath) -> Problem:
    fix = suggest(name, known, otherwise=f"Define it under `{what}s`, or remove it here.")
    return Problem(place, f"there is no {what} {quote(name)}. {fix}")
