"""Tables as plain text. In a narrow terminal text folds, and nothing is ever cut off."""

import io
import re
import textwrap
from collections.abc import Iterable, Iterator

from rich import box
from rich.cells import cell_len
from rich.console import Console
from rich.table import Table as RichTable
from rich.text import Text

from fedcount._core.text import visible
from fedcount._report.table import Column, Table

_RULES = box.Box("    \n    \n -- \n    \n -- \n -- \n    \n    \n", ascii=True)
_LEAST_NAME_WIDTH = 24
_LEAST_TEXT_WIDTH = 12
_PROSE_WIDTH = 80


def render(tables: Iterable[Table], width: int | None = None) -> str:
    """With no `width`, as in a pipe, every row stays on one line."""
    prose = min(width or _PROSE_WIDTH, _PROSE_WIDTH)
    blocks = []
    for table in tables:
        lines = list(_wrapped([table.title], width))
        if table.columns:
            lines += _grid(table, width)
        blocks.append("\n".join(lines))
        blocks.append("\n".join(_wrapped(table.notes, prose)))
    return "\n\n".join(filter(None, blocks))


def _wrapped(paragraphs: Iterable[str], width: int | None) -> Iterator[str]:
    for paragraph in map(visible, filter(None, paragraphs)):
        yield from textwrap.wrap(paragraph, width, break_on_hyphens=False) if width else [paragraph]


def _grid(table: Table, width: int | None) -> list[str]:
    columns = table.columns
    rows = [[visible(cell) for cell in row] for row in (*table.rows, *table.totals)]
    widths, gap = _widths(columns, rows), 2
    if width and _span(widths, gap) > width:
        if _span([min(widths[0], _LEAST_NAME_WIDTH), *widths[1:]], 1) > width:
            columns, rows = _stacked(columns, rows)
            widths = _widths(columns, rows)
        gap = 2 if _span([min(widths[0], 2 * _LEAST_NAME_WIDTH), *widths[1:]], 2) <= width else 1
        _squeeze(widths, columns, _span(widths, gap) - width)
    grid = RichTable(box=_RULES, show_edge=False, padding=(0, gap - 1, 0, 0))
    for column, size in zip(columns, widths, strict=True):
        grid.add_column(
            Text(visible(column.title)),
            justify="right" if column.is_number else "left",
            vertical="bottom",
            width=size,
            overflow="fold",
        )
    for at, (name, *rest) in enumerate(rows, start=1):
        cells = map(Text, [_folded(name, widths[0]), *rest])
        grid.add_row(*cells, end_section=at == len(table.rows))
    output, span = io.StringIO(), _span(widths, gap)
    console = Console(
        file=output,
        width=span + gap,
        height=25,
        color_system=None,
        force_jupyter=False,
        legacy_windows=False,
    )
    console.print(grid)
    lines = (line.rstrip() for line in output.getvalue().split("\n")[:-1])
    return [line if line.strip("-") else line[:span] for line in lines]


def _widths(columns: list[Column], rows: list[list[str]]) -> list[int]:
    titles = [visible(column.title) for column in columns]
    return [
        max(1, *(cell_len(line) for cell in cells for line in cell.split("\n")))
        for cells in zip(titles, *rows, strict=True)
    ]


def _span(widths: list[int], gap: int) -> int:
    return sum(widths) + gap * (len(widths) - 1)


def _squeeze(widths: list[int], columns: list[Column], excess: int) -> None:
    """Takes from the widest text first, and from numbers last."""
    while excess > 0 and max(widths) > 1:
        spare = [
            0 if c.is_number else size - _LEAST_TEXT_WIDTH
            for c, size in zip(columns, widths, strict=True)
        ]
        spare = spare if max(spare) > 0 else widths
        taken = min(excess, max(1, max(spare) // 8))
        widths[spare.index(max(spare))] -= taken
        excess -= taken


def _folded(name: str, width: int) -> str:
    """Breaks a long path after a "/"."""
    first, newline, details = name.partition("\n")
    if cell_len(first) <= width:
        return name
    indent = " " * (len(first) - len(first.lstrip()) + 1)
    lines = [""]
    for part in re.split("(?<=/)", first):
        if lines[-1].strip() and cell_len(lines[-1] + part) > width:
            lines.append(indent)
        lines[-1] += part
    return "\n".join(lines) + newline + details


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
