"""What the hook remembers of one conversation with an agent, and its file in git's own folder."""

import hashlib
import json
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from proofmill.sandbox.git.command import OWN_FOLDER
from proofmill.tasks.text_files import write_atomically

STATE_FILE = "state.json"
LOCK_FILE = "lock"
OBJECTS_FOLDER = "objects"

_VERSION = 1
_MAX_JUDGEMENTS = 20
_MAX_DIGESTS = 2000


class UnreadableState(Exception):
    """A session's file was edited or damaged, or another version wrote it."""


@dataclass(frozen=True)
class Start:
    """Where the agent began."""

    commit: str | None
    """None in a repository without commits."""
    tree: str
    """The working tree at that moment, with its uncommitted work."""
    prefix: str
    """The project's folder, from the top of the repository."""


@dataclass(frozen=True)
class OpenFinding:
    """A finding that the agent could mend."""

    digest: str
    """Equal for a finding that has not changed, though its line may have moved."""
    title: str
    is_failure: bool
    """False if a person could accept it."""


@dataclass(frozen=True)
class Judgement:
    """The verdict on one tree, as the hook tells it."""

    outcome: str
    summary: str
    """For the person. Its first line can stand alone."""
    critique: str = ""
    problems: list[OpenFinding] = field(default_factory=list)
    meets_plan: bool = False
    """True if a plan is locked, and each of its items held."""
    deadline: float | None = None
    """Set if this deadline cut the checks short."""
    can_be_reused: bool = True
    """False after a breakdown, which may be over by the next stop."""

    @property
    def is_complete(self) -> bool:
        """Whether the checks ran to their end."""
        return self.can_be_reused and self.deadline is None


@dataclass
class LastStop:
    """The stop that was answered last."""

    key: str
    """Stands for the tree, the plan and the variables."""
    tree: str
    time: float
    hooks: list[str]
    """The `--agent` of each hook that has fired for it."""


@dataclass(frozen=True)
class UntouchedAnswer:
    """What to say at a stop, for as long as no file is touched. It lets the agent stop."""

    fingerprint: str
    to_person: str = ""


@dataclass
class HookSession:
    """The state of one conversation in one working tree."""

    start: Start
    hook_settings: dict[str, str]
    """The digest of the hooks in each of the agents' settings files, when last seen."""
    plans: list[str] = field(default_factory=list)
    """The names of the plans that had ever been locked here, when last seen."""
    unmet_plan: str = ""
    """The name of the locked plan, if some item had not held by the last stop."""
    judgements: dict[str, Judgement] = field(default_factory=dict)
    """By the key of their stop, the latest last."""
    last_stop: LastStop | None = None
    if_untouched: UntouchedAnswer | None = None
    times_sent_back: int = 0
    """Since the agent was last allowed to stop."""
    told: list[str] = field(default_factory=list)
    """The digests of the problems that the agent has been told of, and has not yet mended."""
    said: list[str] = field(default_factory=list)
    """The digests of the texts that the agent has been sent back with."""

    def remember(self, key: str, judgement: Judgement) -> None:
        """Keep a judgement, and forget the oldest beyond the limit."""
        self.judgements.pop(key, None)
        self.judgements[key] = judgement
        for old in list(self.judgements)[:-_MAX_JUDGEMENTS]:
            del self.judgements[old]


def digest_of(*parts: object) -> str:
    """Return a short hash of values that can be written as JSON."""
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()[:24]


def sessions_root(common_dir: Path) -> Path:
    """Return the folder that holds a repository's sessions."""
    return common_dir / OWN_FOLDER / "sessions"


def locked_plans_root(common_dir: Path) -> Path:
    """Return the folder that holds the locked plans of a repository's working trees."""
    return common_dir / OWN_FOLDER / "locked-plans"


def session_folder(top: Path, common_dir: Path, session: str) -> Path:
    """Return the folder for one conversation in one working tree. Its id may be any text."""
    return sessions_root(common_dir) / f"{digest_of(str(top))}-{digest_of(session)}"


def load_session(folder: Path) -> HookSession | None:
    """Return the session in a folder, or None if it has none. Raises UnreadableState."""
    try:
        stored = json.loads((folder / STATE_FILE).read_bytes())
        if stored["version"] != _VERSION or stored["checksum"] != digest_of(stored["session"]):
            raise UnreadableState
        return _session_from(stored["session"])
    except FileNotFoundError:
        return None
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
        raise UnreadableState from None


def _session_from(fields: dict[str, Any]) -> HookSession:
    session = HookSession(**fields)
    session.start = Start(**fields["start"])
    if fields["last_stop"]:
        session.last_stop = LastStop(**fields["last_stop"])
    if fields["if_untouched"]:
        session.if_untouched = UntouchedAnswer(**fields["if_untouched"])
    for key, judgement in fields["judgements"].items():
        problems = [OpenFinding(**problem) for problem in judgement["problems"]]
        session.judgements[key] = Judgement(**judgement | {"problems": problems})
    return session


def save_session(folder: Path, session: HookSession) -> None:
    """Replace the session's file, so that a reader sees the old state or the new."""
    del session.told[:-_MAX_DIGESTS]
    del session.said[:-_MAX_DIGESTS]
    fields = asdict(session)
    stored = {"version": _VERSION, "checksum": digest_of(fields), "session": fields}
    write_atomically(folder / STATE_FILE, json.dumps(stored))
