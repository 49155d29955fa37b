import argparse
import sys
from datetime import date
from pathlib import Path

from . import assertions, reports
from .errors import JournalError
from .model import Journal
from .parser import load
from .query import Query, select
from .tables import Table


def main(argv: list[str] | None = None) -> int:
    arguments = _parser().parse_args(argv)
    try:
        journal = load(arguments.file)
        if arguments.command == "check":
            return _check(journal)
        _print(_report(journal, arguments), arguments.csv)
    except JournalError as error:
        print(error, file=sys.stderr)
        return 2
    return 0


def _check(journal: Journal) -> int:
    failures = assertions.failures(journal)
    for failure in failures:
        print(failure)
    return 1 if failures else 0


def _report(journal: Journal, arguments: argparse.Namespace) -> Table:
    query = Query(
        arguments.account, arguments.first, arguments.last, arguments.payee, arguments.currency
    )
    postings = select(journal, query)
    if arguments.command == "balance":
        return reports.balance(postings, arguments.depth)
    if arguments.command == "register":
        return reports.register(postings)
    return reports.monthly(postings)


def _print(table: Table, as_csv: bool) -> None:
    print(table.as_csv() if as_csv else table.as_text(), end="")


def _parser() -> argparse.ArgumentParser:
    shared = argparse.ArgumentParser(add_help=False)
    shared.add_argument("account", nargs="?", default="")
    shared.add_argument("--from", dest="first", type=date.fromisoformat, default=date.min)
    shared.add_argument("--to", dest="last", type=date.fromisoformat, default=date.max)
    shared.add_argument("--payee", default="", help="a part of the payee, in any case")
    shared.add_argument("--in", dest="currency", help="convert to this currency")
    shared.add_argument("--csv", action="store_true")

    parser = argparse.ArgumentParser(prog="tally", description="Bookkeeping in plain text.")
    parser.add_argument("-f", "--file", type=Path, default=Path("main.journal"))
    commands = parser.add_subparsers(dest="command", required=True)
    balance = commands.add_parser("balance", parents=[shared], help="what each account holds")
    balance.add_argument("--depth", type=_positive, help="show only so many levels")
    commands.add_parser("register", parents=[shared], help="postings with a running total")
    commands.add_parser("monthly", parents=[shared], help="sums by month")
    commands.add_parser("check", help="test the journal's assertions")
    return parser


def _positive(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError("give a whole number from 1")
    return int(text)
