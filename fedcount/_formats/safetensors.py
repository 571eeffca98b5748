"""safetensors: a length, a JSON header, and then the values with no gaps."""

import functools
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from fedcount._core import limits, text
from fedcount._core.errors import FedcountError, damaged, excerpt
from fedcount._core.tensor import Tensor
from fedcount._formats import tied_embeddings
from fedcount._formats.candidate import Candidate
from fedcount._formats.stored import Contents, Piece, Stored
from fedcount._roles import pytorch

_LENGTH_BYTES = 8
_DTYPES = {
    "BOOL": "bool",
    "I8": "int8",
    "I16": "int16",
    "I32": "int32",
    "I64": "int64",
    "U8": "uint8",
    "U16": "uint16",
    "U32": "uint32",
    "U64": "uint64",
    "F4": "float4_e2m1fn",
    "F6_E2M3": "float6_e2m3fn",
    "F6_E3M2": "float6_e3m2fn",
    "F8_E4M3": "float8_e4m3fn",
    "F8_E4M3FNUZ": "float8_e4m3fnuz",
    "F8_E5M2": "float8_e5m2",
    "F8_E5M2FNUZ": "float8_e5m2fnuz",
    "F8_E8M0": "float8_e8m0fnu",
    "BF16": "bfloat16",
    "F16": "float16",
    "F32": "float32",
    "F64": "float64",
    "C64": "complex64",
}


def read(candidate: Candidate) -> Contents:
    path = candidate.path
    with path.open("rb") as file:
        length = int.from_bytes(file.read(_LENGTH_BYTES), "little")
        limits.HEADER_BYTES.check(length)
        start = _LENGTH_BYTES + length
        held = path.stat().st_size - start
        if held < 0:
            raise damaged("the safetensors header runs past the end")
        data = file.read(length)
    # Parsing a million entries takes seconds, and a gigabyte.
    limits.TENSORS.check(data.count(b'"data_offsets"'))
    header = text.json_object(data, "the safetensors header")
    metadata = header.pop("__metadata__", None)
    limits.TENSORS.check(len(header))
    spans = sorted((_entry(name, entry) for name, entry in header.items()), key=lambda s: s[:2])
    stored, reached = [], 0
    for begin, end, tensor in spans:
        if begin != reached:
            raise damaged(f"{tensor.path} doesn't start where the tensor before it ends")
        reached = end
        stored.append(
            Stored(tensor.path, tensor, functools.partial(_pieces, path, start + begin, tensor))
        )
    if reached != held:
        raise damaged(
            f"the header declares {reached:,} bytes of values, and the file holds {held:,}"
        )
    metadata = metadata if isinstance(metadata, dict) else {}
    contents = Contents(stored, has_layers=True, has_sizes=True, metadata=metadata)
    contents = contents.with_tensors(pytorch.with_buffers(contents.tensors))
    return tied_embeddings.marked(contents, path.parent)


def _entry(name: str, entry: Any) -> tuple[int, int, Tensor]:
    def counts(key: str) -> list[int]:
        value = entry.get(key) if isinstance(entry, dict) else None
        if not isinstance(value, list) or not all(
            type(n) is int and 0 <= n < 1 << 64 for n in value
        ):
            raise damaged(f"{name} has a bad {key}: {excerpt(value)}")
        return value

    shape, offsets, dtype = counts("shape"), counts("data_offsets"), entry.get("dtype")
    if len(offsets) != 2 or offsets[0] > offsets[1] or not isinstance(dtype, str):
        raise damaged(f"{name} has a bad dtype or data_offsets")
    # A dtype that is newer than the table has an unknown width.
    tensor = Tensor(name, tuple(shape), _DTYPES.get(dtype, dtype.upper()))
    if tensor.bytes not in (None, offsets[1] - offsets[0]):
        raise damaged(f"{name} has a size that doesn't fit its shape")
    return offsets[0], offsets[1], tensor


def _pieces(path: Path, offset: int, tensor: Tensor) -> Iterator[Piece]:
    from fedcount._formats.binary import arrays

    if tensor.bits == 6:
        raise FedcountError(
            f"{tensor.path}: safetensors doesn't define how 6-bit values are packed"
        )
    yield Piece(arrays.in_file(path, offset, tensor))
