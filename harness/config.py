"""The caller's options, and the layers that a command's settings are merged from."""

import logging
import os
from collections.abc import Container, Iterable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Self, cast, get_args

from proofmill.evaluators.inputs import ApprovalScope
from proofmill.harness import standby
from proofmill.sandbox.git.tree import Tree
from proofmill.tasks.errors import InputError, quote
from proofmill.tasks.plan.model import Plan
from proofmill.tasks.settings import layers
from proofmill.tasks.settings.model import (
    CALLER_ONLY_SETTINGS,
    ApprovalKind,
    Settings,
    SettingsByRole,
)

logger = logging.getLogger(__name__)

Layer = layers.Layer
SavedLayers = tuple[Layer | None, Layer | None, Layer | None]
"""The flags, the variables and the named settings file, as a run's manifest stores them."""

DEFAULT_USD = 25.0
DEFAULT_MINUTES = 480.0
_CAN_HIDE_FAILURES = ("checks", "limits", "timeout", "test_paths", "env", "environment")


@dataclass(frozen=True)
class Options:
    """What the caller asked for, on the command line or through the API."""

    repo: Path = Path()
    settings_file: Path | None = None
    accept: frozenset[ApprovalScope] = frozenset()
    """What --accept and --accept-test-changes name."""
    flags: Layer = field(default_factory=dict)
    """The flags that override settings, in the shape of the settings."""


def approval_scopes(kinds: Iterable[str], accept_all: bool) -> frozenset[ApprovalScope]:
    """Return the value for `Options.accept`. Raise InputError for an unknown kind."""
    known = get_args(ApprovalKind)
    scopes: set[ApprovalScope] = set()
    for kind in kinds:
        if kind not in known:
            raise InputError(f"Cannot accept {quote(kind)}. The kinds are {', '.join(known)}.")
        scopes.add(cast(ApprovalKind, kind))
    if accept_all:
        scopes.add("all")
    return frozenset(scopes)


def strength_flag(is_given: bool) -> Layer | None:
    """Return what `--strength` sets under `checks`."""
    if not is_given:
        return None
    return {"test-strength": {"enabled": True, "always": True}}


def model_flag(model: str | None) -> Layer:
    """Return what `--model` sets."""
    if not model:
        return {}
    return {"roles": {role: {"model": model} for role in SettingsByRole.model_fields}}


def approval_label(scope: ApprovalScope) -> str:
    """Return the label that gives an approval on a pull request."""
    if scope == "all":
        return "accept-test-changes"
    return f"accept-{scope}"


@dataclass(frozen=True)
class SettingsLayers:
    """The sources of a command's settings, strongest first.

    A plan's settings rank between `base` and `working_tree`.
    """

    flags: Layer | None = None
    benchmark: Layer | None = None
    """The settings of a benchmark task."""
    variables: Layer | None = None
    """The PROOFMILL_* environment variables."""
    named_file: Layer | None = None
    """The file given with --settings."""
    base: Layer | None = None
    """The project's settings in the base commit."""
    working_tree: Layer | None = None
    """The project's settings in the change. They are read only if the base has none."""

    @classmethod
    def read(
        cls,
        options: Options,
        base: Tree,
        working_tree: Tree | None = None,
        *,
        benchmark: Layer | None = None,
    ) -> Self:
        """Read every layer.

        With `benchmark`, even an empty one, the repository is not the caller's own. It may then
        set only what a plan may.
        """
        named_file = None
        if options.settings_file:
            named_file = layers.layer_from_file(options.settings_file)
        variables = layers.layer_from_variables(os.environ)
        standby.idle_seconds()  # It is no setting, but a bad value is refused with theirs.

        in_base = _read_project_layer(base, "the base")
        if in_base and benchmark is not None:
            in_base = _without_raised_caps(_without(in_base, CALLER_ONLY_SETTINGS))
        in_working_tree = None
        if in_base is None and working_tree is not None:
            in_working_tree = _read_project_layer(working_tree, "the working tree")

        found = cls(options.flags, benchmark, variables, named_file, in_base, in_working_tree)
        for name, layer in vars(found).items():
            # Only the keys are logged, because values such as `env` can hold secrets.
            keys = list(_combine(layer))
            if keys:
                logger.debug("Settings from %s: %s", name, ", ".join(keys))
        return found

    @property
    def from_caller(self) -> Layer:
        """The layers that the caller controls, combined into one."""
        return _combine(self.flags, self.benchmark, self.variables, self.named_file)

    def settings(self, plan: Plan | None = None) -> Settings:
        """Merge the layers and the plan's settings. Raise InputError if they do not suit it."""
        from_plan = None
        if plan:
            from_plan = _without_raised_caps(plan.settings_layer())
        # A change cannot approve itself.
        from_change = _without(self.working_tree or {}, ["accept"])
        settings = layers.merge(self.from_caller, self.base, from_plan, from_change)
        if plan:
            _check_plan_fits(plan, settings)
        return settings

    def to_saved(self) -> SavedLayers:
        """Return the caller's layers for a run's manifest.

        The variable for `on_finish` is left out, because it often holds a token.
        """
        variables = _without(_combine(self.variables), ["on_finish"])
        return _combine(self.flags, self.benchmark), variables, _combine(self.named_file)

    def with_saved(self, saved: SavedLayers) -> Self:
        """Return these layers, each falling back on the one that a resumed run had before."""
        flags, variables, named_file = saved
        return replace(
            self,
            flags=_combine(self.flags, flags),
            variables=_combine(self.variables, variables),
            named_file=_combine(self.named_file, named_file),
        )

    def without_own_leniency(self) -> Self:
        """Return these layers without the change's own settings that could hide a failure."""
        return replace(self, working_tree=_without(self.working_tree or {}, _CAN_HIDE_FAILURES))


def _combine(*strongest_first: Layer | None) -> Layer:
    return layers.combine([layer for layer in strongest_first if layer])


def _without(layer: Layer, keys: Container[str]) -> Layer:
    return {key: value for key, value in layer.items() if key not in keys}


def _without_raised_caps(layer: Layer) -> Layer:
    """Drop caps above the defaults. Only the caller may raise them, since the caller pays."""
    defaults = {"max_usd": DEFAULT_USD, "max_minutes": DEFAULT_MINUTES}
    raised = [key for key, default in defaults.items() if (layer.get(key) or 0) > default]
    return _without(layer, raised)


def _read_project_layer(tree: Tree, where: str) -> Layer | None:
    layer = layers.layer_from_project(tree.read, where)
    if layer and layer.get("sandbox") == "none":
        raise InputError(
            f'The settings in {where} say sandbox = "none". A repository cannot ask to run '
            "unconfined: remove that line, and pass --sandbox none if you trust the code."
        )
    return layer


def _check_plan_fits(plan: Plan, settings: Settings) -> None:
    """Raise InputError if an item needs an app that is not configured, or has a check's name."""
    for item in plan.items:
        if (item.http or item.browser) and settings.app is None:
            raise InputError(
                f"The item {item.key} needs a running app, but neither the plan nor the "
                "settings say how to start it. Add `app: {start: ...}`, listening on $PORT."
            )
    for item in plan.items:
        if item.key.lower() in settings.checks.added:
            raise InputError(
                f"The item {item.key} has the name of a check in the settings, "
                f"[checks.{item.key.lower()}]. Give the item another key."
            )
