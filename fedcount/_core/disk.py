"""Reading within limits, and writing all or nothing."""

import contextlib
import os
from collections.abc import Iterator
from pathlib import Path, PureWindowsPath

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
        raise FedcountError("not a regular file; to pipe in text, give - as the source")


def inside(folder: Path, name: object) -> Path:
    """Resolves a name found in a file. Links in the folder are its owner's, and stay."""
    if isinstance(name, str) and name.isprintable():
        parsed = PureWindowsPath(name)
        if parsed.parts and not parsed.anchor and ".." not in parsed.parts:
            return folder.joinpath(*parsed.parts)
    raise FedcountError(f"the name {excerpt(name)} leads outside its folder")


def write_file(path: Path, data: bytes) -> None:
    with naming(path):
        target = Path(os.path.realpath(path))
        if target.exists() and not target.is_file():
            raise FedcountError("exists, and is not a regular file")
        draft = _draft_beside(target)
        try:
            with draft.open("xb") as file:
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
