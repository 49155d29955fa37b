"""Services from an image: containers that share a sandbox's loopback and have no other network."""

import threading
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack, suppress
from typing import Any

from docker.errors import APIError, NotFound
from docker.types import LogConfig

from proofmill.sandbox.backends import docker_engine
from proofmill.sandbox.backends.docker_engine import docker_client, image_id
from proofmill.sandbox.exec.protocol import (
    OUTPUT_LIMIT,
    CommandResult,
    SandboxError,
    SandboxOptions,
    UnsupportedConfig,
)

# What an entry point needs to hand its files and its process over to the image's own user.
_CAPABILITIES = ["CHOWN", "DAC_OVERRIDE", "FOWNER", "SETGID", "SETUID"]
_CANNOT_RUN = (126, 127)


def pull(name: str, image: str, say: Callable[[str], None]) -> None:
    if image_id(image):
        return
    say(f"Pulling {image}.")
    with docker_client() as client:
        try:
            client.images.pull(image)
        except APIError as error:
            raise UnsupportedConfig(
                f"The image {image} of the service {name} could not be pulled: "
                f"{error.explanation}\nCheck its name, or run `docker pull {image}` yourself."
            ) from None


class ImageService:
    def __init__(
        self,
        image: str,
        args: Sequence[str],
        variables: Mapping[str, str],
        keeper: str,
        network: str,
        limits: SandboxOptions,
    ) -> None:
        """It lives among the processes of the container `keeper`, and so cannot outlive that."""
        self._log = b""
        self._ended = threading.Event()
        self._status = -1
        with ExitStack() as cleanup:
            self._api = cleanup.enter_context(docker_client()).api
            host = self._api.create_host_config(
                auto_remove=True,
                network_mode=f"container:{network}",
                pid_mode=f"container:{keeper}",
                cap_drop=["ALL"],
                cap_add=_CAPABILITIES,
                security_opt=["no-new-privileges"],
                mem_limit=limits.memory,
                memswap_limit=limits.memory,
                pids_limit=limits.processes,
                shm_size="256m",
                log_config=LogConfig(type="none"),
            )
            self._id = self._api.create_container(
                image,
                list(args) or None,
                environment=dict(variables),
                labels=docker_engine.container_labels("service"),
                host_config=host,
                use_config_proxy=False,
            )["Id"]
            cleanup.callback(self._remove)
            output = self._api.attach(self._id, stream=True)
            # Asked before the start, or the engine could have removed it along with its status.
            url = f"{self._api.base_url}/v{self._api.api_version}/containers/{self._id}/wait"
            ending = self._api.post(url, params={"condition": "next-exit"}, stream=True)
            try:
                self._api.start(self._id)
            except APIError as error:
                raise UnsupportedConfig(
                    f"The image {image} cannot be started: {error.explanation}"
                ) from None
            self._cleanup = cleanup.pop_all()
        threading.Thread(target=self._follow, args=(output, ending), daemon=True).start()

    def _follow(self, output: Any, ending: Any) -> None:
        with suppress(Exception), ending:  # However a stream broke, the service is gone.
            for chunk in output:
                self._log = (self._log + chunk)[-OUTPUT_LIMIT:]
            self._status = int(ending.json()["StatusCode"])
        with suppress(Exception):
            output._response.close()
        self._ended.set()

    def poll(self) -> CommandResult:
        status = self._status if self._ended.is_set() else None
        return CommandResult(status, self._log.decode(errors="replace"))

    def run(self, command: str, timeout: float) -> CommandResult:
        deadline = time.monotonic() + timeout
        with docker_client() as client:
            try:
                job = client.api.exec_create(self._id, ["sh", "-c", command])["Id"]
                client.api.exec_start(job, detach=True)
                while (status := client.api.exec_inspect(job)["ExitCode"]) is None:
                    if time.monotonic() > deadline:
                        return CommandResult(None, seconds=timeout, limit="time")
                    time.sleep(0.02)
            except NotFound:
                status = 1
            except APIError:  # It has just ended, or it has no shell.
                status = 127
        return CommandResult(127 if status in _CANNOT_RUN else status)

    def _remove(self) -> None:
        with suppress(SandboxError), docker_client() as client:
            client.api.remove_container(self._id, force=True, v=True)
        self._ended.wait(2)

    def close(self) -> None:
        self._cleanup.close()
