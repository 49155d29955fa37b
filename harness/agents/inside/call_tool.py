"""`proofmill-tool NAME [FILE]`: call a tool on the host, through numbered files.

The arguments are a JSON object, in FILE or on standard input.
"""

import json
import os
import sys
import tempfile
import time
from pathlib import Path

MAX_ARGUMENT_BYTES = 4 * 2**20
_POLL_SECONDS = 0.02


def read_arguments(source: str) -> bytes:
    """Return the JSON from standard input (`-`), from `source` itself, or from that file."""
    if source == "-":
        if sys.stdin.isatty():
            return b""
        return sys.stdin.buffer.read()
    if source.lstrip().startswith("{"):
        return os.fsencode(source)
    return Path(source).read_bytes()


def post_request(folder: Path, request: bytes) -> int:
    """Publish the request under the first free number, and return that number.

    A hard link appears whole, and fails if another process has taken the number.
    """
    with tempfile.NamedTemporaryFile(dir=folder) as draft:
        draft.write(request)
        draft.flush()
        number = 1
        while True:
            try:
                os.link(draft.name, folder / f"{number}.request")
            except FileExistsError:
                number += 1
            else:
                return number


def print_reply(path: Path) -> int:
    """Wait for the host's reply, print it, and return the exit status."""
    while True:
        try:
            reply = json.loads(path.read_bytes())
        except (FileNotFoundError, ValueError):  # Not written yet, or only in part.
            time.sleep(_POLL_SECONDS)
        else:
            print(reply["text"])
            return int(reply["is_error"])


def main(folder: Path, argv: "list[str]") -> int:
    if len(argv) not in (1, 2) or argv[0].startswith("-"):
        print("Usage: proofmill-tool NAME [FILE], with JSON in FILE or on standard input.")
        return 2
    source = argv[1] if len(argv) == 2 else "-"
    try:
        arguments = read_arguments(source)
    except OSError as error:
        print(f"Cannot read {source}: {error.strerror}")
        return 2
    if len(arguments) > MAX_ARGUMENT_BYTES:
        print(f"The arguments may be {MAX_ARGUMENT_BYTES:,} bytes long at most.")
        return 2
    number = post_request(folder, os.fsencode(argv[0]) + b"\n" + arguments)
    return print_reply(folder / f"{number}.reply")


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1]), sys.argv[2:]))
