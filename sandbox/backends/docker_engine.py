"""Connects to the Docker engine, builds and pulls images, and marks what belongs to this home.

Many homes, on many machines, may share one engine. So each container is labelled with its home
and its process's lease, and each image's tag ends in its home's id. `clean` finds them by these.
"""

import io
import logging
import os
import re
import tarfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Any

import docker
from docker.context.config import get_current_context_name
from docker.errors import APIError, DockerException, ImageNotFound

from proofmill.sandbox import cache
from proofmill.sandbox.exec.package_registries import certificates, index_url, proxies
from proofmill.sandbox.exec.protocol import NoEngine, SandboxError, UnsupportedConfig

logger = logging.getLogger(__name__)

LABEL = "dev.proofmill"
HOME_LABEL = f"{LABEL}.home"
_LEASE_LABEL = f"{LABEL}.lease"
_SANDBOX_REPOSITORY = "proofmill-sandbox"

_ENGINE_VARIABLES = ("DOCKER_HOST", "DOCKER_CONTEXT", "DOCKER_CONFIG")
# The SDK wraps the cause in text, so that is all there is to go by.
_UNREACHABLE = ("fetching server API version", "ConnectionRefusedError(", "FileNotFoundError(")
_UNKNOWN_PACKAGE = re.compile(r"Unable to locate package (\S+)|Package '(\S+)' has no install")

# Otherwise each new client asks for the version, and the engine starts several programs to answer.
_api_versions: dict[tuple[str | None, ...], str] = {}


# The connection


@contextmanager
def docker_client() -> Iterator[docker.DockerClient]:
    """Open a client for one thread. Whatever goes wrong with it is raised as a SandboxError."""
    engine = tuple(os.environ.get(name) for name in _ENGINE_VARIABLES)
    try:
        with closing(docker.from_env(timeout=600, version=_api_versions.get(engine))) as client:
            _api_versions[engine] = client.api.api_version
            yield client
    except (DockerException, OSError) as error:
        _api_versions.pop(engine, None)
        raise _as_sandbox_error(error) from None


def _as_sandbox_error(error: Exception) -> SandboxError:
    if "PermissionError" in str(error):
        return NoEngine(
            "You may not use the Docker engine's socket. Run `sudo usermod -aG docker $USER` "
            "and log in again, or use --sandbox bwrap."
        )
    if any(text in str(error) for text in _UNREACHABLE):
        address = os.environ.get("DOCKER_HOST") or "the current Docker context's address"
        return NoEngine(f"No Docker engine answers at {address}. Start one, or set DOCKER_HOST.")
    return SandboxError(f"The Docker engine failed: {error}")


def check_context() -> None:
    """Raise SandboxError for an unknown Docker context. The SDK would use some other engine."""
    if os.environ.get("DOCKER_HOST"):
        return
    source = "DOCKER_CONTEXT"
    name = os.environ.get("DOCKER_CONTEXT")
    if not name:
        source = "config.json"
        name = get_current_context_name()
    if docker.ContextAPI.get_context(name) is None:
        raise SandboxError(
            f"{source} names the Docker context {name!r}, which does not exist. "
            "Choose one from `docker context ls`, or set DOCKER_HOST."
        )


# Containers


def container_labels(kind: str) -> dict[str, str]:
    """Return the labels that mark a container as this process's."""
    return {LABEL: kind, HOME_LABEL: cache.home_id(), _LEASE_LABEL: cache.lease()}


def own_containers(client: docker.DockerClient) -> list[dict[str, Any]]:
    """Return this home's containers, whether they run or not."""
    filters = {"label": f"{HOME_LABEL}={cache.home_id()}"}
    return list(client.api.containers(all=True, filters=filters))


def orphans(client: docker.DockerClient) -> list[str]:
    """Return the ids of this home's containers whose process has ended.

    One is left, for example, if the process is killed between creating and starting it.
    """
    containers = own_containers(client)
    own_lease = cache.lease()
    with cache.lease_lock():
        live_leases = {own_lease, *cache.other_leases()}
    return [
        container["Id"]
        for container in containers
        if container["Labels"].get(_LEASE_LABEL) not in live_leases
    ]


def remove_orphans(client: docker.DockerClient) -> None:
    for container in orphans(client):
        logger.debug("Removing the orphaned container %s", container[:12])
        with suppress(APIError):
            remove_container(client, container)


def remove_container(client: docker.DockerClient, container: str) -> None:
    """Remove a container and its volumes, if the engine has not done so."""
    try:
        client.api.remove_container(container, force=True, v=True)
    except APIError as error:
        if error.status_code not in (404, 409):  # The engine has removed it, or is about to.
            raise


# Images


