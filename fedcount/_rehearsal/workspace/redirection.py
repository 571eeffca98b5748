"""Takes each path that Python is given into the mirror, and shows the program only real paths."""

import contextlib
import functools
import io
import os
from collections.abc import Callable, Iterator
from os import getcwd  # This stays unredirected.
from typing import Any, NamedTuple

from fedcount._rehearsal.workspace import replacing
from fedcount._rehearsal.workspace.folder import Change
from fedcount._rehearsal.workspace.mirror import Mirror, real_file_of
from fedcount._rehearsal.workspace.python_calls import OWN_WORK, Guard, whole


class _Path(NamedTuple):
    """A parameter that is a path.

    Attributes:
      follows_link: Whether the function acts on a link's target, unless it is told not to.
      change: What the guard must be told first, as it would learn of it too late or never.
    """

    position: int = 0
    keyword: str = "path"
    folder_keyword: str = "dir_fd"
    follows_link: bool = True
    change: Change | None = None


_ENTRY = _Path(follows_link=False)
_SOURCE, _DESTINATION = _Path(0, "src", "src_dir_fd", False), _Path(1, "dst", "dst_dir_fd", False)
_OF_OS = {
    **dict.fromkeys("access listdir stat statvfs getxattr listxattr".split(), (_Path(),)),
    **dict.fromkeys("chflags chmod chown removexattr setxattr truncate utime".split(), (_Path(),)),
    **dict.fromkeys("lchflags lchmod lchown lstat mkdir remove unlink".split(), (_ENTRY,)),
    **dict.fromkeys(("mkfifo", "mknod"), (_ENTRY._replace(change=Change.MAKE),)),
    **dict.fromkeys(("rename", "replace"), (_SOURCE, _DESTINATION)),
    "link": (_SOURCE, _DESTINATION),
    "open": (_Path(),),
    "chdir": (_Path(change=Change.ENTER),),
    "rmdir": (_ENTRY._replace(change=Change.ENTER),),
}


