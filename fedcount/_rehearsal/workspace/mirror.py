"""The file system again under a prefix: links at first, and copies where they are needed."""

import collections
import contextlib
import itertools
import os
import shutil
from collections.abc import Iterable
from pathlib import PurePath

# What one run copies before the app asks for it. A rehearsal has up to two dozen runs.
_MOST_ENTRIES = 500
_MOST_BYTES = 32_000_000


def is_under(path: str, folders: Iterable[str]) -> bool:
    """Returns whether `path` is one of `folders`, or in one."""
    return any(os.path.join(path, "").startswith(os.path.join(one, "")) for one in folders)


class Mirror:
    """Holds, for each real file or folder, either a copy or a *proxy*, which is a link to it."""

    def __init__(self, prefix: str) -> None:
        self.prefix = prefix
        self._entries_left, self._bytes_left = _MOST_ENTRIES, _MOST_BYTES

    def copy_of(self, real: str) -> str:
        return self.prefix + os.path.splitdrive(real)[1].rstrip(os.sep)

    def make_place(self, real: str) -> str:
        """Returns an empty folder in the place of `real`, amid proxies of all that is around it."""
        for above in map(str, reversed(PurePath(real).parents)):
            if _make_folder(self.copy_of(above)):
                for entry in _listing(above):
                    with contextlib.suppress(OSError):
                        self._link(entry, os.path.join(self.copy_of(above), entry.name))
        _make_folder(self.copy_of(real))
        return self.copy_of(real)

    def fill(self, real: str, leaving_out: str) -> None:
        """Copies a folder, and then the nearest folders in it, as far as the allowance goes."""
        pending = collections.deque(self._copy_folder(real, self.make_place(real)))
        while pending and self._entries_left > 0:
            folder = pending.popleft()
            is_wanted = folder != leaving_out and not os.path.basename(folder).startswith(".")
            if is_wanted and _has_at_most(folder, self._entries_left):
                pending += self._copy_folder(folder, self.copy_of(folder))

    def detach(self, path: str, *, keep: bool = True) -> None:
        """Replaces each link that takes `path` out of the mirror by a copy of what it leads to.

        Unless `keep`, the caller is about to discard what is at `path`, so that is left empty.
        """
        whole = PurePath(path)
        for step in (*reversed(whole.parents), whole):
            here = os.path.join(os.path.realpath(step.parent), step.name)
            if not is_under(here, [self.prefix]) or is_under(os.path.realpath(here), [self.prefix]):
                continue
            keeps = keep or step != whole
            if self._is_proxy(here):
                self._replace(here, keeps)
            elif os.path.islink(here):
                self.detach(os.path.join(os.path.dirname(here), os.readlink(here)), keep=keeps)

    def detach_folders_in(self, folder: str) -> None:
        """Replaces the proxies of folders, as a walk doesn't follow links."""
        for entry in _listing(folder):
            if entry.is_symlink() and entry.is_dir() and self._is_proxy(entry.path):
                self._replace(entry.path, keep=True)

    def _is_proxy(self, path: str) -> bool:
        return os.path.islink(path) and self._leads_out(os.readlink(path))

    def _leads_out(self, target: str) -> bool:
        return os.path.isabs(target) and not is_under(target, [self.prefix])

    def _replace(self, proxy: str, keep: bool) -> None:
        real = os.path.realpath(proxy)
        if os.path.isdir(real) and keep:
            self._copy_folder(real, proxy)
        elif os.path.isdir(real):
            _make_folder(proxy)
        elif os.path.isfile(real):
            os.remove(proxy)
            shutil.copyfile(real if keep else os.devnull, proxy)
            shutil.copystat(real, proxy)
        elif not os.path.exists(real):
            os.remove(proxy)

    def _copy_folder(self, real: str, copy: str) -> list[str]:
        """Copies the small files of one folder, links the rest, and returns the folders in it."""
        _make_folder(copy)
        entries = _listing(real)
        # Beside thousands of images, the files that an app writes are those of a rare kind.
        kinds = collections.Counter(map(_suffix, entries))
        for entry in sorted(entries, key=lambda entry: (kinds[_suffix(entry)], entry.name)):
            place = os.path.join(copy, entry.name)
            self._entries_left -= 1
            with contextlib.suppress(OSError):
                if self._is_affordable(entry):
                    shutil.copy2(entry.path, place)
                    continue
            try:
                self._link(entry, place)
            except OSError:  # Windows grants links only in its developer mode.
                (shutil.copytree if entry.is_dir() else shutil.copy2)(entry.path, place)
        return [entry.path for entry in entries if entry.is_dir(follow_symlinks=False)]

    def _is_affordable(self, entry: os.DirEntry[str]) -> bool:
        # A module finds its neighbours by `Path(__file__).resolve()`, which would follow a link.
        is_module = _suffix(entry) == "py"
        if not (is_module or self._entries_left >= 0) or not entry.is_file(follow_symlinks=False):
            return False
        size = entry.stat().st_size
        if size > self._bytes_left / 2 and not is_module:
            return False
        self._bytes_left -= size
        return True

    def _link(self, entry: os.DirEntry[str], place: str) -> None:
        """Makes a proxy. One of the user's own links stays a link, to the copy of its target."""
        target = entry.path
        if entry.is_symlink():
            target = os.readlink(entry.path)
            target = self.copy_of(target) if self._leads_out(target) else target
        os.symlink(target, place, entry.is_dir(follow_symlinks=False))


def _suffix(entry: os.DirEntry[str]) -> str:
    return entry.name.partition(".")[2].rpartition(".")[2]


def _make_folder(path: str) -> bool:
    """Makes a folder, in place of a link if there is one. Returns whether it is new."""
    if os.path.islink(path):
        os.remove(path)
    elif os.path.isdir(path):
        return False
    os.mkdir(path)
    return True


def _listing(folder: str) -> list[os.DirEntry[str]]:
    try:
        with os.scandir(folder) as entries:
            return list(entries)
    except OSError:
        return []


def _has_at_most(folder: str, most: int) -> bool:
    try:
        with os.scandir(folder) as entries:
            return next(itertools.islice(entries, most, None), None) is None
    except OSError:
        return False
