"""Reads zip archives in place. Nothing is ever extracted under its own name."""

import contextlib
import io
import lzma
import struct
import zipfile
import zlib
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import IO, Any

from fedcount._core import limits
from fedcount._core.errors import FedcountError, damaged

_LOCAL_HEADER = struct.Struct("<4s22xHH")
_END, _END_64 = b"PK\x05\x06", b"PK\x06\x06"
# The end records, and the longest comment after them.
_MOST_END_BYTES = 1 << 17
_UTF8_NAME, _ENCRYPTED = 1 << 11, 1
# Deflate's own tables come before its first byte of output.
_MOST_TABLE_BYTES = 1024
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
        with faults(), path.open("rb", buffering=0) as file:
            try:
                self._zip = zipfile.ZipFile(self._file)
            finally:
                self._file.rest()
            # The directory has no checksum, and `zipfile` passes over much damage in it.
            infos = self._zip.infolist()
            _check_count(file, len(infos))
            self._offsets = {info.filename: _data_offset(file, info) for info in infos}
        self.members = {info.filename: info for info in infos if info.filename[-1:] != "/"}
        self.is_whole_file = any(info.header_offset == 0 for info in infos)
        self._verified: set[str] = set()

    def starts(self, names: Iterable[str], size: int) -> Iterator[bytes]:
        """Yields the first `size` bytes of each member, far sooner than `open` would."""
        with faults(), self._path.open("rb", buffering=0) as file:
            for name in names:
                info, data = self.members[name], b""
                wanted = min(size, info.file_size)
                file.seek(self._offsets[name])
                if info.flag_bits & _ENCRYPTED:
                    raise FedcountError(f"{name} is encrypted; unpack the archive first")
                if info.compress_type == zipfile.ZIP_STORED:
                    data = file.read(wanted)
                elif info.compress_type == zipfile.ZIP_DEFLATED:
                    packed = file.read(min(info.compress_size, size + _MOST_TABLE_BYTES))
                    data = zlib.decompressobj(-zlib.MAX_WBITS).decompress(packed, size)
                if len(data) < wanted:
                    with self.open(name) as stream:
                        data = stream.read(size)
                yield data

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
        if info.compress_type == zipfile.ZIP_STORED:
            with _Window(self._path, self._offsets[name], info.file_size) as window:
                yield window
            return
        import shutil
        import tempfile

        with tempfile.TemporaryFile() as copy:
            with self.open(name) as stream:
                shutil.copyfileobj(stream, copy)
            self._verified.add(name)
            yield copy


def _check_count(file: IO[bytes], found: int) -> None:
    file.seek(max(0, file.seek(0, io.SEEK_END) - _MOST_END_BYTES))
    tail = file.read()
    end = tail.rindex(_END, 0, len(tail) - 18)
    (declared,) = struct.unpack_from("<H", tail, end + 10)
    if declared == 0xFFFF and (end_64 := tail.rfind(_END_64, 0, end)) >= 0:
        (declared,) = struct.unpack_from("<Q", tail, end_64 + 32)
    # Some writers let a count past 16 bits wrap around.
    if declared not in (found, found & 0xFFFF):
        raise damaged(f"the zip archive declares {declared:,} members, and lists {found:,}")


def _data_offset(file: IO[bytes], info: zipfile.ZipInfo) -> int:
    """Holds a directory's entry to the header that comes before the member's data."""
    name = info.orig_filename
    encoded = name.encode("utf-8" if name.isascii() or info.flag_bits & _UTF8_NAME else "cp437")
    file.seek(info.header_offset)
    header = file.read(_LOCAL_HEADER.size + len(encoded))
    magic, name_length, extra_length = _LOCAL_HEADER.unpack_from(header)
    if magic != b"PK\x03\x04" or name_length != len(encoded) or not header.endswith(encoded):
        raise damaged(f"{name} isn't where the archive says")
    return info.header_offset + len(header) + int(extra_length)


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
