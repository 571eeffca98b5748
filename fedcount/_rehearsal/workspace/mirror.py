"""The file system again in a folder of the workspace: links at first, and copies once changed.

Each entry is a copy, or a *proxy*, which is a link to the real file or folder. Before a change,
the proxies along its path become copies. The copy of a folder is a folder of proxies. The process
works in the mirror, so a relative path leads there in any code, and `place_of` takes Python's
other paths there.
"""

import collections
import contextlib
import functools
import itertools
import os
import shutil
import stat
import tempfile
from os import access, lstat, readlink, symlink  # These stay unredirected.
from pathlib import Path
from typing import NamedTuple

from fedcount._rehearsal.workspace.folder import (
    SHARED_MEMORY,
    BlockedError,
    Change,
    Workspace,
    is_of_the_kernel,
    is_under,
    listing,
    needing_permission,
    would_change,
)
from fedcount._rehearsal.workspace.python_calls import OWN_WORK

# A proxy's target starts so, which tells it from a link of the user's.
_PROXY = "/./"
_MOST_LINKS = 40
# What is copied at the start, for the sake of code that is not seen before it writes.
_MOST_ENTRIES = 500
_MOST_BYTES = 32_000_000


class _PlainFolder(NamedTuple):
    """A folder whose files are at `place` under their own names, except for `exceptions`."""

    place: str
    exceptions: frozenset[str]


