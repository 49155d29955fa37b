"""What the steps that fetch packages are told of the caller's registries."""

import subprocess

import pytest

from proofmill.sandbox.exec import package_registries


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig"])
def test_npm_is_given_the_token_of_a_private_registry_and_no_other(tmp_path, monkeypatch, encoding):
    wanted = ["@corp:registry=https://corp.example/npm/", "//corp.example/npm/:_authToken=read"]
    others = ["//elsewhere.example/:_authToken=publish", "; a comment", "ignore-scripts = false"]
    (tmp_path / "npmrc").write_bytes("\r\n".join([*wanted, *others]).encode(encoding))
    monkeypatch.setattr(
        package_registries.os, "environ", {"NPM_CONFIG_USERCONFIG": str(tmp_path / "npmrc")}
    )
    assert package_registries.npmrc().splitlines() == wanted


@pytest.mark.parametrize(
    ("ignoring", "command", "runs"),
    [("true", "ci", False), ("true", "install", False), ("true", "run", True), ("", "ci", True)],
)
def test_npm_runs_an_install_script_only_if_the_command_opts_in(ignoring, command, runs):
    told = {"npm_config_ignore_scripts": ignoring, "npm_command": command}
    argv = ["/bin/sh", "-c", package_registries.SCRIPT_SHELL, "shell", "-c", "echo ran"]
    assert subprocess.check_output(argv, env=told) == b"ran\n" * runs


def test_a_log_loses_its_colours_and_a_registrys_password():
    log = "\x1b[31merror\x1b[0m at https://me:secret@corp.example/simple\n"
    assert package_registries.clean_log(log) == "error at https://***@corp.example/simple"
