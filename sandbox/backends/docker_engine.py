"""Connects to the Docker engine, builds and pulls images, and marks what belongs to this home.

Many homes, on many machines, may share one engine. So each container is labelled with its home
and its process's lease, and each image's tag ends in its home's id. `clean` finds them by these.
"""

import functools
import io
import logging
import os
import re
import sys
import tarfile
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import docker
from docker.auth import INDEX_NAME, INDEX_URL, AuthConfig, load_config, resolve_repository_name
from docker.context.config import get_current_context_name
from docker.errors import APIError, DockerException, ImageNotFound

from proofmill.sandbox import cache
from proofmill.sandbox.backends.docker_ssh import SshRelay
from proofmill.sandbox.exec.protocol import NoEngine, SandboxError, UnsupportedConfig
from proofmill.sandbox.package_registries import certificates, loopback_servers, pip_config, proxies

logger = logging.getLogger(__name__)

LABEL = "dev.proofmill"
HOME_LABEL = f"{LABEL}.home"
_LEASE_LABEL = f"{LABEL}.lease"
_SANDBOX_REPOSITORY = "proofmill-sandbox"
_NO_NETWORK = "none"
_PODMAN_PREFIX = re.compile(r"^(docker\.io/library|localhost)/")

_ENGINE_VARIABLES = ("DOCKER_HOST", "DOCKER_CONTEXT", "DOCKER_CONFIG")
# The SDK wraps the cause in text, so that is all there is to go by.
_UNREACHABLE = ("fetching server API version", "ConnectionRefusedError(", "FileNotFoundError(")
_UNKNOWN_PACKAGE = re.compile(r"Unable to locate package (\S+)|Package '(\S+)' has no install")

# Otherwise each new client asks for the version, and the engine starts several programs to answer.
_api_versions: dict[tuple[str | None, ...], str] = {}
_ssh_relay = functools.cache(SshRelay)

# The SDK warns of a missing credential helper, and then raises the error that we handle.
warnings.filterwarnings("ignore", module="docker.credentials.store")


# The connection


@contextmanager
def docker_client() -> Iterator[docker.DockerClient]:
    """Open a client for one thread. Whatever goes wrong with it is raised as a SandboxError."""
    engine = tuple(os.environ.get(name) for name in _ENGINE_VARIABLES)
    relay = None
    try:
        variables = dict(os.environ)
        address = _engine_address()
        if address.startswith("ssh://"):
            relay = _ssh_relay(address)
            variables = {"DOCKER_HOST": relay.address}
        version = _api_versions.get(engine)
        with closing(
            docker.from_env(timeout=600, version=version, environment=variables)
        ) as client:
            _api_versions[engine] = client.api.api_version
            yield client
    except (DockerException, OSError) as error:
        _api_versions.pop(engine, None)
        if relay and not isinstance(error, APIError):
            raise NoEngine(
                f"No Docker engine answers at {address}. `ssh` must log in there with no prompt, "
                f"as a user who can run `docker`.\n{relay.take_errors() or error}"
            ) from None
        raise _as_sandbox_error(error) from None


def _engine_address() -> str:
    """Return the engine's address, from DOCKER_HOST or the context. "" is the local default."""
    address = os.environ.get("DOCKER_HOST")
    if address:
        return address
    context = docker.ContextAPI.get_current_context()
    if context is None:
        return ""
    return str(context.Host or "")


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


# The network of the steps that fetch packages


@dataclass(frozen=True)
class FetchNetwork:
    """How a container reaches a proxy or an index on the caller's loopback."""

    mode: str | None = None
    """Its network, if that is not the engine's default."""
    host_alias: str = ""
    """Its name for the caller's loopback, if it needs one."""


def fetch_network() -> FetchNetwork:
    """Choose that network. It is the default one unless the caller's settings name the loopback."""
    if not loopback_servers() or _engine_address().startswith(("ssh:", "tcp:", "http:", "https:")):
        return FetchNetwork()
    with docker_client() as client:
        system = client.api.info().get("OperatingSystem")
    if sys.platform != "linux" or system == "Docker Desktop":  # It runs in a virtual machine.
        return FetchNetwork(host_alias="host.docker.internal")
    return FetchNetwork(mode="host")


@contextmanager
def explaining_loopback() -> Iterator[None]:
    """Add to a failure to fetch packages that a server on the loopback may be its cause."""
    try:
        yield
    except UnsupportedConfig:
        raise
    except SandboxError as error:
        servers = loopback_servers()
        if not servers:
            raise
        raise type(error)(
            f"{error}\nYour proxy or index settings name {', '.join(servers)}. A remote or "
            "rootless Docker engine cannot reach this machine's loopback: name an address that it "
            "can reach, or use --sandbox bwrap."
        ) from None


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


def short_name(tag: str) -> str:
    """Return an image's name without the registry that Podman puts before it."""
    return _PODMAN_PREFIX.sub("", tag)


def image_id(name: str) -> str | None:
    """Return an image's id, or None if the engine does not have it."""
    with docker_client() as client:
        try:
            return str(client.api.inspect_image(name)["Id"])
        except ImageNotFound:
            return None


def image_size(client: docker.DockerClient, image: str) -> int:
    """Return the size of an image's layers, down to the first that is another tagged image."""
    size = 0
    layers = client.api.history(image)
    for layer in layers:
        # Podman repeats an image's tags on each of its layers, and gives them other ids.
        if layer["Tags"] and layer["Tags"] != layers[0]["Tags"]:
            break
        size += layer["Size"]
    return size


