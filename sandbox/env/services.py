"""The services on one sandbox's loopback."""

import time
from collections.abc import Sequence

from proofmill.sandbox.env.app_requirements import ServiceSpec, SetupFailure, clean_log
from proofmill.sandbox.exec.client import inside_source
from proofmill.sandbox.exec.protocol import (
    Backend,
    CommandResult,
    Sandbox,
    Sidecar,
    UnsupportedConfig,
)

_ONE_TRY_SECONDS = 10
_PAUSE_SECONDS = 0.03
_NOT_FOUND = 127


class Services:
    def __init__(self, backend: Backend, sandbox: Sandbox, services: Sequence[ServiceSpec]) -> None:
        self._backend = backend
        self._sandbox = sandbox
        self._services = services
        self._jobs: dict[str, int] = {}
        self._companions: dict[str, Sidecar] = {}

    def _folder(self, service: ServiceSpec) -> str:
        return f"{self._sandbox.layout.own}/services/{self._services.index(service)}"

    def _variables(self, service: ServiceSpec) -> dict[str, str]:
        return {**service.env, "SERVICE_DATA": self._folder(service)}

    def _run(self, service: ServiceSpec, command: str, seconds: float) -> CommandResult:
        argv, variables = ["sh", "-c", command], self._variables(service)
        return self._sandbox.run(argv, timeout=seconds, variables=variables, merge_output=True)

    def _do(self, service: ServiceSpec, command: str) -> None:
        self._run(service, command, 300)

    def prepare(self) -> SetupFailure | None:
        """Make the files that each start gets a copy of. Copying is what makes a start quick."""
        for service in self._services:
            self._do(service, 'mkdir -p "$SERVICE_DATA" && chmod 700 "$SERVICE_DATA"')
            if service.prepare:
                done = self._run(service, service.prepare, service.timeout)
                if not done.ok:
                    ending = f"could not be prepared: its `prepare` {done.ending}"
                    return _fault(service, ending, service.prepare, done.stdout)
            self._do(service, 'mv "$SERVICE_DATA" "$SERVICE_DATA.seed"')
        return None

    def start(self) -> SetupFailure | None:
        """Start each in turn, empty. Those in the sandbox must have been ended by its reset."""
        for companion in self._companions.values():
            companion.close()
        self._jobs, self._companions = {}, {}
        for service in self._services:
            self._launch(service)
            if fault := self._wait_for(service):
                return fault
        return None

    def _launch(self, service: ServiceSpec) -> None:
        sandbox = self._sandbox
        if service.image:
            self._companions[service.name] = self._backend.start_image(
                sandbox, service.image, service.args, service.env
            )
            return
        self._do(service, 'cp -a "$SERVICE_DATA.seed" "$SERVICE_DATA"')
        keeper = inside_source("proofmill.sandbox.exec.inside", "service_supervisor")
        argv = [sandbox.layout.python, "-I", "-S", "-c", keeper, service.start or ""]
        self._jobs[service.name] = sandbox.start(argv, self._variables(service), merge_output=True)

    def _state(self, name: str) -> CommandResult:
        if name in self._companions:
            return self._companions[name].poll()
        return self._sandbox.poll(self._jobs[name])

    def _ask(self, service: ServiceSpec, seconds: float) -> CommandResult:
        """An image's `ready` runs in its container, unless only the sandbox has that program."""
        if service.ready is None:
            return CommandResult(0)
        if companion := self._companions.get(service.name):
            answer = companion.run(service.ready, seconds)
            if answer.exit_code != _NOT_FOUND:
                return answer
        return self._run(service, service.ready, seconds)

    def _wait_for(self, service: ServiceSpec) -> SetupFailure | None:
        deadline, command = time.monotonic() + service.timeout, service.start or service.image or ""
        while True:
            answer = self._ask(service, max(1, min(_ONE_TRY_SECONDS, deadline - time.monotonic())))
            state = self._state(service.name)
            if state.exit_code is not None:
                return _fault(service, f"{state.ending} as it started", command, state.stdout)
            if answer.ok:
                return None
            if time.monotonic() > deadline:
                asked = f"Its `ready` ({service.ready}) {answer.ending}. {answer.stdout[-500:]}"
                ending = f"did not get ready within {service.timeout:g} s"
                return _fault(service, ending, command, f"{state.stdout.rstrip()}\n{asked}")
            time.sleep(_PAUSE_SECONDS)

    def refuse_strangers(self) -> None:
        """On this machine's own loopback, `ready` could be answered by the user's real database."""
        for service in self._services:
            if service.ready and self._run(service, service.ready, _ONE_TRY_SECONDS).ok:
                raise UnsupportedConfig(
                    f"An agent with network shares this machine's loopback under bubblewrap, and "
                    f"something there already answers for the service {service.name}. Stop it, "
                    "give the service another port, or use --sandbox docker."
                )

    def logs(self) -> dict[str, str]:
        """What each has printed since it started, and how it ended if it did."""
        logs = {}
        for name in (*self._jobs, *self._companions):
            state = self._state(name)
            end = "" if state.exit_code is None else f"\nThe service {state.ending}."
            logs[name] = clean_log(state.stdout + end)
        return logs


def _fault(service: ServiceSpec, ending: str, command: str, log: str) -> SetupFailure:
    return SetupFailure("services", f"The service {service.name}", ending, command, clean_log(log))
