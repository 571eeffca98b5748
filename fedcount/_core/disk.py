"""Reading within limits, and writing all or nothing."""

import contextlib
import os
import stat
from collections.abc import Callable, Iterator
from pathlib import Path, PureWindowsPath
from typing import NamedTuple

from fedcount._core.errors import FedcountError, excerpt, naming
from fedcount._core.limits import Limit


def read_bytes(path: Path, limit: Limit) -> bytes:
    check_regular(path)
    limit.check(path.stat().st_size)
    return path.read_bytes()


def check_regular(path: Path) -> None:
    """Refuses a pipe or a device, which could block or never end."""
    path.stat()
    if not path.is_file():
        raise FedcountError("not a regular file")


def inside(folder: Path, name: object) -> Path:
    """Returns the path in `folder` of a name found in a file. It doesn't follow links."""
    if isinstance(name, str) and name.isprintable():
        parsed = PureWindowsPath(name)
        if parsed.parts and not parsed.anchor and ".." not in parsed.parts:
            return folder.joinpath(*parsed.parts)
    raise FedcountError(f"the name {excerpt(name)} leads outside its folder")


class FileKind(NamedTuple):
    """What is being written, and a test of whether a file is one already."""

    name: str
    is_one: Callable[[Path], bool]


def check_can_write(path: Path, kind: FileKind) -> None:
    """Raises unless `path` is free, empty or of `kind`, so that a slip can't destroy a model."""
    with naming(path):
        if str(path) == "-":
            raise FedcountError(f"{kind.name} is written to a file, never to stdout; name one")
        if path.is_dir():
            raise FedcountError("is a folder; name a file")
        if not path.exists():
            return
        if not path.is_file():
            raise FedcountError("exists, and is not a regular file")
        if path.stat().st_size and not kind.is_one(path):
            raise FedcountError(
                f"exists, and is not {kind.name}, so it was left as it is; remove it, or give"
                " another name"
            )


def write_file(path: Path, data: bytes, kind: FileKind) -> None:
    check_can_write(path, kind)
    with naming(path):
        target = Path(os.path.realpath(path))
        draft = _draft_beside(target)
        try:
            with draft.open("xb") as file:
                if target.exists():
                    draft.chmod(stat.S_IMODE(target.stat().st_mode))
                file.write(data)
                file.flush()
                os.fsync(file.fileno())
            draft.replace(target)
        finally:
            draft.unlink(missing_ok=True)


@contextlib.contextmanager
def new_folder(path: Path) -> Iterator[Path]:
    """Yields a folder to fill, which becomes `path` only if nothing goes wrong."""
    import shutil

    if os.path.lexists(path):
        raise FedcountError(f"{path}: already exists; name a new folder")
    missing = [parent for parent in path.parents if not parent.exists()]
    draft = _draft_beside(missing[-1] if missing else path)
    try:
        with naming(path):
            draft.mkdir()
        yield draft
        with naming(path):
            path.parent.mkdir(parents=True, exist_ok=True)
            draft.rename(path)
    finally:
        shutil.rmtree(draft, ignore_errors=True)


def _draft_beside(path: Path) -> Path:
    return path.parent / f".fedcount-{os.urandom(6).hex()}.tmp"
