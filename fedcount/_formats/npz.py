"""NumPy's npz and npy. Only headers are read, so nothing is ever unpickled."""

import contextlib
import functools
import io
import math
import tokenize
import warnings
from collections.abc import Callable, Iterator
from typing import IO, Any

import numpy as np

from fedcount._core import limits
from fedcount._core.errors import FedcountError, damaged, naming, some
from fedcount._core.tensor import Tensor
from fedcount._formats import arrays
from fedcount._formats.candidate import Candidate
from fedcount._formats.stored import Contents, Piece, Stored

_Opener = Callable[[], contextlib.AbstractContextManager[IO[bytes]]]
_MOST_HEADER_BYTES = 1 << 16


def read(file: Candidate) -> Contents:
    archive = file.archive
    limits.TENSORS.check(len(archive.members))
    members = {
        name.removesuffix(".npy"): (functools.partial(archive.open, name), info.file_size)
        for name, info in archive.members.items()
        if name.endswith(".npy") and not name.startswith("__MACOSX/")
    }
    return _contents(members, lambda name: archive.check_expansion(f"{name}.npy"))


def read_npy(file: Candidate) -> Contents:
    path = file.path
    member = (functools.partial(path.open, "rb"), path.stat().st_size)
    return _contents({path.stem: member}, lambda name: None)


def _contents(members: dict[str, Any], before_values: Callable[[str], None]) -> Contents:
    contents, pickled, skipped, guessed = Contents([]), [], [], []
    for name, (opener, size) in members.items():
        with naming(name), opener() as stream:
            shape, dtype = _header(stream)
            if not dtype.hasobject and size - stream.tell() < math.prod(shape) * dtype.itemsize:
                raise damaged("the array holds fewer bytes than its shape needs")
        if dtype.hasobject:
            pickled.append(name)
            contents.stored.append(Stored(name, Tensor(name, None, "object"), None))
        elif numeric := arrays.stored_dtype_name(dtype):
            tensor = Tensor(name, shape, numeric)
            pieces = functools.partial(_pieces, opener, tensor, before_values)
            contents.stored.append(Stored(name, tensor, pieces))
            if numeric == "bfloat16":
                guessed.append(name)
        elif dtype.kind not in "SU":
            skipped.append(name)
    if pickled:
        cause = f"{some(pickled)} holds pickled objects, and fedcount never unpickles"
        if len(pickled) == len(contents.stored):
            raise FedcountError(f"{cause}; save each array by itself, as `np.savez(file, *arrays)`")
        contents.warnings.append(f"{cause}, so its size is unknown")
    if skipped:
        contents.warnings.append(f"left out, as its dtype is no plain number: {some(skipped)}")
    if guessed:
        contents.warnings.append(
            f"the unnamed 2-byte dtype of {some(guessed)} is taken for bfloat16"
        )
    return contents


def _header(stream: IO[bytes]) -> tuple[tuple[int, ...], np.dtype[Any]]:
    try:
        major, _ = np.lib.format.read_magic(stream)
        if major not in (1, 2, 3):
            raise ValueError(f"version {major} is unknown")
        # NumPy reads a header of any length before it checks that length.
        length = stream.read(2 if major == 1 else 4)
        size = int.from_bytes(length, "little")
        if size > _MOST_HEADER_BYTES:
            raise ValueError(f"it claims {size:,} bytes")
        # Version 3 differs from 2 only in how it encodes a record's field names.
        parse = (
            np.lib.format.read_array_header_1_0
            if major == 1
            else np.lib.format.read_array_header_2_0
        )
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            shape, _, dtype = parse(io.BytesIO(length + stream.read(size)))
    except (
        ValueError,
        TypeError,
        SyntaxError,
        LookupError,
        OverflowError,
        RecursionError,
        MemoryError,
        tokenize.TokenError,
    ) as error:
        raise damaged(f"the npy header can't be read ({str(error)[:100]})") from None
    if any(size < 0 for size in shape):
        raise damaged("the npy header has a negative dimension")
    return tuple(map(int, shape)), dtype


def _pieces(
    opener: _Opener, tensor: Tensor, before_values: Callable[[str], None]
) -> Iterator[Piece]:
    """The order of the values may be Fortran's, which a histogram doesn't mind."""
    before_values(tensor.path)

    def chunks() -> Iterator[Any]:
        with opener() as stream:
            _, dtype = _header(stream)
            blocks = arrays.blocks(stream, tensor.bytes or 0)
            yield from arrays.decode(blocks, tensor.dtype, big_endian=dtype.str[0] == ">")

    yield Piece(chunks())
