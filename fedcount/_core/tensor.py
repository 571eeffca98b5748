"""One tensor."""

import dataclasses
import math
import operator
from typing import Any, Literal, NamedTuple, get_args

from fedcount._core import dtypes, limits
from fedcount._core.errors import FedcountError, WrongKindError, check_choice, excerpt, type_name

Shape = tuple[int | None, ...] | None
Role = Literal["model", "buffer", "optimizer", "state", "duplicate"]
Placement = Literal["server", "clients"]

ROLES: tuple[Role, ...] = get_args(Role)
# What inference needs, and so what is sent with a model.
MODEL_ROLES: tuple[Role, ...] = ("model", "buffer")
PLACEMENTS: tuple[Placement, ...] = get_args(Placement)
# The order of a row in JSON and CSV.
FIELDS = (
    *("path", "shape", "dtype", "elements", "bytes", "bits", "secure"),
    *("placement", "role", "trainable", "device", "label"),
)
CHOICES: dict[str, tuple[object, ...]] = {
    "secure": (False, True),
    "placement": (*PLACEMENTS, None),
    "role": ROLES,
    "trainable": (True, False, None),
}


# No tensor is this wide, and sizes computed from such a width stay printable.
_WIDEST = 1 << 64


class Assumed(NamedTuple):
    """What the options `assume` and `bits` did to a tensor.

    Attributes:
      declared_shape: The shape that its source gave it.
      declared_dtype: The dtype that its source gave it.
      string_bytes: The bytes that were assumed for each of its strings.
      bits: The width that was assumed for each element.
    """

    declared_shape: Shape
    declared_dtype: str
    string_bytes: int | None = None
    bits: float | None = None


