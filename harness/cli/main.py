"""The entry point. It hands a repeated check to its standby process, and else runs the command."""

import sys
from contextlib import suppress
from pathlib import Path

from proofmill.harness import standby
from proofmill.tasks.errors import InputError


def main() -> None:
    args = sys.argv[1:]
    address = _standby_address(args)
    if address:
        _exit_if_served(address)

    from proofmill.harness.cli import app

    try:
        app.main()
    finally:
        # Otherwise no sandbox was opened, and the import would only cost time.
        if address and "proofmill.sandbox.backends.registry" in sys.modules:
            from proofmill.harness.cli.standby_process import start_if_repeated

            start_if_repeated(address, args)


def _standby_address(args: list[str]) -> Path | None:
    with suppress(OSError, InputError):  # The command itself will say what is wrong.
        if standby.can_stand_by(args):
            return standby.address_of(args)
    return None


def _exit_if_served(address: Path) -> None:
    try:
        code = standby.hand_over(address)
    except standby.StandbyEnded:
        from proofmill.harness.record.result import ExitCode

        print("proofmill: the standby process was killed. Run the command again.", file=sys.stderr)
        sys.exit(ExitCode.ERROR)
    if code is not None:
        sys.exit(code)
