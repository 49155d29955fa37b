"""Turns blocks into a journal."""

import re
from datetime import date
from pathlib import Path

from .amounts import Amount, Totals, add_to, format_totals, nonzero, parse_amount
from .blocks import Block, Line, read_blocks
from .errors import JournalError
from .model import Assertion, Journal, Posting, Price

_ACCOUNT = re.compile(r"[\w-]+(:[\w-]+)*")


def load(path: Path) -> Journal:
    journal = Journal()
    for block in read_blocks(path):
        head = block.head
        day = _day(head)
        match head.words[1:]:
            case ["assert", name, *rest] if not block.body:
                account, amount = _account(head, name), _amount(head, rest)
                journal.assertions.append(Assertion(day, account, amount, head.place))
            case ["price", currency, *rest] if not block.body:
                journal.prices.append(Price(day, currency, _amount(head, rest)))
            case payee:
                journal.postings += _postings(day, " ".join(payee), block)
    return journal


def _postings(day: date, payee: str, block: Block) -> list[Posting]:
    if len(block.body) < 2:
        raise JournalError(block.head.place, "a transaction needs two postings or more")
    stated = [_amount(line, line.words[1:]) if line.words[1:] else None for line in block.body]
    if stated.count(None) > 1:
        raise JournalError(block.head.place, "only one posting may leave out its amount")
    excess: Totals = {}
    for amount in filter(None, stated):
        add_to(excess, amount)
    missing = [(-quantity, currency) for quantity, currency in nonzero(excess)]
    if missing and None not in stated:
        raise JournalError(block.head.place, f"the transaction is off by {format_totals(excess)}")
    return [
        Posting(day, payee, _account(line, line.words[0]), amount, line.place)
        for line, given in zip(block.body, stated, strict=True)
        for amount in (missing if given is None else [given])
    ]


def _day(line: Line) -> date:
    try:
        return date.fromisoformat(line.words[0])
    except ValueError:
        raise JournalError(line.place, f"{line.words[0]!r} is not a date") from None


def _account(line: Line, name: str) -> str:
    if not _ACCOUNT.fullmatch(name):
        raise JournalError(line.place, f"{name!r} is not an account")
    return name


def _amount(line: Line, words: list[str]) -> Amount:
    try:
        return parse_amount(" ".join(words))
    except ValueError as error:
        raise JournalError(line.place, str(error)) from None
