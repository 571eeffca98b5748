"""Flax's msgpack files: nested maps, whose arrays are values of an extension type.

`msgpack` decodes every value but the long ones, which it would read whole. Of those, only the
length is read, so that the cost follows the number of tensors.
"""

import functools
import math
import mmap
import re
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any, NamedTuple

import msgpack

from fedcount._core import dtypes, limits
from fedcount._core.errors import FedcountError, damaged, excerpt
from fedcount._formats.candidate import Candidate
from fedcount._formats.stored import Contents, Piece, Stored
from fedcount._roles import flax as roles
from fedcount._signatures import walk

_MAPS = frozenset([*range(0x80, 0x90), 0xDE, 0xDF])
_LISTS = frozenset([*range(0x90, 0xA0), 0xDC, 0xDD])
# By a value's first byte, how many bytes its length takes.
_STRING = {0xC4: 1, 0xC5: 2, 0xC6: 4, 0xD9: 1, 0xDA: 2, 0xDB: 4}
_EXTENSION = {0xC7: 1, 0xC8: 2, 0xC9: 4}
# By the same, the length of an extension that states none.
_FIXED_EXTENSION = {0xD4: 1, 0xD5: 2, 0xD6: 4, 0xD7: 8, 0xD8: 16}

_ARRAY, _COMPLEX, _NUMPY_SCALAR = 1, 2, 3
_CHUNKED = "__msgpack_chunked_array__"
# What Orbax, Flax and T5X leave in the place of an array that they store in another file.
_PLACEHOLDERS = ("PLACEHOLDER://", "//GDAPlaceholder:")
_STORE_KEYS = frozenset(["driver", "kvstore"])
_TEXT_DTYPE = re.compile(r"(str|bytes)\d*")
_LONG_STRING = "..."
_ENDS_EARLY = "the msgpack data ends early"
_WINDOW_BYTES = 4096
# Once a file has this many parts, all of it is held to the limits before more of it is read.
_MANY_PARTS = 20_000
# By a value's first byte, all the bytes that it takes, where they are fixed. A map's or a list's
# are those of its header.
_FIXED_BYTES = {
    **dict.fromkeys([*range(0xA0), *range(0xC0, 0xC4), *range(0xE0, 0x100)], 1),
    **{0xA0 + length: 1 + length for length in range(32)},
    **{0xCC + at: 1 + (1 << at % 4) for at in range(8)},
} | {0xCA: 5, 0xCB: 9, 0xDC: 3, 0xDD: 5, 0xDE: 3, 0xDF: 5}


class _Array(NamedTuple):
    """An array in the file. `spans` are the offset and the length of each run of its values."""

    shape: tuple[int, ...]
    dtype: str
    spans: tuple[tuple[int, int], ...]


class _Container(NamedTuple):
    length: int
    is_map: bool


def read(candidate: Candidate) -> Contents:
    path = candidate.path
    with path.open("rb", buffering=_WINDOW_BYTES) as file:
        tree = _Reader(file, path.stat().st_size).tree()
    arrays: list[_Array] = []
    plain: list[str] = []

    def expand(value: Any) -> walk.Leaf | walk.Branch:
        if isinstance(value, dict) and _CHUNKED in value:
            value = _joined(value, walker.path)
        if isinstance(value, _Array):
            arrays.append(value)
            return walk.Leaf(value.dtype, value.shape)
        if _is_placeholder(value):
            raise FedcountError(
                f"{walker.path} is stored outside this file, as in an Orbax checkpoint; restore"
                " the checkpoint, and describe what that returns"
            )
        if isinstance(value, dict):
            return walk.struct(value.items())
        if value is not None:
            plain.append(walker.path)
        return walk.Branch(())

    walker = walk.Walk(expand)
    tensors, warnings = roles.assign(walker.tensors(tree))
    if not tensors:
        raise FedcountError("msgpack, but it holds no array as Flax writes one")
    stored = [
        Stored(tensor.path, tensor, functools.partial(_pieces, path, array))
        for tensor, array in zip(tensors, arrays, strict=True)
    ]
    if plain:
        warnings.append(walk.left_out(plain))
    return Contents(stored, warnings)


