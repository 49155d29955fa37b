"""Adds the hook to an agent's project settings, and takes it out again."""

import hashlib
import json
import os
import re
import shutil
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from proofmill.harness.hook.agent_settings import FORMATS, hook_entry
from proofmill.harness.hook.agents import Agent
from proofmill.harness.hook.edit_json import BYTE_ORDER_MARK, JsonText
from proofmill.sandbox.git.command import OWN_FOLDER
from proofmill.sandbox.git.read_repository import open_repository
from proofmill.tasks.errors import InputError, KeyPath, error_at, format_path
from proofmill.tasks.text_files import MAX_BYTES, MAX_SIZE, write_atomically

_LEFT_ALONE = "The file was left as it is."
_FALLBACK = re.compile(r"""\|\| echo '\{"systemMessage": [^']*'$""")
_JOINS_COMMANDS = re.compile(r"[;&|\n]")


@dataclass(frozen=True)
class SettingsEdit:
    """What `install` or `uninstall` did."""

    file: Path
    changed: bool
    warnings: list[str] = field(default_factory=list)
    next_step: str | None = None


@dataclass(frozen=True)
class _Location:
    """Where an agent's settings are."""

    folder: Path
    """The folder in which the agent has to start."""
    file: Path
    original: Path
    """A copy of the file before the installation, if removing the hook would not restore it."""


def install(repo: Path, agent: Agent) -> SettingsEdit:
    """Make the agent run the hook when a session starts and when it stops."""
    location = _locate(repo, agent)
    before = _read(location.file)
    document = _parse(before, agent, location.file)
    changed = _add_hook(document, agent)
    if changed:
        _write(location.file, document.text)
        _keep_original(location, agent, before, document.text)
    warnings = [*_settings_warnings(document, agent), *_path_warnings(agent)]
    next_step = FORMATS[agent].next_step.format(folder=location.folder)
    return SettingsEdit(location.file, changed, warnings, next_step)


def uninstall(repo: Path, agent: Agent) -> SettingsEdit:
    """Remove the hook, and the file too if it held nothing else."""
    location = _locate(repo, agent)
    before = _read(location.file)
    document = _parse(before, agent, location.file)
    changed = _remove_hook(document, agent)
    if changed:
        _write_without_hook(location, agent, before, document)
        location.original.unlink(missing_ok=True)
    warnings = [
        f"{format_path(path)} runs other commands too, so it stays. Edit it by hand."
        for event in FORMATS[agent].events
        for path, _ in _our_commands(document, agent, event)
    ]
    return SettingsEdit(location.file, changed, warnings)


def agents_with_hook(repo: Path) -> list[Agent]:
    """Return the agents whose settings name proofmill, whether or not they can be parsed."""
    agents = []
    for agent in Agent:
        file = _locate(repo, agent).file
        with suppress(OSError):
            if file.is_file() and b"proofmill" in file.read_bytes():
                agents.append(agent)
    return agents


def _locate(repo: Path, agent: Agent) -> _Location:
    form = FORMATS[agent]
    with open_repository(repo) as repository:
        folder = repository.project
        if form.only_at_top:
            folder = repository.top
        file = folder / form.path
        name = hashlib.sha256(os.fsencode(file)).hexdigest()[:16]
        original = repository.common_dir / OWN_FOLDER / "agent-settings" / f"{name}.json"
    return _Location(folder, file, original)


# The file


def _read(file: Path) -> str | None:
    """Return the file's exact text, with its line ends and byte-order mark, or None."""
    if not os.path.lexists(file):
        return None
    if not file.is_file():
        raise InputError(f"{file} is not a file, nor a link to one. Move it away, and try again.")
    try:
        if file.stat().st_size > MAX_BYTES:
            raise InputError(f"{file} is larger than {MAX_SIZE}. {_LEFT_ALONE} Shorten it.")
        return file.read_bytes().decode()
    except UnicodeDecodeError:
        raise InputError(
            f"{file} is not in UTF-8, which agents expect. {_LEFT_ALONE} Save it as UTF-8."
        ) from None
    except OSError as error:
        raise InputError(f"Cannot read {file} ({error.strerror}). Check its permissions.") from None


def _write(file: Path, text: str) -> None:
    target = Path(os.path.realpath(file))  # A link stays a link.
    try:
        if target.exists() and not os.access(target, os.W_OK):
            raise InputError(f"{target} is read-only. Make it writable, and try again.")
        target.parent.mkdir(parents=True, exist_ok=True)
        write_atomically(target, text)
    except OSError as error:
        raise InputError(
            f"Cannot write {target} ({error.strerror}). Check its folder and their permissions."
        ) from None


def _keep_original(location: _Location, agent: Agent, before: str | None, after: str) -> None:
    """Copy a file that had, say, an empty list of hooks, which `uninstall` would take for ours."""
    undone = _parse(after, agent, location.file)
    _remove_hook(undone, agent)
    location.original.unlink(missing_ok=True)
    if before is None or _has_hook(_parse(before, agent, location.file), agent):
        return
    if undone.text != before or _holds_nothing(undone, agent):
        location.original.parent.mkdir(parents=True, exist_ok=True)
        location.original.touch(mode=0o600)  # Settings can hold keys.
        write_atomically(location.original, before)


def _write_without_hook(
    location: _Location, agent: Agent, installed: str | None, document: JsonText
) -> None:
    original = _read(location.original)
    if original is not None:
        reinstalled = _parse(original, agent, location.original)
        _add_hook(reinstalled, agent)
        if reinstalled.text == installed:
            _write(location.file, original)
            return
    if not _holds_nothing(document, agent) or location.file.is_symlink():
        _write(location.file, document.text)
        return
    location.file.unlink()
    with suppress(OSError):  # A folder that holds something else stays.
        for folder in Path(FORMATS[agent].path).parents[:-1]:
            (location.folder / folder).rmdir()


