"""What Linux does for a process and its descendants, which holds for C code too.

Neither needs privileges. Overlays need user namespaces, which Docker and Ubuntu 24.04 withhold.
Landlock needs Linux 5.19.
"""

import contextlib
import ctypes
import os
import struct
import sys
import tempfile
from pathlib import Path

from fedcount._rehearsal.workspace.mirror import is_under

_NEW_MOUNTS, _NEW_USERS = 0x20000, 0x10000000
_BIND, _RECURSIVE, _PRIVATE = 0x1000, 0x4000, 0x40000

_CREATE_RULESET, _ADD_RULE, _RESTRICT_SELF = 444, 445, 446
_NO_NEW_PRIVILEGES = 38
_WRITE_FILE, _TRUNCATE = 1 << 1, 1 << 14
_CHANGE_FOLDER = 0x3FF0  # To remove, make and move entries of each kind.


class Overlays:
    """Covers folders with a layer under `root`, which takes all that is written to them.

    `root` itself and the `installed` folders stay uncovered.
    """

    def __init__(self, root: str, installed: list[str], *, wanted: bool) -> None:
        self.folders: list[str] = []
        self._root = root
        self._uncovered = [root, *filter(os.path.isdir, map(os.path.realpath, installed))]
        self._is_possible = wanted and sys.platform == "linux" and _has_own_mounts()

    def mount(self, folder: str, *, also_at: str | None = None) -> bool:
        """Covers `folder`, and returns whether that could be done."""
        if not self._is_possible or _holds_a_mount(folder):
            return False
        layer = tempfile.mkdtemp(dir=self._root)
        with contextlib.ExitStack() as stack:

            def held(path: str) -> str:
                """A name that needs no escaping, and that outlasts a mount over the path."""
                descriptor = os.open(path, os.O_RDONLY)
                stack.callback(os.close, descriptor)
                return f"/proc/self/fd/{descriptor}"

            try:
                upper, work = (tempfile.mkdtemp(dir=layer) for _ in range(2))
                os.chmod(upper, os.stat(folder).st_mode)
                inside = {path: held(path) for path in self._uncovered if is_under(path, [folder])}
                layers = f"lowerdir={held(folder)},upperdir={held(upper)},workdir={held(work)}"
                # Without such attributes it would mount, but fail to replace a folder.
                os.setxattr(layer, "user.trial", b"")
                _mount("overlay", folder, 0, f"{layers},userxattr,volatile")
            except OSError:
                return False
            self.folders.append(folder)
            for path, original in inside.items():
                _mount(original, path, _BIND | _RECURSIVE)
        if also_at:
            _mount(folder, also_at, _BIND)
        return True


def _has_own_mounts() -> bool:
    """Gives this process mounts of its own, if it can, and returns whether it has them."""
    # A refusal may come half way, and can't be undone, so a fork tries first.
    if (trial := os.fork()) == 0:
        try:
            _unshare()
            os._exit(0)
        finally:
            os._exit(1)
    if os.waitpid(trial, 0)[1] != 0:
        return False
    try:
        _unshare()
    except OSError:  # Unlike the fork, this process has threads.
        return False
    return True


def _unshare() -> None:
    user, group = os.geteuid(), os.getegid()
    _call("unshare", _NEW_MOUNTS | (_NEW_USERS if user else 0))
    if user:
        Path("/proc/self/setgroups").write_text("deny")
        Path("/proc/self/uid_map").write_text(f"{user} {user} 1")
        Path("/proc/self/gid_map").write_text(f"{group} {group} 1")
    _mount("none", "/", _RECURSIVE | _PRIVATE)


def _holds_a_mount(folder: str) -> bool:
    """An overlay would hide what is mounted below its folder."""
    lines = Path("/proc/self/mountinfo").read_bytes().splitlines()
    points = (line.split()[4].decode("unicode_escape").encode("latin-1") for line in lines)
    return any(is_under(point, [folder]) for point in {*map(os.fsdecode, points)} - {folder})


def _mount(source: str, target: str, flags: int, options: str = "") -> None:
    texts = map(os.fsencode, (source, target, "overlay"))
    _call("mount", *texts, flags, options.encode())


def forbid_writes(folders: list[str], writable: list[str]) -> None:
    """Has the kernel refuse each change in `folders`, but for `writable`, where it is able to.

    Landlock can only allow, so each neighbour of the folders and of those above them is allowed.
    """
    if sys.platform != "linux":
        return
    try:
        version = _call("syscall", _CREATE_RULESET, None, 0, 1)
    except OSError:
        return
    if version < 2:  # The first forbids every move from one folder to another.
        return
    of_files = _WRITE_FILE | (_TRUNCATE if version >= 3 else 0)
    ruleset = _call("syscall", _CREATE_RULESET, struct.pack("Q", of_files | _CHANGE_FOLDER), 8, 0)
    above = {parent for folder in folders for parent in Path(folder).parents}
    neighbours = {path for parent in above for path in parent.glob("*")}
    for path in (neighbours - above - {*map(Path, folders)}) | {*map(Path, writable)}:
        with contextlib.suppress(OSError):
            descriptor = os.open(path, os.O_PATH | os.O_NOFOLLOW)
            try:
                rights = of_files | (_CHANGE_FOLDER if path.is_dir() else 0)
                _call("syscall", _ADD_RULE, ruleset, 1, struct.pack("=Qi", rights, descriptor), 0)
            finally:
                os.close(descriptor)
    _call("prctl", _NO_NEW_PRIVILEGES, 1, 0, 0, 0)
    _call("syscall", _RESTRICT_SELF, ruleset, 0)
    os.close(ruleset)


def _call(name: str, *arguments: int | bytes | None) -> int:
    function = getattr(ctypes.CDLL(None, use_errno=True), name)
    result: int = function(*(ctypes.c_long(one) if type(one) is int else one for one in arguments))
    if result < 0:
        raise OSError(ctypes.get_errno(), f"{name}: {os.strerror(ctypes.get_errno())}")
    return result
