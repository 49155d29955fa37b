"""The commits to look at, and what the repository is called."""

import re
from dataclasses import dataclass
from datetime import datetime

from proofmill.sandbox.git.command import GitError, RepositoryError
from proofmill.sandbox.git.repository import Repository

# Only the end of the address is kept, so never a password in it.
_OWNER_AND_NAME = re.compile(r"(?:\w+://[^/]+/|[\w.@-]+:)(?:.*/)?([\w.-]+)/([\w.-]+?)(?:\.git)?/*")


@dataclass(frozen=True)
class Commit:
    sha: str
    parents: tuple[str, ...]
    date: str
    message: str

    @property
    def subject(self) -> str:
        return self.message.strip().partition("\n")[0]


def commits(repository: Repository, revisions: str, since: datetime | None) -> list[Commit]:
    """Newest first, since those are the likeliest to install and run today."""
    options = ["--format=%x00%H%x00%P%x00%cI%x00%B%x00", "--encoding=UTF-8", "--date-order"]
    if since and since.year > 1970:
        options.append(f"--max-age={int(since.timestamp())}")
    if revisions == "HEAD" and repository.commit("HEAD") is None:
        raise RepositoryError(f"{repository.top} has no commit yet, so there is nothing to mine.")
    try:
        listing = repository.git("rev-list", *options, "--end-of-options", revisions, "--")
    except GitError:
        raise RepositoryError(
            f"{revisions!r} names no commits here. Give a branch, or a range such as v1.0..main."
        ) from None
    fields = listing.encode(errors="surrogateescape").decode(errors="replace").split("\0")
    return [
        Commit(sha, tuple(parents.split()), date, message)
        for sha, parents, date, message in zip(*(fields[n::5] for n in range(1, 5)), strict=True)
    ]


def owner_and_name(repository: Repository) -> str:
    address = repository.git.maybe("config", "--get", "remote.origin.url") or ""
    found = None if address.startswith("file:") else _OWNER_AND_NAME.fullmatch(address)
    parts = found.groups() if found else ("local", repository.top.name)
    return "/".join(re.sub(r"[^A-Za-z0-9_.-]+", "-", p).strip(".-")[:30] or "repo" for p in parts)
