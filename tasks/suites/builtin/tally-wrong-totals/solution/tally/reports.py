from .accounts import is_within
from .amounts import Totals, add_to, format_amount, format_totals, nonzero
from .model import Posting
from .tables import Table


def balance(postings: list[Posting], depth: int | None) -> Table:
    names = {name for posting in postings for name in _lineage(posting.account)[:depth]}
    rows = []
    for name in sorted(names, key=lambda name: name.split(":")):
        totals: Totals = {}
        for posting in postings:
            if is_within(posting.account, name):
                add_to(totals, posting.amount)
        if nonzero(totals):
            rows.append([name, format_totals(totals)])
    return Table(["account", "balance"], rows, text_columns=1)


def register(postings: list[Posting]) -> Table:
    running: Totals = {}
    rows = []
    for posting in postings:
        add_to(running, posting.amount)
        about = [posting.day.isoformat(), posting.payee, posting.account]
        rows.append([*about, format_amount(posting.amount), format_totals(running)])
    return Table(["date", "payee", "account", "amount", "total"], rows, text_columns=3)


def monthly(postings: list[Posting]) -> Table:
    months: dict[str, Totals] = {}
    for posting in postings:
        add_to(months.setdefault(f"{posting.day:%Y-%m}", {}), posting.amount)
    rows = [[month, format_totals(totals)] for month, totals in months.items()]
    return Table(["month", "sum"], rows, text_columns=1)


def _lineage(account: str) -> list[str]:
    """From the top of the tree down to the account itself."""
    levels = account.split(":")
    return [":".join(levels[: end + 1]) for end in range(len(levels))]
