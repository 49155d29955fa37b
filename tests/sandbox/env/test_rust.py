"""A project that builds with Rust, and what it is told when its downloads are out of reach."""

import gzip
import hashlib
import io
import json
import socket
import tarfile
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest

from support.backends import require
from support.repos import check, make_repo, write

pytestmark = pytest.mark.thorough

CRATE = {
    "Cargo.toml": '[package]\nname = "twice"\nversion = "1.0.0"\nedition = "2021"\n',
    "src/lib.rs": "pub fn twice(n: i32) -> i32 { n * 2 }\n",
}
PROJECT = {
    "pyproject.toml": """\
[build-system]
requires = ["maturin"]
build-backend = "maturin"
[project]
name = "answer"
version = "1"
[tool.maturin]
bindings = "bin"
[tool.proofmill.checks]
mypy.enabled = false
ruff.enabled = false
""",
    "Cargo.toml": '[package]\nname = "answer"\nversion = "1.0.0"\nedition = "2021"\n'
    '[dependencies]\ntwice = "1"\n',
    "src/main.rs": 'fn main() { print!("{}", twice::twice(21)); }\n',
    "test_answer.py": "import subprocess\n"
    "def test_it(): assert subprocess.check_output(['answer']) == b'42'\n",
}
EDIT = {"src/main.rs": ["(21)", "(20 + 1)"]}


@pytest.fixture
def sandbox():
    return require("bwrap")


@pytest.fixture
def dead_address():
    with socket.socket() as bound:
        bound.bind(("127.0.0.1", 0))
        yield f"http://127.0.0.1:{bound.getsockname()[1]}"


@pytest.fixture
def live_address(tmp_path):
    """A registry that has the one crate."""
    archive = io.BytesIO()
    with tarfile.open(fileobj=archive, mode="w") as tar:
        for path, text in CRATE.items():
            member = tarfile.TarInfo(f"twice-1.0.0/{path}")
            member.size = len(text)
            tar.addfile(member, io.BytesIO(text.encode()))
    crate = gzip.compress(archive.getvalue(), mtime=0)
    entry = {"name": "twice", "vers": "1.0.0", "deps": [], "features": {}}
    entry["cksum"] = hashlib.sha256(crate).hexdigest()

    folder = tmp_path / "registry"
    handler = partial(SimpleHTTPRequestHandler, directory=folder)
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        address = f"http://127.0.0.1:{server.server_port}"
        files = {"config.json": json.dumps({"dl": address}), "tw/ic/twice": json.dumps(entry)}
        write(folder, files | {"twice/1.0.0/download": crate})
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield address
        server.shutdown()


@pytest.fixture
def use_mirror(tmp_path, monkeypatch):
    def use(address):
        settings = 'source.crates-io.replace-with = "ours"\n'
        settings += f'source.ours.registry = "sparse+{address}/"\n'
        write(tmp_path, {"cargo/config.toml": settings})
        monkeypatch.setenv("CARGO_HOME", str(tmp_path / "cargo"))

    return use


def test_crates_come_from_the_callers_mirror(tmp_path, sandbox, use_mirror, live_address):
    use_mirror(live_address)
    repo = make_repo(tmp_path / "repo", PROJECT)
    write(repo, EDIT)
    assert check(repo, sandbox=sandbox).outcome == "passed"

    write(repo, {"src/main.rs": ["20 + 1", "20"]})
    assert check(repo, sandbox=sandbox).outcome == "failed"


def test_without_a_registry_the_advice_to_vendor_works(tmp_path, sandbox, use_mirror, dead_address):
    use_mirror(dead_address)
    # No other test may have left these crates in the cache.
    repo = make_repo(tmp_path / "repo", PROJECT, {"Cargo.toml": ['"1"', '"1.0"']})
    write(repo, EDIT)
    result = check(repo, sandbox=sandbox)
    assert result.outcome == "error"
    assert "cargo vendor" in result.error

    vendored = {f"vendor/twice/{path}": text for path, text in CRATE.items()}
    vendored["vendor/twice/.cargo-checksum.json"] = '{"files": {}}'
    vendored[".cargo/config.toml"] = (
        'source.crates-io.replace-with = "vendored"\nsource.vendored.directory = "vendor"\n'
    )
    repo = make_repo(tmp_path / "vendored", PROJECT, vendored)
    write(repo, EDIT)
    assert check(repo, sandbox=sandbox).outcome == "passed"


def test_without_conda_forge_the_message_names_the_variable(
    tmp_path, sandbox, monkeypatch, dead_address
):
    monkeypatch.setenv("CONDA_CHANNEL_ALIAS", dead_address)
    toolchain = {"rust-toolchain.toml": 'toolchain.channel = "1.71"'}
    repo = make_repo(tmp_path / "repo", PROJECT, toolchain)
    write(repo, EDIT)
    result = check(repo, sandbox=sandbox)
    assert result.outcome == "error"
    assert "CONDA_CHANNEL_ALIAS" in result.error
    assert "Traceback" not in result.error
