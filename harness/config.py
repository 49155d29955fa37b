"""Gathers the settings from their sources, in the order in which they beat each other."""

import os
from dataclasses import dataclass, field, replace
from pathlib import Path

from proofmill.harness.record.budget import DEFAULT_MINUTES, DEFAULT_USD
from proofmill.harness.run.on_finish import FinishHook
from proofmill.sandbox.git.tree import Tree
from proofmill.tasks.errors import InputError
from proofmill.tasks.plan.model import Plan
from proofmill.tasks.settings import layers
from proofmill.tasks.settings.model import CALLER_ONLY_SETTINGS, Settings

Layer = layers.Layer
_CAN_HIDE_FAILURES = ("checks", "limits", "timeout", "test_paths", "env", "environment")


@dataclass(frozen=True)
class Options:
    """What the caller asked for. `flags` has the shape of the settings."""

    repo: Path = Path()
    settings_file: Path | None = None
    accept_test_changes: bool = False
    flags: Layer = field(default_factory=dict)
    earlier: tuple[Layer | None, ...] = (None, None, None)
    """For `resume`: the flags, variables and settings file that the run had so far."""
    foreign: bool = False
    """The repository is a benchmark's, not the caller's: it may set only what a plan may."""
    notice: FinishHook | None = None
    """Where a person waits to hear how the run ends."""


@dataclass(frozen=True)
class SettingsLayers:
    callers: tuple[Layer | None, ...]
    base: Layer | None
    working_tree: Layer | None = None

    @staticmethod
    def read(request: Options, base: Tree, working_tree: Tree | None = None) -> "SettingsLayers":
        file = request.settings_file
        named = layers.layer_from_file(file) if file else None
        now = (request.flags, layers.layer_from_variables(os.environ), named)
        pairs = zip(now, request.earlier, strict=True)
        callers = tuple(layers.combine([new or {}, old or {}]) for new, old in pairs)
        in_base = _project_layer(base, "the base")
        if in_base and request.foreign:
            in_base = {
                key: value for key, value in in_base.items() if key not in CALLER_ONLY_SETTINGS
            }
            in_base = _within_default_caps(in_base)
        if in_base is None and working_tree is not None:
            return SettingsLayers(callers, None, _project_layer(working_tree, "the working tree"))
        return SettingsLayers(callers, in_base)

    def settings(self, plan: Plan | None = None) -> Settings:
        from_plan = _within_default_caps(layers.layer_from_plan(plan)) if plan else None
        settings = layers.merge(*self.callers, self.base, from_plan, self.working_tree)
        needs_app = [item.key for item in plan.items if item.http or item.browser] if plan else []
        if needs_app and settings.app is None:
            raise InputError(
                f"The item {needs_app[0]} needs a running app, but neither the plan nor the "
                "settings say how to start it. Add `app: {start: ...}`, listening on $PORT."
            )
        for item in plan.items if plan else ():
            if item.key.lower() in settings.checks.further:
                raise InputError(
                    f"The item {item.key} has the name of a check in the settings, "
                    f"[checks.{item.key.lower()}]. Give the item another key."
                )
        return settings

    @property
    def to_record(self) -> tuple[Layer | None, ...]:
        """The callers' layers, less a variable that tends to hold a token."""
        flags, variables, named = self.callers
        return flags, {k: v for k, v in (variables or {}).items() if k != "on_finish"}, named

    def without_own_leniency(self) -> "SettingsLayers":
        """Less those of the change's own settings that could hide a failure."""
        layer = {k: v for k, v in (self.working_tree or {}).items() if k not in _CAN_HIDE_FAILURES}
        return replace(self, working_tree=layer)


def _within_default_caps(layer: Layer) -> Layer:
    """For a layer that is not the caller's, whose money and time it is."""
    caps = {"max_usd": DEFAULT_USD, "max_minutes": DEFAULT_MINUTES}
    return {k: v for k, v in layer.items() if k not in caps or (v or 0) <= caps[k]}


def _project_layer(tree: Tree, where: str) -> Layer | None:
    layer = layers.layer_from_project(tree.read, where)
    if layer and layer.get("sandbox") == "none":
        raise InputError(
            f'The settings in {where} say sandbox = "none". A repository cannot ask to run '
            "unconfined: remove that line, and pass --sandbox none if you trust the code."
        )
    return layer
