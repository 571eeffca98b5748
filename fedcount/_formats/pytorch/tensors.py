"""How a pickle writes a tensor: as a call of a `_rebuild_*` function on a storage."""

import dataclasses
import math
import re
from collections.abc import Callable, Hashable
from typing import Any, NamedTuple

from fedcount._core import dtypes, limits
from fedcount._core.errors import damaged
from fedcount._core.tensor import Shape, Tensor
from fedcount._formats.pytorch.pickles import Call, Name
from fedcount._roles import pytorch as rules
from fedcount._roles.packing.weights import Original
from fedcount._signatures import walk

_STORAGE_DTYPES = {
    "Double": "float64",
    "Float": "float32",
    "Half": "float16",
    "BFloat16": "bfloat16",
    "Long": "int64",
    "Int": "int32",
    "Short": "int16",
    "Char": "int8",
    "Byte": "uint8",
    "Untyped": "uint8",
    "_Untyped": "uint8",
    "Bool": "bool",
    "ComplexDouble": "complex128",
    "ComplexFloat": "complex64",
    "QInt8": "qint8",
    "QInt32": "qint32",
    "QUInt8": "quint8",
    "QUInt4x2": "quint4x2",
    "QUInt2x4": "quint2x4",
}
_NUMPY_MAKERS = ("_reconstruct", "_mareconstruct", "_frombuffer", "scalar")
_NUMPY_KINDS = {"f": "float", "i": "int", "u": "uint", "c": "complex", "V": "void"}
# A subclass of a parameter of a tensor that was moved from a device is four calls deep.
_MOST_WRAPPERS = 8
_MOST_ARGUMENTS = 16


@dataclasses.dataclass(frozen=True, slots=True)
class Storage:
    """A tensor's memory: `length` elements under the file's `key`, from the element `start` on."""

    key: str
    dtype: str
    length: int
    start: int = 0

    @property
    def element_bytes(self) -> int | None:
        # These two count the bytes that their values are packed in.
        bits = 8 if self.dtype in ("quint4x2", "quint2x4") else dtypes.BITS.get(self.dtype)
        return None if bits is None else bits // 8


class View(NamedTuple):
    """Where a tensor's values are. `offset` and `strides` count its own elements."""

    storage: str
    offset: int
    sizes: tuple[int, ...]
    strides: tuple[int, ...]


class Saved(NamedTuple):
    """A tensor as the pickle describes it. Two with the same `tie` are one.

    `size` is its bytes, where its shape and dtype don't give them. `attributes` are those of a
    subclass, which may hold its values or their scales.
    """

    dtype: str
    shape: Shape
    tie: Hashable
    view: View | None = None
    requires_grad: bool = False
    is_parameter: bool = False
    is_subclass: bool = False
    size: int | None = None
    attributes: dict[Any, Any] | None = None

    @property
    def repeated_bytes(self) -> int:
        """The bytes that an expanded tensor has beyond those that are stored."""
        if not self.view:
            return 0
        repeats = math.prod(self.view.sizes) - span(self.view.sizes, self.view.strides)
        return repeats * (dtypes.BITS[self.dtype] or 0) // 8


def storage_of(identifier: Any) -> Storage | Name:
    """Returns the storage that a persistent id names, or before PyTorch 1.6 a module's class."""
    match identifier[:_MOST_ARGUMENTS] if isinstance(identifier, tuple) else None:
        case ("storage", Name(name=kind), str(key), _, int(length), *rest) if length >= 0:
            kind = kind.removesuffix("Storage")
            dtype = _STORAGE_DTYPES.get(kind, f"{kind}Storage")
            match rest:
                case [] | [None]:
                    return Storage(key, dtype, length)
                case [(_, int(start), int(part))] if 0 <= start <= start + part <= length:
                    return Storage(key, dtype, part, start)
        case ("module", Name() as name, *_):
            return name
    raise damaged("the pickle has a persistent id that is no storage")


def saved(value: Any) -> Saved | None:
    """Returns the tensor that a pickled value stands for, or `None` if it is no tensor."""
    if isinstance(value, Saved):
        return value
    if isinstance(value, Storage):
        return _dense(value, 0, (value.length,), (1,))
    if not isinstance(value, Call):
        return None
    return _rebuilt(value.callee, value.arguments, value, _MOST_WRAPPERS)