@dataclasses.dataclass(frozen=True, slots=True, init=False)
class Tensor:
    """A tensor's name, size and use. Whatever is unknown is `None`, never 0.

    Attributes:
      path: Its names and positions, joined by "/". Unique in its `Inventory`.
      shape: Its dimensions; `None` if even their number is unknown. In a sequence,
        the sequence's unknown length comes first. A packed weight has those from before.
      dtype: The dtype's name. "float32+" is float32 or wider, where only the data can tell.
      bits: The width of one element as it is sent: the dtype's, a secure sum's, or one
        that you declared, which may be a fraction.
      secure: Whether it goes up through a secure sum.
      placement: "server", "clients" or `None`. In a payload, the side that sends it.
      role: "model", "buffer", "optimizer", "state" or "duplicate".
      trainable: Whether training changes it, where the source says.
      device: Its device in a TF1 graph.
      label: A name for people, such as a layer's, where `path` doesn't say what it is.
      assumed: What `assume` and `bits` did to it, or `None`.
      elements: The product of `shape`.
      bytes: What it takes where it is stored. That is `elements` × the dtype's size, rounded
        up to a whole byte, unless its source pads it or gives a narrow value a whole byte.
    """

    path: str
    shape: Shape
    dtype: str
    _: dataclasses.KW_ONLY
    bits: float | None
    secure: bool
    placement: Placement | None
    role: Role
    trainable: bool | None
    device: str | None
    label: str | None
    assumed: Assumed | None = dataclasses.field(repr=False)
    elements: int | None = dataclasses.field(init=False)
    bytes: int | None = dataclasses.field(init=False)

    # Written out, since readers make a million of these: the usual values skip the checks.
    def __init__(
        self,
        path: str,
        shape: Shape,
        dtype: str,
        *,
        bits: float | None = None,
        secure: bool = False,
        placement: Placement | None = None,
        role: Role = "model",
        trainable: bool | None = None,
        device: str | None = None,
        label: str | None = None,
        assumed: Assumed | None = None,
    ) -> None:
        if type(path) is not str or type(dtype) is not str:
            _check_texts(path=path, dtype=dtype)
        if device is not None:
            _check_texts(device=device)
        if label is not None:
            _check_texts(label=label)
        if assumed is not None and not isinstance(assumed, Assumed):
            raise WrongKindError("a tensor's assumed is set by the options `assume` and `bits`")
        if secure is not False:
            secure = bool(check_choice("secure", secure, CHOICES["secure"]))
        if placement is not None and placement not in PLACEMENTS:
            check_choice("placement", placement, CHOICES["placement"])
        if role not in ROLES:
            check_choice("role", role, ROLES)
        if trainable is not None and type(trainable) is not bool:
            trainable = bool(check_choice("trainable", trainable, CHOICES["trainable"]))
        shape, elements = _measured(shape)
        width = dtypes.BITS.get(dtype)
        _SET_PATH(self, path)
        _SET_SHAPE(self, shape)
        _SET_DTYPE(self, dtype)
        _SET_BITS(self, width if bits is None else as_width("bits", bits))
        _SET_SECURE(self, secure)
        _SET_PLACEMENT(self, placement)
        _SET_ROLE(self, role)
        _SET_TRAINABLE(self, trainable)
        _SET_DEVICE(self, device)
        _SET_LABEL(self, label)
        _SET_ASSUMED(self, assumed)
        _SET_ELEMENTS(self, elements)
        _SET_BYTES(self, None if elements is None or width is None else (elements * width + 7) // 8)


# A slot's own setter takes half the time of `object.__setattr__`.
(
    _SET_PATH,
    _SET_SHAPE,
    _SET_DTYPE,
    _SET_ELEMENTS,
    _SET_BYTES,
    _SET_BITS,
    _SET_SECURE,
    _SET_PLACEMENT,
    _SET_ROLE,
    _SET_TRAINABLE,
    _SET_DEVICE,
    _SET_LABEL,
    _SET_ASSUMED,
) = (vars(Tensor)[field].__set__ for field in (*FIELDS, "assumed"))


def _copy(tensor: Tensor) -> Tensor:
    """Returns an equal tensor without checking it again, for the caller to set a slot of."""
    copy = object.__new__(Tensor)
    _SET_PATH(copy, tensor.path)
    _SET_SHAPE(copy, tensor.shape)
    _SET_DTYPE(copy, tensor.dtype)
    _SET_ELEMENTS(copy, tensor.elements)
    _SET_BYTES(copy, tensor.bytes)
    _SET_BITS(copy, tensor.bits)
    _SET_SECURE(copy, tensor.secure)
    _SET_PLACEMENT(copy, tensor.placement)
    _SET_ROLE(copy, tensor.role)
    _SET_TRAINABLE(copy, tensor.trainable)
    _SET_DEVICE(copy, tensor.device)
    _SET_LABEL(copy, tensor.label)
    _SET_ASSUMED(copy, tensor.assumed)
    return copy


def with_recorded_size(tensor: Tensor, size: int | None, bits: float | None) -> Tensor:
    """Returns `tensor` with these `bytes` and `bits`, whatever its dtype says."""
    if (size, bits) != (tensor.bytes, tensor.bits):
        tensor = _copy(tensor)
        _SET_BYTES(tensor, size)
        _SET_BITS(tensor, bits)
    return tensor


def changed(tensor: Tensor, **fields: Any) -> Tensor:
    """Returns `tensor` with other `fields`, which mustn't bear on its size."""
    return with_recorded_size(dataclasses.replace(tensor, **fields), tensor.bytes, tensor.bits)


def renamed(tensor: Tensor, path: str) -> Tensor:
    """Returns `tensor` with another path. It is several times as fast as `changed`."""
    copy = _copy(tensor)
    _SET_PATH(copy, path)
    return copy


def resized(tensor: Tensor, shape: Shape, dtype: str, size: int | None) -> Tensor:
    """Returns `tensor` with another shape and dtype, in `size` bytes."""
    other = dataclasses.replace(tensor, shape=shape, dtype=dtype, bits=None)
    return with_recorded_size(other, size, other.bits)


def unpacked(tensor: Tensor, shape: Shape, dtype: str) -> Tensor:
    """Returns the weights that are packed in `tensor`. They take its bytes."""
    return resized(tensor, shape, dtype, tensor.bytes)


def with_a_byte_each(tensor: Tensor) -> Tensor:
    """Gives a whole byte to each value of a dtype such as int4, as array libraries do."""
    if tensor.dtype not in dtypes.NARROW:
        return tensor
    return with_recorded_size(tensor, tensor.elements, tensor.bits)


def with_label(tensor: Tensor, label: str | None) -> Tensor:
    """Returns `tensor` with `label`, or as it is if that is `None`."""
    if label is None:
        return tensor
    copy = _copy(tensor)
    _SET_LABEL(copy, label)
    return copy


def as_secure(tensor: Tensor, bits: int | None) -> Tensor:
    """Returns `tensor` as a secure sum sends it. With no `bits`, it keeps its width."""
    copy = _copy(tensor)
    _SET_SECURE(copy, True)
    _SET_BITS(copy, tensor.bits if bits is None else bits)
    return copy


def _check_texts(**fields: object) -> None:
    for name, value in fields.items():
        if not isinstance(value, str):
            raise WrongKindError(f"a tensor's {name} must be a str, not {type_name(value)}")


def as_count(name: str, value: Any) -> int:
    """Returns any library's integer as an int, or raises if it is none or is negative."""
    try:
        number = operator.index(None if isinstance(value, bool) else value)  # type: ignore[arg-type]
    except TypeError:
        raise WrongKindError(f"{name} must be a whole number, not {excerpt(value)}") from None
    if number < 0:
        advice = "; an unknown one is None" if name == "a dimension" else ""
        raise FedcountError(f"{name} can't be negative, as {number} is{advice}")
    return number


def as_width(name: str, value: Any) -> float:
    """Returns any library's number of bits, 0 or more, as an int if it is whole."""
    if isinstance(value, bool) or not hasattr(value, "__float__"):
        raise WrongKindError(f"{name} must be a number, not {excerpt(value)}")
    if isinstance(value, int):
        return as_count(name, value)
    width = float(value)
    if not 0 <= width < _WIDEST:
        raise FedcountError(f"{name} must be a finite number that isn't negative, not {width}")
    return int(width) if width.is_integer() else width


def _measured(shape: Any) -> tuple[Shape, int | None]:
    """Returns the shape as a plain tuple, and its number of elements."""
    if shape is None:
        return None, None
    if type(shape) is not tuple:
        if isinstance(shape, str | bytes | dict | set) or not hasattr(shape, "__iter__"):
            raise WrongKindError(f"a shape must be a tuple or None, not {excerpt(shape)}")
        shape = tuple(shape)
    if len(shape) > limits.RANK.most:
        raise limits.RANK.error()
    for size in shape:
        if type(size) is not int or size < 0:
            shape = tuple(None if n is None else as_count("a dimension", n) for n in shape)
            if None in shape:
                return shape, None
            break
    elements: int = math.prod(shape)
    if elements.bit_length() > limits.ELEMENT_BITS.most:
        raise limits.ELEMENT_BITS.error()
    return shape, elements


def whole_bytes(elements: int | None, bits: int | None) -> int | None:
    return None if elements is None or bits is None else (elements * bits + 7) // 8


def size_sort_key(size: int | None) -> float:
    """Returns a key that sorts an unknown size last, as it may be the largest."""
    return math.inf if size is None else size


def shape_text(shape: Shape) -> str:
    if shape is None:
        return "?"
    return f"[{','.join('?' if size is None else str(size) for size in shape)}]"


def type_text(tensor: Tensor) -> str:
    if tensor.shape is None:
        return f"{tensor.dtype}[...]"
    return tensor.dtype + (shape_text(tensor.shape) if tensor.shape else "")


def row_of(tensor: Tensor) -> dict[str, Any]:
    row = {field: getattr(tensor, field) for field in FIELDS}
    if tensor.shape is not None:
        row["shape"] = list(tensor.shape)
    if tensor.assumed is not None:
        declared = tensor.assumed.declared_shape
        shape = None if declared is None else list(declared)
        row["assumed"] = tensor.assumed._asdict() | {"declared_shape": shape}
    return row
