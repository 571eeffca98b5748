"""Every dtype's name and width. What a format or a framework calls one is in its own module."""

from typing import Literal, NamedTuple

Kind = Literal["bool", "int", "float", "complex", "opaque"]


class Dtype(NamedTuple):
    name: str
    bits: int | None
    kind: Kind


TABLE = (
    Dtype("bool", 8, "bool"),
    *(Dtype(f"{sign}int{bits}", bits, "int") for sign in ("", "u") for bits in range(1, 8)),
    Dtype("int8", 8, "int"),
    Dtype("int16", 16, "int"),
    Dtype("int32", 32, "int"),
    Dtype("int64", 64, "int"),
    Dtype("uint8", 8, "int"),
    Dtype("uint16", 16, "int"),
    Dtype("uint32", 32, "int"),
    Dtype("uint64", 64, "int"),
    Dtype("qint8", 8, "int"),
    Dtype("qint16", 16, "int"),
    Dtype("qint32", 32, "int"),
    Dtype("quint8", 8, "int"),
    Dtype("quint16", 16, "int"),
    Dtype("float4_e2m1fn", 4, "float"),
    Dtype("float6_e2m3fn", 6, "float"),
    Dtype("float6_e3m2fn", 6, "float"),
    Dtype("float8_e3m4", 8, "float"),
    Dtype("float8_e4m3", 8, "float"),
    Dtype("float8_e4m3b11fnuz", 8, "float"),
    Dtype("float8_e4m3fn", 8, "float"),
    Dtype("float8_e4m3fnuz", 8, "float"),
    Dtype("float8_e5m2", 8, "float"),
    Dtype("float8_e5m2fnuz", 8, "float"),
    Dtype("float8_e5m3fnu", 8, "float"),
    Dtype("float8_e8m0fnu", 8, "float"),
    Dtype("bfloat16", 16, "float"),
    Dtype("float16", 16, "float"),
    Dtype("float32", 32, "float"),
    Dtype("float64", 64, "float"),
    Dtype("float128", 128, "float"),
    Dtype("complex32", 32, "complex"),
    Dtype("bcomplex32", 32, "complex"),
    Dtype("complex64", 64, "complex"),
    Dtype("complex128", 128, "complex"),
    Dtype("complex256", 256, "complex"),
    # What NumPy and HDF5 keep of an 8-bit dtype that they don't define.
    Dtype("void8", 8, "opaque"),
    # Quantized values whose width a tensor's padding hides.
    Dtype("packed", None, "int"),
    # JAX's random keys, by their generator.
    Dtype("key<fry>", 64, "opaque"),
    Dtype("key<fry4>", 128, "opaque"),
    Dtype("key<phx2>", 32, "opaque"),
    Dtype("key<phx4>", 64, "opaque"),
    Dtype("key<rbg>", 128, "opaque"),
    Dtype("key<urbg>", 128, "opaque"),
    Dtype("str", None, "opaque"),
    Dtype("resource", None, "opaque"),
    Dtype("variant", None, "opaque"),
)

BITS = {dtype.name: dtype.bits for dtype in TABLE}
NARROW = frozenset(name for name, bits in BITS.items() if bits and bits < 8)
_KINDS = {dtype.name: dtype.kind for dtype in TABLE}
_ALIASES = {"string": "str", "str_": "str", "bool_": "bool", "bytes": "str"}


def kind(name: str) -> Kind:
    return _KINDS.get(name, "opaque")


def name_of(dtype: object) -> str:
    """Names a dtype as a user may give one: as text, or as any array library's object."""
    if getattr(dtype, "kind", None) in ("U", "S", "T"):
        return "str"
    name = dtype.__name__ if isinstance(dtype, type) else getattr(dtype, "name", dtype)
    text = str(name).removeprefix("torch.").removeprefix("mlx.core.").removesuffix("_ref")
    return _ALIASES.get(text, text)