def own_image(repository: str, key: str) -> str:
    """Return this home's name for an image. Removing that takes nothing from another home."""
    return f"{repository}:{key}-{cache.home_id()}"


def image_id(name: str) -> str | None:
    """Return an image's id, or None if the engine does not have it."""
    with docker_client() as client:
        try:
            return str(client.api.inspect_image(name)["Id"])
        except ImageNotFound:
            return None


def ensure_image(say: Callable[[str], None]) -> str:
    """Return the id of the sandbox image, which is built once for each text of the Dockerfile."""
    dockerfile = _read_dockerfile()
    key = cache.key_of(dockerfile.decode())
    name = own_image(_SANDBOX_REPOSITORY, key)
    with cache.lock("image"):
        existing = image_id(name) or _adopt_sandbox_image(key)
        if existing:
            return existing
        say("Building the sandbox image. This happens once, and takes a few minutes.")
        _build_image(name, {"Dockerfile": dockerfile, **_index_settings_files()})
        return image_id(name) or name


def _read_dockerfile() -> bytes:
    """Return the Dockerfile, which a wheel holds in this package and a checkout at its top."""
    package = Path(__file__).resolve().parent.parent
    if (package / "Dockerfile").exists():
        return (package / "Dockerfile").read_bytes()
    return (package.parent / "Dockerfile").read_bytes()


def _index_settings_files() -> dict[str, bytes]:
    """Return the optional files from which the Dockerfile takes the caller's index settings."""
    files = {}
    bundle = certificates()
    if bundle:
        files["certificates.pem"] = bundle
    url = index_url()
    if url:
        files["pip.conf"] = f"[global]\nindex-url = {url}\n".encode()
    return files


def _adopt_sandbox_image(key: str) -> str | None:
    """Give this home's name to the image that another home has built, and return its id."""
    _, _, own_tag = own_image(_SANDBOX_REPOSITORY, key).partition(":")
    with docker_client() as client:
        for image in client.api.images(f"{_SANDBOX_REPOSITORY}:{key}*"):
            with suppress(APIError):  # Its last owner may be removing it.
                client.api.tag(image["Id"], _SANDBOX_REPOSITORY, own_tag)
                return str(image["Id"])
    return None


def build_system_image(name: str, parent_image: str, packages: Sequence[str]) -> None:
    """Build an image that adds Debian packages to the sandbox image."""
    dockerfile = (
        f"FROM {parent_image}\n"
        "USER root\n"
        "RUN apt-get update --error-on=any && DEBIAN_FRONTEND=noninteractive "
        f"apt-get install -y --no-install-recommends {' '.join(packages)} "
        "&& rm -rf /var/lib/apt/lists/*\n"
        "USER 1000:1000\n"
    )
    _build_image(name, {"Dockerfile": dockerfile.encode()})


def _build_image(name: str, files: Mapping[str, bytes]) -> None:
    logger.info("Building the image %s", name)
    log_tail = ""
    with docker_client() as client:
        events = client.api.build(
            fileobj=_tar_archive(files),
            custom_context=True,
            tag=name,
            forcerm=True,
            decode=True,
            buildargs=proxies(),
            labels={LABEL: "image"},
        )
        for event in events:
            log_tail = (log_tail + event.get("stream", ""))[-1500:]
            if "error" in event:
                raise _build_error(event["error"], log_tail)


def _tar_archive(files: Mapping[str, bytes]) -> io.BytesIO:
    stream = io.BytesIO()
    with tarfile.open(fileobj=stream, mode="w") as archive:
        for path, data in files.items():
            member = tarfile.TarInfo(path)
            member.size = len(data)
            archive.addfile(member, io.BytesIO(data))
    stream.seek(0)
    return stream


def _build_error(message: str, log_tail: str) -> SandboxError:
    unknown = _UNKNOWN_PACKAGE.search(log_tail)
    if unknown:
        return UnsupportedConfig(
            f"system_packages names {unknown[1] or unknown[2]}, which Debian 12 does not have. "
            "Correct the name."
        )
    return SandboxError(
        f"The sandbox image could not be built: {message}\n{log_tail}\n"
        "The engine must be able to reach Debian's packages and your Python index."
    )


def pull_service_image(service: str, image: str, say: Callable[[str], None]) -> None:
    """Pull a service's image, unless the engine has it."""
    if image_id(image):
        return
    say(f"Pulling {image}.")
    with docker_client() as client:
        try:
            client.images.pull(image)
        except APIError as error:
            raise UnsupportedConfig(
                f"The image {image} of the service {service} could not be pulled: "
                f"{error.explanation}\nCheck its name, or run `docker pull {image}` yourself."
            ) from None
