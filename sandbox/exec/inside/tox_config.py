"""Answers questions about a project's tox settings, one line of JSON each, through tox itself.

It loads the settings as a plugin would, and makes no environment. So it needs none of the
interpreters and plugins that they name, and values are not masked as they are by `tox config`.
"""

from __future__ import annotations

import json
import os
import sys
from pathlib import Path
from typing import Any

from tox.config.types import Command, EnvList  # type: ignore[import-not-found]
from tox.run import setup_state  # type: ignore[import-not-found]

# What a run would work out. Commands refer to these as `{envtmpdir}` and so on.
_UNKNOWN_KEYS: tuple[tuple[str, ...], ...] = (
    ("env_dir", "envdir"),
    ("env_tmp_dir", "envtmpdir"),
    ("env_log_dir", "envlogdir"),
    ("py_dot_ver",),
    ("py_impl",),
)
_KEYS: dict[tuple[str, ...], Any] = {
    ("deps",): list[str],
    ("constraints",): list[str],
    ("extras",): list[str],
    ("dependency_groups",): list[str],
    ("labels",): list[str],
    ("base_python", "basepython"): list[str],
    ("pass_env", "passenv"): list[str],
    ("commands_pre",): list[Command],
    ("commands",): list[Command],
    ("commands_post",): list[Command],
    ("change_dir", "changedir"): str,
    ("runner",): str,
    ("platform",): str,
    ("no_default_groups",): bool,
    ("ignore_outcome",): bool,
}


def _load(question: dict[str, Any]) -> Any:
    os.environ.clear()
    os.environ.update(question["variables"])
    args = ["config", "-c", question["config"]]
    if question["posargs"]:
        args += ["--", *question["posargs"]]
    return setup_state(args).conf


def _environment(config: Any, name: str, unknown: str) -> Any:
    settings = config.get_env(name)
    if "runner" in settings:
        return settings
    settings.add_constant(["env_name", "envname"], "", name)
    settings.add_constant(["env_python", "envpython"], "", "python")
    settings.add_constant(["env_bin_dir", "envbindir"], "", "/bin")
    settings.add_constant(["env_site_packages_dir", "envsitepackagesdir"], "", "/__site__")
    for keys in _UNKNOWN_KEYS:
        settings.add_constant(keys, "", unknown)
    for keys, of_type in _KEYS.items():
        # In an INI file, a list of one line is split at commas, which version ranges hold.
        if keys == ("deps",) and config.src_path.suffix != ".toml":
            of_type = str
        settings.add_config(keys, of_type, of_type(), "")
    return settings


def _names(config: Any, unknown: str) -> dict[str, Any]:
    config.core.add_config(["labels"], dict[str, EnvList], {}, "")
    labels = {label: list(names) for label, names in config.core["labels"].items()}
    for name in config:
        for label in _environment(config, name, unknown)["labels"]:
            labels.setdefault(label, []).append(name)
    return {"default": list(config.core["env_list"]), "all": list(config), "labels": labels}


def _values(config: Any, name: str, unknown: str) -> dict[str, Any]:
    settings = _environment(config, name, unknown)
    values = {keys[0]: settings[keys[0]] for keys in _KEYS}
    if isinstance(values["deps"], str):
        values["deps"] = values["deps"].replace("\\\n", "").splitlines()
    values["commands"] = [
        {"argv": command.args, "may_fail": command.ignore_exit_code}
        for command in values.pop("commands_pre") + values["commands"] + values.pop("commands_post")
    ]
    variables = settings["set_env"]
    values["set_env"] = {key: variables.load(key) for key in variables}
    return values


def main() -> None:
    answers = sys.stdout
    sys.stdout = sys.stderr  # tox prints its warnings.
    for line in sys.stdin:
        question = json.loads(line)
        try:
            config = _load(question)
            if question["name"] is None:
                answer = _names(config, question["unknown"])
            else:
                answer = _values(config, question["name"], question["unknown"])
        except (Exception, SystemExit) as error:  # The project's settings are at fault.
            answer = {"error": repr(error)}
        text = json.dumps(answer, default=str)
        text = text.replace(f"{Path.cwd()}/.tox", question["unknown"])
        answers.write(text.replace(str(Path.cwd()), question["root"]) + "\n")
        answers.flush()


if __name__ == "__main__":
    main()
