"""Reads zip archives in place. Nothing is ever extracted under its own name."""

import contextlib
import io
import lzma
import struct
import zipfile
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any

from fedcount._core import limits
from fedcount._core.errors import FedcountError, damaged

_END, _END_64 = b"PK\x05\x06", b"PK\x06\x06"
# The end records, and the longest comment after them.
_MOST_END_BYTES = 1 << 17
_ENCRYPTED = 1
_FAULTS = (
    *(zipfile.BadZipFile, zlib.error, lzma.LZMAError, struct.error, EOFError, OSError),
    *(NotImplementedError, RuntimeError, OverflowError, ValueError),
)


class Archive:
    """Lists its members once. It holds a file open only while one of them is read."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._file = _Window(path, 0, path.stat().st_size)
        with self._reading():
            self._zip = zipfile.ZipFile(self._file)
            infos = self._zip.infolist()
            _check_count(self._file, len(infos))
        if any(info.flag_bits & _ENCRYPTED for info in infos):
            raise FedcountError("the zip archive is encrypted; unpack it first")
        self.members = {info.filename: info for info in infos if info.filename[-1:] != "/"}
        self.is_whole_file = any(info.header_offset == 0 for info in infos)
        self._verified: set[str] = set()

    @contextlib.contextmanager
    def _reading(self) -> Iterator[None]:
        try:
            yield
        except FedcountError:
            raise
        except _FAULTS as error:
            raise damaged(f"the zip archive can't be read ({error})") from None
        finally:
            self._file.release()

    def starts(self, size: int = 0, outside: tuple[str, ...] = ()) -> dict[str, bytes]:
        """Returns the first `size` bytes of each member that is `outside` these folders.

        Opening a member also checks its entry in the directory, which has no checksum.
        """
        found = {}
        with self._reading():
            for info in self._zip.infolist():
                if not info.filename.startswith(outside):
                    with self._zip.open(info) as stream:
                        found[info.filename] = stream.read(size)
        return found

    def verify(self, name: str) -> None:
        """Reads all of a member, once, for the sake of its checksum."""
        if name not in self._verified:
            self.check_expansion(name)
            with self.open(name) as stream:
                while stream.read(1 << 20):
                    pass
            self._verified.add(name)

    @contextlib.contextmanager
    def open(self, name: str) -> Iterator[IO[bytes]]:
        """Yields a member's stream, whose checksum is verified if it is read to the end."""
        with self._reading(), self._zip.open(self.members[name]) as stream:
            yield stream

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
        """Yields a member that seeks at once. `zipfile`'s reads all that a seek passes over."""
        info = self.members[name]
        self.check_expansion(name)
        if info.compress_type == zipfile.ZIP_STORED:
            with self.open(name):
                start = self._file.tell()
            with _Window(self._path, start, info.file_size) as window:
                yield window
            return
        import shutil
        import tempfile

        with tempfile.TemporaryFile() as copy:
            with self.open(name) as stream:
                shutil.copyfileobj(stream, copy)
            self._verified.add(name)
            yield copy


def _check_count(file: "_Window", found: int) -> None:
    """Refuses an archive that lists another number of members than it declares.

    `zipfile` silently loses the entries that follow some damage in the directory.
    """
    file.seek(max(0, file.seek(0, io.SEEK_END) - _MOST_END_BYTES))
    tail = file.read()
    end = tail.rindex(_END, 0, len(tail) - 18)
    (declared,) = struct.unpack_from("<H", tail, end + 10)
    if declared == 0xFFFF and (end_64 := tail.rfind(_END_64, 0, end)) >= 0:
        (declared,) = struct.unpack_from("<Q", tail, end_64 + 32)
    # Some writers let a count past 16 bits wrap around.
    if declared not in (found, found & 0xFFFF):
        raise damaged(f"the zip archive declares {declared:,} members, and lists {found:,}")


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

    def release(self) -> None:
        """Closes the underlying file until the next read."""
        if self._file:
            self._file.close()
        self._file = None

    def close(self) -> None:
        self.release()
        super().close()
