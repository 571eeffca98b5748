"""Tables as plain text.

In a narrow terminal text folds, and nothing is ever cut off. A number is never split: where the
numbers don't fit side by side, each row becomes a short list.
"""

import re
import textwrap
from collections.abc import Iterable, Iterator, Sequence

from fedcount._core.text import visible
from fedcount._report.table import Column, Table

_LEAST_NAME_WIDTH = 24
_LEAST_TEXT_WIDTH = 12
_PROSE_WIDTH = 80
_INSIDE_A_FIGURE = re.compile(r"(?<=≥) |(?<=\d) (?=[kMGTP]?B\b)")
# Where a line may break, the best first: between words and a path's parts; between a shape's
# dimensions; anywhere but inside a number.
_BREAKS = tuple(
    map(re.compile, (r"[^/ ]*[/ ]+|[^/ ]+", r"[^,\[]*[,\[]|[^,\[]+", r"[0-9]+|.", r"."))
)


def render(tables: Iterable[Table], width: int | None = None) -> str:
    """Returns the tables as text. With no `width`, as in a pipe, each row is one line."""
    prose = min(width or _PROSE_WIDTH, _PROSE_WIDTH)
    blocks = []
    for table in tables:
        lines = list(_wrapped([table.title], width))
        if table.columns:
            lines += _grid(table, width)
        blocks.append("\n".join(lines))
        blocks.append("\n".join(_wrapped(table.notes, prose, may_cut=width is not None)))
    return "\n\n".join(filter(None, blocks))


def _wrapped(paragraphs: Iterable[str], width: int | None, may_cut: bool = True) -> Iterator[str]:
    """Yields the lines. Without `may_cut`, a long word such as a path overflows its line."""
    for paragraph in map(visible, filter(None, paragraphs)):
        if width is None:
            yield paragraph
            continue
        held = _INSIDE_A_FIGURE.sub("\0", paragraph)
        for line in textwrap.wrap(held, width, break_on_hyphens=False, break_long_words=may_cut):
            yield line.replace("\0", " ")


def _width_of(text: str) -> int:
    if text.isascii() or text.replace("≥", "").replace("×", "").isascii():
        return len(text)
    from rich.cells import cell_len

    return cell_len(text)


def _grid(table: Table, width: int | None) -> list[str]:
    columns = [column._replace(title=visible(column.title)) for column in table.columns]
    body = [
        row if "".join(row).isprintable() else list(map(visible, row))
        for row in (*table.rows, *table.totals)
    ]
    shown, rows = columns, body
    widths, gap = _widths(shown, rows), 2
    if width and _span(widths, gap) > width:
        if _span([min(widths[0], _LEAST_NAME_WIDTH), *widths[1:]], 1) > width:
            shown, rows = _stacked(shown, rows)
            widths = _widths(shown, rows)
        gap = 2 if _span([min(widths[0], 2 * _LEAST_NAME_WIDTH), *widths[1:]], 2) <= width else 1
        _squeeze(widths, shown, _span(widths, gap) - width)
        if _span(widths, gap) > width:
            return _in_parts(table, width) or list(_lists(columns, body, width))
    layout, rule = _Layout(shown, widths, gap), "-" * _span(widths, gap)
    lines = [layout.row([column.title for column in shown]), rule, *map(layout.row, rows)]
    if table.rows and table.totals:
        lines.insert(2 + len(table.rows), rule)
    return lines


class _Layout:
    def __init__(self, columns: list[Column], widths: list[int], gap: int) -> None:
        self._columns, self._widths, self._gap = columns, widths, " " * gap
        self._span = _span(widths, gap)
        self._template = self._gap.join(
            f"%{'' if column.is_number else '-'}{size}s"
            for column, size in zip(columns, widths, strict=True)
        )

    def row(self, cells: Sequence[str]) -> str:
        line = self._template % tuple(cells)
        if len(line) == self._span and line.isascii() and "\n" not in line:
            return line.rstrip()
        folded = [_folded(cell, size) for cell, size in zip(cells, self._widths, strict=True)]
        height = max(map(len, folded))
        # The numbers stand beside a folded name's last line.
        levels = zip(*([""] * (height - len(lines)) + lines for lines in folded), strict=True)
        return "\n".join(map(self._line, levels))

    def _line(self, cells: Sequence[str]) -> str:
        padded = []
        for column, size, cell in zip(self._columns, self._widths, cells, strict=True):
            space = " " * (size - _width_of(cell))
            padded.append(space + cell if column.is_number else cell + space)
        return self._gap.join(padded).rstrip()


