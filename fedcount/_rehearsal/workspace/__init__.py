"""A throwaway view of the user's folders, in which one run without data may write what it likes.

The parent makes an empty workspace with `created`, and the child fills it with `enter`. The view
holds the whole file system under a prefix, so `../common` is where the app expects it. Most of it
is links. The app's folder and the working folder are overlays where Linux allows that, and
otherwise copies, with links for what is large. A link is replaced before Python writes through it.
"""

import contextlib
import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from fedcount._core.errors import FedcountError
from fedcount._rehearsal.workspace import linux
from fedcount._rehearsal.workspace.guard import Guard
from fedcount._rehearsal.workspace.mirror import Mirror, is_under

# The bytes in the path of the working folder's copy, or a multiple of this where it is longer.
_PATH_BYTES = 200


class Workspace(NamedTuple):
    """`root` is removed in the end. The copy of a path is `prefix` and then that path.

    `folders` are those that must not change, with the working folder first.
    """

    root: str
    prefix: str
    folders: list[str]

    def with_real_paths(self, text: bytes) -> bytes:
        """Returns plain text or JSON, with the user's files named in place of their copies."""
        in_json = json.dumps(self.prefix)[1:-1].encode()
        return text.replace(in_json, b"").replace(os.fsencode(self.prefix), b"")


@contextlib.contextmanager
def created(working: str, *others: str) -> Iterator[Workspace]:
    """Yields an empty workspace for one run, and removes it even if this process is killed."""
    folders = [os.path.realpath(folder) for folder in (working, *others)]
    try:
        root = os.path.realpath(tempfile.mkdtemp(prefix="fedcount-"))
    except OSError as error:
        raise FedcountError(
            f"a rehearsal without data needs a temporary folder ({error}); set TMPDIR"
        ) from None
    with subprocess.Popen(
        [sys.executable, "-I", "-S", str(Path(__file__).with_name("janitor.py")), root],
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        start_new_session=True,
    ) as janitor:
        prefix = os.path.join(root, "_")
        padding = -len(os.fsencode(Mirror(prefix).copy_of(folders[0]))) % _PATH_BYTES
        try:
            yield Workspace(root, prefix + "_" * padding, folders)
        finally:
            # Closing the pipe is not enough, as a fork of this process would hold it open.
            janitor.communicate(b"\n")


def enter(space: Workspace, use_kernel: tuple[str, ...] = ("overlay", "landlock")) -> list[str]:
    """Fills the workspace, moves this process into it for good, and returns the folders' copies.

    Call it before any thread starts: Linux grants overlays only to a process with one thread, and
    Landlock binds only the threads that start after it. Tests leave either out of `use_kernel`.
    """
    mirror = Mirror(space.prefix)
    outermost = [
        folder
        for folder in dict.fromkeys(space.folders)
        if not is_under(folder, set(space.folders) - {folder})
    ]
    # Python and its libraries keep their bytecode and caches, which may lie in the user's folders.
    installed = [path for path in sys.path if _is_installed(path)]
    home = Path(os.path.expanduser("~"))
    caches = map(str, {home / ".cache", *home.glob(".*")})
    writable = [
        path
        for path in map(os.path.realpath, (space.root, "/dev", "/proc", *installed, *caches))
        if not any(is_under(folder, [path]) for folder in outermost)
    ]
    overlays = linux.Overlays(space.root, installed, wanted="overlay" in use_kernel)
    places = {folder: mirror.make_place(folder) for folder in outermost}
    copied = [folder for folder in places if not overlays.mount(folder, also_at=places[folder])]
    for folder in copied:
        mirror.fill(folder, leaving_out=space.root)
    for folder in space.folders:
        mirror.detach(mirror.copy_of(folder))
    if copied and "landlock" in use_kernel:
        with contextlib.suppress(OSError):
            (home / ".cache").mkdir(exist_ok=True)  # Nothing can be made beside a folder later.
        linux.forbid_writes(copied, writable)
    sys.addaudithook(Guard(mirror, overlays, copied, writable, tempfile.gettempdir()).on_event)

    for index, path in enumerate(sys.path):
        if is_under(real := os.path.realpath(path), outermost) and not _is_installed(path):
            sys.path[index] = mirror.copy_of(real)
    os.environ["TMPDIR"] = tempfile.tempdir = tempfile.mkdtemp(dir=space.root)
    os.environ["PWD"] = mirror.copy_of(space.folders[0])
    os.chdir(os.environ["PWD"])
    return [mirror.copy_of(folder) for folder in space.folders]


def _is_installed(path: str) -> bool:
    in_packages = os.path.basename(path) in ("site-packages", "dist-packages")
    return in_packages or is_under(path, [os.path.dirname(os.__file__)])
