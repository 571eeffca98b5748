"""The temporary folder that takes all that one run writes, and its notes to the parent."""

import contextlib
import enum
import os
import shutil
import stat
from collections.abc import Iterable
from typing import Literal, NamedTuple

Help = Literal["overlay", "landlock"]
Note = Literal["help", "blocked"]
_Part = Literal["layers", "mirror", "bytecode", "shm", "site", "trackers"]


class Change(enum.Enum):
    """What a call is about to do at a path."""

    EDIT = "changes the file that the path leads to, or makes it"
    OVERWRITE = "does so, and discards what the file held"
    MAKE = "makes an entry, and fails if there is one"
    REPLACE = "puts an entry in the place of any that is there"
    REMOVE = "removes or moves the entry, or changes a link's own attributes"
    ENTER = "makes the folder the working one"

    @property
    def follows_link(self) -> bool:
        return self in (Change.EDIT, Change.OVERWRITE, Change.ENTER)


class BlockedError(Exception):
    """A change can't be kept in the workspace. Its argument is the path as the user knows it."""


class Workspace(NamedTuple):
    """One run's workspace, as the parent tells the child of it.

    Attributes:
      root: The temporary folder.
      folders: The program's own folders, with the working one first.
      caches: The caches that exist, which alone may really change.
      absent_caches: Those that don't. The parent makes one when a run is blocked at it.
      kernel_help: What the child may ask of the kernel.
    """

    root: str
    folders: list[str]
    caches: list[str]
    absent_caches: list[str]
    kernel_help: list[Help]

    def part(self, name: _Part) -> str:
        """Returns the path of one of the folders in the workspace."""
        return os.path.join(self.root, name)

    def note(self, name: Note, text: str) -> None:
        """Leaves a text for the parent, unless there is one of that name already."""
        with contextlib.suppress(FileExistsError):
            os.symlink(text, os.path.join(self.root, name))  # A link is written all at once.

    def noted(self, name: Note) -> str | None:
        try:
            return os.readlink(os.path.join(self.root, name))
        except OSError:
            return None

    def remove(self) -> None:
        """Removes the folder, and the shared memory that the run made outside it."""
        for entry in listing(self.part("shm")):
            with contextlib.suppress(OSError):
                os.remove(os.path.join(SHARED_MEMORY, entry.name))
        remove_tree(self.root)


SHARED_MEMORY = "/dev/shm"


def is_under(path: str, folders: Iterable[str]) -> bool:
    """Whether `path` is one of `folders`, or lies in one."""
    return any(f"{path}/".startswith(f"{folder.rstrip('/')}/") for folder in folders)


def is_of_the_kernel(path: str) -> bool:
    """Whether the path names a device or a process, and so nothing that is stored."""
    return is_under(path, ("/dev", "/proc", "/sys")) and not is_under(path, [SHARED_MEMORY])


def would_change(path: str, change: Change) -> bool:
    """Whether the call has anything to change there. Bytecode doesn't count."""
    if change is Change.ENTER or "__pycache__" in path.split("/"):
        return False
    try:
        mode = os.stat(path, follow_symlinks=change.follows_link).st_mode
    except OSError:
        return change is not Change.REMOVE and os.path.isdir(os.path.dirname(path))
    if change.follows_link:
        return stat.S_ISREG(mode) or stat.S_ISDIR(mode)
    return change is not Change.MAKE


def needing_permission(path: str, change: Change) -> str:
    """Returns the file or folder that must be writable for the change."""
    return path if change.follows_link and os.path.exists(path) else os.path.dirname(path)


def listing(folder: str) -> list[os.DirEntry[str]]:
    """Returns a folder's entries, or none if it can't be read."""
    try:
        with os.scandir(folder) as entries:
            return list(entries)
    except OSError:
        return []


def remove_tree(root: str) -> None:
    """Removes a folder, even where the program took away the permission to."""
    shutil.rmtree(root, ignore_errors=True)
    pending = [root]
    for folder in pending:
        with contextlib.suppress(OSError):
            os.chmod(folder, stat.S_IRWXU)
        pending += [one.path for one in listing(folder) if one.is_dir(follow_symlinks=False)]
    shutil.rmtree(root, ignore_errors=True)
