import json
import runpy
import struct
from base64 import b64decode
from pathlib import Path

import pytest
from pydantic import BaseModel

from proofmill.harness.models.protocol import ToolCall, UserTurn
from proofmill.harness.models.tools import ImageResult, Tool, run_call
from support.fake_anthropic import FakeAnthropic


def png(width=640, height=480):
    return b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR" + struct.pack(">II", width, height) + b"pixels"


class Nothing(BaseModel):
    pass


def look(picture, call=ToolCall("1", "look", {})):  # noqa: B008
    tool = Tool("look", "", Nothing, lambda _: ImageResult("The page.", picture))
    return run_call(call, {"look": tool})


def test_a_picture_reaches_the_model_and_the_relays_reader(connect, tmp_path):
    (tmp_path / "001.reply.json").write_text('[{"type": "tool_use", "name": "look", "input": {}}]')
    (tmp_path / "002.reply.json").write_text('[{"type": "text", "text": "Seen."}]')
    script = runpy.run_path(str(Path(__file__).parents[3] / "scripts/relay.py"))
    with FakeAnthropic(script["FileRelay"](tmp_path).respond) as server:
        model, turns = connect(server), [UserTurn("Look.")]
        turns.append(model.complete("", turns, []))
        turns.append(UserTurn(results=(look(png(), turns[-1].calls[0]),)))
        assert model.complete("", turns, []).text == "Seen."
    text, image = server.requests[1]["messages"][2]["content"][0]["content"]
    assert (text["text"], b64decode(image["source"]["data"])) == ("The page.", png())
    [saved] = tmp_path.glob("*.png")
    assert saved.read_bytes() == png()
    assert saved.name in (tmp_path / "002.request.md").read_text()
    assert saved.name in json.dumps(json.loads((tmp_path / "002.request.json").read_text()))


@pytest.mark.parametrize(
    ("picture", "why"),
    [(b"GIF89a", "not a PNG"), (png(height=9000), "8000 pixels"), (png() * 200_000, "larger")],
    ids=["format", "side", "size"],
)
def test_a_picture_that_a_service_would_refuse_is_left_out(picture, why):
    result = look(picture)
    assert result.png is None
    assert result.text.startswith("The page.")
    assert why in result.text
