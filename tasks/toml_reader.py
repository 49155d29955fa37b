"""TOML to a document."""

import re
import tomllib

from proofmill.tasks.document import TOO_DEEP, Node, from_data, refusal
from proofmill.tasks.problem import Place
from proofmill.tasks.text import no_break_space_hint, unfenced

_PART = r"""[\w-]++|"[^"]*+"|'[^']*+'"""
_KEY = rf"(?:{_PART})(?:\s*+\.\s*+(?:{_PART}))*+"
_HEADER = re.compile(rf"\s*+\[\[?\s*+({_KEY})\s*+\]\]?\s*+(?:#|$)")
_ENTRY = re.compile(rf"\s*+({_KEY})\s*+=")


def read_toml(text: str, source: str) -> Node:
    text = unfenced(text)
    try:
        # `python = 3.10` must not become 3.1 where text is meant.
        data = tomllib.loads(text, parse_float=lambda written: Node(float(written), written))
    except RecursionError:
        raise refusal(source, None, TOO_DEEP) from None
    except ValueError as error:
        at = re.search(r"at line (\d+)", str(error))
        line = int(at[1]) if at else text.rstrip().count("\n") + 1
        fix = "Write each key once, as key = value, with quotes around text."
        fix = no_break_space_hint(text, line) or fix
        raise refusal(source, line, f"not valid TOML: {error}. {fix}") from None
    return from_data(data, source, _lines(text))


def _lines(text: str) -> dict[Place, int]:
    """Where each key first appears. `tomllib` keeps no positions; these serve messages only."""
    lines: dict[Place, int] = {}
    table: Place = ()
    for number, line in enumerate(text.split("\n"), start=1):
        if header := _HEADER.match(line):
            place = table = _parts(header[1])
        elif entry := _ENTRY.match(line):
            place = (*table, *_parts(entry[1]))
        else:
            continue
        for length in range(1, len(place) + 1):
            lines.setdefault(place[:length], number)
    return lines


def _parts(key: str) -> Place:
    return tuple(part.strip("\"'") for part in re.findall(_PART, key)[:10])
