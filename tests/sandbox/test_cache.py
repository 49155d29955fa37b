"""A damaged entry of the cache counts as missing."""

import os
from contextlib import closing

import pytest

from proofmill.sandbox import cache
from proofmill.sandbox.backends.registry import open_backend

DAMAGE = {
    "emptied": lambda data: b"",
    "halved": lambda data: data[: len(data) // 2],
    "other JSON": lambda data: b"{}",
    "one digit": lambda data: data.replace(b"1", b"2", 1),
    "zeroed": lambda data: bytes(len(data)),
}


@pytest.fixture(autouse=True)
def own_home(tmp_path, monkeypatch):
    monkeypatch.setenv("PROOFMILL_HOME", str(tmp_path / "home"))


@pytest.mark.parametrize("damage", DAMAGE)
def test_a_damaged_entry_is_missing_until_it_is_stored_again(damage):
    cache.store_json("scans", "key", {"errors": 1})
    file = cache.folder("scans") / "key.json"
    file.write_bytes(DAMAGE[damage](file.read_bytes()))
    assert cache.load_json("scans", "key") is None

    cache.store_json("scans", "key", {"errors": 1})
    assert cache.load_json("scans", "key") == {"errors": 1}


def test_an_entry_is_worth_nothing_under_another_key():
    cache.store_bytes("scans", "one", b"a\nb\n")
    assert cache.load_bytes("scans", "one") == b"a\nb\n"
    (cache.folder("scans") / "one").rename(cache.folder("scans") / "other")
    assert cache.load_bytes("scans", "other") is None


def test_an_emptied_home_id_is_replaced():
    cache.home_id()
    (cache.home() / "leases/home").write_text("")
    assert len(cache.home_id()) == 8


@pytest.mark.parametrize("damage", ["emptied", "deleted", "rewritten", "listing emptied"])
def test_an_environment_with_a_damaged_file_is_not_reused(damage):
    def install(sandbox):
        sandbox.write(f"{sandbox.layout.env}/lib/tool.py", b"strict = 1\n")

    with closing(open_backend("none", print)) as backend:
        backend.build_environment("key", install)
        assert backend.has_environment("key")
        file = backend.environment_folder("key") / "lib/tool.py"
    if damage == "emptied":
        file.write_text("")
    elif damage == "deleted":
        file.unlink()
    elif damage == "rewritten":
        file.write_text("strict = 0\n")
        os.utime(file, (0, file.stat().st_mtime + 5))
    else:
        (cache.folder("environments") / "key.done").write_text("")

    with closing(open_backend("none", print)) as backend:
        assert not backend.has_environment("key")
        backend.build_environment("key", install)
        assert backend.has_environment("key")
    assert file.read_text() == "strict = 1\n"


def test_a_layer_shares_the_large_files_that_it_leaves_alone():
    def install(sandbox):
        for name in ("kept", "edited"):
            sandbox.write(f"{sandbox.layout.env}/{name}", bytes(2**20))

    def edit_unnoticed(sandbox):
        script = "cp -p edited old && printf x 1<>edited && touch -r old edited"
        assert sandbox.run(["sh", "-c", f"cd {sandbox.layout.env} && {script}"], timeout=60).ok

    with closing(open_backend("none", print)) as backend:
        backend.build_environment("parent", install)
        backend.build_environment("child", edit_unnoticed, "parent")
        assert backend.has_environment("parent")
        assert backend.has_environment("child")
        parent, child = map(backend.environment_folder, ("parent", "child"))
    assert (child / "kept").samefile(parent / "kept")
    assert (parent / "edited").read_bytes()[:1] == b"\0"
    assert (child / "edited").read_bytes()[:1] == b"x"
