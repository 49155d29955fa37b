"""Keeps the base's test modules as pytest compiled them, which is often half of a quick run.

Only what a run of the base wrote is kept, and it is used only beside the very same source.
"""

import io
import re
import tarfile
from contextlib import suppress

from proofmill.sandbox import cache
from proofmill.sandbox.exec.client import inside_source
from proofmill.sandbox.exec.protocol import Sandbox
from proofmill.sandbox.git.tree import Tree

_KIND = "bytecode"
_SIZE_LIMIT = 64 * 2**20
_SECONDS = 120
_COMPILED = re.compile(r"((?:.+/)?)__pycache__/([^/.]+)\.[^/]+\.pyc")


def keep(sandbox: Sandbox, key: str) -> None:
    layout, script = sandbox.layout, inside_source("proofmill.evaluators.inside", "pack_bytecode")
    target = f"{layout.own}/bytecode.tar"
    argv = [f"{layout.env}/venv/bin/python", "-I", "-S", "-c", script, target]
    if sandbox.run(argv, timeout=_SECONDS).ok:
        cache.remember_bytes(_KIND, key, sandbox.read(target, _SIZE_LIMIT) or b"")


def recall(key: str, base: Tree, tree: Tree) -> bytes:
    """An archive for the work folder, of those whose source is the same in both trees."""
    kept, chosen = io.BytesIO(cache.recall_bytes(_KIND, key) or b""), io.BytesIO()
    with suppress(tarfile.TarError), tarfile.open(fileobj=kept, mode="r:") as old:
        with tarfile.open(fileobj=chosen, mode="w") as new:
            for member in old:
                found = _COMPILED.fullmatch(member.name)
                source = f"{found[1]}{found[2]}.py" if found and member.isfile() else ""
                if source in base and base[source] == tree.get(source):
                    new.addfile(member, old.extractfile(member))
        return chosen.getvalue()
    return b""


def lay_out(sandbox: Sandbox, packed: bytes) -> None:
    if packed:
        sandbox.run(["tar", "-x", "--no-overwrite-dir"], timeout=_SECONDS, stdin=packed)
