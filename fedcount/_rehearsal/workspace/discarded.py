"""Names what a run wrote, as far as a user would miss it."""

import os
import stat
from collections.abc import Iterator
from pathlib import PurePath

from fedcount._rehearsal.workspace import overlay
from fedcount._rehearsal.workspace.folder import SHARED_MEMORY, Workspace, is_under, listing

_MOST_NAMES = 20
_TEMPORARY = ("/tmp", "/var/tmp", "/private/tmp", SHARED_MEMORY)


def names(space: Workspace) -> tuple[str, ...]:
    """Returns the files and folders that were written, with a slash after each folder."""
    is_overlay = space.noted("help") == "overlay"
    layers = overlay.layers(space) if is_overlay else {"/": space.part("mirror")}
    written = (path for real, layer in layers.items() for path in _written(real, layer))
    found = {name for path in written if (name := _short_name(path, space))}
    return tuple(sorted(found)[:_MOST_NAMES])


def name_of(path: str, space: Workspace) -> str:
    """Returns a path as a user would write it: from the working folder, or from home."""
    working, home = space.folders[0], os.path.realpath(os.path.expanduser("~"))
    shared = os.path.commonpath([path, working])
    is_far = any(is_under(one, [shared]) for one in (home, *_temporary(space)))
    if shared == working or not is_far:
        return os.path.relpath(path, working)
    return f"~/{os.path.relpath(path, home)}" if is_under(path, [home]) else path


def _written(top: str, layer: str) -> Iterator[str]:
    """Yields each file that is new or changed, and each new folder, with a slash."""
    pending = [(top, layer)]
    for folder, copy in pending:
        for entry in listing(copy):
            path = os.path.join(folder, entry.name)
            if entry.is_dir(follow_symlinks=False):
                if os.path.isdir(path):
                    pending.append((path, entry.path))
                else:
                    yield f"{path}/"
            elif entry.is_file(follow_symlinks=False) and _stamp(entry.path) != _stamp(path):
                yield path


def _stamp(path: str) -> tuple[int, int] | None:
    try:
        status = os.lstat(path)
    except OSError:
        return None
    return (status.st_size, status.st_mtime_ns) if stat.S_ISREG(status.st_mode) else None


def _short_name(path: str, space: Workspace) -> str | None:
    """Returns the name down to its first folder, whose contents are often named by the time.

    Temporary files get none, and nor do hidden ones, which are the libraries' own.
    """
    name = name_of(path.rstrip("/"), space)
    parts = PurePath(name).parts
    if any(part == "__pycache__" or (part.startswith(".") and part != "..") for part in parts):
        return None
    if os.path.isabs(name):
        return None if is_under(name, _temporary(space)) else path
    first = next((at for at, part in enumerate(parts) if part not in ("..", "~")), 0)
    is_folder = path.endswith("/") or first + 1 < len(parts)
    return "/".join(parts[: first + 1]) + ("/" if is_folder else "")


def _temporary(space: Workspace) -> tuple[str, ...]:
    return (os.path.dirname(space.root), *_TEMPORARY)
