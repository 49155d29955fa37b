"""The usual way to check a change: a new container that runs each tool in turn."""

import io
import tarfile
from contextlib import closing
from pathlib import Path

from measuring import must

from proofmill.evaluators.runtime import open_runtime
from proofmill.sandbox import cache
from proofmill.sandbox.backends.docker_containers import (
    CHROMIUM_PACKAGES,
    environment_image,
    install_playwright,
)
from proofmill.sandbox.backends.docker_engine import build_system_image
from proofmill.sandbox.backends.registry import open_backend
from proofmill.sandbox.git.read_repository import open_repository
from proofmill.sandbox.git.tree import Tree
from proofmill.tasks.settings.model import Settings


def image_of(tree: Tree) -> str:
    """The image that proofmill itself uses for this tree, with its dependencies installed."""
    with (
        closing(open_backend("docker", lambda _: None)) as backend,
        closing(open_runtime(backend, Settings(), None, lambda _: None)) as runtime,
    ):
        return environment_image(runtime.environments.provide(tree).key)


def image_for(repo: Path) -> str:
    with open_repository(repo) as repository:
        return image_of(repository.tree("HEAD"))


def with_browser(image: str) -> str:
    """An environment's image with Playwright and Chromium added, which proofmill keeps apart."""
    parent = image.partition(":")[2].removesuffix(f"-{cache.home_id()}")
    playwright = cache.key_of(parent, "playwright")
    chromium = cache.key_of(parent, "chromium")
    with closing(open_backend("docker", lambda _: None)) as backend:
        if not backend.has_environment(chromium):
            backend.build_environment(playwright, install_playwright, parent)
            build_system_image(
                environment_image(chromium), environment_image(playwright), CHROMIUM_PACKAGES
            )
    return environment_image(chromium)


def archive(repo: Path, extra: dict[str, str]) -> bytes:
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w") as tar:
        files = {
            name: (repo / name).read_bytes()
            for name in must("git", "ls-files", "-z", cwd=repo).split("\0")[:-1]
        }
        for name, data in (files | {k: v.encode() for k, v in extra.items()}).items():
            member = tarfile.TarInfo(name)
            member.size = len(data)
            tar.addfile(member, io.BytesIO(data))
    return packed.getvalue()


def docker_run(image: str, files: bytes, script: str) -> str:
    """The project is not even installed: it is put on Python's path."""
    variables = ["-e", "HOME=/tmp", "-e", "PATH=/env/venv/bin:/usr/bin:/bin"]
    variables += ["-e", "PYTHONPATH=/tmp/work:/tmp/work/src"]
    unpack = "mkdir /tmp/work && cd /tmp/work && tar -x"
    run = ["docker", "run", "--rm", "-i", "--network=none", "--shm-size=512m", *variables, image]
    return must(*run, "sh", "-c", f"{unpack} && {script}", stdin=files)
