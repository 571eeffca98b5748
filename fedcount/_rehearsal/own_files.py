"""Tells the app's own files from its libraries', which may be in an environment in its folder."""

import importlib.machinery
import linecache
import os
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import Any

_FEDCOUNT = Path(__file__).resolve().parent.parent


def is_own(file: str, app: Path) -> bool:
    # Cython names a library's sources by relative paths, which would seem to be in the app.
    if file.startswith("<") or (
        file.endswith((".pyx", ".pxd", ".pxi")) and not os.path.exists(file)
    ):
        return False
    path = Path(os.path.realpath(file))
    if not path.is_relative_to(app):
        # A link in the app's folder may lead out of it.
        path = Path(os.path.abspath(file))
    if not path.is_relative_to(app) or path.is_relative_to(_FEDCOUNT):
        return False
    prefix = Path(sys.base_prefix).resolve()
    in_python = prefix != app and prefix.is_relative_to(app) and path.is_relative_to(prefix)
    return not in_python and not {"site-packages", "dist-packages"} & {*path.relative_to(app).parts}


def innermost(lines: Iterable[tuple[str, int]], app: Path) -> tuple[str | None, str | None]:
    """Returns the place and the text of the first of `lines` that is the app's own."""
    for file, number in lines:
        if is_own(file, app):
            path = Path(os.path.abspath(file))
            name = path.relative_to(app) if path.is_relative_to(app) else path
            return f"{name.as_posix()}:{number}", linecache.getline(file, number).strip() or None
    return None, None


def write_no_bytecode(app: Path) -> None:
    """Libraries still get theirs: without it, each rehearsal would compile PyTorch again."""
    loader: Any = importlib.machinery.SourceFileLoader
    write = loader.set_data

    def set_data(self: Any, path: str, *args: Any, **kwargs: Any) -> None:
        if not is_own(path, app):
            write(self, path, *args, **kwargs)

    loader.set_data = set_data
    # For the interpreters that the app starts, such as a data loader's workers.
    os.environ["PYTHONDONTWRITEBYTECODE"] = "1"
