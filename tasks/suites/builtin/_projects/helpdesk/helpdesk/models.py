from dataclasses import dataclass

STATUSES = ("open", "answered", "closed")
PAGE_SIZE = 5


@dataclass(frozen=True)
class User:
    id: int
    name: str
    is_staff: bool


@dataclass(frozen=True)
class Ticket:
    id: int
    subject: str
    body: str
    status: str
    customer: str
    assignee_id: int | None
    assignee: str | None
    reply_count: int


@dataclass(frozen=True)
class Reply:
    author: str
    body: str


@dataclass(frozen=True)
class Filter:
    words: str = ""
    status: str = ""


@dataclass(frozen=True)
class Page:
    tickets: list[Ticket]
    number: int
    total: int

    @property
    def has_next(self) -> bool:
        return self.number * PAGE_SIZE < self.total