def _is_placeholder(value: object) -> bool:
    if isinstance(value, str):
        return value.startswith(_PLACEHOLDERS)
    return isinstance(value, dict) and value.keys() >= _STORE_KEYS


def _joined(chunked: dict[str, Any], path: str) -> _Array:
    """Returns the one array that `chunked` stands for.

    Flax splits an array of over 1 GiB into flat chunks.
    """
    shape, chunks = (
        [part.get(str(at)) for at in range(len(part))] if isinstance(part, dict) else [None]
        for part in (chunked.get("shape"), chunked.get("chunks"))
    )
    arrays = [chunk for chunk in chunks if isinstance(chunk, _Array)]
    if len(arrays) < len(chunks) or len({array.dtype for array in arrays}) != 1:
        raise damaged(f"the chunks of {path} are not arrays of one dtype")
    whole = _Array(_shape(shape), arrays[0].dtype, tuple(array.spans[0] for array in arrays))
    if math.prod(whole.shape) != sum(math.prod(array.shape) for array in arrays):
        raise damaged(f"the chunks of {path} don't add up to its shape")
    return whole


def _shape(sizes: list[Any]) -> tuple[int, ...]:
    limits.RANK.check(len(sizes))
    if not all(type(size) is int and size >= 0 for size in sizes):
        raise damaged("an array's shape is not a list of sizes")
    return tuple(sizes)


def _pieces(path: Path, array: _Array) -> Iterator[Piece]:
    from fedcount._formats.binary import arrays

    def blocks(file: IO[bytes]) -> Iterator[bytes]:
        for offset, length in array.spans:
            file.seek(offset)
            yield from arrays.blocks(file, length)

    with path.open("rb") as file:
        yield Piece(arrays.decode(blocks(file), array.dtype))


