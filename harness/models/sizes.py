"""How much a model can read at once, and how much of that a request takes."""

import json
from collections.abc import Sequence

from proofmill.harness.models.pictures import PICTURE_TOKENS
from proofmill.harness.models.protocol import Reply, ToolSpec, UserTurn

CHARACTERS_PER_TOKEN = 3  # On the safe side for code, which is denser than prose.
UNKNOWN_WINDOW = 32_768


def known_window(model: str) -> int:
    """The least that models of this name have, until the service or the settings say more."""
    if model.startswith("claude-"):
        return 200_000
    return 128_000 if model.removeprefix("openai:").startswith("gpt-") else UNKNOWN_WINDOW


def stated_window(*values: object) -> int | None:
    """The first of a service's figures that can be a window."""
    return next((value for value in values if type(value) is int and value > 0), None)


def tokens_in(characters: int) -> int:
    return -(-characters // CHARACTERS_PER_TOKEN)


def turn_tokens(turn: UserTurn | Reply) -> int:
    if isinstance(turn, Reply):
        return tokens_in(len(json.dumps(turn.raw, ensure_ascii=False)))
    pictures = sum(result.png is not None for result in turn.results)
    characters = len(turn.text) + sum(len(result.text) for result in turn.results)
    return tokens_in(characters) + pictures * PICTURE_TOKENS


def request_tokens(
    system: str, turns: Sequence[UserTurn | Reply], tools: Sequence[ToolSpec]
) -> int:
    described = sum(len(tool.description) + len(json.dumps(tool.schema)) for tool in tools)
    return tokens_in(len(system) + described) + sum(map(turn_tokens, turns))
