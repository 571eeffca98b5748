"""Stores what was just measured as the budgets' baselines."""

import functools
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

from fedcount._core import disk, limits, text
from fedcount._core.errors import FedcountError, excerpt, naming
from fedcount._formats import reports
from fedcount._limits.subject import Value

# What git leaves of a merge conflict, less the first side.
_CONFLICT = re.compile(r"<{7}.*$|^(?:\|{7}|={7})(?s:.*?)(?:^>{7}.*$|\Z)", re.MULTILINE)
_OF_WHAT = {"inventory": "a model or type", "payload": "a round", "run": "a run"}


def _is_report(kind: str | None, path: Path) -> bool:
    """Whether the file opens as a report of `kind`, or of any source. It may have a conflict."""
    try:
        content = text.decode(disk.read_bytes(path, limits.REPORT_BYTES))
        document = text.json_object(_CONFLICT.sub("", content), "the file")
        reports.from_dict(document)
    except FedcountError:
        return False
    return kind in (None, document["kind"])


def _file_kind(kind: str | None) -> disk.FileKind:
    name = f"a JSON report of {_OF_WHAT[kind] if kind else 'a model, a round or a run'}"
    return disk.FileKind(name, functools.partial(_is_report, kind))


class NewBaselines:
    """Gathers the baselines, so that none is written unless every budget could be checked."""

    def __init__(self) -> None:
        self._reports: dict[Path, tuple[str, dict[str, Any]]] = {}

    @staticmethod
    def check_can_write(path: Path) -> None:
        """Refuses a file that is no report at all, before a source takes its time."""
        disk.check_can_write(path, _file_kind(None))

    def add(self, path: Path, name: str, value: Value) -> None:
        """Keeps `value` to be written to `path`.

        Raises:
          FedcountError: If the file is another kind of report, or another budget has added
            something else under that path.
        """
        report = value.to_dict()
        disk.check_can_write(path, _file_kind(report["kind"]))
        other, first = self._reports.setdefault(path.resolve(), (name, report))
        if first != report:
            raise FedcountError(
                f"budget {excerpt(other)} has the same baseline, {path.name}, but measures"
                " something else; give each its own"
            )

    def write(self, as_text: Callable[[dict[str, Any]], str]) -> None:
        for path, (_, report) in self._reports.items():
            with naming(path):
                path.parent.mkdir(parents=True, exist_ok=True)
            disk.write_file(path, f"{as_text(report)}\n".encode(), _file_kind(report["kind"]))
