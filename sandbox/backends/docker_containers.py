"""Sandboxes that are Docker containers, and the sidecar containers of their services.

Files are streamed and never mounted, so the engine may be remote. An environment is an image.
"""

import socket
import threading
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import Any
from weakref import WeakKeyDictionary

import docker
from docker.errors import APIError, DockerException, ImageNotFound, NotFound
from docker.types import LogConfig
from docker.utils.socket import STDOUT, frames_iter

from proofmill.sandbox import cache
from proofmill.sandbox.backends.base import TrackingBackend
from proofmill.sandbox.backends.docker_engine import (
    build_system_image,
    check_context,
    container_labels,
    docker_client,
    ensure_image,
    ensure_shared_image,
    explaining_loopback,
    fetch_network,
    image_id,
    image_size,
    own_image,
    pull_service_image,
    remove_container,
    remove_orphans,
)
from proofmill.sandbox.backends.docker_testbed import RECIPE, ImageFinder, build_testbed_image
from proofmill.sandbox.cache_cap import collect, forget_image, note_image
from proofmill.sandbox.exec.client import Channel, SandboxClient, server_argv
from proofmill.sandbox.exec.protocol import (
    CONFINED_ROOT,
    NOT_FOUND_STATUS,
    OUTPUT_LIMIT,
    CommandResult,
    Layout,
    Sandbox,
    SandboxError,
    SandboxOptions,
    Sidecar,
    UnsupportedConfig,
)
from proofmill.sandbox.package_registries import clean_log, online_variables

_LAYOUT = Layout(
    root=CONFINED_ROOT,
    env="/env",
    python="/opt/proofmill/bin/python",
    uv="/opt/proofmill/bin/uv",
    chromium=None,
    system_path="/env/node/bin:/usr/local/bin:/usr/bin:/bin",
    libraries="/env/playwright",
)
_PLAYWRIGHT = "playwright>=1.66,<1.67"
CHROMIUM_PACKAGES = ("chromium", "fonts-dejavu-core")
_INSTALL_SECONDS = 1800
# The exec server stops a command at its limit and says so. The engine's own limits lie above that.
_SPARE_MEMORY = 2**30
_SPARE_PROCESSES = 64
_EXIT_SECONDS = 2
# What an entry point needs to hand its files and its process over to the image's own user.
_SIDECAR_CAPABILITIES = ["CHOWN", "DAC_OVERRIDE", "FOWNER", "SETGID", "SETUID"]
_NOT_EXECUTABLE_STATUS = 126


def environment_image(key: str) -> str:
    """Return the name of the image that holds an environment."""
    return own_image("proofmill-environment", key)


def _environment_size(key: str) -> int:
    with docker_client() as client:
        return image_size(client, environment_image(key))


@dataclass
class _Container:
    """What the back end knows of one sandbox's container."""

    id: str
    network_owner_id: str
    """The container whose loopback it uses, which may be itself."""
    options: SandboxOptions
    cleanup: ExitStack
    """Runs when the sandbox closes."""
    sidecar_anchor: Sandbox | None = None
    """An idle sandbox in whose process namespace its sidecars run. When that ends, the kernel ends
    them, whichever user they run as."""