def _rebuilt(callee: Name, arguments: tuple[Any, ...], call: Call, depth: int) -> Saved | None:
    package = callee.module.partition(".")[0]
    if package == "numpy" and callee.name in _NUMPY_MAKERS:
        return _array(call.state, call.arguments)
    if package == "jax" and callee.name == "_reconstruct_array" and len(arguments) > 2:
        return _array(arguments[2], ())  # The state of a NumPy array.
    if package != "torch":
        return None
    if not depth:
        raise damaged("a tensor is wrapped in itself")
    kind, arguments = callee.name.removeprefix("_rebuild_"), arguments[:_MOST_ARGUMENTS]
    found = _plain(kind, arguments, call) or _wrapped(kind, arguments, call, depth - 1)
    return found or (_unknown(call) if kind != callee.name else None)


def _plain(kind: str, arguments: tuple[Any, ...], call: Call) -> Saved | None:
    match kind, arguments:
        case "tensor" | "qtensor", (Storage() as storage, offset, shape, strides, *_):
            return _dense(storage, offset, shape, strides)
        case "tensor_v2", (Storage() as storage, offset, shape, strides, flag, *_):
            return _dense(storage, offset, shape, strides, flag is True)
        case "tensor_v3", (Storage() as storage, offset, shape, strides, flag, _, dtype, *_):
            return _dense(storage, offset, shape, strides, flag is True, _dtype(dtype))
        case "meta_tensor_no_storage", (dtype, shape, _, flag):
            return _valueless(call, dtype, shape, flag)
        case "wrapper_subclass", (_, dtype, shape, *_, flag):
            return _valueless(call, dtype, shape, flag)._replace(is_subclass=True)
        case "UninitializedParameter", (flag, *_):
            return Saved("float32", None, id(call), None, flag is True, is_parameter=True)
        case "UninitializedBuffer", _:
            return Saved("float32", None, id(call))
    return None


def _wrapped(kind: str, arguments: tuple[Any, ...], call: Call, depth: int) -> Saved | None:
    def inner(value: Any) -> Saved:
        if not isinstance(value, Call):
            return _unknown(call)
        return _rebuilt(value.callee, value.arguments, value, depth) or _unknown(call)

    match kind, arguments:
        case "parameter" | "parameter_with_state" | "Parameter", (data, *rest):
            found = inner(data)._replace(is_parameter=True, requires_grad=rest[:1] != [False])
            return _with_attributes(found, rest[2]) if len(rest) > 2 else found
        case "from_type" | "from_type_v2", (Name() as callee, _, tuple(given), state):
            found = _rebuilt(callee, given, call, depth) or _unknown(call)
            is_marked = isinstance(state, dict) and state.get("_is_param") is True
            found = found._replace(is_parameter=found.is_parameter or is_marked)
            return _with_attributes(found, state)
        case _, (data, _, _, flag) if kind.startswith(("device_tensor_from_", "xla_tensor")):
            return inner(data)._replace(requires_grad=flag is True)
        case "sparse_tensor" | "sparse_csr_tensor", (_, (_, second, third, *_)):
            # The values follow one list of indices, or two, and the shape follows them.
            is_compressed = isinstance(third, Call) and third.callee.name.startswith("_rebuild")
            return Saved(inner(third if is_compressed else second).dtype, None, id(call))
        case "nested_tensor", (data, *_):
            return Saved(inner(data).dtype, None, id(call))
    return None


def _with_attributes(found: Saved, state: Any) -> Saved:
    """Returns a tensor with its Python attributes, and with any whole shape that they state.

    bitsandbytes keeps a weight's whole shape in an attribute, and so does DeepSpeed.
    """
    match state:
        case {"quant_state": Call(state={"shape": Call() as shape})} if found.view:
            stored, stated = Tensor("", found.shape, found.dtype), Original(sizes(shape), "uint4")
            original = stated if stated.fits(stored) else Original(None, found.dtype)
            found = found._replace(
                dtype=original.dtype, shape=original.shape, view=None, size=stored.bytes
            )
        case {"ds_shape": Call() as shape}:
            found = found._replace(shape=sizes(shape), tie=id(state), view=None)
    return found._replace(attributes=state) if isinstance(state, dict) else found


