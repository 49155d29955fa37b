"""SWE-bench took its test ids from logs. This finds the pytest tests that each one stands for."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator

from proofmill.tasks.benchmark.task import NamedTests
from proofmill.tasks.problem import quote

_PYTEST_ID = re.compile(r"[^:\[\n]+\.\w+::.+", re.DOTALL)
# Words of a log that were taken for tests, such as `[100%]`.
_DEBRIS = re.compile(r"\[[\d %]*\]?")


def real_ids(listed: Iterable[str]) -> list[str]:
    return [test for test in listed if not _DEBRIS.fullmatch(test)]


def why_ungradable(tests: NamedTests) -> str | None:
    """What shows, before anything runs, that pytest cannot grade this."""
    if not real_ids(tests.fail_to_pass):
        return "it lists no test under FAIL_TO_PASS"
    for test in real_ids((*tests.fail_to_pass, *tests.pass_to_pass)):
        if not _PYTEST_ID.fullmatch(test):
            return f"{quote(test)} is no pytest id, and only pytest is run here"
    return None


def resolve(listed: Iterable[str], ran: Iterable[str]) -> dict[str, list[str]]:
    """Each listed id with its tests: none if it is unknown, and several if it was cut short."""
    exact = dict.fromkeys(ran)
    spelt: dict[str, list[str]] = defaultdict(list)
    for test in exact:
        for spelling in set(_spellings(test)):
            spelt[spelling].append(test)
    return {test: [test] if test in exact else spelt[test] for test in real_ids(listed)}


def _spellings(test: str) -> Iterator[str]:
    """As the log parsers of the official harness write it."""
    words = test.replace("MouseButton.LEFT", "1").replace("MouseButton.RIGHT", "3").split()
    yield " ".join(test.split())
    yield words[0]
    if path := re.fullmatch(r"(.*?)\[(.*)\].*", words[0]):
        is_path = re.fullmatch(r"/(?!/)[^*]*", path[2])
        yield f"{path[1]}[{'/' + path[2].rpartition('/')[2] if is_path else path[2]}]"
