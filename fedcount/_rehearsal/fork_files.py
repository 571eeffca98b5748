"""Keeps the fork server from changing files, as it imports libraries outside any workspace.

It gets a temporary folder of its own. If an import is about to write anywhere else, bytecode
aside, the server exits, and each run then imports that library anew, in its workspace.
"""

import os
import sys
import tempfile

from fedcount._rehearsal.workspace import python_calls
from fedcount._rehearsal.workspace.folder import Change, is_of_the_kernel, is_under, would_change

# The variables that hold the server's temporary folder, and the user's own TMPDIR meanwhile.
FOLDER, _USERS = "FEDCOUNT_FORK_FOLDER", "FEDCOUNT_FORK_TMPDIR"


def divert() -> str:
    """In the helper: makes the server's folder the temporary one, and returns it."""
    os.environ[_USERS] = os.environ.get("TMPDIR", "")
    os.environ["TMPDIR"] = tempfile.tempdir = os.environ[FOLDER]
    return os.environ[FOLDER]


def restore() -> None:
    """In a fork: restores the user's own temporary folder, which `divert` replaced."""
    del os.environ["TMPDIR"], os.environ[FOLDER]
    if users := os.environ.pop(_USERS):
        os.environ["TMPDIR"] = users
    tempfile.tempdir = None


def _exit_at_a_write(place: str, change: Change) -> None:
    if FOLDER not in os.environ or not would_change(place, change):
        return
    allowed = map(os.path.realpath, filter(None, [os.environ[FOLDER], sys.pycache_prefix]))
    if not is_of_the_kernel(place) and not is_under(os.path.realpath(place), allowed):
        os._exit(1)


# The server calls nothing. It only imports the modules that it is told to.
if _USERS in os.environ:
    python_calls.watch(_exit_at_a_write)
