"""Finds and reads a program's source files. It runs none of them."""

import contextlib
import os
from collections.abc import Iterator
from pathlib import Path

from fedcount._rehearsal.request import Request

_MOST_ENTRIES = 1000


def near(request: Request) -> Iterator[Path]:
    """Yields the sources in the target's folder and in the packages below it, the nearest first."""
    target = Path(request.folder, request.target)
    pending, count = [target.parent if target.is_file() else Path(request.folder)], 0
    for folder in pending:
        with contextlib.suppress(OSError):
            for path in folder.iterdir():
                if (count := count + 1) > _MOST_ENTRIES:
                    return
                if (path.suffix == ".py" or path == target) and path.is_file():
                    yield path
                elif path.name.isidentifier() and not os.path.exists(path / "pyvenv.cfg"):
                    pending += [path] if path.is_dir() else []