class DockerBackend(TrackingBackend):
    """Runs the exec server as the main process of a container."""

    name = "docker"
    installs_browser = True

    def __init__(self) -> None:
        super().__init__()
        self._sandbox_image = ""
        self._images = ImageFinder()
        self._say: Callable[[str], None] = lambda _: None
        self._containers: WeakKeyDictionary[Sandbox, _Container] = WeakKeyDictionary()

    def prepare(self, say: Callable[[str], None]) -> None:
        check_context()
        self._say = say
        self._sandbox_image = ensure_image(say)
        with docker_client() as client:
            remove_orphans(client)

    def identity(self) -> str:
        return self._sandbox_image

    def interpreters(self) -> dict[str, str]:
        return {"3.11": "/usr/bin/python3.11"}

    def has_environment(self, key: str) -> bool:
        if image_id(environment_image(key)) is None:
            return False
        note_image(key, partial(_environment_size, key))
        return True

    def remove_environment(self, key: str) -> bool:
        try:
            with docker_client() as client, suppress(ImageNotFound):
                client.api.remove_image(environment_image(key))
        except SandboxError:  # A container is using it, or the engine has gone.
            return False
        forget_image(key)
        return True

    def _collect_cache(self) -> None:
        collect(self.remove_environment)

    def build_environment(
        self,
        key: str,
        install: Callable[[Sandbox], object],
        parent: str | None = None,
        limits: SandboxOptions | None = None,
    ) -> None:
        options = replace(limits or SandboxOptions(), environment=parent, network=True)
        self._install_as_image(environment_image(key), options, install)
        note_image(key, partial(_environment_size, key))

    def _install_as_image(
        self, name: str, options: SandboxOptions, install: Callable[[Sandbox], object]
    ) -> None:
        with closing(self._start(options, installing=True)) as sandbox:
            with explaining_loopback():
                install(sandbox)
            repository, _, tag = name.partition(":")
            with docker_client() as client:
                client.api.commit(self._containers[sandbox].id, repository, tag)

    def _playwright_image(self) -> str:
        """Return the id of the sandbox image with Playwright, which is enough for requests."""

        def build(name: str) -> None:
            self._say("Installing Playwright. This happens once.")
            self._install_as_image(name, SandboxOptions(network=True), install_playwright)

        return ensure_shared_image(cache.key_of(self._sandbox_image, _PLAYWRIGHT), build)

    def _chromium_image(self) -> str:
        """Return the id of the sandbox image with Playwright and Chromium."""
        parent = self._playwright_image()

        def build(name: str) -> None:
            self._say("Installing Chromium. This happens once, and takes a minute or two.")
            build_system_image(name, parent, CHROMIUM_PACKAGES)

        return ensure_shared_image(cache.key_of(parent, CHROMIUM_PACKAGES), build)

    def _image_for(self, options: SandboxOptions) -> str:
        if options.chromium:
            return self._chromium_image()
        if options.browser:
            return self._playwright_image()
        if options.environment:
            return environment_image(options.environment)
        return self._sandbox_image

    def system_layer(self, packages: Sequence[str], say: Callable[[str], None]) -> str:
        def build(name: str) -> None:
            say(f"Installing {', '.join(packages)}.")
            build_system_image(name, self._sandbox_image, packages)

        return self._ensure_layer(cache.key_of("system", self._sandbox_image, packages), build)

    def _ensure_layer(self, key: str, build: Callable[[str], object]) -> str:
        """Return the key, after calling `build` with its image's name if there is no such image."""
        with cache.lock(key):
            if not self.has_environment(key):
                build(environment_image(key))
                note_image(key, partial(_environment_size, key))
        return key

    def find_image(self, image: str, say: Callable[[str], None], *, pull: bool) -> str | None:
        return self._images.find(image, say, pull=pull)

    def image_layer(self, image: str, say: Callable[[str], None]) -> str:
        found = self.find_image(image, say, pull=True)
        if found is None:
            raise UnsupportedConfig(
                f"The image {image} could not be pulled. Run `docker pull {image}` to see why."
            )
        key = cache.key_of("testbed", self._sandbox_image, found, RECIPE)
        return self._ensure_layer(
            key, lambda name: build_testbed_image(name, found, self._sandbox_image)
        )

    def prepare_service(self, name: str, image: str | None, say: Callable[[str], None]) -> None:
        if image:
            pull_service_image(name, image, say)

    def start_sidecar(
        self, network_of: Sandbox, image: str, args: Sequence[str], variables: Mapping[str, str]
    ) -> Sidecar:
        container = self._containers[network_of]
        if container.sidecar_anchor is None:
            container.sidecar_anchor = self.open(SandboxOptions())
            container.cleanup.callback(container.sidecar_anchor.close)
        anchor_id = self._containers[container.sidecar_anchor].id
        sidecar = _DockerSidecar(image, args, variables, container, anchor_id)
        container.cleanup.callback(sidecar.close)
        return sidecar

    def shares_host_network(self, options: SandboxOptions) -> bool:
        return False

    def _launch(self, options: SandboxOptions, *, installing: bool) -> Sandbox:
        image = self._image_for(options)
        layout = _LAYOUT
        if options.chromium:
            layout = replace(layout, chromium="/usr/bin/chromium")
        network_mode = self._network_mode(options)
        if installing or options.fetches_packages:
            network = fetch_network()
            network_mode = network.mode or network_mode
            layout = replace(layout, host_alias=network.host_alias)

        with ExitStack() as on_error:
            client = on_error.enter_context(docker_client())
            container_id = _create_container(client, image, network_mode, options, installing)
            on_error.callback(_force_removal, client, container_id)
            streams = {"stdin": 1, "stdout": 1, "stderr": 1, "stream": 1}
            stream = client.api.attach_socket(container_id, params=streams)
            on_error.callback(_close_stream, stream)
            client.api.start(container_id)
            on_error.callback(_wait_for_removal, client, container_id)
            cleanup = on_error.pop_all()  # It has started, so these now run when it closes.
        sandbox = SandboxClient(_channel_over(stream, cleanup), layout, options)
        network_owner_id = container_id
        if options.network_of:
            network_owner_id = self._containers[options.network_of].id
        self._containers[sandbox] = _Container(container_id, network_owner_id, options, cleanup)
        return sandbox

    def _network_mode(self, options: SandboxOptions) -> str:
        if options.network_of:
            return f"container:{self._containers[options.network_of].id}"
        if options.network:
            return "default"
        return "none"


