"""Takes the bulk out of a serialized message, so that parsing it costs little.

protobuf copies all that it parses, even undeclared fields. So each long run of values is
replaced by a note of where it lies, in the field `skipped` of the message that held it.
"""

from collections.abc import Collection
from typing import IO, Any

from fedcount._core import limits
from fedcount._core.errors import damaged

_SKIPPED = 10_000
# Each run adds its offset and its length.
DECLARATION = f"repeated uint64 skipped={_SKIPPED}"

_LONG_BYTES = 4096
_VARINT, _DELIMITED = 0, 2
_FIXED_BYTES = {1: 8, 5: 4}
_MOST_HEADER_BYTES = 20
_MOST_DEPTH = 100  # As in protobuf.


def skim(file: IO[bytes], descriptor: Any, bulk_fields: Collection[str]) -> bytearray:
    """Returns the message that is all of `file`, less the long values of `bulk_fields`."""

    def message(at: int, end: int, descriptor: Any, depth: int) -> bytearray:
        if depth > _MOST_DEPTH:
            raise damaged("the messages are nested too deeply")
        kept = bytearray()
        while at < end:
            file.seek(at)
            tag, header_bytes, size = _header(file.read(_MOST_HEADER_BYTES))
            start = at + header_bytes
            if start + size > end:
                raise damaged(f"the field at byte {at:,} runs past the end")
            field = descriptor.fields_by_number.get(tag >> 3)
            if field is None:
                pass
            elif size >= _LONG_BYTES and field.message_type:
                inner = message(start, start + size, field.message_type, depth + 1)
                kept += _encoded(tag) + _encoded(len(inner)) + inner
            elif size >= _LONG_BYTES and field.name in bulk_fields:
                for number in (start, size):
                    kept += _encoded(_SKIPPED << 3) + _encoded(number)
            else:
                limits.PROTO_BYTES.check(len(kept) + size)
                file.seek(at)
                kept += file.read(header_bytes + size)
            at = start + size
        return kept

    return message(0, file.seek(0, 2), descriptor, 0)


def _header(data: bytes) -> tuple[int, int, int]:
    """Returns a field's tag, the length of its header, and the length of what follows."""
    tag, at = varint(data, 0)
    wire_type = tag & 7
    if tag >> 3 and wire_type in _FIXED_BYTES:
        return tag, at, _FIXED_BYTES[wire_type]
    if not tag >> 3 or wire_type not in (_VARINT, _DELIMITED):
        raise damaged("a field has an impossible tag")
    number, at = varint(data, at)
    return tag, at, number if wire_type == _DELIMITED else 0


def varint(data: bytes, at: int) -> tuple[int, int]:
    """Returns the number at `at`, and where the next thing starts."""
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
