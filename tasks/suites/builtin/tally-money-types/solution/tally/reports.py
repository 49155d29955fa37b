from .model import Posting
from .money import Balance
from .tables import Table


def balance(postings: list[Posting], depth: int | None) -> Table:
    names = {name for posting in postings for name in _lineage(posting.account)[:depth]}
    rows = []
    for name in sorted(names, key=lambda name: name.split(":")):
        held = Balance(posting.amount for posting in postings if posting.account.startswith(name))
        if held:
            rows.append([name, str(held)])
    return Table(["account", "balance"], rows, text_columns=1)


def register(postings: list[Posting]) -> Table:
    running = Balance()
    rows = []
    for posting in postings:
        running += posting.amount
        about = [posting.day.isoformat(), posting.payee, posting.account]
        rows.append([*about, str(posting.amount), str(running)])
    return Table(["date", "payee", "account", "amount", "total"], rows, text_columns=3)


def monthly(postings: list[Posting]) -> Table:
    months: dict[str, Balance] = {}
    for posting in postings:
        month = f"{posting.day:%Y-%m}"
        months[month] = months.get(month, Balance()) + posting.amount
    rows = [[month, str(total)] for month, total in months.items()]
    return Table(["month", "sum"], rows, text_columns=1)


def _lineage(account: str) -> list[str]:
    """From the top of the tree down to the account itself."""
    levels = account.split(":")
    return [":".join(levels[: end + 1]) for end in range(len(levels))]
