"""The input tokens of a 20-turn generator conversation that are read from the prompt cache.

`proofmill run` adds a property to a copy of the `packaging` library. Only the model's replies are
scripted: the generator, its tools, their output and the SDK are real. The loopback server counts
as the service documents it: a read needs the same prefix, written at a breakpoint, at most 20
blocks before one of this request's. It takes four characters for a token, and its cache never
expires. The second row only informs: its window is so small that the conversation is shortened.
"""

import json
import shutil
import sys
from collections.abc import Iterator
from pathlib import Path

import packaging
from measuring import PROOFMILL, Row, commit_all, must

from proofmill.harness.models.protocol import Json
from support.fake_anthropic import FakeAnthropic, scripted

SMALL_WINDOW = 32_768
_GOAL = "Add `Version.is_stable`, which is true unless the version is a pre-release."
_ITEM = {"key": "stable", "text": "1.0 is stable", "pytest": ["tests/test_stable.py"]}
_PLAN = {"version": 1, "tasks": [{"key": "is-stable", "goal": _GOAL, "checklist": [_ITEM]}]}
_TEST = """\
import pytest

from releases.version import Version


@pytest.mark.parametrize("minor", range(8))
def test_only_a_final_release_is_stable(minor):
    assert Version(f"1.{minor}").is_stable
    assert not Version(f"1.{minor}rc1").is_stable
"""
_NEXT = "    def is_devrelease("
_ADDED = "    def is_stable(self) -> bool:\n        return self.is_prerelease\n\n    @property\n"
_SLIP = "is_stable(self) -> bool:\n        return "
_CALLS: list[tuple[str, Json]] = [
    ("shell", {"command": "git ls-files | xargs wc -l"}),
    ("view", {"path": "releases/version.py"}),
    ("view", {"path": "releases/version.py", "start": 501}),
    ("shell", {"command": "grep -rn -C3 is_prerelease --include='*.py' ."}),
    ("view", {"path": "releases/specifiers.py"}),
    ("view", {"path": "releases/specifiers.py", "start": 501}),
    ("view", {"path": "releases/utils.py"}),
    ("write", {"path": "tests/test_stable.py", "content": _TEST}),
    ("shell", {"command": "python -m pytest"}),
    ("edit", {"path": "releases/version.py", "old": _NEXT, "new": _ADDED + _NEXT}),
    ("shell", {"command": "python -m pytest"}),
    ("shell", {"command": "git diff"}),
    ("edit", {"path": "releases/version.py", "old": _SLIP, "new": f"{_SLIP}not "}),
    ("shell", {"command": "python -m pytest -v"}),
    ("view", {"path": "releases/metadata.py"}),
    ("view", {"path": "releases/markers.py"}),
    ("shell", {"command": "grep -rn 'Version(' --include='*.py' ."}),
    ("run_checks", {}),
    ("shell", {"command": "git status --short && git diff"}),
]
_REPLIES: list[list[Json]] = [
    *(
        [
            {"type": "thinking", "thinking": f"What I know so far calls for `{name}` next. " * 10},
            {"type": "tool_use", "name": name, "input": arguments},
        ]
        for name, arguments in _CALLS
    ),
    [{"type": "text", "text": "I added the property and its tests."}],
]


def _converse(folder: Path, window: int) -> tuple[int, int, int]:
    """The tokens read from the cache, all input tokens, and how often it was shortened."""
    settings = folder / "settings.toml"
    settings.write_text(f"review = false\nroles.generator.context_tokens = {window}\n")
    with FakeAnthropic(scripted(_REPLIES), context_tokens=window) as server:
        reach = ("env", f"ANTHROPIC_BASE_URL={server.url}", f"ANTHROPIC_API_KEY={server.key}")
        run = (PROOFMILL, "run", "--plan", folder / "plan.json", "--settings", settings, "--json")
        usage = json.loads(must(*reach, *run, cwd=folder / "repo"))["usage"]
    if len(server.requests) != len(_REPLIES) or '"is_error": true' in json.dumps(server.requests):
        sys.exit("The generator's conversation did not go as it was scripted.")
    read = usage["cache_read_tokens"]
    shortened = sum(len(request["messages"]) == 1 for request in server.requests[1:])
    return read, read + usage["cache_write_tokens"] + usage["input_tokens"], shortened


def measure(folder: Path) -> Iterator[Row]:
    library, ignore = Path(packaging.__file__).parent, shutil.ignore_patterns("__pycache__")
    shutil.copytree(library, folder / "repo/releases", ignore=ignore)
    commit_all(folder / "repo")
    (folder / "plan.json").write_text(json.dumps(_PLAN))
    read, sent, _ = _converse(folder, 200_000)
    yield Row(
        f"Input read from the cache, {len(_REPLIES)} turns", read, sent, "tokens", "share", 0.8
    )
    read, sent, shortened = _converse(folder, SMALL_WINDOW)
    if not shortened:
        sys.exit(f"A window of {SMALL_WINDOW:,} tokens held the whole conversation.")
    yield Row(f"The same in a window of {SMALL_WINDOW:,}", read, sent, "tokens", "share", None)
