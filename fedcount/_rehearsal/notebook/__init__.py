"""The kind of program that is a notebook. It runs from top to bottom, as under Jupyter."""

import dataclasses
import os
import sys
from pathlib import Path

from fedcount._rehearsal import cells, main_module
from fedcount._rehearsal.notebook.shell import ZMQInteractiveShell
from fedcount._rehearsal.request import Request
from fedcount._rehearsal.session import Session


def claims(request: Request) -> bool:
    """Whether the target is a notebook."""
    return request.target.lower().endswith(".ipynb")


def prepare(request: Request) -> Request:
    """Returns the request with the cells' Python, and the notebook's folder as the working one."""
    path = Path(request.folder, request.target).absolute()
    folder = str(path.parent.resolve())
    return dataclasses.replace(request, target=path.name, folder=folder, cells=cells.read(path))


def run_main(session: Session) -> None:
    """In the child: runs each cell."""
    path = os.path.abspath(session.request.target)
    sys.argv = [path, *session.request.args]
    sys.path[0] = ""  # Modules are found in the working folder, also after `%cd`.
    ZMQInteractiveShell(session, main_module.new_main()).run_cells(path, session.request.cells)
