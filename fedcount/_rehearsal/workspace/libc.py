"""Calls the functions of Linux's C library that Python doesn't offer."""

import ctypes
import functools
import os
from typing import Any

_NO_NEW_PRIVILEGES = 38


def call(name: str, *arguments: Any) -> int:
    """Returns the function's result, or raises its error as an `OSError`."""
    given = [ctypes.c_long(one) if isinstance(one, int) else one for one in arguments]
    given = [os.fsencode(one) if isinstance(one, str) else one for one in given]
    result: int = getattr(_library(), name)(*given)
    if result < 0:
        raise OSError(ctypes.get_errno(), f"{name}: {os.strerror(ctypes.get_errno())}")
    return result


def forgo_new_privileges() -> None:
    """Makes set-user-ID programs ordinary ones, as Landlock and seccomp demand."""
    call("prctl", _NO_NEW_PRIVILEGES, 1, 0, 0, 0)


@functools.cache
def _library() -> ctypes.CDLL:
    return ctypes.CDLL(None, use_errno=True)
