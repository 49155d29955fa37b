"""Chooses the Pythons and the dates of packages to try for a tree, and what to fall back on."""

from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass
from datetime import UTC, datetime

from proofmill.sandbox.env.discovery.model import (
    FROM_DEFAULT,
    FROM_SETTINGS,
    EnvironmentChoices,
    Sourced,
)
from proofmill.sandbox.env.layers import Layers
from proofmill.sandbox.env.python.choose_python import (
    allowed_versions,
    lowest_to_fetch,
    rank_pythons,
    released_by,
    stated_versions,
)
from proofmill.sandbox.env.python.install_plan import EnvironmentOverrides
from proofmill.sandbox.exec.protocol import SandboxOptions
from proofmill.sandbox.git.tree import Tree

_VERSION_SECONDS = 300
# An earlier date is a made-up one, as in the repositories of `bench`.
_OLDEST_DATE = "2012-01-01"


@dataclass(frozen=True)
class Fallback:
    """What is tried in place of the first choice, when that leaves the base broken."""

    python: Sourced[str] | None = None
    exclude_newer: str | None = None


@dataclass
class BaseTree:
    """The tree that changes are compared with, once it is known. Several settings can share it."""

    tree: Tree | None = None
    date: str | None = None
    """The day of its commit in UTC, as YYYY-MM-DD."""
    fallback: Fallback | None = None
    """What the latest evaluation has settled on, if it has tried any. It is never saved."""

    @property
    def past_date(self) -> str | None:
        """`date`, unless the packages of that day are today's packages."""
        if self.date and _OLDEST_DATE <= self.date < datetime.now(UTC).date().isoformat():
            return self.date
        return None


class PythonAndDateChooser:
    """Ranks Pythons and dates, by the settings, the base, and the interpreters at hand."""

    def __init__(self, layers: Layers, overrides: EnvironmentOverrides, base: BaseTree) -> None:
        self._layers = layers
        self._backend = layers.backend
        self._overrides = overrides
        self._base = base
        self._full_versions: dict[str, str] = {}

    def dates(self, base: EnvironmentChoices | None, *, is_base: bool) -> list[Sourced[str] | None]:
        """Return the dates as of which to try resolving, best first. None stands for today.

        `base` is what the base's environment got, if it has one.
        """
        setting = self._overrides.exclude_newer
        if setting and setting != "commit":
            return [Sourced(setting, FROM_SETTINGS)]
        fallback = self._base.fallback
        date = None
        if setting and self._base.date:
            date = Sourced(self._base.date, FROM_SETTINGS)
        elif fallback and fallback.exclude_newer:
            date = Sourced(fallback.exclude_newer, FROM_DEFAULT)
        elif base:
            date = base.exclude_newer
        if date and is_base:
            return [date]
        if date:
            return [date, None]  # A change may ask for a release that is newer than its base.
        past = self._base.past_date
        if past and base is None:
            return [None, Sourced(past, FROM_DEFAULT)]
        return [None]

    def fallback_pythons(self, others: Sequence[Sourced[str]]) -> list[Sourced[str]]:
        """Return which of the other candidates to try, when the first leaves the base broken."""
        preferred = next(iter(self._backend.interpreters()))
        pythons = [each for each in others if each.value == preferred]
        # The code may be too new for the usual one, or too old.
        return pythons or list(dict.fromkeys([*others[-1:], *others[:1]]))

    def pythons(
        self, supported: Sourced[str], stated: Sourced[tuple[str, ...]] | None, date: str | None
    ) -> tuple[Sourced[str], ...]:
        """Return the versions to try. Any that is not at hand is a request for uv to fetch."""
        wanted = self._overrides.python
        usable = self.usable_pythons(supported.value)
        if wanted:
            return (Sourced(next(iter(usable), wanted), FROM_SETTINGS),)
        if set(stated_versions(stated)) & set(usable):
            return tuple(rank_pythons(usable, supported, stated))
        missing = lowest_to_fetch(supported, stated, self._backend.interpreters())
        if not usable:
            return (missing or supported,)
        at_hand = rank_pythons(released_by(usable, date), supported, stated)
        is_stated = missing is not None and missing.value in stated_versions(stated)
        if missing and is_stated and self._layers.can_fetch(missing.value):
            return (missing, *at_hand)
        return tuple(at_hand)

    def usable_pythons(self, supported: str) -> list[str]:
        """Return the versions at hand that the setting, or else this range, allows."""
        wanted = self._overrides.python or supported
        return allowed_versions(wanted, self._backend.interpreters(), self._full_version)

    def _full_version(self, version: str) -> str:
        """Return the version of an interpreter at hand with its third number."""
        if version not in self._full_versions:
            script = "import sys; print(*sys.version_info[:3], sep='.')"
            with closing(self._backend.open(SandboxOptions())) as sandbox:
                argv = [self._backend.interpreters()[version], "-I", "-c", script]
                answer = sandbox.run(argv, timeout=_VERSION_SECONDS).stdout.strip()
            self._full_versions[version] = answer or version
        return self._full_versions[version]