def install_playwright(sandbox: Sandbox) -> None:
    """Install Playwright where `Layout.libraries` says that it is."""
    layout = sandbox.layout
    argv = [layout.uv, "pip", "install", "--compile-bytecode", "--python", layout.python]
    argv += ["--target", layout.libraries, _PLAYWRIGHT]
    result = sandbox.run(argv, timeout=_INSTALL_SECONDS, variables=online_variables(sandbox))
    if not result.ok:
        raise SandboxError(
            "Playwright could not be installed. Check that your Python index is reachable and "
            f"has it.\n{clean_log(result.output)[-1500:]}"
        )


def _create_container(
    client: docker.DockerClient,
    image: str,
    network_mode: str,
    options: SandboxOptions,
    installing: bool,
) -> str:
    tmpfs_options = f"rw,exec,nosuid,nodev,mode=1777,size={options.memory}"
    host_config = client.api.create_host_config(
        auto_remove=True,
        init=False,
        read_only=not installing,
        network_mode=network_mode,
        cap_drop=["ALL"],
        security_opt=["no-new-privileges"],
        mem_limit=options.memory + _SPARE_MEMORY,
        memswap_limit=options.memory + _SPARE_MEMORY,
        pids_limit=options.processes + _SPARE_PROCESSES,
        shm_size="512m",
        tmpfs={_LAYOUT.root: tmpfs_options, "/tmp": tmpfs_options},
        log_config=LogConfig(type="none"),
    )
    # With stdin_open and no detach, the engine closes the server's input if this process dies.
    created = client.api.create_container(
        image,
        server_argv(_LAYOUT),
        user="1000:1000",
        stdin_open=True,
        labels=container_labels("sandbox"),
        host_config=host_config,
        use_config_proxy=False,
    )
    return str(created["Id"])


def _channel_over(stream: Any, cleanup: ExitStack) -> Channel:
    """Return a channel over a container's attached streams. Closing it runs `cleanup`."""
    connection = getattr(stream, "_sock", stream)  # The SDK wraps some kinds of socket.
    error_output = bytearray()
    reader_has_stopped = threading.Event()

    def chunks() -> Iterator[bytes]:
        try:
            for stream_number, data in frames_iter(stream, tty=False):
                if stream_number == STDOUT:
                    yield data
                else:
                    error_output.extend(data)
        finally:
            reader_has_stopped.set()

    def shut_down() -> str:
        # The reader goes first: one left polling a closed descriptor would hold on to whichever
        # pipe is next given that number, and its owner would never see the end of it.
        with suppress(OSError, AttributeError):
            connection.shutdown(socket.SHUT_RDWR)
        reader_has_stopped.wait(10)
        with suppress(SandboxError):
            cleanup.close()
        return error_output.decode(errors="replace")

    return Channel(chunks(), connection.sendall, shut_down)


def _close_stream(stream: Any) -> None:
    with suppress(OSError, AttributeError, ValueError), closing(stream):
        stream._response.close()


