"""`proofmill-tool NAME [FILE]`: calls a tool on the host's side, through numbered files.

The arguments are a JSON object, in FILE or on standard input.
"""

import itertools
import json
import os
import sys
import tempfile
import time
from pathlib import Path

LIMIT = 4 * 2**20


def post(folder: Path, request: bytes) -> int:
    """A link appears whole, and fails if a call from another process took the number."""
    with tempfile.NamedTemporaryFile(dir=folder) as draft:
        draft.write(request)
        draft.flush()
        for number in itertools.count(1):
            try:
                os.link(draft.name, folder / f"{number}.request")
                break
            except FileExistsError:
                continue
    return number


def main(folder: Path, words: "list[str]") -> int:
    if len(words) not in (1, 2) or words[0].startswith("-"):
        print("Usage: proofmill-tool NAME [FILE], with JSON in FILE or on standard input.")
        return 2
    try:
        if words[1:] in ([], ["-"]):
            arguments = b"" if sys.stdin.isatty() else sys.stdin.buffer.read()
        elif words[1].lstrip().startswith("{"):
            arguments = os.fsencode(words[1])
        else:
            arguments = Path(words[1]).read_bytes()
    except OSError as error:
        print(f"Cannot read {words[1]}: {error.strerror}")
        return 2
    if len(arguments) > LIMIT:
        print(f"The arguments may be {LIMIT:,} bytes long at most.")
        return 2
    number = post(folder, os.fsencode(words[0]) + b"\n" + arguments)
    while True:
        try:
            reply = json.loads((folder / f"{number}.reply").read_bytes())
        except (FileNotFoundError, ValueError):  # Not yet there, or not yet whole.
            time.sleep(0.02)
            continue
        print(reply["text"])
        return int(reply["is_error"])


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1]), sys.argv[2:]))
