"""Keeps the HDF5 library from a damaged global heap, on which it would loop for ever.

Text attributes live in such heaps, which have no checksum. The library goes from object to
object by their sizes, so a size of 0 holds it in place, out of reach of Ctrl-C.
"""

import io
import struct
from typing import Any

_SIGNATURE = b"GCOL\x01\x00\x00\x00"
# An object's number, and its size. Number 0 is the free space, whose size includes this.
_OBJECT = struct.Struct("<H6xQ")


class Guarded(io.RawIOBase):
    def __init__(self, stream: Any) -> None:
        self._stream = stream

    def seek(self, offset: int, whence: int = 0) -> int:
        return int(self._stream.seek(offset, whence))

    def readinto(self, buffer: Any) -> int:
        count: int = self._stream.readinto(buffer)
        if bytes(memoryview(buffer)[: len(_SIGNATURE)]) == _SIGNATURE:
            end = self._stream.tell()
            self._check_heap(end - count)
            self._stream.seek(end)
        return count

    def _check_heap(self, start: int) -> None:
        _, total = self._header(start)
        at = _OBJECT.size
        while at + _OBJECT.size <= total:
            number, size = self._header(start + at)
            step = _OBJECT.size + (size + 7) // 8 * 8 if number else size
            if not 0 < step <= total - at:
                raise OSError(f"the heap at byte {start} has an object of an impossible size")
            at += step

    def _header(self, at: int) -> tuple[int, int]:
        self._stream.seek(at)
        return _OBJECT.unpack(self._stream.read(_OBJECT.size).ljust(_OBJECT.size, b"\0"))
