"""Sandboxes that are Docker containers. Files are streamed, so the engine may be remote."""

import contextlib
import socket
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass, replace
from typing import Any
from weakref import WeakKeyDictionary

import docker
from docker.errors import DockerException
from docker.types import LogConfig
from docker.utils.socket import STDOUT, frames_iter

from proofmill.sandbox import cache
from proofmill.sandbox.backends import companions, docker_engine, system
from proofmill.sandbox.backends.base import TrackingBackend
from proofmill.sandbox.backends.docker_engine import (
    build_image,
    check_context,
    docker_client,
    ensure_image,
    image_id,
)
from proofmill.sandbox.exec.client import Channel, SandboxClient, resident_argv
from proofmill.sandbox.exec.protocol import (
    CONFINED_ROOT,
    Layout,
    Sandbox,
    SandboxError,
    SandboxOptions,
    Sidecar,
)

_LAYOUT = Layout(
    root=CONFINED_ROOT,
    env="/env",
    python="/opt/proofmill/bin/python",
    uv="/opt/proofmill/bin/uv",
    chromium="/usr/bin/chromium",
    system_path="/env/node/bin:/usr/local/bin:/usr/bin:/bin",
)
# The resident stops a command at its limit and says so. The engine's own limits lie above that.
_SPARE_MEMORY = 2**30
_SPARE_PROCESSES = 64
_LEAVING_SECONDS = 2


def environment_image(key: str) -> str:
    return docker_engine.own_image("proofmill-environment", key)


@dataclass
class _Container:
    id: str
    network: str
    """The container that owns its loopback."""
    options: SandboxOptions
    cleanup: ExitStack
    keeper: Sandbox | None = None
    """Ends its services, whichever user they run as, when it ends."""


class DockerBackend(TrackingBackend):
    name = "docker"

    def __init__(self) -> None:
        super().__init__()
        self._image = ""
        self._containers: WeakKeyDictionary[Sandbox, _Container] = WeakKeyDictionary()

    def prepare(self, say: Callable[[str], None]) -> None:
        check_context()
        self._image = ensure_image(say)
        with docker_client() as client:
            docker_engine.remove_orphans(client)

    def identity(self) -> str:
        return self._image

    def interpreters(self) -> dict[str, str]:
        return {"3.11": "/usr/bin/python3.11"}

    def has_environment(self, key: str) -> bool:
        return image_id(environment_image(key)) is not None

    def build_environment(
        self,
        key: str,
        install: Callable[[Sandbox], object],
        parent: str | None = None,
        limits: SandboxOptions | None = None,
    ) -> None:
        options = replace(limits or SandboxOptions(), environment=parent, network=True)
        with closing(self.open(options, installing=True)) as sandbox:
            install(sandbox)
            repository, _, tag = environment_image(key).partition(":")
            with docker_client() as client:
                client.api.commit(self._containers[sandbox].id, repository, tag)

    def system_layer(self, packages: Sequence[str], say: Callable[[str], None]) -> str:
        key = cache.key_of("system", self._image, packages)
        with cache.lock(key):
            if not self.has_environment(key):
                say(f"Installing {', '.join(packages)}.")
                files = {"Dockerfile": system.system_dockerfile(self._image, packages)}
                build_image(environment_image(key), files)
        return key

    def prepare_service(self, name: str, image: str | None, say: Callable[[str], None]) -> None:
        if image:
            companions.pull(name, image, say)

    def start_image(
        self, network_of: Sandbox, image: str, args: Sequence[str], variables: Mapping[str, str]
    ) -> Sidecar:
        own = self._containers[network_of]
        if own.keeper is None:
            own.keeper = self.open(SandboxOptions())
            own.cleanup.callback(own.keeper.close)
        keeper = self._containers[own.keeper].id
        service = companions.ImageService(image, args, variables, keeper, own.network, own.options)
        own.cleanup.callback(service.close)
        return service

    def shares_host_network(self, options: SandboxOptions) -> bool:
        return False

    def _launch(self, options: SandboxOptions, *, installing: bool) -> Sandbox:
        with ExitStack() as cleanup:
            client = cleanup.enter_context(docker_client())
            container = self._create(client, options, installing)
            cleanup.callback(_remove, client, container)
            streams = {"stdin": 1, "stdout": 1, "stderr": 1, "stream": 1}
            stream = client.api.attach_socket(container, params=streams)
            cleanup.callback(_close, stream)
            client.api.start(container)
            cleanup.callback(_await_removal, client, container)
            at_close = cleanup.pop_all()
            channel = _channel(stream, at_close)
        sandbox = SandboxClient(channel, _LAYOUT, options)
        network = self._containers[options.network_of].id if options.network_of else container
        self._containers[sandbox] = _Container(container, network, options, at_close)
        return sandbox

    def _create(
        self, client: docker.DockerClient, options: SandboxOptions, installing: bool
    ) -> str:
        network = "default" if options.network else "none"
        if options.network_of:
            network = f"container:{self._containers[options.network_of].id}"
        scratch = f"rw,exec,nosuid,nodev,mode=1777,size={options.memory}"
        host = client.api.create_host_config(
            auto_remove=True,
            init=False,
            read_only=not installing,
            network_mode=network,
            cap_drop=["ALL"],
            security_opt=["no-new-privileges"],
            mem_limit=options.memory + _SPARE_MEMORY,
            memswap_limit=options.memory + _SPARE_MEMORY,
            pids_limit=options.processes + _SPARE_PROCESSES,
            shm_size="512m",
            tmpfs={_LAYOUT.root: scratch, "/tmp": scratch},
            log_config=LogConfig(type="none"),
        )
        # With stdin_open and no detach, the engine closes the resident's input when we vanish.
        created = client.api.create_container(
            environment_image(options.environment) if options.environment else self._image,
            resident_argv(_LAYOUT),
            user="1000:1000",
            stdin_open=True,
            labels=docker_engine.container_labels("sandbox"),
            host_config=host,
            use_config_proxy=False,
        )
        return str(created["Id"])


def _socket_of(stream: Any) -> Any:
    return getattr(stream, "_sock", stream)


def _close(stream: Any) -> None:
    with contextlib.suppress(OSError, AttributeError, ValueError), closing(stream):
        stream._response.close()


def _await_removal(client: docker.DockerClient, container: str) -> None:
    """The resident ends with its input. That costs the engine less than to kill it."""
    with contextlib.suppress(DockerException, OSError):
        client.api.wait(container, timeout=_LEAVING_SECONDS, condition="removed")


def _remove(client: docker.DockerClient, container: str) -> None:
    with contextlib.suppress(DockerException, OSError):
        client.api.remove_container(container, force=True)


def _channel(stream: Any, cleanup: ExitStack) -> Channel:
    errors = bytearray()
    has_stopped_reading = threading.Event()

    def chunks() -> Iterator[bytes]:
        try:
            for number, data in frames_iter(stream, tty=False):
                if number == STDOUT:
                    yield data
                else:
                    errors.extend(data)
        finally:
            has_stopped_reading.set()

    def end() -> str:
        # The reader goes first: one left polling a closed descriptor would hold on to whichever
        # pipe is next given that number, and its owner would never see the end of it.
        with contextlib.suppress(OSError, AttributeError):
            _socket_of(stream).shutdown(socket.SHUT_RDWR)
        has_stopped_reading.wait(10)
        with contextlib.suppress(SandboxError):
            cleanup.close()
        return errors.decode(errors="replace")

    return Channel(chunks(), _socket_of(stream).sendall, end)
