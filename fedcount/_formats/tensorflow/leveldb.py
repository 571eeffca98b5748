"""Reads a LevelDB table, as TensorFlow's checkpoints use it.

A table is data blocks, an index block that locates them, and a 48-byte footer that
locates the index. Each block is followed by its compression and a masked CRC-32C.
"""

from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

import google_crc32c

from fedcount._core import disk, limits
from fedcount._core.errors import FedcountError, damaged
from fedcount._formats.tensorflow.checkpoint_names import TABLE_MAGIC
from fedcount._protos.skimming import varint

_FOOTER_BYTES = 48
_TRAILER_BYTES = 5
_PLAIN, _SNAPPY = 0, 1
# Snappy's densest element copies 64 bytes and takes 3.
_SNAPPY_MOST_GROWTH = 22


def masked(crc: int) -> int:
    return (((crc >> 15) | (crc << 17)) + 0xA282EAD8) & 0xFFFFFFFF


def entries(path: Path, start: bytes = b"") -> Iterator[tuple[bytes, bytes]]:
    """Yields each key from `start` on, with its value. It reads one block at a time."""
    disk.check_regular(path)
    with path.open("rb") as file:
        end = file.seek(0, 2) - _FOOTER_BYTES
        file.seek(max(end, 0))
        footer = file.read()
        if end < 0 or not footer.endswith(TABLE_MAGIC):
            raise damaged("the checkpoint's table has no footer")
        _, at = _handle(footer, 0)
        index, _ = _handle(footer, at)
        read_to = key_bytes = 0
        previous: bytes | None = None
        for last_key, handle in _block_entries(_block(file, *index, end)):
            (offset, size), _ = _handle(handle, 0)
            if offset < read_to:
                raise damaged(f"the block at byte {offset} overlaps another")
            read_to = offset + size + _TRAILER_BYTES
            if last_key < start:
                continue
            for key, value in _block_entries(_block(file, offset, size, end)):
                if previous is not None and key <= previous:
                    raise damaged(f"the keys of the block at byte {offset} are out of order")
                previous = key
                key_bytes += len(key)
                limits.PATH_CHARACTERS.check(key_bytes)
                if key >= start:
                    yield key, value


def _handle(data: bytes, at: int) -> tuple[tuple[int, int], int]:
    offset, at = varint(data, at)
    size, at = varint(data, at)
    return (offset, size), at


def _block(file: BinaryIO, offset: int, size: int, end: int) -> bytes:
    if offset + size + _TRAILER_BYTES > end:
        raise damaged(f"the block at byte {offset} runs past the end")
    limits.BLOCK_BYTES.check(size)
    file.seek(offset)
    data, trailer = file.read(size), file.read(_TRAILER_BYTES)
    crc = google_crc32c.extend(google_crc32c.value(data), trailer[:1])
    if masked(crc) != int.from_bytes(trailer[1:], "little"):
        raise damaged(f"the block at byte {offset} fails its checksum")
    if trailer[0] == _PLAIN:
        return data
    if trailer[0] != _SNAPPY:
        raise FedcountError(f"the block at byte {offset} has the unknown compression {trailer[0]}")
    return _unsnappy(data, offset)


def _unsnappy(data: bytes, offset: int) -> bytes:
    import cramjam

    expanded, _ = varint(data, 0)
    limits.BLOCK_BYTES.check(expanded)
    try:
        if expanded <= _SNAPPY_MOST_GROWTH * len(data):
            return bytes(cramjam.snappy.decompress_raw(data))
    except cramjam.DecompressionError:
        pass
    raise damaged(f"the block at byte {offset} can't be decompressed")


def _block_entries(block: bytes) -> Iterator[tuple[bytes, bytes]]:
    """Yields the keys and values in one block of a table.

    Each key is stored as what it adds to a prefix of the one before.
    """
    restarts = int.from_bytes(block[-4:], "little")
    end = len(block) - 4 * (restarts + 1)
    if end < 0:
        raise damaged("a block is shorter than its list of restarts")
    at, key, key_bytes = 0, b"", 0
    while at < end:
        shared, added, length = block[at : at + 3]
        if shared | added | length < 0x80:
            at += 3
        else:
            shared, at = varint(block, at)
            added, at = varint(block, at)
            length, at = varint(block, at)
        value_at = at + added
        if shared > len(key) or value_at + length > end:
            raise damaged("an entry runs past the end of its block")
        key = key[:shared] + block[at:value_at]
        at = value_at + length
        key_bytes += len(key)
        if key_bytes > limits.PATH_CHARACTERS.most:
            raise limits.PATH_CHARACTERS.error()
        yield key, block[value_at:at]


def slice_key(name: str, extents: list[tuple[int, int]]) -> bytes:
    """Returns the key of a tensor's slice: TensorFlow's "ordered code" of it.

    An extent is a start and a length, which is -1 for the whole dimension.
    """
    # UTF-8 has no 0xFF, the other byte that the code escapes.
    escaped = name.encode().replace(b"\x00", b"\x00\xff")
    rank = bytes([1, len(extents)]) if extents else b"\x00"
    numbers = b"".join(_ordered(number) for extent in extents for number in extent)
    return b"\x00" + escaped + b"\x00\x01" + rank + numbers


def _ordered(number: int) -> bytes:
    """Returns a number's ordered code: n bytes of two's complement, the first n bits flipped."""
    length = (~number if number < 0 else number).bit_length() // 7 + 1
    flipped = (number % (1 << 8 * length)) ^ (((1 << length) - 1) << 7 * length)
    return flipped.to_bytes(length, "big")
