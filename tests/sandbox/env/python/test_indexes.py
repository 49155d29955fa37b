"""A package that is bound to an index comes from there, and credentials go nowhere else."""

import base64
import io
import threading
import zipfile
from contextlib import closing
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from proofmill.sandbox.backends.registry import open_backend
from proofmill.sandbox.env.environments import Environments
from proofmill.sandbox.env.python import install_plan
from proofmill.sandbox.env.python.indexes import (
    Index,
    Indexes,
    address_with_credentials,
    read_indexes,
)
from proofmill.sandbox.env.python.install_plan import EnvironmentOverrides, InstallPlan
from proofmill.sandbox.env.python.installer import InstallError, refuse_new_variables
from proofmill.sandbox.git.tree import Tree
from proofmill.sandbox.package_registries import pypi_url
from support.backends import require

URL = "https://inner.invalid/simple"
INNER = f'name = "inner"\nurl = "{URL}"\n'


@pytest.fixture(autouse=True)
def no_own_settings(monkeypatch, tmp_path):
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path))
    monkeypatch.delenv("UV_INDEX", raising=False)


@pytest.mark.parametrize(
    "files",
    [
        {"pyproject.toml": f'[tool.uv]\nsources.six.index = "inner"\n[[tool.uv.index]]\n{INNER}'},
        {
            "pyproject.toml": """tool.uv.sources.six = [
                {index = "other", marker = "sys_platform == 'win32'"},
                {index = "other", extra = "gpu"},
                {index = "inner", extra = "cpu"},
            ]""",
            "uv.toml": f"[[index]]\n{INNER}explicit = true",
        },
        {
            "pyproject.toml": '[tool.poetry]\ndependencies.six.source = "inner"\n'
            f'[[tool.poetry.source]]\n{INNER}priority = "explicit"'
        },
        {"poetry.lock": f'[[package]]\nname = "Six"\nsource = {{type = "legacy", url = "{URL}"}}'},
        {
            "pyproject.toml": '[project]\ndependencies = ["six", "idna"]\n'
            f'[[tool.pdm.source]]\n{INNER}include_packages = ["si*"]'
        },
        {
            "Pipfile": '[packages]\nsix.index = "inner"\n[[source]]\nname = "pypi"\n'
            f"[[source]]\n{INNER}"
        },
        {
            "uv.lock": f"""package = [
                {{name = "idna", source.registry = "{pypi_url()}"}},
                {{name = "six", source.registry = "{URL}"}},
            ]"""
        },
    ],
)
def test_each_tool_can_bind_a_package(files):
    bound = read_indexes(Tree().overlay(files), (), {"cpu"}).bound
    assert {name: index.url for name, index in bound.items()} == {"six": URL}


@pytest.mark.parametrize(
    "text",
    [
        f"[[tool.uv.index]]\n{INNER}default = true",
        f'[tool.uv]\nindex-url = "{URL}"',
        f"[[tool.poetry.source]]\n{INNER}",
        f'[[tool.pdm.source]]\nname = "pypi"\nurl = "{URL}"',
    ],
)
def test_each_tool_can_replace_the_default_index(text):
    indexes = read_indexes(Tree().overlay({"pyproject.toml": text}), (), ())
    assert [index.url for index in indexes.searched] == [URL]


def test_credentials_follow_a_name_only_to_its_own_address(monkeypatch):
    monkeypatch.setenv("UV_INDEX_INNER_USERNAME", "ada")
    monkeypatch.setenv("UV_INDEX_INNER_PASSWORD", "p@ss")
    base = Indexes(first=[Index(URL, "inner")])
    moved = Index("https://other.invalid/simple", "inner")
    change = Indexes(first=[*base.first, moved]).without_new_names(base)
    addresses = [address_with_credentials(index) for index in change.first]
    assert addresses == ["https://ada:p%40ss@inner.invalid/simple", moved.url]

    monkeypatch.setenv("UV_INDEX", f"inner={URL}")  # Now not even the base can move it.
    assert address_with_credentials(moved) == moved.url


def test_a_change_cannot_have_a_variable_filled_in(monkeypatch):
    monkeypatch.setenv("UV_INDEX_INNER_PASSWORD", "secret")
    plan = InstallPlan(needed={"a @ https://other.invalid/${UV_INDEX_INNER_PASSWORD}/a.zip"})
    refuse_new_variables(plan, plan)
    with pytest.raises(InstallError, match="UV_INDEX_INNER_PASSWORD"):
        refuse_new_variables(plan, InstallPlan())


def six_wheel():
    data = io.BytesIO()
    with zipfile.ZipFile(data, "w") as wheel:
        wheel.writestr(
            "six-1.9.9.dist-info/METADATA", "Metadata-Version: 2.1\nName: six\nVersion: 1.9.9\n"
        )
        wheel.writestr("six-1.9.9.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\n")
        wheel.writestr("six-1.9.9.dist-info/RECORD", "")
    return data.getvalue()


@pytest.fixture
def private_index():
    """A server whose index /full has one `six`, and /empty nothing. It notes who asks."""
    logins = set()
    pages = {
        "/full/six/": b'<a href="/six-1.9.9-py3-none-any.whl">six-1.9.9-py3-none-any.whl</a>',
        "/six-1.9.9-py3-none-any.whl": six_wheel(),
    }

    class Handler(BaseHTTPRequestHandler):
        def do_HEAD(self):
            logins.add(base64.b64decode(self.headers.get("Authorization", "")[6:]).decode())
            body = pages.get(self.path, b"")
            self.send_response(200 if body else 404)
            self.send_header("Content-Type", "text/html")
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()

        def do_GET(self):
            self.do_HEAD()
            self.wfile.write(pages.get(self.path, b""))

        def log_message(self, *args):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}", logins
        server.shutdown()


@pytest.mark.thorough
@pytest.mark.parametrize(
    "declared",
    [
        'dependencies.six = {version = "*", source = "inner"}',
        'dependencies.python-dateutil = "2.8.2"',  # It depends on six.
    ],
)
def test_a_bound_package_comes_from_its_index_or_not_at_all(
    private_index, monkeypatch, tmp_path, declared
):
    address, logins = private_index
    monkeypatch.setenv("PROOFMILL_HOME", str(tmp_path / "cache"))
    monkeypatch.setenv("UV_INDEX_INNER_USERNAME", "ada")
    monkeypatch.setenv("UV_INDEX_INNER_PASSWORD", "secret")
    monkeypatch.setattr(install_plan, "_TOOLS", ())

    def tree_with(url):
        source = f'source = [{{name = "inner", url = "{url}", priority = "explicit"}}]'
        locked = f'source = {{type = "legacy", url = "{url}", reference = "inner"}}'
        return Tree().overlay(
            {
                "pyproject.toml": f"[tool.poetry]\n{declared}\n{source}",
                "poetry.lock": f'[[package]]\nname = "six"\n{locked}',
            }
        )

    with closing(open_backend(require("bwrap"), print)) as backend:
        environments = Environments(
            backend, EnvironmentOverrides(), None, print, test_files=lambda _: lambda _: False
        )
        base = environments.provide(tree_with(f"{address}/full"))
        assert base.installed.versions["six"] == "1.9.9"
        assert "ada:secret" in logins

        logins.clear()
        with pytest.raises(InstallError, match="six"):
            environments.provide(tree_with(f"{address}/empty"))
        assert logins == {""}