def inner_tensors(whole: Saved, charge: Callable[[int], None]) -> dict[str, Saved]:
    """Returns the tensors that hold a subclass's values. A DTensor has only a share of them."""
    found, pending = {}, [("", whole)]
    for prefix, outer in pending:
        attributes = outer.attributes or {}
        charge(len(attributes))
        if "_local_tensor" in attributes or len(pending) > _MOST_ARGUMENTS:
            return {}
        for name, value in attributes.items():
            if (inner := saved(value)) and inner.is_subclass:
                pending.append((f"{prefix}{name}.", inner))
            elif inner:
                found[f"{prefix}{name}"] = inner
    return found


def _unknown(call: Call) -> Saved:
    """Returns a tensor of unknown shape and dtype, for one that only its own library can build."""
    return Saved("unknown", None, id(call))


def _dtype(value: Any) -> str:
    if not isinstance(value, Name):
        raise damaged("a tensor has a bad dtype")
    return value.name


def sizes(value: Any) -> tuple[int, ...]:
    if isinstance(value, Call) and value.callee.name == "Size" and value.arguments:
        value = value.arguments[0]
    if isinstance(value, tuple | list):
        limits.RANK.check(len(value))
        if all(type(size) is int and size >= 0 for size in value):
            return tuple(value)
    raise damaged("a tensor has a bad shape or strides")


def _valueless(call: Call, dtype: Any, shape: Any, flag: Any) -> Saved:
    name, whole, size = rules.stored_as(_dtype(dtype), sizes(shape))
    return Saved(name, whole, id(call), None, flag is True, size=size)


def _dense(
    storage: Storage,
    offset: Any,
    shape: Any,
    strides: Any,
    requires_grad: bool = False,
    dtype: str | None = None,
) -> Saved:
    shape, strides, dtype = sizes(shape), sizes(strides), dtype or storage.dtype
    if type(offset) is not int or offset < 0 or len(shape) != len(strides):
        raise damaged("a tensor has a bad offset or strides")
    bits = dtypes.BITS.get(dtype)
    view = View(storage.key, storage.start + offset, shape, strides)
    tie = (view, dtype)
    if not bits or bits % 8 or not storage.element_bytes:
        name, whole, size = rules.stored_as(dtype, shape)
        return Saved(name, whole, tie, None, requires_grad, size=size)
    reach = offset + span(shape, strides)
    if all(shape) and reach * bits > storage.length * storage.element_bytes * 8:
        raise damaged("a tensor reaches past the end of its storage")
    return Saved(dtype, shape, tie, view, requires_grad)


def span(shape: tuple[int, ...], strides: tuple[int, ...]) -> int:
    """Returns how many of its storage's elements a view reaches over."""
    return 1 + sum((size - 1) * stride for size, stride in zip(shape, strides, strict=True))


def _array(state: Any, arguments: tuple[Any, ...]) -> Saved | None:
    """Returns the NumPy array that a call builds, or `None` if it holds objects or text."""
    match state, arguments:
        case (_, shape, Call(arguments=(code, *_)), *_), _:
            pass
        case None, (_, Call(arguments=(code, *_)), shape, *_):
            pass
        case None, (Call(arguments=(code, *_)), _):
            shape = ()
        case _:
            return None
    if not (dtype := _numpy_dtype(code)):
        return None
    leaf = walk.in_memory(dtype, sizes(shape))
    return Saved(leaf.dtype, leaf.shape, None, size=leaf.size)


def _numpy_dtype(code: Any) -> str | None:
    """Returns the dtype that a pickle gives as a code such as "f4", or by name as bfloat16."""
    if isinstance(code, Name):
        return code.name
    if code in ("M8", "m8"):
        return "datetime64" if code == "M8" else "timedelta64"
    if not isinstance(code, str) or not (found := re.fullmatch(r"([bfiucV])([0-9]{1,9})", code)):
        return None
    kind, size = found[1], int(found[2])
    return "bool" if kind == "b" else f"{_NUMPY_KINDS[kind]}{8 * size}"


def may_hold_one(value: Any) -> bool:
    if isinstance(value, Call):
        return bool(value.arguments or value.state or value.items or value.entries)
    return isinstance(value, Storage) or (isinstance(value, dict | list | tuple) and bool(value))


def entries(value: Any) -> dict[Any, Any] | None:
    """Returns the items of a dict of any class."""
    if isinstance(value, dict):
        return value
    if not isinstance(value, Call):
        return None
    is_empty = value.entries is None and value.callee.name in ("OrderedDict", "defaultdict")
    return {} if is_empty else value.entries
