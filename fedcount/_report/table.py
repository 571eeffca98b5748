"""A table, before it is given a form."""

import dataclasses
from typing import NamedTuple


class Column(NamedTuple):
    """`is_detail` marks one that may move under the first column where space is short."""

    title: str
    is_number: bool = False
    is_detail: bool = False


@dataclasses.dataclass
class Table:
    """A title, rows and notes. With no columns, it is only its title and notes.

    `is_as_chosen` says that the user chose the columns, so LaTeX doesn't fit them to a page.
    """

    title: str
    columns: list[Column] = dataclasses.field(default_factory=list)
    rows: list[list[str]] = dataclasses.field(default_factory=list)
    totals: list[list[str]] = dataclasses.field(default_factory=list)
    notes: list[str] = dataclasses.field(default_factory=list)
    is_as_chosen: bool = False


def numbers(*titles: str) -> list[Column]:
    return [Column(title, is_number=True) for title in titles]
