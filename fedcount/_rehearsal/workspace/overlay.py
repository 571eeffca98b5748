"""Gives a process a view of all mounts in which an overlay takes whatever is written.

The view is first made read-only as a whole. Each mount then gets an overlay, and the caches are
put back as they are. So what can't be covered can't be written. This needs Linux 5.13, and for a
user who isn't root, user namespaces, which Docker and Ubuntu 24.04 withhold.

In a user namespace Linux has two limits. It covers no folder that has a mount in it, so the
folders in that one are covered in its place. And it copies no file of another user or group into
an overlay, which fails with EOVERFLOW.
"""

import contextlib
import errno
import os
import struct
import tempfile
from pathlib import Path

from fedcount._rehearsal.workspace import libc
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

_NEW_MOUNTS, _NEW_USERS = 0x20000, 0x10000000
_BIND, _MOVE, _RECURSIVE, _UNBINDABLE, _PRIVATE = 0x1000, 0x2000, 0x4000, 0x20000, 0x40000
_DETACH = 2
_MOUNT_SETATTR, _AT_RECURSIVE, _READ_ONLY = 442, 0x8000, 1
_CAPABILITIES_VERSION = 0x20080522
# These stay read-only. No socket answers through an overlay, and /run has the system's.
_OF_THE_SYSTEM = ("/run", "/boot", "/efi")


class Overlays:
    """The overlay mounts through which one run sees the file system.

    Attributes:
      has_gaps: Whether the view lacks an overlay for something that the user may write.
    """

    def __init__(self, space: Workspace, *, in_user_namespace: bool) -> None:
        self._space, self._in_user_namespace = space, in_user_namespace
        self.has_gaps = in_user_namespace
        self._view = tempfile.mkdtemp(dir=space.root)
        self._mounts = _mounts()
        self._covered: list[str] = []
        # Where nearly every program writes.
        self._needed = [*space.folders, os.path.dirname(space.root)]
        self._needed += filter(os.path.isdir, [os.path.realpath(os.path.expanduser("~"))])

    def check(self, path: str, change: Change) -> None:
        """Raises `BlockedError` if the change would fail here, though not in the real folders."""
        if is_of_the_kernel(path):
            return
        folder, name = (path, "") if change.follows_link else os.path.split(path.rstrip("/"))
        path = os.path.normpath(os.path.join(os.path.realpath(folder), name))
        is_real = is_of_the_kernel(path) or is_under(path, [self._space.root, *self._space.caches])
        if is_real or not would_change(path, change):
            return
        if is_under(path, self._space.absent_caches):
            raise BlockedError(path)
        place = needing_permission(path, change)
        try:
            libc.call("access", place, os.W_OK)
            if self._in_user_namespace:
                _copy_up(place)
        except OSError as error:
            if error.errno in (errno.EROFS, errno.EOVERFLOW):
                raise BlockedError(path) from None

    def enter(self) -> None:
        """Builds the view, and makes it this process's root. Raises `OSError` if that fails."""
        if any(kind == "autofs" and _is_to_cover(point) for point, kind in self._mounts.items()):
            raise OSError("what is mounted on demand wouldn't appear in the view")
        os.chroot("/")  # This changes nothing. It fails now if the last step would.
        self._show("/")
        _mount(None, self._view, _UNBINDABLE)  # Or it would come along with the mount that has it.
        for point in sorted(self._mounts):
            if is_under(point, self._covered) and os.path.exists(self._view + point):
                self._show(point)
            if _is_to_cover(point) and os.path.isdir(point) and not _is_read_only(point):
                self._cover(point)
        for real in ("/proc", *self._space.caches, self._space.root):
            _mount(real, self._view + real, _BIND | _RECURSIVE)
        for folder in self._needed:
            if _is_read_only(self._view + folder) and not _is_read_only(folder):
                raise OSError(f"{folder} can't be covered")
        os.chdir(self._view)
        _mount(".", "/", _MOVE)
        self.unmount_leftovers()
        os.chroot(".")

    def unmount_leftovers(self) -> None:
        """Unmounts what is left where the view was built, so that the workspace can be removed."""
        while os.listdir(self._view):
            libc.call("umount2", self._view, _DETACH)

    def _show(self, point: str) -> None:
        """Puts a mount and those in it into the view, read-only."""
        _mount(point, self._view + point, _BIND | _RECURSIVE)
        attributes = struct.pack("4Q", _READ_ONLY, 0, 0, 0)
        place = self._view + point
        libc.call("syscall", _MOUNT_SETATTR, -1, place, _AT_RECURSIVE, attributes, len(attributes))

    def _cover(self, top: str) -> None:
        pending = [top]
        for folder in pending:
            try:
                self._mount_overlay(folder)
                self._covered.append(folder)
            except OSError:
                self.has_gaps = True
                if any(point != folder and is_under(point, [folder]) for point in self._mounts):
                    inside = (e.path for e in listing(folder) if e.is_dir(follow_symlinks=False))
                    pending += [x for x in inside if x not in self._mounts and _is_to_cover(x)]

    def _mount_overlay(self, folder: str) -> None:
        layer = tempfile.mkdtemp(dir=self._space.part("layers"))
        with contextlib.ExitStack() as stack:
            # What goes there is to stay in memory, unless the parent must see it.
            if folder == SHARED_MEMORY and not any(is_under(x, [folder]) for x in self._needed):
                libc.call("mount", "tmpfs", layer, "tmpfs", 0, None)
                stack.callback(libc.call, "umount2", layer, _DETACH)
            else:  # Without such attributes it would mount, but fail to replace a folder.
                os.setxattr(layer, "user.trial", b"")
            upper, work = f"{layer}/upper", f"{layer}/work"
            os.mkdir(work)
            self._make_upper(folder, upper)
            options = ["userxattr", "volatile"]
            for key, path in (("lowerdir", folder), ("upperdir", upper), ("workdir", work)):
                descriptor = os.open(path, os.O_PATH)
                stack.callback(os.close, descriptor)
                options.append(f"{key}=/proc/self/fd/{descriptor}")  # It needs no escaping.
            libc.call("mount", "overlay", self._view + folder, "overlay", 0, ",".join(options))
            os.symlink(folder, f"{layer}/folder")

    def _make_upper(self, folder: str, upper: str) -> None:
        """Makes the overlay's top, and the folders above the needed ones, which may be root's."""
        above = {str(one) for needed in self._needed for one in Path(needed, "_").parents}
        for real in sorted({folder, *(one for one in above if is_under(one, [folder]))}):
            copy, status = Path(upper, os.path.relpath(real, folder)), os.stat(real)
            copy.mkdir()
            copy.chmod(status.st_mode | 0o700)
            with contextlib.suppress(OSError):
                os.chown(copy, status.st_uid, status.st_gid)


