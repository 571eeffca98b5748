"""Stores what was just measured as the budgets' baselines."""

import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

from fedcount._budgets.parts import Value
from fedcount._core import disk, limits
from fedcount._core.errors import FedcountError, excerpt, naming


def _is_report(path: Path) -> bool:
    """Goes by the first keys, so that a report with a merge conflict in it can be replaced."""
    data = disk.read_bytes(path, limits.REPORT_BYTES)[:256]
    start = "".join(data.decode(json.detect_encoding(data), "replace").split())
    return start.startswith('{"schema":') and ',"kind":"' in start


_REPORT = disk.FileKind("a JSON report of fedcount's", _is_report)


class NewBaselines:
    """Gathers the baselines, so that none is written unless every budget could be checked."""

    def __init__(self) -> None:
        self._reports: dict[Path, tuple[str, dict[str, Any]]] = {}

    @staticmethod
    def check_can_write(path: Path) -> None:
        disk.check_can_write(path, _REPORT)

    def add(self, path: Path, name: str, value: Value) -> None:
        """Raises `FedcountError` if another budget has stored something else under that path."""
        report = value.to_dict()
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
            disk.write_file(path, f"{as_text(report)}\n".encode(), _REPORT)