class Redirection:
    """Redirects the program's file functions to the workspace.

    Each public method is called in the place of a function, with that and its arguments.
    """

    def __init__(self, mirror: Mirror, guard: Guard) -> None:
        self._mirror, self._guard = mirror, guard

    def install(self) -> None:
        instead: dict[Any, Callable[..., Any]] = {
            getattr(os, name): functools.partial(self.call, paths)
            for name, paths in _OF_OS.items()
            if hasattr(os, name)
        }
        instead |= {
            io.open: self.open,
            io.open_code: self.open,
            os.getcwd: self.getcwd,
            os.getcwdb: self.getcwd,
            os.lstat: self.lstat,
            os.readlink: self.readlink,
            os.scandir: self.scandir,
            os.stat: self.stat,
            os.symlink: self.symlink,
        }
        replacements = [replacing.Replacement(*pair) for pair in instead.items()]
        for able in (os.supports_dir_fd, os.supports_fd, os.supports_follow_symlinks):
            able.update([one for one in replacements if one.original in able])
        replacing.everywhere(replacements)

    def place_of(self, path: Any, folder: int | None = None, *, follows_link: bool = True) -> Any:
        """Returns the place in the mirror, as text or bytes like `path`. Anything else stays."""
        if OWN_WORK.depth or not isinstance(path, (str, bytes, os.PathLike)):
            return path
        text = os.fspath(path)
        if isinstance(text, bytes):
            return os.fsencode(self.place_of(os.fsdecode(text), folder, follows_link=follows_link))
        if not text.startswith("/"):
            if not text or not (start := getcwd() if folder is None else whole(folder)):
                return path
            text = f"{self._mirror.path_of(start)}/{text}"
        return self._mirror.place_of(text, follows_link=follows_link)

    def call(self, paths: tuple[_Path, ...], function: Any, /, *args: Any, **kwargs: Any) -> Any:
        arguments, given = list(args), {}
        for path in paths:
            holder: Any = arguments if path.position < len(args) else kwargs
            key = path.position if holder is arguments else path.keyword
            if holder is kwargs and key not in kwargs:
                continue
            follows_link = kwargs.get("follow_symlinks", path.follows_link)
            folder = kwargs.get(path.folder_keyword)
            place = self.place_of(holder[key], folder, follows_link=follows_link)
            if path.change and not OWN_WORK.depth and (absolute := whole(place, folder)):
                self._guard(absolute, path.change)
            if function.__name__ == "open" and len(args) > 1 and args[1] & os.O_NOFOLLOW:
                place = self._past_proxy(holder[key], folder, is_reading=not args[1] & 3)
            given[id(place)], holder[key] = holder[key], place
        try:
            return function(*arguments, **kwargs)
        except OSError as error:
            _rename_in(error, given)
            raise

    def open(self, function: Any, /, file: Any, *args: Any, **kwargs: Any) -> Any:
        place = file if self._is_found_as_it_is(file, kwargs) else self.place_of(file)
        try:
            opened = function(place, *args, **kwargs)
        except OSError as error:
            _rename_in(error, {id(place): file})
            raise
        if place is not file:
            buffer = getattr(opened, "buffer", opened)
            getattr(buffer, "raw", buffer).name = os.fspath(file)
        return opened

    def stat(self, function: Any, /, path: Any, **kwargs: Any) -> Any:
        if kwargs.get("follow_symlinks", True):
            return self.call((_Path(),), function, path, **kwargs)
        return self.lstat(function, path, **kwargs)

    def lstat(self, function: Any, /, path: Any, **kwargs: Any) -> Any:
        place = self._past_proxy(path, kwargs.get("dir_fd"))
        try:
            return function(place, **kwargs)
        except OSError as error:
            _rename_in(error, {id(place): path})
            raise

    def readlink(self, function: Any, /, path: Any, **kwargs: Any) -> Any:
        target = self.lstat(function, path, **kwargs)
        # The link to the temporary folder must go on leading into the mirror.
        is_ours = os.path.dirname(os.fsdecode(path)) == os.path.dirname(self._mirror.top)
        return target if is_ours else self._path_of(target)

    def symlink(self, function: Any, /, src: Any, dst: Any, *args: Any, **kwargs: Any) -> Any:
        place = self.place_of(dst, kwargs.get("dir_fd"), follows_link=False)
        is_in_mirror = self._path_of(place) != place and not OWN_WORK.depth
        if is_in_mirror and os.path.isabs(src):
            src = self._mirror.top + self._mirror.path_of(os.fsdecode(src))
        return self.call((_ENTRY._replace(position=1),), function, src, dst, *args, **kwargs)

    def getcwd(self, function: Any, /) -> Any:
        return self._path_of(function())

    def scandir(self, function: Any, /, path: Any = None) -> Any:
        if OWN_WORK.depth:
            return function(path)
        path = "." if path is None else path
        named = self._path_of(whole(path)) if isinstance(path, int) else path
        with self.call((_Path(),), function, named) as it:
            folder = "" if isinstance(path, int) else os.fspath(path)
            prefix = os.path.join(folder, folder[:0])
            return _Entries([_Entry(entry, prefix) for entry in it])

    def _is_found_as_it_is(self, file: Any, options: dict[str, Any]) -> bool:
        """Whether a path is relative, and its folder a plain one or else an `opener`'s affair."""
        text = os.fspath(file) if isinstance(file, (str, os.PathLike)) else None
        if not isinstance(text, str) or text.startswith("/"):
            return False
        return bool(options.get("opener")) or self._mirror.is_plain(f"{getcwd()}/{text}")

    def _past_proxy(self, path: Any, folder: int | None, *, is_reading: bool = True) -> Any:
        """Returns the place for a call that follows no link, to which a proxy must not seem one."""
        place = self.place_of(path, folder, follows_link=False)
        if place is path or not (real := real_file_of(os.fsdecode(place))):
            return place
        if is_reading:
            return real
        self._guard(os.fsdecode(place), Change.EDIT)
        return place

    def _path_of(self, place: Any) -> Any:
        if OWN_WORK.depth or not isinstance(place, str | bytes):
            return place
        path = self._mirror.path_of(os.fsdecode(place))
        return os.fsencode(path) if isinstance(place, bytes) else path


def _rename_in(error: OSError, given: dict[int, Any]) -> None:
    """Makes `error` name the paths that the program gave. `given` has them by a place's id."""
    for attribute in ("filename", "filename2"):
        with contextlib.suppress(KeyError, TypeError):
            setattr(error, attribute, os.fspath(given[id(getattr(error, attribute))]))


class _Entry:
    """An `os.DirEntry` with the path that the program gave, and for which no proxy is a link."""

    __slots__ = ("_entry", "name", "path")

    def __init__(self, entry: os.DirEntry[Any], prefix: Any) -> None:
        self._entry, self.name = entry, entry.name
        self.path = prefix + entry.name

    def __fspath__(self) -> Any:
        return self.path

    def is_symlink(self) -> bool:
        return self._entry.is_symlink() and not real_file_of(os.fsdecode(self._entry.path))

    def is_junction(self) -> bool:
        return False

    def is_dir(self, *, follow_symlinks: bool = True) -> bool:
        return self._entry.is_dir() and (follow_symlinks or not self.is_symlink())

    def is_file(self, *, follow_symlinks: bool = True) -> bool:
        return self._entry.is_file() and (follow_symlinks or not self.is_symlink())

    def stat(self, *, follow_symlinks: bool = True) -> os.stat_result:
        return self._entry.stat(follow_symlinks=follow_symlinks or not self.is_symlink())

    def inode(self) -> int:
        return self.stat(follow_symlinks=False).st_ino


class _Entries(contextlib.AbstractContextManager["_Entries"], Iterator[_Entry]):
    """What `os.scandir` returns."""

    def __init__(self, entries: list[_Entry]) -> None:
        self._entries = iter(entries)

    def __next__(self) -> _Entry:
        return next(self._entries)

    def __exit__(self, *error: object) -> None:
        self.close()

    def close(self) -> None:
        self._entries = iter(())
