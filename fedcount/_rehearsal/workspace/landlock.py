"""Has Linux refuse each write outside the folders that are named. It needs Linux 5.19."""

import contextlib
import os
import struct
from collections.abc import Iterable

from fedcount._rehearsal.workspace import libc

_CREATE_RULESET, _ADD_RULE, _RESTRICT_SELF = 444, 445, 446
_WRITE_FILE, _TRUNCATE = 1 << 1, 1 << 14
_CHANGE_FOLDER = 0x3FF0  # To remove, make and move entries of each kind.


def is_available() -> bool:
    return _version() >= 2  # The first forbids every move from one folder to another.


def allow_only(folders: Iterable[str]) -> None:
    """Lets this thread and its descendants write only in `folders`, to devices and to /proc."""
    of_files = _WRITE_FILE | (_TRUNCATE if _version() >= 3 else 0)
    every_right = of_files | _CHANGE_FOLDER
    ruleset = libc.call("syscall", _CREATE_RULESET, struct.pack("Q", every_right), 8, 0)
    allowed = {"/dev": of_files, "/proc": of_files} | dict.fromkeys(folders, every_right)
    for folder, rights in allowed.items():
        with contextlib.suppress(OSError):
            descriptor = os.open(folder, os.O_PATH)
            try:
                rule = struct.pack("=Qi", rights, descriptor)
                libc.call("syscall", _ADD_RULE, ruleset, 1, rule, 0)
            finally:
                os.close(descriptor)
    libc.forgo_new_privileges()
    libc.call("syscall", _RESTRICT_SELF, ruleset, 0)
    os.close(ruleset)


def _version() -> int:
    try:
        return libc.call("syscall", _CREATE_RULESET, None, 0, 1)
    except OSError:
        return 0