def _check_limits(file: IO[bytes]) -> None:
    """Counts a file's parts and arrays by their lengths alone, many times sooner than `_Reader`.

    It leaves any damage for that to find.
    """
    with mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
        at = values = keys = arrays = 0
        while at < len(data) - 6:
            marker = data[at]
            if fixed := _FIXED_BYTES.get(marker):
                if marker in _MAPS:
                    long = data[at + 1 : at + fixed]
                    keys += int.from_bytes(long, "big") if long else marker & 0x0F
                at += fixed
            else:
                width = _EXTENSION.get(marker) or _STRING.get(marker, 0)
                length = (
                    data[at + 1]
                    if width == 1
                    else int.from_bytes(data[at + 1 : at + 1 + width], "big")
                )
                at += 1 + width
                if marker not in _STRING:
                    arrays += data[at] != _COMPLEX
                    at += 1 + _FIXED_EXTENSION.get(marker, 0)
                at += length
            values += 1
            if arrays > limits.TENSORS.most or values > 2 * limits.TYPE_PARTS.most:
                break
    limits.TENSORS.check(arrays)
    limits.TYPE_PARTS.check(max(values - keys, values // 2 + values % 2))


class _Reader:
    def __init__(self, file: IO[bytes], size: int) -> None:
        self._file, self._size = file, size

    def tree(self) -> Any:
        """Returns nested dicts, with an `_Array` for each array."""
        root: dict[str, Any] = {}
        stack = [(root, _Container(1, is_map=False))]
        parts = 0
        while stack:
            items, container = stack[-1]
            if len(items) == container.length:
                stack.pop()
                continue
            key = self._key() if container.is_map else str(len(items))
            if key in items:
                raise damaged(f"a map has the key {excerpt(key)} twice")
            parts += 1
            limits.TYPE_PARTS.check(parts)
            if parts == _MANY_PARTS:
                _check_limits(self._file)
            value = items[key] = self._value()
            if isinstance(value, _Container):
                limits.TYPE_DEPTH.check(len(stack))
                items[key] = {}
                stack.append((items[key], value))
        if extra := self._size - self._file.tell():
            raise damaged(f"{extra:,} bytes follow the end of the msgpack data")
        return root["0"]

    def _key(self) -> str:
        key = self._value()
        if isinstance(key, bytes):
            return key.decode(errors="replace")
        if not isinstance(key, str | int | float):
            raise damaged(f"the key before byte {self._file.tell():,} is neither text nor a number")
        return str(key)

    def _value(self) -> Any:
        """Reads one value; of a map or a list, only its header."""
        start = self._file.tell()
        marker = self._take(1)[0]
        if marker in _FIXED_EXTENSION:
            return self._extension(_FIXED_EXTENSION[marker])
        if marker in _EXTENSION:
            return self._extension(self._length(_EXTENSION[marker]))
        length = self._length(_STRING[marker]) if marker in _STRING else 0
        if length > _WINDOW_BYTES:
            self._skip(length)
            return _LONG_STRING
        self._file.seek(start)
        unpacker = msgpack.Unpacker(self._file, read_size=64, unicode_errors="replace")
        try:
            if marker in _MAPS:
                return _Container(unpacker.read_map_header(), is_map=True)
            if marker in _LISTS:
                return _Container(unpacker.read_array_header(), is_map=False)
            return unpacker.unpack()
        except msgpack.OutOfData:
            raise damaged(_ENDS_EARLY) from None
        except ValueError:
            raise damaged(f"byte {start:,} starts no msgpack value") from None
        finally:
            self._file.seek(start + unpacker.tell())

    def _extension(self, length: int) -> _Array | complex:
        code = self._take(1)[0]
        start = self._skip(length)
        if code == _COMPLEX:
            return 0j
        if code not in (_ARRAY, _NUMPY_SCALAR):
            raise FedcountError(f"msgpack with the extension type {code}, which is not Flax's")
        self._file.seek(start)
        array = self._array(start)
        if self._file.tell() != start + length:
            raise damaged(f"the array at byte {start:,} is not as long as it says")
        return array

    def _array(self, start: int) -> _Array:
        """Reads an array's header, and passes over its values.

        An array is a list of its shape, its dtype's name and its bytes.
        """
        head = self._file.read(_WINDOW_BYTES)
        unpacker = msgpack.Unpacker(max_buffer_size=_WINDOW_BYTES)
        unpacker.feed(head)
        try:
            fields, sizes, name = unpacker.read_array_header(), unpacker.unpack(), unpacker.unpack()
        except (ValueError, TypeError, msgpack.OutOfData):
            fields = sizes = name = None
        self._file.seek(start + unpacker.tell())
        marker = self._take(1)[0]
        if (fields, type(sizes), type(name)) != (3, list, str) or marker not in _STRING:
            raise damaged(f"the array at byte {start:,} has a bad header")
        length = self._length(_STRING[marker])
        shape, dtype = _shape(sizes), "str" if _TEXT_DTYPE.fullmatch(name) else name
        # A dtype narrower than a byte takes a whole one.
        bits = dtypes.BITS.get(dtype)
        if bits and math.prod(shape) * ((bits + 7) // 8) != length:
            raise damaged(f"the array at byte {start:,} has a size that doesn't fit its shape")
        return _Array(shape, dtype, ((self._skip(length), length),))

    def _length(self, width: int) -> int:
        return int.from_bytes(self._take(width), "big")

    def _take(self, count: int) -> bytes:
        data = self._file.read(count)
        if len(data) < count:
            raise damaged(_ENDS_EARLY)
        return data

    def _skip(self, count: int) -> int:
        """Passes over `count` bytes, and returns where they start."""
        start = self._file.tell()
        if start + count > self._size:
            raise damaged(_ENDS_EARLY)
        self._file.seek(start + count)
        return start
