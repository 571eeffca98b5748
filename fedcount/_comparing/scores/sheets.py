"""Finds the table in a CSV file: its delimiter, and its header below any title."""

import csv
import io
import itertools
from collections.abc import Callable, Iterator
from typing import NamedTuple

from fedcount._comparing.scores import numerals
from fedcount._core.errors import FedcountError, excerpt

_DELIMITERS = ",;\t|"
_MOST_ROWS_ABOVE = 100


class Row(NamedTuple):
    """A row's cells, one for each column, and the number of its last line in the file."""

    line: int
    cells: list[str]


class Sheet(NamedTuple):
    """A table whose rows start at `start` in `text`, below line `header_line`."""

    header: list[str]
    delimiter: str
    text: str
    start: int
    header_line: int

    @property
    def columns(self) -> list[str]:
        """The columns' names. One that has none is named by its place, as "column 1"."""
        return [name or f"column {at}" for at, name in enumerate(self.header, 1)]

    def rows(self) -> Iterator[Row]:
        """Yields the rows below the header, without empty ones and repeats of the header."""
        lines = io.StringIO(self.text[self.start :])
        reader = csv.reader(lines, delimiter=self.delimiter, skipinitialspace=True, strict=True)
        width = len(self.header)
        try:
            for found in reader:
                cells, line = _trimmed(found), self.header_line + reader.line_num
                if len(cells) > width:
                    raise FedcountError(
                        f"line {line} has {len(cells)} cells and the header has {width};"
                        f" quote a cell that has {self.delimiter!r} in it"
                    )
                if cells and cells != self.header:
                    yield Row(line, cells + [""] * (width - len(cells)))
        except csv.Error as error:
            line = self.header_line + reader.line_num
            raise FedcountError(f"line {line} is not valid CSV ({error})") from None


class _Candidate(NamedTuple):
    """A row that may be the header, and the next row that has a number."""

    sheet: Sheet
    numbers: list[str]
    is_right_above: bool


def find(text: str, is_round_column: Callable[[str], bool]) -> Sheet:
    """Returns the table in `text`.

    A header is a row of several names above a row with a number. A title or some settings may look
    like that too, so one that has a number below a column of rounds comes first.
    """

    def likelihood(candidate: _Candidate) -> tuple[bool, bool, bool, int]:
        pairs = zip(candidate.sheet.columns, candidate.numbers, strict=False)
        has_round = any(numerals.is_number(cell) and is_round_column(name) for name, cell in pairs)
        header = candidate.sheet.header
        has_only_names = not any(map(numerals.is_number, header))
        return has_round, has_only_names, candidate.is_right_above, len(header)

    if not text.strip():
        raise FedcountError("the log is empty")
    found = [one for delimiter in _DELIMITERS for one in _candidates(text, delimiter)]
    if not found:
        first = text.lstrip().partition("\n")[0]
        raise FedcountError(
            "expected CSV with a header, such as round,accuracy, and rows of numbers below it;"
            f" the file starts with {excerpt(first)}"
        )
    return max(found, key=likelihood).sheet


def _candidates(text: str, delimiter: str) -> Iterator[_Candidate]:
    lines = io.StringIO(text)
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
    above: list[Sheet] = []
    try:
        for cells in filter(None, map(_trimmed, itertools.islice(reader, _MOST_ROWS_ABOVE))):
            if any(map(numerals.is_number, cells)):
                yield from (_Candidate(sheet, cells, sheet is above[-1]) for sheet in above)
                above = []
            has_names = any(cell and not numerals.is_number(cell) for cell in cells)
            if len(cells) > 1 and has_names and not numerals.is_number(cells[0]):
                above.append(Sheet(cells, delimiter, text, lines.tell(), reader.line_num))
    except csv.Error:
        return


def _trimmed(cells: list[str]) -> list[str]:
    """Strips each cell, and drops the empty ones at the end."""
    stripped = [cell.strip() for cell in cells]
    while stripped and not stripped[-1]:
        stripped.pop()
    return stripped
