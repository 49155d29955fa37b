"""Draws passes and fails in equal numbers, each at random from its own kind."""

import hashlib
import random
from collections.abc import Collection, Sequence
from itertools import chain, zip_longest

from proofmill.harness.audit.cases import VERDICTS, Case


def draw(cases: Sequence[Case], labelled: Collection[str], count: int, seed: int) -> list[Case]:
    """The same for the same records, labels and seed. Its order tells nothing of the verdicts."""

    def rank(case: Case) -> bytes:
        return hashlib.sha256(f"{seed} {case.id}".encode()).digest()

    waiting = sorted((case for case in cases if case.id not in labelled), key=rank)
    strata = [[case for case in waiting if case.verdict == verdict] for verdict in VERDICTS]
    chance = random.Random(b"".join(map(rank, waiting)))
    chance.shuffle(strata)  # Or someone who takes one case at a time would see only passes.
    drawn = [case for case in chain(*zip_longest(*strata)) if case][:count]
    chance.shuffle(drawn)
    return drawn
