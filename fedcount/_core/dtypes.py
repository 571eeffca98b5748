"""Every dtype's name and width, and what each format calls it."""

from typing import NamedTuple


class Dtype(NamedTuple):
    name: str
    bits: int | None
    kind: str
    enum: tuple[str, int] | None = None  # In the DataType of TensorFlow and TFF.
    safetensors: str | None = None


TABLE = (
    Dtype("bool", 8, "bool", ("DT_BOOL", 10), "BOOL"),
    Dtype("int1", 1, "int"),
    Dtype("int2", 2, "int", ("DT_INT2", 31)),
    Dtype("int4", 4, "int", ("DT_INT4", 29)),
    Dtype("int8", 8, "int", ("DT_INT8", 6), "I8"),
    Dtype("int16", 16, "int", ("DT_INT16", 5), "I16"),
    Dtype("int32", 32, "int", ("DT_INT32", 3), "I32"),
    Dtype("int64", 64, "int", ("DT_INT64", 9), "I64"),
    Dtype("uint1", 1, "int"),
    Dtype("uint2", 2, "int", ("DT_UINT2", 32)),
    Dtype("uint4", 4, "int", ("DT_UINT4", 30)),
    Dtype("uint8", 8, "int", ("DT_UINT8", 4), "U8"),
    Dtype("uint16", 16, "int", ("DT_UINT16", 17), "U16"),
    Dtype("uint32", 32, "int", ("DT_UINT32", 22), "U32"),
    Dtype("uint64", 64, "int", ("DT_UINT64", 23), "U64"),
    Dtype("qint8", 8, "int", ("DT_QINT8", 11)),
    Dtype("qint16", 16, "int", ("DT_QINT16", 15)),
    Dtype("qint32", 32, "int", ("DT_QINT32", 13)),
    Dtype("quint8", 8, "int", ("DT_QUINT8", 12)),
    Dtype("quint16", 16, "int", ("DT_QUINT16", 16)),
    Dtype("float4_e2m1fn", 4, "float", ("DT_FLOAT4_E2M1FN", 33), "F4"),
    Dtype("float6_e2m3fn", 6, "float", None, "F6_E2M3"),
    Dtype("float6_e3m2fn", 6, "float", None, "F6_E3M2"),
    Dtype("float8_e3m4", 8, "float"),
    Dtype("float8_e4m3", 8, "float"),
    Dtype("float8_e4m3b11fnuz", 8, "float", ("DT_FLOAT8_E4M3B11FNUZ", 27)),
    Dtype("float8_e4m3fn", 8, "float", ("DT_FLOAT8_E4M3FN", 25), "F8_E4M3"),
    Dtype("float8_e4m3fnuz", 8, "float", ("DT_FLOAT8_E4M3FNUZ", 26), "F8_E4M3FNUZ"),
    Dtype("float8_e5m2", 8, "float", ("DT_FLOAT8_E5M2", 24), "F8_E5M2"),
    Dtype("float8_e5m2fnuz", 8, "float", ("DT_FLOAT8_E5M2FNUZ", 28), "F8_E5M2FNUZ"),
    Dtype("float8_e5m3fnu", 8, "float"),
    Dtype("float8_e8m0fnu", 8, "float", None, "F8_E8M0"),
    Dtype("bfloat16", 16, "float", ("DT_BFLOAT16", 14), "BF16"),
    Dtype("float16", 16, "float", ("DT_HALF", 19), "F16"),
    Dtype("float32", 32, "float", ("DT_FLOAT", 1), "F32"),
    Dtype("float64", 64, "float", ("DT_DOUBLE", 2), "F64"),
    Dtype("float128", 128, "float"),
    Dtype("complex32", 32, "complex"),
    Dtype("bcomplex32", 32, "complex"),
    Dtype("complex64", 64, "complex", ("DT_COMPLEX64", 8), "C64"),
    Dtype("complex128", 128, "complex", ("DT_COMPLEX128", 18)),
    Dtype("complex256", 256, "complex"),
    # What NumPy and HDF5 keep of an 8-bit dtype that they don't define.
    Dtype("void8", 8, "opaque"),
    Dtype("str", None, "opaque", ("DT_STRING", 7)),
    Dtype("resource", None, "opaque", ("DT_RESOURCE", 20)),
    Dtype("variant", None, "opaque", ("DT_VARIANT", 21)),
)

BITS = {dtype.name: dtype.bits for dtype in TABLE}
_KINDS = {dtype.name: dtype.kind for dtype in TABLE}
_ALIASES = {"string": "str", "str_": "str", "bool_": "bool", "bytes": "str"}

# TF1's reference variables have their dtype's number plus this.
REFERENCE_OFFSET = 100
_BY_NUMBER = {
    dtype.enum[1] + offset: dtype.name
    for dtype in TABLE
    if dtype.enum
    for offset in (0, REFERENCE_OFFSET)
}


def kind(name: str) -> str:
    """Returns "bool", "int", "float", "complex" or "opaque"."""
    return _KINDS.get(name, "opaque")


def from_number(number: int) -> str:
    """Names a `DataType`. One that is newer than the table has an unknown width."""
    return _BY_NUMBER.get(number) or f"dtype{number}"


def name_of(dtype: object) -> str:
    """Names a dtype of NumPy, TensorFlow, JAX or PyTorch, or given as text."""
    if getattr(dtype, "kind", None) in ("U", "S", "T"):
        return "str"
    name = dtype.__name__ if isinstance(dtype, type) else getattr(dtype, "name", dtype)
    text = str(name).removeprefix("torch.").removesuffix("_ref")
    return _ALIASES.get(text, text)
