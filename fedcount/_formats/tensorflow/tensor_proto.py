"""TensorFlow's shapes, slices and `TensorProto`."""

from typing import Any

from fedcount._core import dtypes
from fedcount._core.errors import damaged
from fedcount._core.tensor import Shape

# dtype: the field that lists its values, and the dtype of the bits listed if it's another.
_FIELDS = {
    "float16": ("half_val", "uint16"),
    "bfloat16": ("half_val", "uint16"),
    "float32": ("float_val", None),
    "float64": ("double_val", None),
    "complex64": ("scomplex_val", "float32"),
    "complex128": ("dcomplex_val", "float64"),
    "int64": ("int64_val", None),
    "uint32": ("uint32_val", None),
    "uint64": ("uint64_val", None),
    "bool": ("bool_val", None),
}


def shape_of(proto: Any) -> Shape:
    if proto.unknown_rank:
        return None
    return tuple([size if (size := dim.size) >= 0 else None for dim in proto.dim[:]])


def json_shape(proto: Any) -> list[int | None] | None:
    shape = shape_of(proto)
    return None if shape is None else list(shape)


def known_shape(proto: Any, name: str) -> tuple[int, ...]:
    shape = shape_of(proto)
    if shape is None or None in shape:
        raise damaged(f"{name} is stored with no definite shape")
    return shape  # type: ignore[return-value]


def box_of(slice_proto: Any, shape: tuple[int, ...]) -> tuple[slice, ...]:
    box = tuple(
        slice(extent.start, extent.start + extent.length)
        if extent.HasField("length")
        else slice(0, size)
        for extent, size in zip(slice_proto.extent, shape, strict=False)
    )
    if len(slice_proto.extent) != len(shape) or not all(
        0 <= side.start <= side.stop <= size for side, size in zip(box, shape, strict=True)
    ):
        raise damaged("a slice lies outside its tensor")
    return box


def extents(slice_proto: Any) -> list[tuple[int, int]]:
    return [(e.start, e.length if e.HasField("length") else -1) for e in slice_proto.extent]


def sides(box: tuple[slice, ...]) -> tuple[int, ...]:
    return tuple(side.stop - side.start for side in box)


def listed(proto: Any, dtype: str) -> Any:
    """Returns the values that `proto` holds, which may be fewer than its shape has."""
    import numpy as np

    from fedcount._formats.binary import arrays

    kind = arrays.numpy_dtype(dtype)
    field, bits = _FIELDS.get(dtype, ("int_val", None))
    try:
        if content := proto.tensor_content or proto.float8_val:
            return np.frombuffer(content, kind)
        if dtypes.kind(dtype) == "float" and field == "int_val":
            bits = "uint8"
        return np.array(getattr(proto, field)[:]).astype(bits or kind).view(kind)
    except ValueError:
        raise damaged("a tensor's values don't fit its dtype") from None
