"""Serve the Messages API on loopback, and answer each request from a file in DIR."""

import argparse
import signal
import time
from contextlib import suppress
from pathlib import Path

from proofmill.harness.models.loopback import LoopbackServer
from proofmill.harness.models.relay.mailbox import Mailbox, write_atomically


def main() -> None:
    parser = argparse.ArgumentParser(
        prog="python -m proofmill.harness.models.relay", description=__doc__
    )
    parser.add_argument("folder", metavar="DIR", type=Path)
    folder: Path = parser.parse_args().folder.resolve()
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        parser.error(f"cannot use {folder} as a folder: {error.strerror}")
    settings = folder / "server.env"
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with suppress(KeyboardInterrupt), LoopbackServer(Mailbox(folder).respond) as server:
        try:
            write_atomically(
                settings,
                f"export ANTHROPIC_BASE_URL={server.url}\nexport ANTHROPIC_API_KEY={server.key}\n",
            )
            print(f"Relaying at {server.url}. Settings: {settings}", flush=True)
            while True:
                time.sleep(1)
        finally:
            settings.unlink(missing_ok=True)  # It must never point at a port that is not ours.


if __name__ == "__main__":
    main()
