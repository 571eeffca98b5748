"""Results go to stdout. Warnings, errors and progress go to stderr."""

from __future__ import annotations

import json
import sys
from collections.abc import Callable, Iterable, Sequence
from typing import TYPE_CHECKING, Any

from fedcount._core.text import visible

if TYPE_CHECKING:
    from fedcount._report.table import Table


def show(
    form: str,
    *,
    document: Callable[[], dict[str, Any]],
    tables: Callable[[], list[Table]],
    records: Callable[[], tuple[Sequence[str], Iterable[Sequence[object]]]] | None = None,
) -> None:
    """Prints a result in `form`. The other forms are not built."""
    if form == "json":
        text = json_text(document())
    elif form == "table":
        import shutil

        from fedcount._report import terminal

        width = shutil.get_terminal_size(fallback=(0, 0)).columns  # A pipe has none.
        text = terminal.render(tables(), max(20, width) if width else None)
    elif form == "latex":
        from fedcount._report import latex

        text = latex.as_latex(tables())
    else:
        from fedcount._report import markup

        text = (
            markup.as_csv(*records()) if form == "csv" and records else markup.as_markdown(tables())
        )
    print(text, flush=True)


def warn(warnings: Iterable[str]) -> None:
    for warning in warnings:
        say("warning", warning)


def say(kind: str, message: str) -> None:
    print(f"{kind}: {visible(message)}", file=sys.stderr, flush=True)


def json_text(document: dict[str, Any]) -> str:
    """Returns JSON with a line for each row, so that a stored report makes a readable diff."""

    def written(value: Any, indent: str) -> str:
        inner = indent + "  "
        if isinstance(value, list) and value and isinstance(value[0], dict):
            items, brackets = [written(item, inner) for item in value], "[]"
        elif (
            isinstance(value, dict)
            and value
            and (not indent or isinstance(value.get("tensors"), list))
        ):
            items = [f"{json.dumps(key)}: {written(item, inner)}" for key, item in value.items()]
            brackets = "{}"
        else:
            return json.dumps(value)
        return f"{brackets[0]}\n{inner}" + f",\n{inner}".join(items) + f"\n{indent}{brackets[1]}"

    return written(document, "")
