"""What runs leave for one PROOFMILL_HOME: caches on the disk, containers and images in Docker."""

import re
import secrets
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Any

import docker

from proofmill.harness.cleaning.sweep import Sweep, Thing, remove_folder, size_of
from proofmill.sandbox import cache
from proofmill.sandbox.backends import docker_engine
from proofmill.sandbox.backends.docker_engine import check_context, docker_client
from proofmill.sandbox.exec.protocol import NoEngine, SandboxError

# Made by versions that tagged no folder. Only their contents show that they are ours.
_OLDER = ("environments", "installed", "metadata", "baselines", "scans", "mypy", "locks")
_KEYED = re.compile(r"([0-9a-f]{24}|image)(\.\w+)?")
_TRASH = ".proofmill-trash-"


def clean_home(sweep: Sweep) -> None:
    home_id = cache.home_id()
    cache.lease()
    with ExitStack() as stack:
        client = _reach_engine(stack, sweep)
        if client:
            for container in docker_engine.orphans(client):
                thing = Thing(kind="container", name=container[:12])
                sweep.remove(thing, partial(docker_engine.remove_container, client, container))
        with cache.lease_lock():
            if cache.other_leases():
                why = "another proofmill command is using it and its images; try again later"
                sweep.keep("cache", str(cache.home()), why)
                return
            if client:
                _remove_images(client, home_id, sweep)
            for folder in filter(_is_ours, sorted(cache.home().iterdir())):
                thing = Thing(kind="cache", name=str(folder), bytes=size_of(folder))
                sweep.remove(thing, partial(_discard, folder))


def _reach_engine(stack: ExitStack, sweep: Sweep) -> docker.DockerClient | None:
    try:
        check_context()
        return stack.enter_context(docker_client())
    except SandboxError as error:
        why = "no Docker engine is within reach" if isinstance(error, NoEngine) else str(error)
        sweep.keep("image", "(any)", why)
        return None


def _remove_images(client: docker.DockerClient, home_id: str, sweep: Sweep) -> None:
    mine = {"dangling": True, "label": f"{docker_engine.HOME_LABEL}={home_id}"}
    images = [*client.api.images(f"proofmill-*:*-{home_id}"), *client.api.images(filters=mine)]
    # Newest first, since an image that others were made from cannot go before them.
    for image in sorted(images, key=lambda image: (-image["Created"], -image["Size"])):
        tags = client.api.inspect_image(image["Id"])["RepoTags"] or []
        ours = [tag for tag in tags if re.fullmatch(rf"proofmill-.*-{home_id}", tag)]
        is_shared = len(ours) < len(tags)
        for name in ours or [image["Id"]]:
            thing = Thing(kind="image", name=name, note="only this home's name for it" * is_shared)
            if not is_shared and name not in ours[:-1]:
                thing.bytes = _own_size(client, image)
            sweep.remove(thing, partial(client.api.remove_image, name))


def _own_size(client: docker.DockerClient, image: dict[str, Any]) -> int:
    """Its layers, down to the first that is an image with a name."""
    layers, size = client.api.history(image["Id"]), 0
    for layer in layers:
        if layer["Tags"] and layer["Id"] != image["Id"]:
            break
        size += layer["Size"]
    return size


def _is_ours(folder: Path) -> bool:
    """PROOFMILL_HOME may be a folder that holds other things too."""
    if folder.is_symlink() or not folder.is_dir():
        return False
    if folder.name.startswith(_TRASH) or cache.is_tagged(folder):
        return True
    names = [path.name for path in folder.iterdir()] if folder.name in _OLDER else []
    return bool(names) and all(map(_KEYED.fullmatch, names))


def _discard(folder: Path) -> None:
    """Moved first, so that being cut short leaves no half of an environment in use."""
    remove_folder(folder.rename(folder.with_name(f"{_TRASH}{secrets.token_hex(4)}")))
