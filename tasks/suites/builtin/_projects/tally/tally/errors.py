from dataclasses import dataclass


@dataclass(frozen=True)
class Place:
    file: str
    line: int

    def __str__(self) -> str:
        return f"{self.file}:{self.line}"


class JournalError(Exception):
    def __init__(self, place: Place | str, message: str) -> None:
        super().__init__(f"{place}: {message}")