def _in_parts(table: Table, width: int) -> list[str]:
    """Returns a wide table of numbers as several, one below another; or nothing if it can't."""
    if not all(column.is_number for column in table.columns[1:]) or table.totals:
        return []
    rows = [list(map(visible, row)) for row in table.rows]
    names, *widths = _widths(table.columns, rows)
    room = width - min(names, width // 2)
    parts: list[list[int]] = [[]]
    for at in range(len(widths)):
        if parts[-1] and sum(widths[one] + 2 for one in [*parts[-1], at]) > room:
            parts.append([])
        parts[-1].append(at)
    if len(parts) == 1 or max(widths) + 2 > room:
        return []
    lines = []
    for part in parts:
        kept = [0, *(at + 1 for at in part)]
        columns = [table.columns[at] for at in kept]
        lines += ["", *_grid(Table("", columns, [[row[at] for at in kept] for row in rows]), width)]
    return lines[1:]


def _lists(columns: list[Column], rows: list[list[str]], width: int) -> Iterator[str]:
    """Gives each row its name, and under that a line for each of its cells."""
    yield from _folded(columns[0].title, width)
    yield "-" * width
    for name, *cells in rows:
        yield from _folded(name, width)
        indent = " " * (len(name) - len(name.lstrip()) + 2)
        for column, cell in zip(columns[1:], cells, strict=True):
            if not cell:
                continue
            line = f"{indent}{column.title}: {cell}" if column.title else indent + cell
            if _width_of(line) <= width or not column.is_number:
                yield from _folded(line, width)
            else:
                yield from (*_folded(f"{indent}{column.title}:", width), cell.rjust(width))


def _widths(columns: list[Column], rows: list[list[str]]) -> list[int]:
    widths = []
    for cells in zip((column.title for column in columns), *rows, strict=True):
        text = "\n".join(cells)
        widths.append(max(1, *map(len if text.isascii() else _width_of, text.split("\n"))))
    return widths


def _span(widths: list[int], gap: int) -> int:
    return sum(widths) + gap * (len(widths) - 1)


def _squeeze(widths: list[int], columns: list[Column], excess: int) -> None:
    """Narrows the columns of text, the widest first. Numbers keep their width."""
    while excess > 0:
        spare = [
            0 if column.is_number else size - _LEAST_TEXT_WIDTH
            for column, size in zip(columns, widths, strict=True)
        ]
        if max(spare) <= 0:
            return
        taken = min(excess, max(1, max(spare) // 8))
        widths[spare.index(max(spare))] -= taken
        excess -= taken


def _folded(cell: str, width: int) -> list[str]:
    lines = []
    for text in cell.split("\n"):
        if _width_of(text) <= width:
            lines.append(text)
            continue
        content = text.lstrip()
        margin = min(len(text) - len(content), width // 2)
        line = " " * margin
        for piece in _pieces(content, width - margin - 1, _BREAKS):
            if line.strip() and _width_of(line + piece.rstrip()) > width:
                lines.append(line.rstrip())
                line = " " * (margin + 1)
            line += piece
        lines.append(line.rstrip())
    return lines


def _pieces(text: str, width: int, breaks: Sequence[re.Pattern[str]]) -> Iterator[str]:
    """Cuts text into pieces that each fit, at the best kind of break that will do."""
    for piece in breaks[0].findall(text):
        if len(breaks) == 1 or _width_of(piece.rstrip()) <= width:
            yield piece
        else:
            yield from _pieces(piece, width, breaks[1:])


def _stacked(columns: list[Column], rows: list[list[str]]) -> tuple[list[Column], list[list[str]]]:
    """Moves the details to a second line under each name."""
    stacked = []
    for row in rows:
        cells = list(zip(columns, row, strict=True))
        details = [_labelled(c.title, cell) for c, cell in cells if c.is_detail and cell]
        first, *rest = (cell for column, cell in cells if not column.is_detail)
        indent = " " * (len(first) - len(first.lstrip()) + 2)
        stacked.append([f"{first}\n{indent}{', '.join(details)}" if details else first, *rest])
    return [column for column in columns if not column.is_detail], stacked


def _labelled(title: str, cell: str) -> str:
    """Makes a cell clear with no heading above it."""
    return {"yes": title, "no": f"not {title}", "?": f"{title}?", "mixed": f"mixed {title}"}.get(
        cell, cell
    )