# The document


def _parse(text: str | None, agent: Agent, file: Path) -> JsonText:
    """Return the settings. Raises `InputError` unless the hook has a place in them."""
    form = FORMATS[agent]
    text = text or ""
    if not text.removeprefix(BYTE_ORDER_MARK).strip():
        text = "{}\n"
    try:
        document = JsonText(text, comments=form.allows_comments)
    except json.JSONDecodeError as error:
        cause = f"{error.msg}, in column {error.colno}"
        if text.startswith(("//", "/*"), error.pos) and not form.allows_comments:
            cause = f"the hooks of {form.title} need plain JSON, with no comments"
        message = f"not valid JSON: {cause}. {_LEFT_ALONE} Correct it, and try again."
        raise error_at(str(file), error.lineno, message) from None
    except (RecursionError, ValueError) as error:
        raise InputError(f"{file}: cannot read the JSON ({error}). {_LEFT_ALONE}") from None

    settings = document.get(())
    if not isinstance(settings, dict):
        raise _wrong_shape(file, "the whole file must be an object")
    hooks = settings.get("hooks", {})
    if not isinstance(hooks, dict):
        raise _wrong_shape(file, "hooks must be an object")
    for event in form.events:
        if not isinstance(hooks.get(event, []), list):
            raise _wrong_shape(file, f"hooks.{event} must be a list")
    return document


def _wrong_shape(file: Path, rule: str) -> InputError:
    return InputError(f"{file}: {rule}. {_LEFT_ALONE} Correct it, and try again.")


def _add_hook(document: JsonText, agent: Agent) -> bool:
    """Add the hook to each event that lacks it, and return whether one did."""
    form = FORMATS[agent]
    missing = [event for event in form.events if not _our_commands(document, agent, event)]
    settings = document.get(())
    assert isinstance(settings, dict)
    if missing and form.version and "version" not in settings:
        document.append((), form.version, "version")
    for event in missing:
        entries = [hook_entry(agent)]
        if document.get(("hooks",)) is None:
            document.append((), {event: entries}, "hooks")
        elif document.get(("hooks", event)) is None:
            document.append(("hooks",), entries, event)
        else:
            document.append(("hooks", event), hook_entry(agent))
    return bool(missing)


def _remove_hook(document: JsonText, agent: Agent) -> bool:
    """Remove each entry that runs the hook and nothing else, and return whether there was one."""
    before = document.text
    for event in FORMATS[agent].events:
        for path, command in reversed(_our_commands(document, agent, event)):
            if not _JOINS_COMMANDS.search(_FALLBACK.sub("", command)):
                _remove_with_empty_parents(document, path, agent)
    return document.text != before


def _remove_with_empty_parents(document: JsonText, path: KeyPath, agent: Agent) -> None:
    document.remove(path)
    parent = path[:-1]
    if FORMATS[agent].grouped and document.is_empty(parent):
        group = parent[:-1]
        document.remove(group)
        parent = group[:-1]
    while parent and document.is_empty(parent):
        document.remove(parent)
        parent = parent[:-1]


def _our_commands(document: JsonText, agent: Agent, event: str) -> list[tuple[KeyPath, str]]:
    """Return the event's entries that call the hook, even with a user's own path or options."""
    form = FORMATS[agent]
    calls_hook = re.compile(rf"""\bproofmill["']? +hook\b[^;&|\n]* --agent[ =]+{agent}\b""")
    entries = _items(document, ("hooks", event))
    if form.grouped:
        entries = [path for group in entries for path in _items(document, (*group, "hooks"))]
    found = []
    for path in entries:
        command = document.get((*path, form.command_key))
        if isinstance(command, str) and calls_hook.search(command):
            found.append((path, command))
    return found


def _items(document: JsonText, path: KeyPath) -> list[KeyPath]:
    """Return the paths of the items in a list. Anything else has none."""
    value = document.get(path)
    if not isinstance(value, list):
        return []
    return [(*path, index) for index in range(len(value))]


def _has_hook(document: JsonText, agent: Agent) -> bool:
    return any(_our_commands(document, agent, event) for event in FORMATS[agent].events)


def _holds_nothing(document: JsonText, agent: Agent) -> bool:
    only_version = {"version": FORMATS[agent].version}
    return document.get(()) in ({}, only_version) and not document.has_comments


# What would keep the hook from running


def _settings_warnings(document: JsonText, agent: Agent) -> Iterator[str]:
    form = FORMATS[agent]
    if form.refuses_byte_order_mark and document.text.startswith(BYTE_ORDER_MARK):
        yield (
            f"The file starts with a byte-order mark, so {form.title} will not read it. "
            "Save it as UTF-8 without one."
        )
    if document.get(("disableAllHooks",)) is True:
        yield "The file sets disableAllHooks, so no hook runs. Remove that."
    if document.get(("hooksConfig", "enabled")) is False:
        yield "The file sets hooksConfig.enabled to false, so no hook runs. Remove that."


def _path_warnings(agent: Agent) -> Iterator[str]:
    title = FORMATS[agent].title
    fix = "`uv tool install` or `pipx install` puts it on the PATH of every shell."
    folders = os.get_exec_path()
    outside = [each for each in folders if not Path(each, "..", "pyvenv.cfg").exists()]
    if shutil.which("proofmill", path=os.pathsep.join(outside)):
        return
    if shutil.which("proofmill"):
        yield (
            f"proofmill is only in a virtual environment, so {title} finds it only if it starts "
            f"with that environment active. {fix}"
        )
    else:
        yield f"proofmill is not on your PATH, so {title} cannot run the hook. {fix}"
