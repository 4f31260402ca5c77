"""Small pieces of messages."""

from typing import NamedTuple


class Noun(NamedTuple):
    """A word that a target supplies for our sentences."""

    article: str
    word: str

    def __str__(self) -> str:
        return self.word

    @property
    def one(self) -> str:
        return f"{self.article} {self.word}"


WMMA = Noun("a", "WMMA")


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def some_of(names: list[str], most: int = 12) -> str:
    return ", ".join(names[:most]) + (f" and {len(names) - most} more" if len(names) > most else "")


def shortened(text: str, width: int) -> str:
    """Its middle gives way, since names that begin alike tend to differ at the end."""
    kept = max(0, width - 1)
    return text if len(text) <= width else f"{text[: kept // 2]}…{text[len(text) - (kept + 1) // 2 :]}"