def ensure_image(say: Callable[[str], None]) -> str:
    """Return the id of the sandbox image, which is built once for each text of the Dockerfile."""
    dockerfile = _read_dockerfile()

    def build(name: str) -> None:
        say("Building the sandbox image. This happens once, and takes a minute or two.")
        files = {"Dockerfile": dockerfile, **_index_settings_files()}
        _build_online(name, files, {"PROOFMILL_HOME_ID": cache.home_id()})
        _remove_build_stages()

    return ensure_shared_image(cache.key_of(dockerfile.decode()), build)


def ensure_shared_image(key: str, build: Callable[[str], None]) -> str:
    """Return the id of an image that holds nothing of a project, and that homes therefore share.

    If no home has it, `build` is called with its name.
    """
    name = own_image(_SANDBOX_REPOSITORY, key)
    with cache.lock(key):
        existing = image_id(name) or _adopt_sandbox_image(key)
        if existing:
            return existing
        build(name)
        return image_id(name) or name


def _remove_build_stages() -> None:
    """Remove the Dockerfile's stage that holds the caller's index settings."""
    labels = [f"{LABEL}=stage", f"{HOME_LABEL}={cache.home_id()}"]
    with docker_client() as client:
        for image in client.api.images(filters={"dangling": True, "label": labels}):
            with suppress(APIError):  # It is left to `clean`.
                client.api.remove_image(image["Id"])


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
    config = pip_config()
    if config:
        files["pip.conf"] = config.encode()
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
    """Build an image that adds Debian packages to another."""
    dockerfile = (
        f"FROM {parent_image}\n"
        "USER root\n"
        "RUN apt-get update --error-on=any && DEBIAN_FRONTEND=noninteractive "
        f"apt-get install -y --no-install-recommends {' '.join(packages)} "
        "&& rm -rf /var/lib/apt/lists/*\n"
        "USER 1000:1000\n"
    )
    _build_online(name, {"Dockerfile": dockerfile.encode()}, {})


def _build_online(name: str, files: Mapping[str, bytes], arguments: Mapping[str, str]) -> None:
    """Build an image whose steps fetch packages, through the caller's proxy."""
    network = fetch_network()
    login, _ = _registry_login(INDEX_NAME)
    with explaining_loopback():
        failure = _build_image(
            name, files, network.mode, login, {**arguments, **proxies(network.host_alias)}
        )
        if failure:
            raise _build_error(failure)


def build_offline(name: str, files: Mapping[str, bytes]) -> None:
    """Build an image from ones that the engine has. Its steps get no network and no proxy."""
    failure = _build_image(name, files, _NO_NETWORK, login={}, arguments={})
    if failure:
        raise SandboxError(failure)


def _build_image(
    name: str,
    files: Mapping[str, bytes],
    network: str | None,
    login: Mapping[str, str],
    arguments: dict[str, str],
) -> str | None:
    """Build an image. If that fails, return the engine's error and the end of the log."""
    logger.info("Building the image %s", name)
    log_tail = ""
    with docker_client() as client:
        # Left alone, the SDK asks every credential helper and stops if one fails. It has no
        # public way to give a build one login, and the base image needs no other.
        client.api._auth_configs = AuthConfig({"auths": {INDEX_URL: login}})  # type: ignore[attr-defined]
        events = client.api.build(
            fileobj=_tar_archive(files),
            custom_context=True,
            tag=name,
            rm=True,  # Or Podman keeps containers, which then hold on to the images.
            forcerm=True,
            decode=True,
            buildargs=arguments,
            network_mode=network,
            use_config_proxy=network != _NO_NETWORK,
            labels={LABEL: "image"},
        )
        for event in events:
            log_tail = (log_tail + event.get("stream", ""))[-1500:]
            if "error" in event:
                return f"{event['error']}\n{log_tail}"
    return None


def _tar_archive(files: Mapping[str, bytes]) -> io.BytesIO:
    stream = io.BytesIO()
    with tarfile.open(fileobj=stream, mode="w") as archive:
        for path, data in files.items():
            member = tarfile.TarInfo(path)
            member.size = len(data)
            archive.addfile(member, io.BytesIO(data))
    stream.seek(0)
    return stream


def _build_error(failure: str) -> SandboxError:
    unknown = _UNKNOWN_PACKAGE.search(failure)
    if unknown:
        return UnsupportedConfig(
            f"system_packages names {unknown[1] or unknown[2]}, which Debian 12 does not have. "
            "Correct the name."
        )
    return SandboxError(
        f"The sandbox image could not be built: {failure}\n"
        "The engine must be able to reach Debian's packages and your Python index."
    )


def _registry_login(registry: str) -> tuple[dict[str, str], str]:
    """Return the user's login for a registry, or none and the failure of its credential helper."""
    try:
        return dict(load_config().resolve_authconfig(registry) or {}), ""
    except (DockerException, ValueError, KeyError, TypeError) as error:  # Or it printed no login.
        logger.info("Going on without a login for %s: %s", registry, error)
        return {}, f"No login was sent, since the credential helper failed: {error}\n"


def pull_service_image(service: str, image: str, say: Callable[[str], None]) -> None:
    """Pull a service's image, unless the engine has it."""
    if image_id(image):
        return
    say(f"Pulling {image}.")
    pull_image(image, f" of the service {service}")


def pull_image(image: str, purpose: str = "") -> None:
    """Pull an image, or raise UnsupportedConfig. `purpose` follows its name in the message."""
    with docker_client() as client:
        registry, _ = resolve_repository_name(image)
        login, helper_failure = _registry_login(registry)
        try:
            client.images.pull(image, auth_config=login)
        except APIError as error:
            raise UnsupportedConfig(
                f"The image {image}{purpose} could not be pulled: "
                f"{error.explanation}\n{helper_failure}"
                f"Check its name, or run `docker pull {image}` yourself."
            ) from error
