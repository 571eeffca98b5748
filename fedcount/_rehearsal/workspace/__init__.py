"""Keeps all that one run writes in a temporary folder, from which the run reads it back.

There are two ways to do so, and in both the program sees its real paths.

- `overlay`: Linux covers every mount, for any code.
- `mirror`: the process works in a copy that is made on demand, to which `redirection`, `savers`
  and `commands` take the program's paths. With `landlock`, no code can write anywhere else.

Each has a *guard*, which is shown a change before it happens: by `system_calls` where the kernel
helps, and otherwise by `python_calls`. A change that would be real, or would fail only because of
the workspace, *blocks* the run. The parent then ends it, and starts over or refuses.

The parent calls `created`. In the child, `keeper` makes an `Entered` and forks. The program's
process then calls `Entered.confine`, and the keeper's `Entered.guard`.
"""

import contextlib
import errno
import json
import os
import shutil
import socket
import sys
import tempfile
import threading
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from fedcount._core.errors import FedcountError
from fedcount._rehearsal.workspace import (
    caches,
    landlock,
    overlay,
    python_calls,
    replacing,
    savers,
    system_calls,
)
from fedcount._rehearsal.workspace.commands import Commands
from fedcount._rehearsal.workspace.folder import SHARED_MEMORY, BlockedError, Change, Help
from fedcount._rehearsal.workspace.folder import Workspace as Workspace
from fedcount._rehearsal.workspace.mirror import Mirror
from fedcount._rehearsal.workspace.redirection import Redirection

KERNEL_HELP: tuple[Help, ...] = ("overlay", "landlock") if sys.platform == "linux" else ()

# Each Python that the program starts runs this first, and then any such module of its own.
_SITE_CUSTOMIZE = """\
import importlib.util, os, sys
sys.path[:] = [path for path in sys.path if path != os.path.dirname(__file__)]
if sys.version_info >= (3, 10):
    spec = importlib.util.spec_from_file_location("fedcount", {package!r})
    sys.modules["fedcount"] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(sys.modules["fedcount"])
    importlib.import_module("fedcount._rehearsal.workspace").join({space!r})
spec = importlib.machinery.PathFinder.find_spec("sitecustomize")
if spec:
    spec.loader.exec_module(importlib.util.module_from_spec(spec))
"""


@contextlib.contextmanager
def created(folders: Sequence[str], kernel_help: Sequence[Help]) -> Iterator[Workspace]:
    """Yields an empty workspace for one run in these folders. The first is the working one."""
    if not hasattr(os, "fork"):
        raise FedcountError(
            "on this system a rehearsal can't keep your files as they are; rehearse under WSL, or"
            " let the program change them with --in-place"
        )
    folders = [os.path.realpath(folder) for folder in folders]
    try:
        root = os.path.realpath(tempfile.mkdtemp(prefix="fedcount-"))
    except OSError as error:
        raise FedcountError(f"a rehearsal needs a temporary folder ({error}); set TMPDIR") from None
    named = caches.of_downloads(folders)
    present = [cache for cache in named if os.path.isdir(cache)]
    absent = [cache for cache in named if not os.path.lexists(cache)]
    space = Workspace(root, folders, present, absent, list(kernel_help))
    try:
        for part in (space.part("layers"), space.part("shm"), space.part("site")):
            os.mkdir(part)
        yield space
    finally:
        caches.keep_bytecode(space)
        space.remove()


class Entered:
    """The workspace of a process that works in it. No thread may start before this is made."""

    def __init__(self, space: Workspace) -> None:
        self._space = space
        self._overlays = overlay.entered(space) if "overlay" in space.kernel_help else None
        self._mirror = Mirror(space)
        self._has_landlock = "landlock" in space.kernel_help and landlock.is_available()
        self._sees_system_calls = self._overlays.has_gaps if self._overlays else self._has_landlock
        self._at_program, self._at_guard = socket.socketpair()
        if self._overlays:
            space.note("help", "overlay")
            os.chdir(space.folders[0])
        else:
            self._enter_mirror()

    def confine(self) -> None:
        """In the program's process: confines its writes to the workspace, for good."""
        self._at_guard.close()
        if self._has_landlock and not self._overlays:
            landlock.allow_only([self._space.root, *self._space.caches, SHARED_MEMORY])
            self._space.note("help", "landlock")
        with self._at_program:
            is_seen = self._sees_system_calls and system_calls.submit(self._at_program)
        guard = _blocking(self._space, self._check)
        if self._overlays:
            moves = [replacing.Replacement(one, _move) for one in (os.rename, os.replace)]
            replacing.everywhere(moves)
        else:
            _redirect(self._space, self._mirror, guard, sees_system_calls=is_seen)
        if not is_seen:
            python_calls.watch(guard)

    def guard(self) -> None:
        """In the other process: starts a thread that sees the program's system calls."""
        self._at_program.close()
        arguments = self._at_guard, _blocking(self._space, self._check)
        threading.Thread(target=system_calls.watch, args=arguments, daemon=True).start()

    def _check(self, place: str, change: Change) -> None:
        (self._overlays.check if self._overlays else self._mirror.prepare)(place, change)

    def _enter_mirror(self) -> None:
        space, temporary = self._space, os.path.dirname(self._space.root)
        self._mirror.fill(temporary)
        os.chdir(self._mirror.place_of(space.folders[0]))
        # Compiled code gets temporary paths too. A socket's path must be short.
        os.environ["TMPDIR"] = tempfile.tempdir = os.path.join(space.root, "t")
        os.symlink(self._mirror.top + temporary, tempfile.tempdir)
        package = str(Path(__file__).parents[2] / "__init__.py")
        code = _SITE_CUSTOMIZE.format(package=package, space=json.dumps(space))
        Path(space.part("site"), "sitecustomize.py").write_text(code, encoding="utf-8")
        paths = filter(None, [space.part("site"), os.environ.get("PYTHONPATH")])
        os.environ["PYTHONPATH"] = os.pathsep.join(paths)


def join(encoded: str) -> None:
    """Puts a Python that the program has started into the program's mirror."""
    space = Workspace(*json.loads(encoded))
    mirror = Mirror(space)
    guard = _blocking(space, mirror.prepare)
    _redirect(space, mirror, guard, sees_system_calls=False)
    python_calls.watch(guard)


def _redirect(
    space: Workspace, mirror: Mirror, guard: python_calls.Guard, *, sees_system_calls: bool
) -> None:
    Redirection(mirror, guard).install()
    Commands(mirror, space.part("site"), sees_system_calls=sees_system_calls).install()
    savers.redirect(mirror, guard)


def _blocking(space: Workspace, check: python_calls.Guard) -> python_calls.Guard:
    """Returns a guard that never returns from a block, as the program could catch an error."""

    def guard(place: str, change: Change) -> None:
        with python_calls.OWN_WORK:
            try:
                check(place, change)
            except BlockedError as error:
                space.note("blocked", str(error))
                threading.Event().wait()

    return guard


def _move(rename: Any, /, src: Any, dst: Any, **options: Any) -> None:
    """Renames, or else copies: overlays move no real folder, and nothing from one to another."""
    try:
        rename(src, dst, **options)
    except OSError as error:
        if error.errno != errno.EXDEV or options:
            raise
        if os.path.isdir(src) and not os.path.islink(src):
            with contextlib.suppress(FileNotFoundError):
                os.rmdir(dst)
            shutil.copytree(src, dst, symlinks=True)
            shutil.rmtree(src)
        else:
            with contextlib.suppress(FileNotFoundError):
                os.remove(dst)
            shutil.copy2(src, dst, follow_symlinks=False)
            os.remove(src)
