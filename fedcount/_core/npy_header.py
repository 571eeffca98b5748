"""The header of an npy file, parsed without NumPy, which takes long to import."""

import functools
import re
import struct
from typing import Any, NamedTuple

from fedcount._core import dtypes, limits
from fedcount._core.errors import FedcountError, damaged

MAGIC = b"\x93NUMPY"
# The magic, a version of two bytes, and the header's length in two or four.
PREAMBLE_BYTES = 12
_PLAIN = re.compile(r"([<>|=]?)([biufcSUVOmM])(\d{0,9})(\[\w+\])?")
_AS_NUMPY_WRITES = re.compile(
    r"\{'descr': '([^'\\]*)', 'fortran_order': (?:True|False),"
    r" 'shape': \(((?:\d{1,19}, )*(?:\d{1,19},?)?)\), \} *\n"
)
# A kind of number: its name, and the bytes that one may take.
_NUMBERS = {
    "i": ("int", (1, 2, 4, 8)),
    "u": ("uint", (1, 2, 4, 8)),
    "f": ("float", (2, 4, 8, 12, 16)),
    "c": ("complex", (8, 16, 24, 32)),
}
# A dtype of ml_dtypes is saved as bare bytes, and only bfloat16 has two.
_OTHERS = {"b1": "bool", "V1": "void8", "V2": "bfloat16", "f1": "float8_e5m2"}


class Header(NamedTuple):
    """What an npy file says of its array.

    `dtype` is a number's, or "object", "str", or "other" for records and dates.
    """

    shape: tuple[int, ...]
    dtype: str
    is_big_endian: bool


def length(start: bytes) -> int:
    """Returns where the values begin, given the file's first `PREAMBLE_BYTES` or more."""
    if not start.startswith(MAGIC) or len(start) < PREAMBLE_BYTES:
        raise _unreadable("it doesn't start as one")
    if start[6] not in (1, 2, 3):
        raise _unreadable(f"version {start[6]} is unknown")
    text_at = _text_at(start)
    size = int.from_bytes(start[8:text_at], "little")
    limits.NPY_HEADER_BYTES.check(size)
    return text_at + size


@functools.lru_cache(maxsize=4096)
def parse(header: bytes) -> Header:
    """Returns the header, given the file's first `length` bytes."""
    text = header[_text_at(header) :].decode("latin-1")
    if usual := _AS_NUMPY_WRITES.fullmatch(text):
        descr, shape = usual[1], tuple(map(int, usual[2].replace(",", " ").split()))
    else:
        descr, shape = _evaluated(text)
    if not isinstance(descr, str):
        return Header(shape, "object" if "'|O" in repr(descr) else "other", False)
    return Header(shape, _dtype(descr), descr.startswith(">"))


def _text_at(start: bytes) -> int:
    return 10 if start[6] == 1 else 12


def _evaluated(text: str) -> tuple[Any, tuple[int, ...]]:
    """Reads a header of any other layout, as a record's is, or another program's."""
    import ast
    import warnings

    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            # Python 2 wrote a dimension as `3L`.
            fields = ast.literal_eval(re.sub(r"(?<=\d)L\b", "", text).strip())
    except (ValueError, TypeError, SyntaxError, OverflowError, RecursionError, MemoryError):
        raise _unreadable("it is no Python literal") from None
    if not isinstance(fields, dict) or fields.keys() != {"descr", "fortran_order", "shape"}:
        raise _unreadable("it doesn't have the three keys")
    descr, shape = fields["descr"], fields["shape"]
    if not isinstance(shape, tuple) or not all(type(n) is int and n >= 0 for n in shape):
        raise _unreadable("it has a bad shape")
    if not isinstance(descr, str | list | tuple):
        raise _unreadable("it has a bad dtype")
    return descr, shape


def _dtype(descr: str) -> str:
    if not (plain := _PLAIN.fullmatch(descr)):
        return _dtype_of_alias(descr)
    kind, size = plain[2], int(plain[3] or 0)
    if name := _OTHERS.get(f"{kind}{size}"):
        return name
    if kind in _NUMBERS and size in _NUMBERS[kind][1]:
        return f"{_NUMBERS[kind][0]}{8 * size}"
    if kind in "biufc":
        return _dtype_of_alias(descr)
    return {"O": "object", "S": "str", "U": "str"}.get(kind, "other")


def _dtype_of_alias(descr: str) -> str:
    """Returns the dtype of a spelling that NumPy loads but never writes, such as "<d"."""
    name = descr.lstrip("<>|=")
    name = {"?": "bool", "F": "complex64", "D": "complex128"}.get(name, name)
    if re.fullmatch("[bhilqBHILQefd]", name):
        kind = "float" if name in "efd" else "int" if name.islower() else "uint"
        return f"{kind}{8 * struct.calcsize(name)}"
    if re.fullmatch(r"bool|(u?int|float|complex)\d+", name) and (dtypes.BITS.get(name) or 0) >= 8:
        return name
    raise _unreadable("it has a bad dtype")


def _unreadable(why: str) -> FedcountError:
    return damaged(f"the npy header can't be read ({why})")
