"""Starts the `services`, such as a database, which listen on one sandbox's loopback."""

import logging
import time
from collections.abc import Sequence

from proofmill.sandbox.env.app_requirements import ServiceSpec, SetupFailure
from proofmill.sandbox.exec.client import INSIDE_PACKAGE, inside_source
from proofmill.sandbox.exec.protocol import (
    Backend,
    CommandResult,
    Sandbox,
    Sidecar,
    UnsupportedConfig,
)
from proofmill.sandbox.package_registries import clean_log

logger = logging.getLogger(__name__)

_READY_CHECK_SECONDS = 10
_PAUSE_SECONDS = 0.03
_FILE_OPERATION_SECONDS = 300


class Services:
    """The services of one sandbox. Each is a job in it, or a sidecar container beside it."""

    def __init__(self, backend: Backend, sandbox: Sandbox, services: Sequence[ServiceSpec]) -> None:
        self._backend = backend
        self._sandbox = sandbox
        self._services = services
        self._jobs: dict[str, int] = {}
        self._sidecars: dict[str, Sidecar] = {}

    def prepare(self) -> SetupFailure | None:
        """Run each service's `prepare` once. Every start then gets a copy of the data it made."""
        for service in self._services:
            self._run(service, 'mkdir -p "$SERVICE_DATA" && chmod 700 "$SERVICE_DATA"')
            if service.prepare:
                result = self._run(service, service.prepare, service.timeout)
                if not result.ok:
                    return SetupFailure(
                        "services",
                        ending=f"could not be prepared: its `prepare` {result.ending}",
                        command=service.prepare,
                        log=clean_log(result.stdout),
                        exit_code=result.own_exit_code,
                        service=service.name,
                    )
            self._run(service, 'mv "$SERVICE_DATA" "$SERVICE_DATA.seed"')
        return None

    def start(self) -> SetupFailure | None:
        """Start each service in turn, with fresh data, and wait until it is ready.

        Before a second start the sandbox must have been reset, which ends the jobs in it.
        """
        for sidecar in self._sidecars.values():
            sidecar.close()
        self._jobs = {}
        self._sidecars = {}
        for service in self._services:
            logger.debug("Starting the service %s", service.name)
            self._launch(service)
            failure = self._wait_until_ready(service)
            if failure:
                return failure
        return None

    def require_ports_unused(self) -> None:
        """Raise UnsupportedConfig if a service's `ready` succeeds before it has been started.

        On this machine's own loopback, the user's real database could be answering.
        """
        for service in self._services:
            if service.ready and self._run(service, service.ready, _READY_CHECK_SECONDS).ok:
                raise UnsupportedConfig(
                    "An agent with network shares this machine's loopback under bubblewrap, and "
                    f"something there already answers for the service {service.name}. Stop it, "
                    "give the service another port, or use --sandbox docker."
                )

    def logs(self) -> dict[str, str]:
        """Return what each service has printed since it started, and how it ended if it did."""
        logs = {}
        for name in (*self._jobs, *self._sidecars):
            state = self._poll(name)
            log = state.stdout
            if state.exit_code is not None:
                log += f"\nThe service {state.ending}."
            logs[name] = clean_log(log)
        return logs

    def _variables(self, service: ServiceSpec) -> dict[str, str]:
        data_folder = f"{self._sandbox.layout.own}/services/{self._services.index(service)}"
        return {**service.env, "SERVICE_DATA": data_folder}

    def _run(
        self, service: ServiceSpec, command: str, seconds: float = _FILE_OPERATION_SECONDS
    ) -> CommandResult:
        return self._sandbox.run(
            ["sh", "-c", command],
            timeout=seconds,
            variables=self._variables(service),
            merge_output=True,
        )

    def _launch(self, service: ServiceSpec) -> None:
        sandbox = self._sandbox
        if service.image:
            self._sidecars[service.name] = self._backend.start_sidecar(
                sandbox, service.image, service.args, service.env
            )
            return
        self._run(service, 'cp -a "$SERVICE_DATA.seed" "$SERVICE_DATA"')
        supervisor = inside_source(INSIDE_PACKAGE, "service_subreaper")
        argv = [sandbox.layout.python, "-I", "-S", "-c", supervisor, service.start or ""]
        self._jobs[service.name] = sandbox.start(argv, self._variables(service), merge_output=True)

    def _poll(self, name: str) -> CommandResult:
        if name in self._sidecars:
            return self._sidecars[name].poll()
        return self._sandbox.poll(self._jobs[name])

    def _check_ready(self, service: ServiceSpec, seconds: float) -> CommandResult:
        """Run `ready`: for an image in its container, unless only the sandbox has the program."""
        if service.ready is None:
            return CommandResult(exit_code=0)
        if service.name in self._sidecars:
            result = self._sidecars[service.name].run(service.ready, seconds)
            if not result.program_missing:
                return result
        return self._run(service, service.ready, seconds)

    def _wait_until_ready(self, service: ServiceSpec) -> SetupFailure | None:
        deadline = time.monotonic() + service.timeout
        while True:
            seconds_left = max(1, deadline - time.monotonic())
            ready = self._check_ready(service, min(_READY_CHECK_SECONDS, seconds_left))
            state = self._poll(service.name)
            if state.exit_code is not None:
                ending = f"{state.ending} as it started"
                return _start_failure(service, ending, state.stdout, state.own_exit_code)
            if ready.ok:
                return None
            if time.monotonic() > deadline:
                ending = f"did not get ready within {service.timeout:g} s"
                last_check = f"Its `ready` ({service.ready}) {ready.ending}. {ready.stdout[-500:]}"
                log = f"{state.stdout.rstrip()}\n{last_check}"
                return _start_failure(service, ending, log, exit_code=None)
            time.sleep(_PAUSE_SECONDS)


def _start_failure(
    service: ServiceSpec, ending: str, log: str, exit_code: int | None
) -> SetupFailure:
    command = service.start or service.image or ""
    return SetupFailure("services", ending, command, clean_log(log), exit_code, service.name)
