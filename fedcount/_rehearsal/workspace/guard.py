"""An audit hook, which sees each change that Python makes to a file, in any thread or library."""

import errno
import os
import shutil
import threading
from typing import Any

from fedcount._rehearsal.workspace.linux import Overlays
from fedcount._rehearsal.workspace.mirror import Mirror, is_under

_WRITING = os.O_WRONLY | os.O_RDWR | os.O_CREAT | os.O_TRUNC
# For each path that an event changes: its place among the arguments, that of the descriptor of the
# folder which it is relative to, and whether it is the file's contents, or only its name.
_CHANGES: dict[str, list[tuple[int, int | None, bool]]] = {
    "open": [(0, None, True)],
    "os.chmod": [(0, 2, True)],
    "os.chown": [(0, 3, True)],
    "os.link": [(0, 2, True), (1, 3, False)],
    "os.mkdir": [(0, 2, False)],
    "os.remove": [(0, 1, False)],
    "os.rename": [(0, 2, False), (1, 3, False)],
    "os.rmdir": [(0, 1, True)],
    "os.symlink": [(1, 2, False)],
    "os.truncate": [(0, None, True)],
    "os.utime": [(0, 3, True)],
    "shutil.rmtree": [(0, 1, True)],
    "sqlite3.connect": [(0, None, True)],
}


class Guard:
    """Keeps changes in the mirror, also those that name a real path, or else refuses them.

    `copied` are the user's folders that have no overlay. `writable` is what may really change, and
    so may the `temporary` folder, but for the user's folders in it.
    """

    def __init__(
        self,
        mirror: Mirror,
        overlays: Overlays,
        copied: list[str],
        writable: list[str],
        temporary: str,
    ) -> None:
        self._mirror, self._overlays, self._copied = mirror, overlays, copied
        self._writable, self._temporary = writable, os.path.realpath(temporary)
        self._lock, self._is_busy = threading.RLock(), False

    def on_event(self, event: str, arguments: tuple[Any, ...]) -> None:
        is_walk = event == "os.scandir" and self._copied
        if not is_walk and event not in _CHANGES:
            return
        if event == "open" and not arguments[2] & _WRITING:
            return
        with self._lock:
            if self._is_busy:  # The event is this hook's own work.
                return
            self._is_busy = True
            try:
                if is_walk:
                    self._before_walk(_whole(arguments[0] or os.curdir, None))
                else:
                    self._before_change(event, arguments)
            finally:
                self._is_busy = False

    def _before_walk(self, path: str | None) -> None:
        if path and is_under(os.path.abspath(path), map(self._mirror.copy_of, self._copied)):
            self._mirror.detach(path)
            self._mirror.detach_folders_in(path)

    def _before_change(self, event: str, arguments: tuple[Any, ...]) -> None:
        discards = event == "shutil.rmtree" or (event == "open" and arguments[2] & os.O_TRUNC)
        for place, folder_place, is_contents in _CHANGES[event]:
            # Python 3.10 gives `shutil.rmtree` no descriptor.
            descriptor = dict(enumerate(arguments)).get(folder_place or len(arguments))
            path = _whole(arguments[place], descriptor)
            if path is None:
                continue
            folder, name = (path, "") if is_contents else os.path.split(path.rstrip(os.sep))
            self._mirror.detach(folder, keep=not discards)
            real = os.path.normpath(os.path.join(os.path.realpath(folder), name))
            if not is_under(real, self._writable):
                self._before_real_change(real)
            if (event, place) == ("os.rename", 0) and self._is_in_overlay(real):
                _make_movable(real)

    def _is_in_overlay(self, path: str) -> bool:
        folders = self._overlays.folders
        return is_under(path, [*folders, *map(self._mirror.copy_of, folders)])

    def _before_real_change(self, path: str) -> None:
        if is_under(path, self._copied):
            raise PermissionError(
                errno.EACCES,
                "without data, the app works in a copy of its folder, so give it a relative path"
                " in place of",
                path,
            )
        is_settled = is_under(path, [self._temporary, *self._overlays.folders])
        if not is_settled and "__pycache__" not in path and os.path.isdir(os.path.dirname(path)):
            self._overlays.mount(os.path.dirname(path))


def _make_movable(path: str) -> None:
    """An overlay moves only those folders that were made in it, so this makes one anew."""
    if os.path.isdir(path) and not os.path.islink(path):
        os.rename(shutil.move(path, f"{path}.fedcount"), path)


def _whole(path: Any, folder_descriptor: int | None) -> str | None:
    """Returns the absolute path, or `None` where the event names a file that is open already."""
    if not isinstance(path, str | bytes | os.PathLike) or not (path := os.fsdecode(path)):
        return None
    if os.path.isabs(path):
        return path
    if folder_descriptor is not None and folder_descriptor >= 0:
        return None
    return os.path.join(os.getcwd(), path)