def _wait_for_removal(client: docker.DockerClient, container_id: str) -> None:
    """Give the server a moment to exit by itself, which costs the engine less than a kill."""
    with suppress(DockerException, OSError):
        client.api.wait(container_id, timeout=_EXIT_SECONDS, condition="removed")


def _force_removal(client: docker.DockerClient, container_id: str) -> None:
    with suppress(DockerException, OSError):
        remove_container(client, container_id)


class _DockerSidecar:
    """Implements `Sidecar`: a container that shares a sandbox's loopback and limits."""

    def __init__(
        self,
        image: str,
        args: Sequence[str],
        variables: Mapping[str, str],
        sandbox_container: _Container,
        anchor_id: str,
    ) -> None:
        """Start it among the processes of the container `anchor_id`, which it cannot outlive."""
        self._log = b""
        self._ended = threading.Event()
        self._exit_code = -1
        limits = sandbox_container.options
        with ExitStack() as on_error:
            api = on_error.enter_context(docker_client()).api
            host_config = api.create_host_config(
                auto_remove=True,
                network_mode=f"container:{sandbox_container.network_owner_id}",
                pid_mode=f"container:{anchor_id}",
                cap_drop=["ALL"],
                cap_add=_SIDECAR_CAPABILITIES,
                security_opt=["no-new-privileges"],
                mem_limit=limits.memory,
                memswap_limit=limits.memory,
                pids_limit=limits.processes,
                shm_size="256m",
                log_config=LogConfig(type="none"),
            )
            created = api.create_container(
                image,
                list(args) or None,
                environment=dict(variables),
                labels=container_labels("service"),
                host_config=host_config,
                use_config_proxy=False,
            )
            self._id = created["Id"]
            on_error.callback(self._remove)
            output = api.attach(self._id, stream=True)
            # Asked before the start, or the engine could have removed it along with its status.
            wait_url = f"{api.base_url}/v{api.api_version}/containers/{self._id}/wait"
            exit_response = api.post(wait_url, params={"condition": "next-exit"}, stream=True)
            try:
                api.start(self._id)
            except APIError as error:
                raise UnsupportedConfig(
                    f"The image {image} cannot be started: {error.explanation}"
                ) from None
            self._cleanup = on_error.pop_all()
        threading.Thread(target=self._follow, args=(output, exit_response), daemon=True).start()

    def _follow(self, output: Any, exit_response: Any) -> None:
        """Keep the tail of its output until it ends, and then its status."""
        with suppress(Exception), exit_response:  # However a stream broke, the service is gone.
            for chunk in output:
                self._log = (self._log + chunk)[-OUTPUT_LIMIT:]
            self._exit_code = int(exit_response.json()["StatusCode"])
        with suppress(Exception):
            output._response.close()
        self._ended.set()

    def poll(self) -> CommandResult:
        exit_code = self._exit_code if self._ended.is_set() else None
        return CommandResult(exit_code, self._log.decode(errors="replace"))

    def run(self, command: str, timeout: float) -> CommandResult:
        with docker_client() as client:
            try:
                exit_code = self._exec(client, command, timeout)
            except NotFound:
                return CommandResult(exit_code=1)
            except APIError:  # It has just ended, or it has no shell.
                return CommandResult(NOT_FOUND_STATUS)
        if exit_code is None:
            return CommandResult(None, seconds=timeout, limit="time")
        if exit_code == _NOT_EXECUTABLE_STATUS:
            return CommandResult(NOT_FOUND_STATUS)
        return CommandResult(exit_code)

    def _exec(self, client: docker.DockerClient, command: str, timeout: float) -> int | None:
        """Run a shell command and return its status, or None if it takes too long."""
        deadline = time.monotonic() + timeout
        exec_id = client.api.exec_create(self._id, ["sh", "-c", command])["Id"]
        client.api.exec_start(exec_id, detach=True)
        while True:
            state = client.api.exec_inspect(exec_id)
            # Until it ends, Docker gives no status, and Podman gives 0.
            if not state["Running"] and state["ExitCode"] is not None:
                return int(state["ExitCode"])
            if time.monotonic() > deadline:
                return None
            time.sleep(0.02)

    def _remove(self) -> None:
        with suppress(SandboxError), docker_client() as client:
            remove_container(client, self._id)
        self._ended.wait(_EXIT_SECONDS)

    def close(self) -> None:
        self._cleanup.close()
