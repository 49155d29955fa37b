"""GitHub's REST API, with paging, and with waits that are bounded."""

import json
import os
import re
import time
from collections.abc import Callable, Iterator
from email.message import Message
from http.client import HTTPException
from typing import Any, TypeVar
from urllib.error import HTTPError
from urllib.parse import urlencode, urlsplit
from urllib.request import HTTPRedirectHandler, ProxyHandler, Request, build_opener

from pydantic import BaseModel, ValidationError

from proofmill.harness.ci.github.event import variable

MAX_WAIT_SECONDS = 150
_TRIES = 4
_MAX_PAGES = 100
_SECONDS = 30
Shape = TypeVar("Shape", bound=BaseModel)


class GitHubError(OSError):
    """GitHub could not be reached, or did not do what was asked."""


class Forbidden(GitHubError):
    """The token lacks the right. Waiting would not help."""


class _NoRedirects(HTTPRedirectHandler):
    """urllib would hand the token to wherever a redirect points."""

    def redirect_request(self, *args: Any, **kwargs: Any) -> None:
        return None


class GitHub:
    def __init__(self, sleep: Callable[[float], None] = time.sleep) -> None:
        self._root = variable("GITHUB_API_URL").rstrip("/")
        self._repository = f"{self._root}/repos/{variable('GITHUB_REPOSITORY')}"
        self._token = os.environ.get("GITHUB_TOKEN", "").strip()
        self._sleep = sleep
        self._waited = 0.0
        is_local = urlsplit(self._root).hostname in ("127.0.0.1", "::1", "localhost")
        self._opener = build_opener(_NoRedirects, ProxyHandler({} if is_local else None))

    def login(self) -> str | None:
        """Whose token this is. An app's token, such as a workflow's own, may not ask."""
        try:
            return str(self._call("GET", f"{self._root}/user")[0]["login"])
        except Forbidden:
            return None

    def get(self, shape: type[Shape], path: str) -> Shape:
        return _read(shape, self._call("GET", f"{self._repository}/{path}")[0])

    def send(self, method: str, path: str, **fields: str) -> None:
        self._call(method, f"{self._repository}/{path}", fields)

    def each(self, shape: type[Shape], path: str, under: str = "", **query: str) -> Iterator[Shape]:
        """Every entry of a list. A list that cannot be read to its end is an error."""
        url = f"{self._repository}/{path}?{urlencode(query | {'per_page': '100'})}"
        for _ in range(_MAX_PAGES):
            page, headers = self._call("GET", url)
            entries = page.get(under) if isinstance(page, dict) else page
            if not isinstance(entries, list):
                raise GitHubError(f"GitHub's answer for {path} is not a list.")
            yield from (_read(shape, entry) for entry in entries)
            if not (following := re.search(r'<([^>]+)>;\s*rel="next"', headers.get("Link", ""))):
                return
            if not (url := following[1]).startswith(f"{self._root}/"):
                raise GitHubError(f"The next page of {path} is not at {self._root}.")
        raise GitHubError(f"{path} has more than {_MAX_PAGES} pages.")

    def _call(self, method: str, url: str, fields: object = None) -> tuple[Any, Message]:
        asked = f"{method} {urlsplit(url).path}"
        for attempt in range(_TRIES):
            status, headers, text = self._exchange(method, url, fields)
            if 200 <= status < 300:
                try:
                    return json.loads(text), headers
                except ValueError:
                    raise GitHubError(f"GitHub's answer to {asked} is not JSON.") from None
            said = f"{status or 'nothing'} to {asked}: {_message(text)}"
            wait = _rate_limit_wait(status, headers, text, attempt)
            if wait is None and status == 403:
                raise Forbidden(f"GitHub answered {said}")
            # A POST that broke may still have been carried out.
            if wait is None and method != "POST" and (status >= 500 or not status):
                wait = 2**attempt
            if wait is None or attempt == _TRIES - 1:
                break
            if self._waited + wait > MAX_WAIT_SECONDS:
                raise GitHubError(f"GitHub asks for a wait of {wait:.0f} s. It answered {said}")
            self._waited += wait
            self._sleep(wait)
        raise GitHubError(f"GitHub answered {said}")

    def _exchange(self, method: str, url: str, fields: object) -> tuple[int, Message, str]:
        """The status is 0 where no answer came."""
        headers = {
            "Accept": "application/vnd.github+json",
            "Content-Type": "application/json",
            "User-Agent": "proofmill",
            "X-GitHub-Api-Version": "2022-11-28",
            **({"Authorization": f"Bearer {self._token}"} if self._token else {}),
        }
        body = None if fields is None else json.dumps(fields).encode()
        try:
            try:
                answer = self._opener.open(
                    Request(url, body, headers, method=method), None, _SECONDS
                )
            except HTTPError as refusal:
                answer = refusal
            with answer:
                return answer.status, answer.headers, answer.read().decode(errors="replace")
        except (OSError, HTTPException) as error:
            return 0, Message(), str(error)


def _rate_limit_wait(status: int, headers: Message, text: str, attempt: int) -> float | None:
    """As GitHub documents it. A rate limit shares its 403 with a lack of rights."""
    if status not in (403, 429):
        return None
    if (after := headers.get("Retry-After", "")).isdecimal():
        return int(after)
    reset = headers.get("X-RateLimit-Reset", "")
    if headers.get("X-RateLimit-Remaining") == "0" and reset.isdecimal():
        return max(int(reset) - time.time(), 0) + 1
    return 60.0 * 2**attempt if status == 429 or "rate limit" in text.lower() else None


def _message(text: str) -> str:
    try:
        return str(json.loads(text)["message"])[:300]
    except (ValueError, LookupError, TypeError):
        return text[:300]


def _read(shape: type[Shape], fields: object) -> Shape:
    try:
        return shape.model_validate(fields)
    except ValidationError:
        raise GitHubError(f"GitHub's answer is not the {shape.__name__} expected.") from None
