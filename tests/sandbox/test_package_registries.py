"""What the steps that fetch packages are told of the caller's registries."""

import os
import subprocess
from types import SimpleNamespace

import pytest

from proofmill.sandbox import package_registries
from support.repos import write


@pytest.fixture
def home(tmp_path, monkeypatch):
    """A caller who has set nothing. Relative folders in variables start in the home folder."""
    for name in list(os.environ):
        if (
            name.upper().startswith(("PIP_", "UV_", "XDG_", "NPM_", "CARGO_"))
            or "PROXY" in name.upper()
        ):
            monkeypatch.delenv(name)
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.chdir(tmp_path)
    return tmp_path


def set_all(monkeypatch, variables):
    for name, value in variables.items():
        monkeypatch.setenv(name, value)


@pytest.mark.parametrize(
    ("platform", "file", "variables"),
    [
        ("linux", ".pip/pip.conf", {}),
        ("linux", ".config/pip/pip.conf", {}),
        ("linux", "mine/pip/pip.conf", {"XDG_CONFIG_HOME": "mine"}),
        ("linux", "b/pip/pip.conf", {"XDG_CONFIG_DIRS": "a:b"}),
        ("linux", "venv/pip.conf", {}),
        ("linux", "named", {"PIP_CONFIG_FILE": "named"}),
        ("darwin", "Library/Application Support/pip/pip.conf", {}),
        ("darwin", ".config/pip/pip.conf", {}),
        ("win32", "Roaming/pip/pip.ini", {"APPDATA": "Roaming"}),
        ("win32", "Data/pip/pip.ini", {"PROGRAMDATA": "Data"}),
        ("win32", "pip/pip.ini", {}),
    ],
)
def test_each_of_pips_files_is_read(home, monkeypatch, platform, file, variables):
    system = SimpleNamespace(platform=platform, prefix="venv")
    monkeypatch.setattr(package_registries, "sys", system)
    set_all(monkeypatch, variables)
    write(home, {file: "[install]\nindex_url = https://corp.example/simple\n"})
    assert package_registries.index_url() == "https://corp.example/simple"


def test_pips_settings_keep_their_order_and_a_broken_file_hides_no_other(home, monkeypatch):
    mine = "[global]\nindex-url = http://a.example\nproxy = http://p.example:3128\n"
    mine += "trusted-host =\n  b.example\n[install]\nindex-url = http://c.example\n"
    write(home, {".pip/pip.conf": "not ini", ".config/pip/pip.conf": mine})
    assert package_registries.uv_variables() == {
        "UV_DEFAULT_INDEX": "http://c.example",
        "UV_INSECURE_HOST": "b.example",
        "http_proxy": "http://p.example:3128",
        "https_proxy": "http://p.example:3128",
    }
    assert "trusted-host = b.example c.example\n" in package_registries.pip_config()
    monkeypatch.setenv("PIP_CONFIG_FILE", os.devnull)
    assert package_registries.uv_variables() == {}


UV_TOML = """
extra-index-url = ["https://extra.example"]
index = [
  {name = "my-corp", url = "https://corp.example/simple", default = true},
  {name = "torch", url = "https://torch.example", explicit = true},
  {name = "team", url = "https://team.example"},
  {url = "/on/my/disk"},
]
"""


def test_the_indexes_of_uv_toml_are_used_as_uv_would(home, monkeypatch):
    system = '[pip]\nindex-url = "https://system.example"\n'
    write(home, {".config/uv/uv.toml": UV_TOML, "etc/uv/uv.toml": system})
    set_all(monkeypatch, {"XDG_CONFIG_DIRS": "etc", "UV_INDEX": "https://first.example"})
    assert package_registries.uv_variables() == {
        "UV_DEFAULT_INDEX": "my-corp=https://corp.example/simple",
        "UV_INDEX": "https://first.example team=https://team.example https://extra.example",
    }
    assert package_registries.named_indexes()["torch"] == "https://torch.example"

    set_all(monkeypatch, {"UV_INDEX_MY_CORP_USERNAME": "me", "UV_INDEX_MY_CORP_PASSWORD": "a@b"})
    assert "index-url = https://me:a%40b@corp.example/simple\n" in package_registries.pip_config()

    write(home, {".config/uv/uv.toml": "not toml"})
    assert package_registries.index_url() == "https://system.example"
    monkeypatch.setenv("PIP_INDEX_URL", "https://variable.example")
    assert package_registries.index_url() == "https://variable.example"


@pytest.mark.parametrize(
    ("proxy", "servers", "aliased"),
    [
        ("http://127.0.0.1:3128", ["127.0.0.1:3128"], "http://host:3128"),
        ("socks5://me:localhost@[::1]:1080/", ["[::1]:1080"], "socks5://me:localhost@host:1080/"),
        ("localhost:7890", ["localhost:7890"], "host:7890"),
        ("http://localhost.example:3128", [], "http://localhost.example:3128"),
    ],
)
def test_a_proxy_on_the_loopback_is_known_as_one(home, monkeypatch, proxy, servers, aliased):
    set_all(monkeypatch, {"HTTPS_PROXY": proxy, "NO_PROXY": "localhost", "npm_config_proxy": proxy})
    assert package_registries.loopback_servers() == servers
    assert package_registries.proxies("host") == {"HTTPS_PROXY": aliased, "NO_PROXY": "localhost"}
    assert package_registries.npmrc("host") == f"proxy={aliased}\n"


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


@pytest.mark.parametrize("password", ["secret", "se@cret"])
def test_a_log_loses_its_colours_and_a_registrys_password(password):
    log = f"\x1b[31merror\x1b[0m at https://me:{password}@corp.example/simple\n"
    assert package_registries.clean_log(log) == "error at https://***@corp.example/simple"
