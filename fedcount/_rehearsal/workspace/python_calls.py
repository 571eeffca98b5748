"""Shows a guard each change that Python is about to make to a file, by an audit hook."""

import os
import sys
import threading
import urllib.parse
from collections.abc import Callable, Iterator
from os import getcwd  # This stays unredirected.
from typing import Any, NamedTuple

from fedcount._rehearsal.workspace.folder import Change

Guard = Callable[[str, Change], None]


class _Path(NamedTuple):
    """A path among an event's arguments, and the descriptor of the folder that it starts from."""

    position: int
    change: Change
    folder_position: int | None = None


_EVENTS = {
    "os.chflags": [_Path(0, Change.EDIT)],
    "os.chmod": [_Path(0, Change.EDIT, 2)],
    "os.chown": [_Path(0, Change.EDIT, 3)],
    "os.link": [_Path(0, Change.EDIT, 2), _Path(1, Change.MAKE, 3)],
    "os.mkdir": [_Path(0, Change.MAKE, 2)],
    "os.remove": [_Path(0, Change.REMOVE, 1)],
    "os.removexattr": [_Path(0, Change.EDIT)],
    "os.rename": [_Path(0, Change.REMOVE, 2), _Path(1, Change.REPLACE, 3)],
    "os.rmdir": [_Path(0, Change.REMOVE, 1)],
    "os.setxattr": [_Path(0, Change.EDIT)],
    "os.symlink": [_Path(1, Change.MAKE, 2)],
    "os.truncate": [_Path(0, Change.EDIT)],
    "os.utime": [_Path(0, Change.EDIT, 3)],
}
_WATCHED = frozenset([*_EVENTS, "open", "sqlite3.connect", "socket.bind"])
WRITING = os.O_WRONLY | os.O_RDWR | os.O_CREAT | os.O_TRUNC


class _OwnWork(threading.local):
    """While it is entered, this thread's calls are neither guarded nor redirected."""

    depth = 0

    def __enter__(self) -> None:
        self.depth += 1

    def __exit__(self, *error: object) -> None:
        self.depth -= 1


OWN_WORK = _OwnWork()


def watch(guard: Guard) -> None:
    """Calls `guard` before each change from now on, in any thread, library or fork."""

    def on_event(event: str, arguments: tuple[Any, ...]) -> None:
        if event not in _WATCHED or (event == "open" and not arguments[2] & WRITING):
            return
        if OWN_WORK.depth:
            return
        with OWN_WORK:
            for path, folder, change in _changes(event, arguments):
                if place := whole(path, folder):
                    guard(place, change)

    sys.addaudithook(on_event)


def change_of_opening(flags: int) -> Change:
    """Returns what it does to open a file for writing with these flags."""
    if flags & os.O_EXCL and flags & os.O_CREAT:
        return Change.MAKE
    return Change.OVERWRITE if flags & os.O_TRUNC else Change.EDIT


def whole(path: Any, folder: int | None = None) -> str | None:
    """Returns the absolute path that the kernel will take a path or a descriptor for, if any."""
    if isinstance(path, int):
        return _path_of_descriptor(path)
    if not isinstance(path, str | bytes | os.PathLike) or not (text := os.fsdecode(path)):
        return None
    if text.startswith("/"):
        return text
    start = getcwd() if folder is None or folder < 0 else _path_of_descriptor(folder)
    return start and f"{start.rstrip('/')}/{text}"


def _changes(event: str, arguments: tuple[Any, ...]) -> Iterator[tuple[Any, int | None, Change]]:
    if event in ("open", "os.truncate") and isinstance(arguments[0], int):
        return  # It is open for writing already.
    if event == "open":
        if not os.path.isdir(arguments[0]):  # `tempfile` names a folder, and opens a file in it.
            yield arguments[0], None, change_of_opening(arguments[2])
    elif event == "sqlite3.connect":
        yield database_file(arguments[0]), None, Change.EDIT
    elif event == "socket.bind":
        if isinstance(arguments[1], str) and not arguments[1].startswith("\0"):
            yield arguments[1], None, Change.MAKE
    else:
        for position, change, folder in _EVENTS[event]:
            yield arguments[position], None if folder is None else arguments[folder], change


def database_file(name: Any) -> str | None:
    """Returns the file that SQLite may write for this name or URI."""
    text = os.fsdecode(name)
    if text.startswith("file:"):
        uri = urllib.parse.urlsplit(text)
        if {"mode=ro", "mode=memory"} & {*uri.query.split("&")}:
            return None
        text = urllib.parse.unquote(uri.path)
    return None if text == ":memory:" else text


def _path_of_descriptor(descriptor: int) -> str | None:
    try:
        if sys.platform == "darwin":
            import fcntl

            return os.fsdecode(fcntl.fcntl(descriptor, fcntl.F_GETPATH, bytes(1024)).rstrip(b"\0"))
        with OWN_WORK:
            return open_file(f"/proc/self/fd/{descriptor}")
    except OSError:
        return None


def open_file(link: str) -> str | None:
    """Returns the path that a link in /proc leads to, unless it is a pipe or a deleted file."""
    path = os.readlink(link)
    return path if path.startswith("/") and not path.endswith(" (deleted)") else None
