"""Takes the bulk out of a serialized message, so that parsing it costs little.

protobuf copies all that it parses, even undeclared fields. So each long run of values is
replaced by a note of where it lies, in the field `skipped` of the message that held it.
"""

import functools
from collections.abc import Collection, Mapping
from typing import IO, Any

from fedcount._core import limits
from fedcount._core.errors import damaged

_SKIPPED = 10_000
# Each run adds its offset and its length.
DECLARATION = f"repeated uint64 skipped={_SKIPPED}"

_LONG_BYTES = 4096
_VARINT, _DELIMITED = 0, 2
_SHORT_TAGS = frozenset(number << 3 | _DELIMITED for number in range(1, 16))
_FIXED_BYTES = {1: 8, 5: 4}
_MOST_HEADER_BYTES = 20
_WINDOW_BYTES = 4 * _LONG_BYTES
_UNDECLARED = ("", None)


def skim(
    file: IO[bytes],
    descriptor: Any,
    bulk_fields: Collection[str],
    tensor_fields: Mapping[str, bytes],
) -> bytearray:
    """Returns the message that is all of `file`, less the long values of `bulk_fields`.

    It stops early at the limit on tensors. For that it counts each short one of `tensor_fields`
    that has the given bytes in it.
    """
    window, base, tensors, most_tensors = b"", 0, 0, limits.TENSORS.most

    def message(at: int, end: int, descriptor: Any, depth: int) -> bytearray:
        nonlocal window, base, tensors
        limits.ONNX_DEPTH.check(depth)
        kept, fields = bytearray(), _fields(descriptor)
        while at < end:
            # The window always holds all of a short field.
            if not window or at - base > _WINDOW_BYTES - _LONG_BYTES - _MOST_HEADER_BYTES:
                window, base = _read(file, at, _WINDOW_BYTES), at
            tag, start, size = _header(window, at - base)
            start += base
            if start + size > end:
                raise damaged(f"the field at byte {at:,} runs past the end")
            name, inner_type = fields.get(tag >> 3, _UNDECLARED)
            if not name:
                pass
            elif size < _LONG_BYTES:
                field = window[at - base : start + size - base]
                kept += field
                if name in tensor_fields and tensor_fields[name] in field:
                    tensors += 1
                    if tensors > most_tensors:
                        raise limits.TENSORS.error()
            elif inner_type:
                inner = message(start, start + size, inner_type, depth + 1)
                kept += _encoded(tag) + _encoded(len(inner)) + inner
            elif name in bulk_fields:
                for number in (start, size):
                    kept += _encoded(_SKIPPED << 3) + _encoded(number)
            else:
                limits.PROTO_BYTES.check(len(kept) + size)
                kept += _read(file, at, start + size - at)
            at = start + size
        limits.PROTO_BYTES.check(len(kept))
        return kept

    return message(0, file.seek(0, 2), descriptor, 0)


def check_depth(data: bytes, descriptor: Any) -> None:
    """Tells a message that protobuf refuses for its nesting from a damaged one."""
    pending = [(0, len(data), descriptor, 0)]
    while pending:
        at, end, descriptor, depth = pending.pop()
        limits.ONNX_DEPTH.check(depth)
        while at < end:
            tag, start, size = _header(data, at)
            _, inner_type = _fields(descriptor).get(tag >> 3, _UNDECLARED)
            at = start + size
            # Each further level takes two bytes or more.
            if inner_type and at <= end and depth + 1 + size // 2 > limits.ONNX_DEPTH.most:
                pending.append((start, at, inner_type, depth + 1))


@functools.cache
def _fields(descriptor: Any) -> dict[int, tuple[str, Any]]:
    """Returns each field's name, and its descriptor if it is a message, by its number."""
    return {field.number: (field.name, field.message_type) for field in descriptor.fields}


def _read(file: IO[bytes], at: int, size: int) -> bytes:
    file.seek(at)
    return file.read(size)


def _header(data: bytes, at: int) -> tuple[int, int, int]:
    """Returns the tag of the field at `at`, where its content starts, and that one's length."""
    # Most fields have a tag and a length of one byte each.
    if at + 1 < len(data) and (tag := data[at]) in _SHORT_TAGS and (size := data[at + 1]) < 0x80:
        return tag, at + 2, size
    tag, at = varint(data, at)
    wire_type = tag & 7
    if tag >> 3 and wire_type in _FIXED_BYTES:
        return tag, at, _FIXED_BYTES[wire_type]
    if not tag >> 3 or wire_type not in (_VARINT, _DELIMITED):
        raise damaged("a field has an impossible tag")
    number, at = varint(data, at)
    return tag, at, number if wire_type == _DELIMITED else 0


def varint(data: bytes, at: int) -> tuple[int, int]:
    """Returns the number at `at`, and where the next thing starts."""
    if at < len(data) and data[at] < 0x80:
        return data[at], at + 1
    number = 0
    for count, byte in enumerate(data[at : at + 10]):
        number |= (byte & 0x7F) << (7 * count)
        if byte < 0x80:
            return number, at + count + 1
    raise damaged("a number runs past its end")


def _encoded(number: int) -> bytearray:
    data = bytearray()
    while number >= 0x80:
        data.append(number & 0x7F | 0x80)
        number >>= 7
    data.append(number)
    return data
