"""A step that did not hold."""


class Miss(Exception):
    def __init__(self, expected: str, observed: str, detail: str = "", summary: str = "") -> None:
        super().__init__(observed)
        self.expected = expected
        self.observed = observed
        self.detail = detail
        self.summary = summary or f"expected {expected}, but {observed}"
