"""The kind of program that is a notebook. Its code cells are the script."""

import dataclasses
import linecache
import os
import sys
from pathlib import Path

from fedcount._rehearsal import cells, main_module
from fedcount._rehearsal.request import Request
from fedcount._rehearsal.session import Session


def claims(request: Request) -> bool:
    return request.target.endswith(".ipynb")


def prepare(request: Request) -> Request:
    """It runs in its own folder, as under Jupyter."""
    path = Path(request.folder, request.target).absolute()
    folder = str(path.parent.resolve())
    return dataclasses.replace(request, target=path.name, folder=folder, cells=cells.read(path))


def run_main(session: Session) -> None:
    path = os.path.abspath(session.request.target)
    sys.argv = [path, *session.request.args]
    namespace = main_module.new_main(display=lambda *values, **options: print(*values))
    for number, source in session.request.cells.items():
        file = f"{path}:cell {number}"
        linecache.cache[file] = len(source), None, source.splitlines(keepends=True), file
        session.run_source(source, file, namespace)
