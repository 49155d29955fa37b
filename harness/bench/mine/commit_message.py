"""Makes a spec of a commit message, less whatever holds the patch or leads to it."""

import re
from collections.abc import Collection

from proofmill.harness.bench.mine.skips import Skip

_SHORTEST_QUOTE = 16
_TRAILER = re.compile(
    r"(?im)^(([\w-]+-(by|id|on|to|with)|cc|bug|link|refs?|see[- ]also|pr-url):.*"
    r"|\(cherry picked from .*|-{5,})$"
)
_DIFF = re.compile(r"(?m)^[ \t]*(diff --git |--- a/|@@ -\d).*(\n([ \t+@\\-]|index |diff ).*)*")
_REFERENCE = (
    r"(?:(?:issue|pr|pull request|bug)[ _-]?#?\d+|[\w./-]*#\d+|gh-\d+"
    r"|https?://\S+/(?:pulls?|issues?|commits?|compare|merge_requests)/[^\s)]*[^\s).,]"
    r"|(?:commit )?(?<![\w'\"`#-])(?=[a-f]*\d)(?=\d*[a-f])[0-9a-f]{7,40}(?![\w-]))"
)
_VERB = r"(?:(?:fix(?:e[sd])?|close[sd]?|resolve[sd]?|refs?|see):? +)"
_REFERENCES = rf"(?:{_VERB}?{_REFERENCE}(?:(?:,| and)? +{_VERB}?{_REFERENCE})*)"
# Only where it stands apart: in "Fix #3 for lists" the verb belongs to the sentence.
_ASIDE = re.compile(rf"(?im) *[(\[]{_REFERENCES}[)\]]|^{_REFERENCES}: *|,? *\b{_REFERENCES}\.?$")
_ANY_REFERENCE = re.compile(rf"(?i)(?<!\w){_REFERENCE}")
_BOOKKEEPING = re.compile(r"(?i)(revert|fixup!|squash!|amend!|wip\b|merge (branch|pull|remote))")
_FILLER = re.compile(
    r"(fix|bug|bugfix|hotfix|add|update|change|improve|tweak|clean|cleanup|refactor|test|issue"
    r"|address|review|comment|feedback|release|prepare|version|bump|typo|thing|stuff|code|work"
    r"|feat|chore|error|problem|fail|unit|pass|make|changelog|author|readme|doc|lint)"
    r"(e?[sd]|ing|ments?)?"
    r"|an?|the|and|or|of|for|to|in|on|with|from|up|it|this|that|some|more|minor|small|few"
    r"|misc|various|again|another|ci|pr|v?\d+"
)
# In scripts without spaces, two characters count as a word.
_WORD = re.compile(r"[\u3040-\u30ff\u3400-\u9fff]{1,2}|[^\W\u3040-\u30ff\u3400-\u9fff]+")


def spec_from(message: str, solution_lines: Collection[str] = ()) -> str:
    """`solution_lines` are those that the commit adds to the source."""
    if _BOOKKEEPING.match(message.strip()):
        raise Skip("message", "it speaks of other commits or of unfinished work")
    text = _TRAILER.sub("", _DIFF.sub("", message.replace("\r\n", "\n")))
    text = _ANY_REFERENCE.sub("[...]", _ASIDE.sub("", text))
    quotes = {code for line in solution_lines if _is_telling(code := line.strip())}
    lines = [_without(quotes, line.rstrip()) for line in text.split("\n")]
    text = re.sub(r"(?m)^```\w*\n+```$", "", "\n".join(lines))
    text = re.sub(r"\n{3,}", "\n\n", text).strip()
    words = _WORD.findall(text.lower())
    if len(words) < 3 or sum(not _FILLER.fullmatch(word) for word in words) < 2:
        raise Skip("message", "it does not say what should change")
    return f"{text}\n"


def _is_telling(line: str) -> bool:
    """Code, that is. A signature is interface, and a comment may well repeat the message."""
    is_code = re.search(r"\w[(\[]| [-+*/|&!=<>]?= |^(return|raise|if|elif|for|while) ", line)
    is_interface = line.startswith(("def ", "async def ", "class ", "#", '"', "'", ">>>"))
    return len(line) >= _SHORTEST_QUOTE and bool(is_code) and not is_interface


def _without(quotes: set[str], line: str) -> str:
    if line.strip(" \t+>`") in quotes:
        return ""
    return re.sub(r"`+([^`]+)`+", lambda m: "[...]" if m[1].strip() in quotes else m[0], line)
