"""Results go to stdout. Warnings, errors and progress go to stderr."""

from __future__ import annotations

import contextlib
import json
import os
import sys
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, Any, TextIO

from fedcount._core.text import visible

if TYPE_CHECKING:
    from fedcount._report.table import Table

_PLAIN = str.maketrans({"≥": ">=", "×": "x", "≈": "~"})
_QUIET_SECONDS = 1.0


def show(
    form: str,
    *,
    document: Callable[[], dict[str, Any]],
    tables: Callable[[], list[Table]],
    records: Callable[[], tuple[Sequence[str], Iterable[Sequence[object]]]] | None = None,
) -> None:
    """Builds only the form that was asked for."""
    if form == "json":
        text = _json(document())
    elif form == "table":
        from fedcount._report import terminal

        text = terminal.render(tables(), _width())
    elif form == "latex":
        from fedcount._report import latex

        text = latex.as_latex(tables())
    else:
        from fedcount._report import markup

        text = (
            markup.as_csv(*records()) if form == "csv" and records else markup.as_markdown(tables())
        )
    _write(sys.stdout, text)


def warn(warnings: Iterable[str]) -> None:
    for warning in warnings:
        say("warning", warning)


def say(kind: str, message: str) -> None:
    _write(sys.stderr, f"{kind}: {visible(message)}")


def can_show(text: str, stream: TextIO) -> bool:
    try:
        text.encode(stream.encoding or "utf-8")
    except UnicodeEncodeError:
        return False
    return True


@contextlib.contextmanager
def progress() -> Iterator[Callable[[str, int], Callable[[int], None]]]:
    """Yields a way to start a task. Nothing shows unless the work takes a while."""
    from rich.console import Console
    from rich.progress import Progress

    bars = Progress(console=Console(stderr=True), transient=True, redirect_stdout=False)
    task = bars.add_task("")
    due = time.monotonic() + _QUIET_SECONDS

    def start(label: str, total: int) -> Callable[[int], None]:
        bars.reset(task, total=total, description=label)

        def advance(amount: int) -> None:
            nonlocal due
            bars.advance(task, amount)
            if time.monotonic() < due:
                return
            if sys.stderr.isatty():
                bars.start()
            else:  # A log gets a line now and then.
                say("progress", f"{label}: {bars.tasks[0].percentage:.0f}%")
                due = time.monotonic() + 5 * _QUIET_SECONDS

        return advance

    try:
        yield start
    finally:
        if bars.live.is_started:
            bars.stop()


def _json(document: dict[str, Any]) -> str:
    """Gives each row of a list a line, so that a stored report makes a readable diff."""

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


def _width() -> int | None:
    """A pipe has no width, unless COLUMNS gives it one."""
    with contextlib.suppress(ValueError):
        return max(20, int(os.environ.get("COLUMNS", "")))
    with contextlib.suppress(OSError, ValueError):
        return os.get_terminal_size(sys.stdout.fileno()).columns or 80
    return None


def _write(stream: TextIO, text: str) -> None:
    if not can_show(text, stream):
        text = (
            text.translate(_PLAIN)
            .encode(stream.encoding, "backslashreplace")
            .decode(stream.encoding)
        )
    stream.write(text + "\n")
    stream.flush()
