"""What may go into a request, in either protocol."""

import json

from proofmill.harness.models.protocol import Json, ToolResult

NOT_RUN = "This call was not run: its input was cut short, or was not a JSON object."


def encodable(text: str) -> str:
    """File names and output that are not UTF-8 arrive as lone surrogates, which cannot be sent."""
    return text.encode(errors="backslashreplace").decode()


def result_text(result: ToolResult) -> str:
    return encodable(result.text) if result.text.strip() else "(no output)"


def parse_input(written: str) -> Json | None:
    try:
        value = json.loads(written)
        # Python also reads NaN and half a surrogate pair, neither of which can be sent back.
        json.dumps(value, allow_nan=False, ensure_ascii=False).encode()
    except (ValueError, RecursionError):
        return None
    return value if isinstance(value, dict) else None
