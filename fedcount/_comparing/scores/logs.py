"""Reads one score, by round, from the CSV log of a training run."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from fedcount._comparing.scores import names, numerals, sheets
from fedcount._comparing.scores.names import Counter
from fedcount._comparing.scores.sheets import Row, Sheet
from fedcount._core import disk, limits, text
from fedcount._core.errors import FedcountError, excerpt, naming

MOST_ROUNDS = 10**15
_WITH_OFFSET = re.compile(r"(.*)\+ *([01]) *", re.DOTALL)
_OPTION = "round_column (--round-column in the command)"


class Scores(NamedTuple):
    """One entry's score after each round that has one.

    Attributes:
      name: The score's name where it was found, if it has one.
      by_round: The finite scores, in the order of their rounds.
      counted_from_0: The log's column of rounds, if it starts at 0 and nothing says whether that
        is the first round or the state before it.
      warnings: What was taken for granted in reading it.
      is_numbered: Whether the rounds are known to be numbered from 1, and are no loop's own labels.
      is_cut_short: Whether they are a rehearsal's own, whose later rounds never ran.
    """

    name: str | None
    by_round: dict[int, float]
    counted_from_0: str | None = None
    warnings: tuple[str, ...] = ()
    is_numbered: bool = False
    is_cut_short: bool = False


def read(path: Path, score: str | None, round_column: str | None, entry: str) -> Scores:
    """Reads a log.

    Args:
      path: The file.
      score: The score's column, as `names.scores_matching` takes it.
      round_column: The column of rounds. With "+1" after it, its 0 is the first round; with "+0",
        its 0 comes before any round.
      entry: The name of the entry that the log is of.
    """
    with naming(path):
        data = disk.read_bytes(path, limits.SCORE_LOG_BYTES)
        if data.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
            raise FedcountError("this is a workbook or an archive; save the sheet as CSV")
        return _scores_in(text.decode(data), score, round_column, entry)


def how_to_count(column: str) -> str:
    """Says how to settle where a column's count of rounds starts."""
    return (
        f"give {_OPTION} as {column + '+1'!r} if the first round is 0, or as {column + '+0'!r} if"
        " the first round is 1"
    )


def _scores_in(content: str, score: str | None, round_column: str | None, entry: str) -> Scores:
    wanted, offset = round_column, None
    if match := _WITH_OFFSET.fullmatch(round_column or ""):
        wanted, offset = match[1].strip(), int(match[2])

    def is_round_column(name: str) -> bool:
        return bool(names.equal_to(wanted, [name]) if wanted else names.counter_of(name))

    sheet = sheets.find(content, is_round_column)
    counters = [at for at, name in enumerate(sheet.columns) if is_round_column(name)]
    if not counters:
        problem = f"there is no column {excerpt(wanted)}" if wanted else "no column counts rounds"
        raise FedcountError(f"{problem}; name one with {_OPTION}; {_listing(sheet)}")
    scored = _score_column(sheet, counters, score, entry)
    points = _points(sheet, counters, scored)
    used = range(len(counters)) if wanted else _likeliest_counters(sheet, counters, points)
    column = sheet.columns[counters[used[0]]]
    by_round = _by_round(sheet, points, used, column)
    found = Scores(sheet.columns[scored], by_round)
    if offset is not None:
        return _shifted(found, offset)
    if names.counter_of(column) is Counter.EPOCH:
        return _by_epoch(found, sheet, counters[used[0]])
    # TFF leaves "round_number" empty beside the "key" 0 of an evaluation before training.
    is_before_training = any(point.counts[at] is None for point in points[:1] for at in used)
    return (
        found._replace(counted_from_0=column) if 0 in by_round and not is_before_training else found
    )


def _listing(sheet: Sheet) -> str:
    return f"the columns are {names.listed(sheet.columns)}"


def _score_column(sheet: Sheet, counters: Sequence[int], score: str | None, entry: str) -> int:
    others = {at for at in range(len(sheet.header)) if at not in counters}
    if score is None:
        without_numbers = set(others)
        for row in sheet.rows():
            without_numbers -= {at for at in without_numbers if numerals.is_number(row.cells[at])}
            if not without_numbers:
                break
        others -= without_numbers
    columns = sheet.columns
    name = names.chosen_score(score, [columns[at] for at in sorted(others)], entry, _listing(sheet))
    return next(at for at in others if columns[at] == name)


class _Point(NamedTuple):
    """A row that has a score, with the value of each column that may count rounds."""

    line: int
    counts: tuple[float | None, ...]
    score: float


class _NoNumberError(FedcountError):
    """A cell that is no number with the decimal mark that was tried."""

    line = 0


def _points(sheet: Sheet, counters: Sequence[int], scored: int) -> list[_Point]:
    """Reads the numbers with the decimal mark that fits all of them."""
    rows = [
        Row(line, [cells[at] for at in (*counters, scored)])
        for line, cells in _rows_with_a_score(sheet, scored)
    ]
    columns = [sheet.columns[at] for at in (*counters, scored)]
    if not rows:
        raise FedcountError(f"the column {excerpt(columns[-1])} has no numbers; {_listing(sheet)}")
    readings, errors = {}, []
    for mark in numerals.MARKS:
        try:
            readings[mark] = list(_read_with(mark, rows, columns))
        except _NoNumberError as error:
            errors.append(error)
    if not readings:
        raise FedcountError(str(max(errors, key=lambda error: error.line)))
    with_comma = next((row for row in rows if "," in row.cells[-1]), None)
    if len(readings) == 1 or with_comma is None:
        return next(iter(readings.values()))
    # Each score is like 1,234. Only a file with semicolons says that this comma is decimal.
    if sheet.delimiter != ";":
        raise FedcountError(
            f"line {with_comma.line}: the comma in {excerpt(with_comma.cells[-1])} may be decimal"
            " or group thousands; save the scores with a decimal point, or with semicolons between"
            " the cells"
        )
    return readings[","]