class Mirror:
    """A throwaway copy of the file system, into which the program's paths are translated.

    A *place* is a path as the kernel gets it. A *path* is one as the user knows it.
    """

    def __init__(self, space: Workspace) -> None:
        self._space, self.top = space, space.part("mirror")
        self._plain_folder = functools.lru_cache(4096)(self._find_plain_folder)

    def fill(self, temporary: str) -> None:
        """Makes the mirror, with copies of the program's folders and of the nearest files."""
        self._fill_folder("/", self.top)
        for folder in (*self._space.folders, temporary):
            self.prepare(self.place_of(folder), Change.ENTER)
        entries_left, bytes_left = _MOST_ENTRIES, _MOST_BYTES
        pending = collections.deque(self._space.folders)
        while pending and entries_left > 0:
            folder = pending.popleft()
            entries = _first_entries(folder, entries_left + 1)
            if len(entries) > entries_left or is_under(folder, [self._space.root]):
                continue
            entries_left -= len(entries)
            self.prepare(self.top + folder, Change.ENTER)
            for entry in entries:
                with contextlib.suppress(OSError):
                    status = entry.stat(follow_symlinks=False)
                    if stat.S_ISDIR(status.st_mode) and not entry.name.startswith("."):
                        pending.append(entry.path)
                    elif stat.S_ISREG(status.st_mode) and status.st_size <= bytes_left / 2:
                        bytes_left -= status.st_size
                        self.copy_along(self.top + entry.path, Change.EDIT)

    def path_of(self, place: str) -> str:
        """Returns the path that a place in the mirror stands for, and any other as it is."""
        rest = place.removeprefix(self.top)
        return rest or "/" if rest[:1] in ("", "/") and place else place

    def place_of(self, path: str, *, follows_link: bool = True) -> str:
        """Returns where the file at an absolute path is to be found."""
        folder, _, name = path.rpartition("/")
        plain = self._plain_folder(folder)
        if plain and name not in plain.exceptions:
            return f"{plain.place}/{name}"
        path = self._resolved(path, follows_link)
        return path if self._is_unmirrored(path) else self.top + path

    def is_plain(self, place: str) -> bool:
        """Whether the place is in the mirror, and no link of the user's is on the way to it."""
        folder, _, name = place.rpartition("/")
        plain = folder.startswith(self.top) and self._plain_folder(folder.removeprefix(self.top))
        return bool(plain and name not in plain.exceptions)

    def prepare(self, place: str, change: Change) -> None:
        """Copies what a change at `place` needs. Raises `BlockedError` if it would be real."""
        end = self.copy_along(place, change)
        path = self.path_of(end)
        if is_under(path, self._space.absent_caches) and would_change(end, change):
            raise BlockedError(path)
        if self._is_unmirrored(end) or self._is_own_shared_memory(end, change):
            return
        is_possible = would_change(end, change) and access(needing_permission(end, change), os.W_OK)
        # Otherwise the call would fail only as it misses what the program made in the mirror.
        if is_possible or (not os.path.lexists(end) and self._misses_copy(end, change)):
            raise BlockedError(path)

    def prepare_tree(self, place: str, change: Change) -> None:
        """Copies what such a change of anything in a folder needs, by code that follows links."""
        pending = [place]
        for folder in pending:
            is_mirrored = is_under(self.copy_along(folder, Change.ENTER), [self.top])
            for entry in listing(folder) if is_mirrored else ():
                if not entry.is_dir():
                    self.copy_along(entry.path, change)
                elif not entry.is_symlink() or real_file_of(entry.path):
                    pending.append(entry.path)

    def _misses_copy(self, path: str, change: Change) -> bool:
        folder = os.path.dirname(path)
        is_new = os.path.lexists(self.top + path) or not os.path.isdir(folder)
        return is_new and would_change(self.top + path, change)

    def _is_unmirrored(self, path: str) -> bool:
        return is_of_the_kernel(path) or is_under(path, [self._space.root, *self._space.caches])

    def _is_own_shared_memory(self, path: str, change: Change) -> bool:
        """Whether the run makes this segment or semaphore, which is then removed in the end."""
        folder, name = os.path.split(path)
        record = Path(self._space.part("shm"), name)
        if folder != SHARED_MEMORY or (os.path.lexists(path) and not record.exists()):
            return False
        if change is Change.REMOVE:
            record.unlink(missing_ok=True)
        else:
            record.touch()
        return True

    def _find_plain_folder(self, folder: str) -> _PlainFolder | None:
        """Returns None if something on the way to the folder needs `_resolved`.

        The answer can be kept, as it is about the real folders, and those never change.
        """
        steps = [name for name in folder.split("/") if name not in ("", ".")]
        on_the_way = list(itertools.accumulate(f"/{name}" for name in steps))
        if not steps or ".." in steps or self._is_unmirrored(path := on_the_way[-1]):
            return None
        if any(_is_link(one) or _is_unlistable(one) for one in on_the_way):
            return None
        with OWN_WORK:
            links = [entry.name for entry in listing(path) if entry.is_symlink()]
        unmirrored = map(os.path.split, [self._space.root, *self._space.caches])
        others = [name for above, name in unmirrored if above == path]
        return _PlainFolder(self.top + path, frozenset(["", ".", "..", *links, *others]))

    def _resolved(self, path: str, follows_link: bool) -> str:
        """Returns the path without the user's links and `..`, which would lead past the copies."""
        here, pending, links = "/", path.split("/")[::-1], 0
        while pending:
            folder, here = here, os.path.normpath(os.path.join(here, pending.pop()))
            if is_under(here, [self._space.root]) or (is_of_the_kernel(here) and here != "/dev"):
                return os.path.join(here, *pending[::-1])
            self._add_if_unlisted(here)
            target = _target(self.top + here)
            is_followed = (pending or follows_link) and links < _MOST_LINKS
            if target and is_followed and not target.startswith(_PROXY):
                here, links = "/" if os.path.isabs(target) else folder, links + 1
                pending += self.path_of(target).split("/")[::-1]
        return here

    def _add_if_unlisted(self, path: str) -> None:
        """Adds an entry that the copy of its folder lacks, as the folder can't be listed."""
        if _is_unlistable(os.path.dirname(path)) and not _exists(self.top + path) and _exists(path):
            with contextlib.suppress(OSError):
                symlink(self._target_for(path, _is_link(path)), self.top + path)

    def copy_along(self, place: str, change: Change) -> str:
        """Follows a place as the kernel will, copies the proxies met, and returns its end."""
        here, pending, links = "/", place.rstrip("/").split("/")[::-1], 0
        while pending:
            folder, here = here, os.path.normpath(os.path.join(here, pending.pop()))
            if is_of_the_kernel(here) and here != "/dev":
                break
            if is_under(folder, [self.top]):
                self._add_if_unlisted(self.path_of(here))
            target = _target(here)
            if not target or not (pending or change.follows_link) or links == _MOST_LINKS:
                continue
            if target.startswith(_PROXY) and is_under(folder, [self.top]):
                real = os.path.normpath(target)
                is_wanted = os.path.isdir(real) or (not pending and change is not Change.ENTER)
                if is_wanted and (real == "/dev" or not self._is_unmirrored(real)):
                    self._copy(real, here, keeps_contents=change is not Change.OVERWRITE)
            if target := _target(here):
                here, links = "/" if os.path.isabs(target) else folder, links + 1
                pending += target.split("/")[::-1]
        return here

    def _copy(self, real: str, proxy: str, *, keeps_contents: bool) -> None:
        """Puts a copy in a proxy's place. If another process does so at once, the first wins."""
        with tempfile.TemporaryDirectory(dir=self._space.root) as staging:
            copy = os.path.join(staging, "copy")
            with contextlib.suppress(PermissionError, IsADirectoryError, FileNotFoundError):
                if os.path.isdir(real):
                    self._fill_folder(real, copy)
                    os.remove(proxy)
                elif os.path.isfile(real):
                    shutil.copyfile(real, copy) if keeps_contents else Path(copy).touch()
                    status = os.stat(real)
                    os.chmod(copy, status.st_mode | (0o200 if access(real, os.W_OK) else 0))
                    if keeps_contents:
                        os.utime(copy, ns=(status.st_atime_ns, status.st_mtime_ns))
                if _is_link(proxy) or not _exists(proxy):
                    os.replace(copy, proxy)

    def _fill_folder(self, real: str, copy: str) -> None:
        os.makedirs(copy, exist_ok=True)
        for entry in listing(real):
            with contextlib.suppress(FileNotFoundError):  # Others may be at work in the folder.
                symlink(self._target_for(entry.path, entry.is_symlink()), f"{copy}/{entry.name}")

    def _target_for(self, path: str, is_link: bool) -> str:
        """Returns a proxy's target. A link of the user's stays one, and leads into the mirror."""
        if not is_link:
            return _PROXY + path.lstrip("/")
        target = readlink(path)
        return self.top + target if os.path.isabs(target) else target


def real_file_of(place: str) -> str | None:
    """Returns the real file or folder if `place` is a proxy."""
    target = _target(place)
    return os.path.normpath(target) if target and target.startswith(_PROXY) else None


def _target(place: str) -> str | None:
    try:
        return readlink(place)
    except OSError:
        return None


def _is_link(place: str) -> bool:
    try:
        return stat.S_ISLNK(lstat(place).st_mode)
    except OSError:
        return False


def _exists(place: str) -> bool:
    return access(place, os.F_OK) or _is_link(place)


@functools.lru_cache(4096)
def _is_unlistable(folder: str) -> bool:
    return access(folder, os.X_OK) and not access(folder, os.R_OK)


def _first_entries(folder: str, most: int) -> list[os.DirEntry[str]]:
    try:
        with os.scandir(folder) as entries:
            return list(itertools.islice(entries, most))
    except OSError:
        return []
