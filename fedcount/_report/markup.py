"""Tables as Markdown, HTML and CSV. In each, a user's text stays text."""

import csv
import html
import io
import re
from collections.abc import Iterable, Sequence

from fedcount._core.text import visible
from fedcount._report.table import Table

# An underscore inside a word is plain. "@", "#" and ":" make mentions, links and emoji.
_MARKDOWN = re.compile(r"[\\`*\[\]|~$!]|(?<![^\W_])_|_(?![^\W_])|^[-+#=]|:(?=\w+:|//)|(?<=www)\.")
_FORMULA = re.compile(r"\s*[=+\-@＝＋－＠]")
# No colour is set, so the table follows a notebook's light or dark theme.
_RULE = "1px solid rgba(128,128,128,.6)"
_NAME = "text-align:left;overflow-wrap:anywhere"
_TEXT = "text-align:left"
_NUMBER = "text-align:right;white-space:nowrap"


def as_markdown(tables: Iterable[Table]) -> str:
    blocks = []
    for table in tables:
        if table.title:
            blocks.append(f"**{_markdown(table.title)}**")
        if table.columns:
            lines = [
                [_markdown(column.title) for column in table.columns],
                ["--:" if column.is_number else ":--" for column in table.columns],
                *(_markdown_cells(row, _is_heading(row)) for row in table.rows),
                *(_markdown_cells(row, True) for row in table.totals),
            ]
            blocks.append("\n".join(f"| {' | '.join(line)} |" for line in lines))
        blocks += map(_markdown, table.notes)
    return "\n\n".join(blocks)


def _markdown_cells(row: Sequence[str], is_bold: bool) -> list[str]:
    cells = [_markdown(cell.strip()) for cell in row]
    return [f"**{cell}**" if cell and is_bold else cell for cell in cells]


def _markdown(text: str) -> str:
    escaped = _MARKDOWN.sub(lambda match: f"\\{match[0]}", visible(text))
    return html.escape(escaped, quote=False)


def as_html(tables: Iterable[Table]) -> str:
    parts = []
    for table in tables:
        if table.title:
            parts.append(f'<p style="margin:10px 0 4px"><b>{_html(table.title)}</b></p>')
        if table.columns:
            head = _row(
                table, [column.title for column in table.columns], "th", f"border-bottom:{_RULE}"
            )
            body = "".join(
                _row(table, row, "th" if _is_heading(row) else "td", "") for row in table.rows
            )
            foot = "".join(_row(table, row, "th", f"border-top:{_RULE}") for row in table.totals)
            parts.append(
                '<table style="border-collapse:collapse;table-layout:auto;margin-left:0;'
                "color:inherit;"
                f'font-variant-numeric:tabular-nums"><thead>{head}</thead><tbody>{body}{foot}</tbody></table>'
            )
        parts += [f'<p style="margin:4px 0">{_html(note)}</p>' for note in table.notes]
    # These classes keep MathJax from typesetting a name such as $x$.
    return f'<div class="fedcount tex2jax_ignore mathjax_ignore">{"".join(parts)}</div>'


def _row(table: Table, cells: Sequence[str], tag: str, style: str) -> str:
    layouts = [_NAME, *(_NUMBER if column.is_number else _TEXT for column in table.columns[1:])]
    inner = "".join(
        f'<{tag} style="padding:2px 10px;{layout};{style}">{_html(cell)}</{tag}>'
        for layout, cell in zip(layouts, cells, strict=True)
    )
    return f"<tr>{inner}</tr>"


def _is_heading(row: Sequence[str]) -> bool:
    """Whether a row has only its first cell, and so heads the rows below it."""
    return not any(row[1:])


def _html(text: str) -> str:
    return html.escape(visible(text))


def as_csv(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    """Returns the rows as CSV, with an empty cell for what is unknown."""
    output = io.StringIO()
    writer = csv.writer(output, lineterminator="\n")
    writer.writerow(header)
    writer.writerows(map(_csv_cell, row) for row in rows)
    return output.getvalue().removesuffix("\n")


def _csv_cell(value: object) -> object:
    if isinstance(value, bool):
        return str(value).lower()
    if not isinstance(value, str):
        return value
    # A leading apostrophe tells a spreadsheet that this is text, not a formula.
    return f"'{visible(value)}" if _FORMULA.match(value) else visible(value)
