"""Drops what does not count, and reduces a request to what the tables need."""

import hashlib
from dataclasses import dataclass
from datetime import datetime
from fnmatch import fnmatchcase
from urllib.parse import urlsplit

from .parsing import Request
from .settings import Settings

_FILE_ENDINGS = (".css", ".js", ".png", ".jpg", ".svg", ".ico", ".woff2", ".txt", ".xml")


@dataclass(frozen=True)
class Hit:
    time: datetime
    visitor: str
    page: str | None
    """Set only if the request is a view."""
    referrer: str | None
    """Another site's host."""
    status: int
    size: int
    millis: int | None

    @property
    def day(self) -> str:
        return self.time.date().isoformat()


def clean(request: Request, settings: Settings) -> Hit | None:
    path = request.target.partition("?")[0]
    if any(word.lower() in request.agent.lower() for word in settings.robots):
        return None
    if any(fnmatchcase(path, pattern) for pattern in settings.ignored_paths):
        return None
    return Hit(
        time=request.time,
        visitor=hashlib.sha256(f"{request.address} {request.agent}".encode()).hexdigest()[:16],
        page=_page(path) if _is_view(request, path) else None,
        referrer=_foreign_host(request.referrer, settings),
        status=request.status,
        size=request.size,
        millis=request.millis,
    )


def _is_view(request: Request, path: str) -> bool:
    is_served = 200 <= request.status < 300 or request.status == 304
    return request.method == "GET" and is_served and not path.lower().endswith(_FILE_ENDINGS)


def _page(path: str) -> str:
    parts = [":id" if part.isdecimal() else part for part in path.rstrip("/").split("/")]
    return "/".join(parts) or "/"


def _foreign_host(referrer: str, settings: Settings) -> str | None:
    try:
        host = (urlsplit(referrer).hostname or "").removeprefix("www.")
    except ValueError:
        return None
    return host if host and host not in settings.own_hosts else None
