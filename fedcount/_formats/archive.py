"""Reads zip archives in place. Nothing is ever extracted under its own name."""

import contextlib
import io
import lzma
import shutil
import struct
import tempfile
import zipfile
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any

from fedcount._core import limits
from fedcount._core.errors import FedcountError, damaged

_LOCAL_HEADER = struct.Struct("<4s22xHH")
_FAULTS = (
    *(zipfile.BadZipFile, zlib.error, lzma.LZMAError, struct.error, EOFError, OSError),
    *(NotImplementedError, RuntimeError, OverflowError, ValueError),
)


@contextlib.contextmanager
def faults() -> Iterator[None]:
    try:
        yield
    except FedcountError:
        raise
    except _FAULTS as error:
        raise damaged(f"the zip archive can't be read ({error})") from None


class Archive:
    """Lists its members once. It holds a file open only while one of them is read."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._file = _Window(path, 0, path.stat().st_size)
        with faults():
            self._zip = zipfile.ZipFile(self._file)
        self._file.rest()
        self.members = {
            info.filename: info for info in self._zip.infolist() if info.filename[-1:] != "/"
        }

    @contextlib.contextmanager
    def open(self, name: str) -> Iterator[IO[bytes]]:
        """Yields a member's stream, whose checksum is verified if it is read to the end."""
        try:
            with faults(), self._zip.open(self.members[name]) as stream:
                yield stream
        finally:
            self._file.rest()

    def read(self, name: str) -> bytes:
        limits.HEADER_BYTES.check(self.members[name].file_size)
        with self.open(name) as stream:
            return stream.read(limits.HEADER_BYTES.most)

    def check_expansion(self, name: str) -> None:
        info = self.members[name]
        if info.compress_type != zipfile.ZIP_STORED:
            limits.UNZIPPED_BYTES.check(info.file_size)
            limits.UNZIPPED_BOMB_BYTES.check(info.file_size - 100 * info.compress_size)

    @contextlib.contextmanager
    def seekable(self, name: str) -> Iterator[Any]:
        """Yields a member in which a seek costs nothing, as it does in `zipfile`'s."""
        info = self.members[name]
        self.check_expansion(name)
        if info.compress_type != zipfile.ZIP_STORED:
            with tempfile.TemporaryFile() as copy:
                with self.open(name) as stream:
                    shutil.copyfileobj(stream, copy)
                yield copy
            return
        with faults(), self._path.open("rb") as file:
            file.seek(info.header_offset)
            magic, name_length, extra_length = _LOCAL_HEADER.unpack(file.read(_LOCAL_HEADER.size))
            start = file.tell() + name_length + extra_length
        if magic != b"PK\x03\x04":
            raise damaged(f"{name} isn't where the archive says")
        with _Window(self._path, start, info.file_size) as window:
            yield window


class _Window(io.RawIOBase):
    """A stretch of a file, as a file of its own."""

    def __init__(self, path: Path, start: int, size: int) -> None:
        self._path, self._start, self._size = path, start, size
        self._at = 0
        self._file: IO[bytes] | None = None

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = 0) -> int:
        target = offset + (0, self._at, self._size)[whence]
        if target < 0:
            raise OSError("a position before the start")
        self._at = target
        return target

    def read(self, size: int = -1) -> bytes:
        left = max(0, self._size - self._at)
        if not left:
            return b""
        self._file = self._file or self._path.open("rb")
        self._file.seek(self._start + self._at)
        data = self._file.read(left if size < 0 else min(size, left))
        self._at += len(data)
        return data

    def readinto(self, buffer: Any) -> int:
        data = self.read(len(buffer))
        memoryview(buffer)[: len(data)] = data
        return len(data)

    def rest(self) -> None:
        """Lets go of the file until the next read."""
        if self._file:
            self._file.close()
        self._file = None

    def close(self) -> None:
        self.rest()
        super().close()
