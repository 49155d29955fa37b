"""The first `check` of a library on a new engine, by this checkout's HEAD and by commit 1ae1fe7.

Each runs once, from a copy of its source and with an empty home. For an engine that has nothing
cached, its Dockerfile starts from a base image of its own: Debian's, with a random label. The disk
is the home, Debian's image, and all layers on top of that base, which are removed afterwards.
"""

import os
import secrets
import sys
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

import docker
from measuring import Row, must, seconds
from packages import PACKAGES, unpack

_BASELINE = "1ae1fe7"
_DEBIAN = "debian:bookworm-slim"
_LIBRARY = PACKAGES["marshmallow"]
_CHECKOUT = Path(__file__).parents[2]
_MAIN = "from proofmill.harness.cli.app import main; main()"


def _copy_source(commit: str, folder: Path, base_image: str) -> None:
    must("git", "clone", "--quiet", "--shared", "--no-checkout", _CHECKOUT, folder)
    must("git", "checkout", "--quiet", commit, cwd=folder)
    dockerfile = folder / "Dockerfile"
    dockerfile.write_text(dockerfile.read_text().replace(f"FROM {_DEBIAN}", f"FROM {base_image}"))


def _layers_with(api: docker.APIClient, label: str) -> dict[str, int]:
    """Return the size of each layer of the images that inherit a label, newest first."""
    sizes = {}
    images = api.images(all=True, filters={"label": label})
    histories = {image["Id"]: api.history(image["Id"]) for image in images}
    for image in sorted(histories, key=lambda image: -len(histories[image])):
        sizes[image] = histories[image][0]["Size"]
    return sizes


def _first_check(commit: str, folder: Path, repo: Path) -> tuple[float, float]:
    """Return the seconds and the megabytes that it takes."""
    name = f"first-check-{secrets.token_hex(6)}"
    source = folder / "source"
    home = folder / "home"
    _copy_source(commit, source, name)
    argv = ["env", f"PROOFMILL_HOME={home}", f"PYTHONPATH={source}/.dev", sys.executable]
    argv += ["-c", _MAIN, "check", "--base", "main"]
    with closing(docker.from_env(timeout=600)) as client:
        container = client.containers.create(_DEBIAN, labels={name: ""})
        container.commit(name)
        container.remove()
        try:
            taken = seconds(lambda: must(*argv, cwd=repo))
            size = client.api.inspect_image(_DEBIAN)["Size"]
            size += sum(_layers_with(client.api, name).values())
        finally:
            for image in _layers_with(client.api, name):
                client.api.remove_image(image, force=True, noprune=True)
    size += sum(os.lstat(path).st_size for path in home.rglob("*"))
    return taken, size / 10**6


def measure(folder: Path) -> Iterator[Row]:
    repo = unpack(_LIBRARY, folder / "library")
    with (repo / _LIBRARY.module).open("a") as module:
        module.write("\n\n_EDITED = True\n")
    head = must("git", "rev-parse", "HEAD", cwd=_CHECKOUT).strip()
    # Ours goes first, so that no cache of packages on the way can favour it.
    our_time, our_size = _first_check(head, folder / "head", repo)
    old_time, old_size = _first_check(_BASELINE, folder / "baseline", repo)
    yield Row("The first `check` of a library", our_time, old_time, "s", "at most", 0.5)
    yield Row("The disk that it takes", our_size, old_size, "MB", "at most", 0.5)
