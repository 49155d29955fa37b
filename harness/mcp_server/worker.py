"""The worker process, which does one job for the server."""

import os
import signal
import sys
import threading
from contextlib import suppress
from pathlib import Path

from pydantic import BaseModel

from proofmill.harness.api_events import ProgressEvent, ProgressRelay, silence_log
from proofmill.harness.config import Options
from proofmill.harness.errors import (
    INFRASTRUCTURE_ERRORS,
    INPUT_ERRORS,
    describe_bug,
    describe_error,
)
from proofmill.harness.escape_and_fit_text import clip_printable
from proofmill.harness.interrupts import interrupt_on, signal_main_thread
from proofmill.harness.mcp_server.answers import StartedRun
from proofmill.harness.mcp_server.check_and_lock import check_work, lock_agents_plan
from proofmill.harness.mcp_server.messages import (
    CheckJob,
    LockJob,
    RunJob,
    WorkerInput,
    WorkerOutput,
)
from proofmill.harness.run import runner
from proofmill.harness.run.finish_hook import FinishHook
from proofmill.harness.run.request_and_manifest import RunSpec
from proofmill.harness.spec_source import SpecSource
from proofmill.sandbox.git.read_repository import open_repository
from proofmill.tasks.errors import InputError, quote

_MAX_ERROR = 8000


class _Connection:
    """The pipes to the server. Until there is an answer, the end of the input acts as Ctrl-C."""

    def __init__(self) -> None:
        self.request = WorkerInput.model_validate_json(sys.stdin.buffer.readline())
        self._has_answered = False
        # Child processes, and any stray print, must stay off these two.
        self._input = os.dup(0)
        self._output = os.fdopen(os.dup(1), "wb")
        _discard(0, 1)
        interrupt_on([signal.SIGTERM])
        threading.Thread(target=self._interrupt_at_end_of_input, daemon=True).start()

    def _interrupt_at_end_of_input(self) -> None:
        os.read(self._input, 1)
        if not self._has_answered:
            signal_main_thread(signal.SIGTERM)

    def progress(self, event: ProgressEvent) -> None:
        if not self._has_answered:
            self._send(WorkerOutput(progress=clip_printable(event.text, 300)))

    def answer(self, answer: BaseModel) -> None:
        self._end(WorkerOutput(answer=answer.model_dump(mode="json")))

    def fail(self, message: str) -> None:
        self._end(WorkerOutput(error=clip_printable(message, _MAX_ERROR)))

    def _end(self, reply: WorkerOutput) -> None:
        if not self._has_answered:
            self._has_answered = True
            self._send(reply)

    def _send(self, reply: WorkerOutput) -> None:
        with suppress(BrokenPipeError):
            self._output.write(f"{reply.model_dump_json()}\n".encode())
            self._output.flush()


def _discard(*descriptors: int) -> None:
    with Path(os.devnull).open("r+b") as nothing:
        for descriptor in descriptors:
            os.dup2(nothing.fileno(), descriptor)


def _run(connection: _Connection, repo: Path, job: RunJob) -> None:
    """Do what `proofmill run` does when nobody is asked, and answer as soon as it has started."""

    def on_event(event: ProgressEvent) -> None:
        if event.kind == "started" and event.run:
            connection.answer(StartedRun(run=event.run, pid=os.getpid()))
            _discard(2)  # A client may wait until nobody holds the server's log open.
        connection.progress(event)

    relay = ProgressRelay(on_event)
    spec_file = _spec_file(repo, job.spec)
    spec = SpecSource(spec_file, job.prompt).load(repo, relay.say)
    run_spec = RunSpec(spec, from_working_tree=job.from_working_tree, spec_file=spec_file)
    on_finish = FinishHook()
    result = runner.run(Options(repo), run_spec, relay, on_finish)
    on_finish.call(result.model_dump(mode="json"), relay.say)


def _spec_file(repo: Path, name: str | None) -> Path | None:
    """Return the spec's path. Its text goes to a model, so it must lie in the repository."""
    if name is None:
        return None
    with open_repository(repo) as repository:
        path = Path(os.path.realpath(repo / name.replace("\0", "")))
        if not path.is_relative_to(repository.top):
            raise InputError(f"{quote(name)} is outside the repository. Pass its text as `prompt`.")
    return path


def main() -> None:
    """Read a request, do its job, and answer."""
    silence_log()
    connection = _Connection()
    request = connection.request
    relay = ProgressRelay(connection.progress)
    try:
        match request.job:
            case CheckJob():
                connection.answer(check_work(request.repo, request.serving_since, relay))
            case LockJob(plan=plan):
                connection.answer(
                    lock_agents_plan(request.repo, request.serving_since, plan, relay)
                )
            case RunJob():
                _run(connection, request.repo, request.job)
    except (*INPUT_ERRORS, *INFRASTRUCTURE_ERRORS) as error:
        connection.fail(describe_error(error))
    except KeyboardInterrupt:
        connection.fail("The call was interrupted.")
    except Exception as error:
        connection.fail(f"{describe_bug(error)}.")
        raise


if __name__ == "__main__":
    main()