def _rows_with_a_score(sheet: Sheet, scored: int) -> Iterator[Row]:
    """Yields the rows that have a score, and refuses a summary such as "Total" among them."""
    starts_with_numbers = None
    for row in sheet.rows():
        if numerals.is_missing(row.cells[scored]):
            continue
        first = row.cells[0]
        if starts_with_numbers is None:
            starts_with_numbers = numerals.is_number(first)
        if starts_with_numbers and not (numerals.is_missing(first) or numerals.is_number(first)):
            raise FedcountError(
                f"line {row.line} starts with {excerpt(first)} where the lines above have a number;"
                " remove it if it is no round"
            )
        yield row


def _read_with(mark: numerals.Mark, rows: list[Row], columns: list[str]) -> Iterator[_Point]:
    for line, cells in rows:
        numbers = [numerals.parse(cell, mark) for cell in cells]
        for column, cell, number in zip(columns, cells, numbers, strict=True):
            if number is None and not numerals.is_missing(cell):
                problem = "has another decimal mark than the numbers above it"
                if all(numerals.parse(cell, other) is None for other in numerals.MARKS):
                    problem = "is not a number"
                error = _NoNumberError(
                    f"line {line}: {excerpt(cell)}, in the column {excerpt(column)}, {problem}"
                )
                error.line = line
                raise error
        assert numbers[-1] is not None
        yield _Point(line, tuple(numbers[:-1]), numbers[-1])


def _likeliest_counters(sheet: Sheet, counters: Sequence[int], points: list[_Point]) -> list[int]:
    """Returns the places in `counters` of the columns that are likeliest to count rounds."""
    kinds = {
        at: kind
        for at, column in enumerate(counters)
        if (kind := names.counter_of(sheet.columns[column]))
        and any(point.counts[at] is not None for point in points)
    }
    if not kinds:
        raise FedcountError(f"line {points[0].line} has a score and no round; {_listing(sheet)}")
    likeliest = min(kinds.values())
    used = [at for at, kind in kinds.items() if kind is likeliest]
    # Lightning's steps are batches, and outrun its epochs. Epochs that outrun steps may be local.
    last = [count or 0 for count in points[-1].counts]
    if likeliest is Counter.EPOCH and any(last[at] < last[used[0]] - 1 for at in kinds):
        return list(kinds)
    return used


def _by_round(
    sheet: Sheet, points: list[_Point], used: Sequence[int], column: str
) -> dict[int, float]:
    """Returns each round's score. The columns in `used` must agree wherever they are filled."""
    seen: dict[int, _Point] = {}
    for point in points:
        counts = {count for at in used if (count := point.counts[at]) is not None}
        if len(counts) > 1:
            raise FedcountError(
                f"the column of rounds is in doubt, as several count differently in line"
                f" {point.line}; name one with {_OPTION}; {_listing(sheet)}"
            )
        if not counts:
            raise FedcountError(f"line {point.line} has a score, and nothing in {excerpt(column)}")
        (count,) = counts
        if not (count.is_integer() and 0 <= count <= MOST_ROUNDS):
            raise FedcountError(
                f"line {point.line}: {count:g}, in the column {excerpt(column)}, is no round's"
                f" number; if another column has those, name it with {_OPTION}; {_listing(sheet)}"
            )
        first = seen.setdefault(int(count), point)
        if first.score != point.score:
            raise FedcountError(
                f"lines {first.line} and {point.line} have different scores where {excerpt(column)}"
                f" is {int(count)}; keep one run in a log, with one score a round, or name another"
                f" column with {_OPTION}; {_listing(sheet)}"
            )
    return {number: seen[number].score for number in sorted(seen)}


def _shifted(scores: Scores, offset: int) -> Scores:
    shifted = {number + offset: score for number, score in scores.by_round.items()}
    return scores._replace(by_round=shifted, is_numbered=True)


def _by_epoch(scores: Scores, sheet: Sheet, at: int) -> Scores:
    """Numbers epochs from 1. Lightning and Keras count from 0, and log after an epoch's end."""
    column = sheet.columns[at]
    counts = (
        numerals.parse(row.cells[at], mark) for row in sheet.rows() for mark in numerals.MARKS
    )
    first = next(count for count in counts if count is not None)
    first = min(first, *scores.by_round)
    if first > 1:
        raise FedcountError(
            f"the column {excerpt(column)} starts at {first:g}, so it doesn't show whether it"
            f" counts from 0 or from 1; {how_to_count(column)}"
        )
    if first == 1:
        return scores
    warning = (
        f"the log's column {excerpt(column)} counts from 0, so its 0 is taken for round 1;"
        f" to settle that, {how_to_count(column)}"
    )
    return _shifted(scores, 1)._replace(warnings=(warning,))
