"""Fits a table to the text width of LaTeX's `article`, by the widths of its 10 pt font.

A table that is too wide gets, in this order and only as far as it needs: headings on two lines,
narrower gaps, long texts on several lines, and further tables for the columns that are left.
"""

import dataclasses
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from fedcount._core.text import visible
from fedcount._report.table import Table

TIGHT_GAP = 7
_USUAL_GAP = 12
# The text is 345 pt wide, and a paragraph's indent takes 15 of them.
_PAGE = 330
_NARROWEST_TEXT = 75
_INDENT = 10
_WIDEST_CHARACTER = 10.3
# The most points that each character takes in Computer Modern.
_WIDTHS = {
    character: width
    for characters, width in {
        "il.,:;!'[]": 2.8,
        " fj-": 3.4,
        "rstI()": 4.0,
        "cez": 4.5,
        "0123456789ago/*?${}_": 5.0,
        "bdhknpquvxyJS": 5.6,
        "wBCEFLPTZ": 7.3,
        "ADGHKNOQRUVXY&+=<>≥≤≈×": 7.9,
        "m%#": 8.4,
        "M": 9.2,
    }.items()
    for character in characters
}


class Layout(NamedTuple):
    """A table's rows of headings, and the most points that each column takes."""

    headings: list[list[str]]
    widths: list[float]
    is_tight: bool

    @property
    def width(self) -> float:
        if self.is_tight:
            return sum(self.widths) + TIGHT_GAP * (len(self.widths) - 1)
        return sum(self.widths) + _USUAL_GAP * len(self.widths)

    @property
    def footnote_width(self) -> float:
        """A little less than the table's, as that is known only from above."""
        return 0.95 * self.width - (0 if self.is_tight else _USUAL_GAP)


def width_of(text: str) -> float:
    """Returns the points that a cell takes, at the most."""
    indent = _INDENT if text.startswith("  ") else 0
    return indent + sum(_WIDTHS.get(one, _WIDEST_CHARACTER) for one in visible(text).strip())


def fits(table: Table) -> bool:
    """Whether a table fits the page in one piece."""
    return of(table).width <= _PAGE


def of(table: Table) -> Layout:
    """Returns the plainest layout that fits, or else the narrowest."""
    titles = [column.title for column in table.columns]
    rows = [*table.rows, *table.totals]
    cells = [max((width_of(row[at]) for row in rows), default=0) for at in range(len(titles))]
    plain = _layout([titles], cells, is_tight=False)
    if plain.width <= _PAGE or table.is_as_chosen:
        return plain
    halves = [_on_two_lines(title, width) for title, width in zip(titles, cells, strict=True)]
    headings = [list(line) for line in zip(*halves, strict=True) if any(line)]
    stacked = _layout(headings, cells, is_tight=False)
    if stacked.width <= _PAGE:
        return stacked
    return _with_texts_folded(table, stacked._replace(is_tight=True))


def in_parts(table: Table) -> Iterator[Table]:
    """Yields the table, or several that fit and that each start with its first column."""
    if not table.columns or table.is_as_chosen or fits(table):
        yield table
        return
    kept = [0]
    for at in range(1, len(table.columns)):
        if len(kept) > 1 and not fits(_part(table, [*kept, at])):
            yield dataclasses.replace(_part(table, kept), title="", notes=[])
            kept = [0]
        kept.append(at)
    yield _part(table, kept)


def _part(table: Table, kept: Sequence[int]) -> Table:
    return dataclasses.replace(
        table,
        columns=[table.columns[at] for at in kept],
        rows=[[row[at] for at in kept] for row in table.rows],
        totals=[[row[at] for at in kept] for row in table.totals],
    )


def _layout(headings: list[list[str]], cells: Sequence[float], is_tight: bool) -> Layout:
    widths = [
        max([cell, *(width_of(line[at]) for line in headings)]) for at, cell in enumerate(cells)
    ]
    return Layout(headings, widths, is_tight)


def _on_two_lines(title: str, room: float) -> tuple[str, str]:
    """Breaks a heading at the first space that makes it fit `room`, or else narrowest."""
    words = title.split()
    if width_of(title) <= room or not words:
        return "", title
    breaks = [(" ".join(words[:at]), " ".join(words[at:])) for at in range(len(words))]
    return min(breaks, key=lambda lines: max(room, *map(width_of, lines)))


def _with_texts_folded(table: Table, layout: Layout) -> Layout:
    """Narrows the widest columns of text until the table fits. Numbers are never folded."""
    headings = _layout(layout.headings, [0] * len(table.columns), is_tight=True).widths
    folded = layout
    for most in range(_PAGE, _NARROWEST_TEXT - 1, -5):
        if folded.width <= _PAGE:
            break
        widths = [
            width if column.is_number else min(width, max(most, heading))
            for column, width, heading in zip(table.columns, layout.widths, headings, strict=True)
        ]
        folded = layout._replace(widths=widths)
    return folded
