"""Find the marks by which a spec says that something is not decided yet."""

import re

from proofmill.tasks.spec.markdown_outline import OutlineNode, is_struck_out, normalize_title

_QUOTED = re.compile(
    r'```.*?```|`[^`]*`|"[^"\n]{0,60}"|\u201c[^\u201d\n]{0,60}\u201d|\'TB[DCA]\'', re.DOTALL
)
_BRACKETED_MARK = re.compile(
    r"\[ ?(?:(?i:needs?[ _-]clarification|clarify|open question|tb[dc])|TODO)\b[ :-]*"
    r"(?P<question>(?:[^\[\]]|\[[^\[\]]{0,200}\]){0,1000}+)\](?! markers?\b)"
)
_BARE_MARK = re.compile(
    r"(?<![\w/.=\[-])(?:TB[DC]|tbd|NEEDS CLARIFICATION)(?![\w/-]| placeholder| marker)|\?\?\?"
    r"|(?i:\bto be (?:decided|determined)|[(:] ?to be (?:confirmed|defined))(?= ?(?:[.;)]|$))"
)
_QUESTIONS_TITLE = re.compile(r"(open|unresolved|outstanding|unanswered) questions|unknowns")
_ANSWERED = re.compile(
    r"\b(A|Answer|Resolved|Decided|Decision):|^(None|N/A|No open)\b", re.IGNORECASE
)


def find_questions(text: str) -> list[str]:
    """Return the question of each mark in the text. A mark with none stands for the whole text."""
    if "created by archiving change" in text:  # OpenSpec's placeholder for a spec's purpose.
        return []
    # A quoted mark is a value, as in: show "TBD" for a missing date.
    masked = _QUOTED.sub(lambda quoted: "_" * len(quoted[0]), text)
    questions = []
    for mark in _BRACKETED_MARK.finditer(masked):
        start, end = mark.span("question")
        questions.append(text[start:end].strip() or text)
    if _BARE_MARK.search(_BRACKETED_MARK.sub("", masked)):
        questions.append(text)
    return list(dict.fromkeys(" ".join(question.split()) for question in questions))


def is_listed_question(node: OutlineNode, heading: str) -> bool:
    """Return whether the node is an entry under a title such as "Open questions"."""
    if node.kind != "item" and not node.text.endswith("?"):
        return False
    titles = (heading, node.intro)
    return any(_QUESTIONS_TITLE.fullmatch(normalize_title(title)) for title in titles)


def listed_questions(node: OutlineNode) -> list[str]:
    """Return the questions of an entry under "Open questions", or none if it has its answer."""
    text = node.full_text
    if not text or node.is_ticked or is_struck_out(node.text) or _ANSWERED.search(text):
        return []
    return find_questions(text) or [text]
