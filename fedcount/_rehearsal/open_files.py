"""The limit on the files and sockets that a process may have open."""

import contextlib
import sys

if sys.platform != "win32":
    import resource

_OF_THE_PROGRAM = 200


def most() -> int | None:
    """Returns the limit that only an administrator can raise, or None if there is none."""
    if sys.platform == "win32":
        return None
    hard = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    return None if hard == resource.RLIM_INFINITY else hard


def allow(count: int) -> None:
    """Raises this process's own limit to so many, with room for the program's, as far as it may."""
    if sys.platform == "win32":
        return
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    wanted = count + _OF_THE_PROGRAM
    if soft != resource.RLIM_INFINITY and soft < wanted:
        with contextlib.suppress(OSError, ValueError):
            resource.setrlimit(resource.RLIMIT_NOFILE, (min(wanted, most() or wanted), hard))
