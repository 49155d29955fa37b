"""The marks by which a spec says that something is not decided yet."""

import re

from proofmill.tasks.specs.outline import Part, is_struck, topic

_QUOTED = re.compile(
    r'```.*?```|`[^`]*`|"[^"\n]{0,60}"|\u201c[^\u201d\n]{0,60}\u201d|\'TB[DCA]\'', re.S
)
_BRACKETED = re.compile(
    r"\[ ?(?:(?i:needs?[ _-]clarification|clarify|open question|tb[dc])|TODO)\b[ :-]*"
    r"(?P<question>(?:[^\[\]]|\[[^\[\]]{0,200}\]){0,1000}+)\](?! markers?\b)"
)
_BARE = re.compile(
    r"(?<![\w/.=\[-])(?:TB[DC]|tbd|NEEDS CLARIFICATION)(?![\w/-]| placeholder| marker)|\?\?\?"
    r"|(?i:\bto be (?:decided|determined)|[(:] ?to be (?:confirmed|defined))(?= ?(?:[.;)]|$))"
)
_LIST = re.compile(r"(open|unresolved|outstanding|unanswered) questions|unknowns")
_ANSWERED = re.compile(r"\b(A|Answer|Resolved|Decided|Decision):|^(None|N/A|No open)\b", re.I)


def questions_in(text: str) -> list[str]:
    """A mark's own question or, if it has none, the text around it."""
    if "created by archiving change" in text:  # OpenSpec's stand-in for a spec's purpose.
        return []
    # A quoted mark is a value, as in: show "TBD" for a missing date.
    plain = _QUOTED.sub(lambda quoted: "_" * len(quoted[0]), text)
    found = [
        text[slice(*mark.span("question"))].strip() or text for mark in _BRACKETED.finditer(plain)
    ]
    if _BARE.search(_BRACKETED.sub("", plain)):
        found.append(text)
    return list(dict.fromkeys(" ".join(question.split()) for question in found))


def listed_question(part: Part, heading: str) -> list[str] | None:
    """None unless the part is an entry under "Open questions". Empty if it has its answer."""
    is_listed = _LIST.fullmatch(topic(heading)) or _LIST.fullmatch(topic(part.lead))
    if not is_listed or not (part.kind == "item" or part.text.endswith("?")):
        return None
    is_settled = part.is_ticked or is_struck(part.text) or _ANSWERED.search(part.whole)
    return [] if is_settled or not part.whole else questions_in(part.whole) or [part.whole]
