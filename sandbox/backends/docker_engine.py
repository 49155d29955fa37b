"""Whose a container or an image is. Many homes, on many machines, may share one engine."""

import io
import os
import tarfile
from collections.abc import Callable, Iterator, Mapping
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Any

import docker
from docker.context.config import get_current_context_name
from docker.errors import APIError, DockerException, ImageNotFound

from proofmill.sandbox import cache
from proofmill.sandbox.backends import system
from proofmill.sandbox.exec import package_registries
from proofmill.sandbox.exec.protocol import NoEngine, SandboxError

LABEL = "dev.proofmill"
HOME_LABEL = f"{LABEL}.home"
_LEASE_LABEL = f"{LABEL}.lease"


def container_labels(kind: str) -> dict[str, str]:
    return {LABEL: kind, HOME_LABEL: cache.home_id(), _LEASE_LABEL: cache.lease()}


def own_image(repository: str, key: str) -> str:
    """This home's name for an image. Removing it takes nothing from another home."""
    return f"{repository}:{key}-{cache.home_id()}"


def adopt_image(client: docker.DockerClient, repository: str, key: str) -> str | None:
    """The id of the image that any home has built for this key, now under our name too."""
    for image in client.api.images(f"{repository}:{key}*"):
        with suppress(APIError):  # Its last owner may be removing it.
            client.api.tag(image["Id"], repository, own_image(repository, key).partition(":")[2])
            return str(image["Id"])
    return None


def own_containers(client: docker.DockerClient) -> list[dict[str, Any]]:
    return list(
        client.api.containers(all=True, filters={"label": f"{HOME_LABEL}={cache.home_id()}"})
    )


def orphans(client: docker.DockerClient) -> list[str]:
    """This home's containers whose process has gone, as one killed between create and start."""
    containers, own = own_containers(client), cache.lease()
    with cache.lease_lock():
        alive = {own, *cache.other_leases()}
    return [c["Id"] for c in containers if c["Labels"].get(_LEASE_LABEL) not in alive]


def remove_orphans(client: docker.DockerClient) -> None:
    for container in orphans(client):
        with suppress(APIError):
            remove_container(client, container)


def remove_container(client: docker.DockerClient, container: str) -> None:
    try:
        client.api.remove_container(container, force=True, v=True)
    except APIError as error:
        if error.status_code not in (404, 409):  # The engine has removed it, or is about to.
            raise


# Finds the Docker engine and gives it our image.

_NO_ANSWER = ("fetching server API version", "ConnectionRefusedError(", "FileNotFoundError(")
# Otherwise each new client asks for this, and the engine starts several programs to answer.
_api_versions: dict[tuple[str | None, ...], str] = {}


@contextmanager
def docker_client() -> Iterator[docker.DockerClient]:
    """A client for one thread. Whatever goes wrong with it is a SandboxError."""
    where = tuple(map(os.environ.get, ("DOCKER_HOST", "DOCKER_CONTEXT", "DOCKER_CONFIG")))
    try:
        with closing(docker.from_env(timeout=600, version=_api_versions.get(where))) as client:
            _api_versions[where] = client.api.api_version
            yield client
    except (DockerException, OSError) as error:
        _api_versions.pop(where, None)
        raise _explain(error) from None


def _explain(error: Exception) -> SandboxError:
    if "PermissionError" in str(error):
        return NoEngine(
            "You may not use the Docker engine's socket. Run `sudo usermod -aG docker $USER` "
            "and log in again, or use --sandbox bwrap."
        )
    if any(sign in str(error) for sign in _NO_ANSWER):
        where = os.environ.get("DOCKER_HOST") or "the current Docker context's address"
        return NoEngine(f"No Docker engine answers at {where}. Start one, or set DOCKER_HOST.")
    return SandboxError(f"The Docker engine failed: {error}")


def check_context() -> None:
    """The SDK would pass over an unknown context, and use some other engine."""
    named = os.environ.get("DOCKER_CONTEXT")
    name = named or get_current_context_name()
    if not os.environ.get("DOCKER_HOST") and docker.ContextAPI.get_context(name) is None:
        raise SandboxError(
            f"{'DOCKER_CONTEXT' if named else 'config.json'} names the Docker context {name!r}, "
            "which does not exist. Choose one from `docker context ls`, or set DOCKER_HOST."
        )


def image_id(name: str) -> str | None:
    with docker_client() as client:
        try:
            return str(client.api.inspect_image(name)["Id"])
        except ImageNotFound:
            return None


def _dockerfile() -> bytes:
    package = Path(__file__).resolve().parent.parent
    installed = package / "Dockerfile"
    return (installed if installed.exists() else package.parent / "Dockerfile").read_bytes()


def ensure_image(say: Callable[[str], None]) -> str:
    """The id of the sandbox image, which is built if this Dockerfile has not been yet."""
    key = cache.key_of(_dockerfile().decode())
    name = own_image("proofmill-sandbox", key)
    with cache.lock("image"):
        if found := image_id(name):
            return found
        with docker_client() as client:
            if found := adopt_image(client, "proofmill-sandbox", key):
                return found
        say("Building the sandbox image. This happens once, and takes a few minutes.")
        build_image(name, _sandbox_files())
        return image_id(name) or name


def _sandbox_files() -> dict[str, bytes | None]:
    files = {"Dockerfile": _dockerfile(), "certificates.pem": package_registries.certificates()}
    if url := package_registries.index_url():
        files["pip.conf"] = f"[global]\nindex-url = {url}\n".encode()
    return files


def build_image(name: str, files: Mapping[str, bytes | None]) -> None:
    context = io.BytesIO()
    with tarfile.open(fileobj=context, mode="w") as archive:
        for path, data in files.items():
            if data:
                member = tarfile.TarInfo(path)
                member.size = len(data)
                archive.addfile(member, io.BytesIO(data))
    context.seek(0)
    log = ""
    with docker_client() as client:
        events = client.api.build(
            fileobj=context,
            custom_context=True,
            tag=name,
            forcerm=True,
            decode=True,
            buildargs=package_registries.proxies(),
            labels={LABEL: "image"},
        )
        for event in events:
            log = (log + event.get("stream", ""))[-1500:]
            if "error" in event:
                system.refuse_unknown(log)
                raise SandboxError(
                    f"The sandbox image could not be built: {event['error']}\n{log}\n"
                    "The engine must be able to reach Debian's packages and your Python index."
                )
