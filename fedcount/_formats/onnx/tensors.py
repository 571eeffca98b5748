"""An ONNX tensor: its dtype and shape, and the several places where its values may lie."""

import functools
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from fedcount._core import dtypes
from fedcount._core.errors import damaged, excerpt, some
from fedcount._core.tensor import Role, Tensor
from fedcount._formats import external_data
from fedcount._formats.stored import Piece, Stored
from fedcount._protos import onnx

# In the order of `TensorProto.DataType`, from 1.
_NAMES = """
    float32 uint8 int8 uint16 int16 int32 int64 str bool float16 float64 uint32 uint64
    complex64 complex128 bfloat16 float8_e4m3fn float8_e4m3fnuz float8_e5m2 float8_e5m2fnuz
    uint4 int4 float4_e2m1fn float8_e8m0fnu uint2 int2 float6_e2m3fn float6_e3m2fn
""".split()
DTYPES = dict(enumerate(_NAMES, start=1))
_FLOAT32, _INT64 = 1, 7
# A dtype: the field that lists its values. Any other's bit patterns are in `int32_data`.
_LISTS = {
    "float32": "float_data",
    "complex64": "float_data",
    "float64": "double_data",
    "complex128": "double_data",
    "int64": "int64_data",
    "uint32": "uint64_data",
    "uint64": "uint64_data",
}
_EXTERNAL = 1
# In `AttributeProto.AttributeType`.
_ONE_FLOAT, _ONE_INT, _FLOATS, _INTS = 1, 2, 6, 7


def in_attribute(attribute: Any) -> list[Any]:
    """Returns an attribute's numbers as tensors. One that refers to another holds none."""
    tensor = onnx.schema()["TensorProto"]
    if attribute.ref_attr_name:
        return []
    for field in ("t", "sparse_tensor"):
        if attribute.HasField(field):
            return [getattr(attribute, field)]
    if (floats := attribute.floats) or attribute.type == _FLOATS:
        return [tensor(data_type=_FLOAT32, dims=[len(floats)], float_data=floats)]
    if (ints := attribute.ints) or attribute.type == _INTS:
        return [tensor(data_type=_INT64, dims=[len(ints)], int64_data=ints)]
    if attribute.type == _ONE_FLOAT:
        return [tensor(data_type=_FLOAT32, float_data=[attribute.f])]
    if attribute.type == _ONE_INT:
        return [tensor(data_type=_INT64, int64_data=[attribute.i])]
    return list(attribute.tensors)


def dtype_and_shape(proto: Any, path: str) -> tuple[str, tuple[int, ...]]:
    number = (proto.values if _is_sparse(proto) else proto).data_type
    if number <= 0 or min(proto.dims, default=0) < 0:
        raise damaged(f"{path} has no dtype, or a negative dimension")
    # A dtype that is newer than the table has an unknown width.
    return DTYPES.get(number, f"dtype{number}"), tuple(proto.dims)


def _is_sparse(proto: Any) -> bool:
    return bool(proto.DESCRIPTOR.name == "SparseTensorProto")


class Reader:
    """Checks each tensor of one file against its values, and keeps what to warn of."""

    def __init__(self, file: Path) -> None:
        self._file = file
        self._sparse: list[str] = []
        self._external = external_data.Files(file.parent)

    def stored(self, path: str, proto: Any, role: Role) -> Stored:
        dtype, shape = dtype_and_shape(proto, path)
        tensor = Tensor(path, shape, dtype, role=role)
        if _is_sparse(proto):
            self._sparse.append(path)
            return Stored(path, tensor, None)
        if tensor.bytes is None:
            return Stored(path, tensor, None)
        if proto.data_location == _EXTERNAL:
            name, offset = _external(proto, tensor)
            return Stored(path, tensor, self._external.add(name, offset, tensor.bytes, tensor))
        if not _fits(proto, tensor):
            raise damaged(f"{path} has a size that doesn't fit its shape")
        return Stored(path, tensor, functools.partial(self._inside, proto, tensor))

    def warnings(self) -> list[str]:
        sparse = f"stored sparsely, but counted at the whole shape: {some(self._sparse)}"
        return ([sparse] if self._sparse else []) + self._external.warnings()

    def _inside(self, proto: Any, tensor: Tensor) -> Iterator[Piece]:
        import numpy as np

        from fedcount._formats.binary import arrays

        if proto.skipped:
            yield Piece(arrays.in_file(self._file, proto.skipped[0], tensor))
        elif proto.raw_data:
            yield Piece(arrays.unpack([proto.raw_data], tensor))
        elif tensor.dtype in _LISTS:
            values = np.array(_listed(proto, tensor))
            yield Piece(iter([values]))
        else:
            width = max(1, (tensor.bits or 0) // 8)
            data = np.array(proto.int32_data, np.int32).astype(f"<u{width}").tobytes()
            # Values of 6 bits are listed one by one, and narrower ones by the byte.
            is_packed = tensor.bits != 6
            yield Piece(
                arrays.unpack([data], tensor) if is_packed else arrays.decode([data], tensor.dtype)
            )


def _listed(proto: Any, tensor: Tensor) -> Any:
    return getattr(proto, _LISTS.get(tensor.dtype, "int32_data"))


def _fits(proto: Any, tensor: Tensor) -> bool:
    if proto.skipped:
        return list(proto.skipped[1:]) == [tensor.bytes]
    if proto.raw_data:
        return len(proto.raw_data) == tensor.bytes
    listed = len(_listed(proto, tensor))
    if tensor.bits in (2, 4):
        return listed == tensor.bytes
    return listed == (tensor.elements or 0) * (2 if dtypes.kind(tensor.dtype) == "complex" else 1)


def _external(proto: Any, tensor: Tensor) -> tuple[str, int]:
    """Returns the name of the file that holds the values, and their offset in it."""
    entries = {entry.key: entry.value for entry in proto.external_data}
    offset = entries.get("offset") or "0"
    if not (offset.isascii() and offset.isdigit() and len(offset) < 19):
        raise damaged(f"{tensor.path} has a bad offset: {excerpt(offset)}")
    if not entries.get("location"):
        raise damaged(f"{tensor.path} has external data, but names no file")
    return entries["location"], int(offset)