def entered(space: Workspace) -> Overlays | None:
    """Moves this process, which must have one thread, into a view. Returns None if it can't."""
    in_user_namespace = not _can_unshare(_NEW_MOUNTS)
    flags = _NEW_MOUNTS | (_NEW_USERS if in_user_namespace else 0)
    if in_user_namespace and not (all(map(_is_ours, space.folders)) and _can_unshare(flags)):
        return None
    try:
        _unshare(flags)
    except OSError:  # Unlike the fork that tried, this process has threads.
        return None
    overlays = Overlays(space, in_user_namespace=in_user_namespace)
    try:
        overlays.enter()
    except OSError:
        overlays.unmount_leftovers()
        return None
    finally:
        if in_user_namespace and os.geteuid():  # The namespace has made the user all-powerful.
            libc.call("capset", struct.pack("Ii", _CAPABILITIES_VERSION, 0), bytes(24))
    return overlays


def layers(space: Workspace) -> dict[str, str]:
    """Returns, for each folder that was covered, the folder that took what was written there."""
    found = (entry.path for entry in listing(space.part("layers")))
    return {
        os.readlink(f"{x}/folder"): f"{x}/upper" for x in found if os.path.islink(f"{x}/folder")
    }


def _can_unshare(flags: int) -> bool:
    """Asks a fork, as a refusal may come half way, and can't be undone."""
    if (trial := os.fork()) == 0:
        try:
            _unshare(flags)
            os._exit(0)
        finally:
            os._exit(1)
    return os.waitpid(trial, 0)[1] == 0


def _unshare(flags: int) -> None:
    user, group = os.geteuid(), os.getegid()
    libc.call("unshare", flags)
    if flags & _NEW_USERS:
        Path("/proc/self/setgroups").write_text("deny")
        Path("/proc/self/uid_map").write_text(f"{user} {user} 1")
        Path("/proc/self/gid_map").write_text(f"{group} {group} 1")
    _mount(None, "/", _RECURSIVE | _PRIVATE)


def _mounts() -> dict[str, str]:
    """Returns the type of the file system at each mount point."""
    found = {}
    for line in Path("/proc/self/mounts").read_bytes().splitlines():
        _, escaped, kind, *_ = line.split(b" ")
        found[os.fsdecode(escaped.decode("unicode_escape").encode("latin-1"))] = kind.decode()
    return found


def _copy_up(path: str) -> None:
    """Makes the overlay copy a folder, or a file's folder, to its writable layer.

    It raises where a write would.
    """
    is_folder = os.path.isdir(path)
    os.chown(path if is_folder else os.path.dirname(path), -1, -1)
    if not is_folder and not _is_ours(path):  # To try it would copy the file's contents.
        raise OSError(errno.EOVERFLOW, os.strerror(errno.EOVERFLOW))


def _is_to_cover(folder: str) -> bool:
    return not is_of_the_kernel(folder) and not is_under(folder, _OF_THE_SYSTEM)


def _is_ours(path: str) -> bool:
    status = os.stat(path)
    return (status.st_uid, status.st_gid) == (os.geteuid(), os.getegid())


def _is_read_only(path: str) -> bool:
    return bool(os.statvfs(path).f_flag & os.ST_RDONLY)


def _mount(source: str | None, target: str, flags: int) -> None:
    libc.call("mount", source, target, None, flags, None)
