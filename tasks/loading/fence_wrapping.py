"""Put text into a Markdown code fence, and take it out of one."""

import re

_FENCED = re.compile(r"(?P<above>\s*+)```\w*+ *(?P<content>\n.*\n)```\s*+", re.DOTALL)


def fenced(text: str, language: str = "") -> str:
    """Return the text in a fence that nothing in the text can close."""
    longest_run = max((len(run) for run in re.findall("`+", text)), default=0)
    fence = "`" * max(3, longest_run + 1)
    return "\n".join([fence + language, text.strip("\n"), fence])


def unfenced(text: str) -> str:
    """Remove a fence that was pasted along with a file's content. Line numbers do not change."""
    match = _FENCED.fullmatch(text)
    if match is None:
        return text
    return match["above"] + match["content"]
