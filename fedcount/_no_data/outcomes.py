"""The unknown that a skipped call gives. Where no library says more, it may be anything."""

import contextlib
import enum
from collections.abc import Callable
from typing import Any

import numpy as np

from fedcount._core import dtypes
from fedcount._core.loaded import is_a
from fedcount._no_data import guessed_sizes, library_hooks, marks
from fedcount._no_data.arithmetic import combined
from fedcount._no_data.guesses import GUESSES
from fedcount._no_data.library_call import Call
from fedcount._no_data.made_up import number
from fedcount._no_data.unknown import (
    Kind,
    Outline,
    Unknown,
    as_unknown,
    decide,
    is_unknown,
    kind_of,
    named,
    part_of,
    unknown,
)

_CONVERSION_DTYPES = {
    "half": "float16", "bfloat16": "bfloat16", "float": "float32", "float32": "float32",
    "double": "float64", "float64": "float64", "bool": "bool", "int": "int32", "long": "int64",
}  # fmt: skip


_KEEP_FLOATS = frozenset("abs absolute sqrt square exp log tanh negative neg sign".split())


class Gives(enum.Enum):
    """What a function gives, whatever the shapes of its operands are."""

    FLOAT = enum.auto()  # One floating-point number.
    COUNT = enum.auto()  # One whole number if it has no axis, and else an array.
    SIZE = enum.auto()  # One dimension if it is told which, and else the shape.
    ITEM = enum.auto()  # Python's number for an array's one element.
    TRUTH = enum.auto()  # One truth value if it has no axis.
    REDUCTION = enum.auto()  # One number if it has no axis.
    FLOAT_REDUCTION = enum.auto()
    CONVERSION = enum.auto()  # Its first operand, perhaps in another dtype.
    RESHAPED = enum.auto()  # Its first operand, in the shape that the others give.
    TRANSPOSED = enum.auto()
    ELEMENTWISE = enum.auto()
    PRODUCT = enum.auto()  # A product of matrices.
    ARRAY = enum.auto()  # Arrays or numbers, and never a list of Python's numbers or a text.
    SELECTION = enum.auto()  # An array whose length the values decide, as `unique` gives.


def of(call: Call, causes: list[Any]) -> Any:
    """Returns the unknown for a skipped call, which follows from `causes`."""
    if isinstance(call.function, Unknown) and call.function._items:
        return list(call.function._items)
    gives = library_hooks.ask("gives", call)
    if gives is None or not call.operands or _may_be_of_a_container(call):
        return _anything(call, causes)
    make: Callable[..., Any] = _BY_KIND.get(gives, _array)
    return make(call, gives, causes)


def _may_be_of_a_container(call: Call) -> bool:
    """Whether it is an unknown's method, such as `split`, that a text or a list has too."""
    is_unsure = isinstance(call.function, Unknown) and kind_of(call.owner) not in ("array", "mask")
    return is_unsure and any(hasattr(kind, call.name) for kind in (str, list, dict, set))


def _anything(call: Call, causes: list[Any]) -> Unknown:
    if isinstance(call.function, Unknown):
        made = part_of(call.function, "()", *causes)
        made._name = call.name
        is_new = call.function._origin != "" and "(" not in call.function._origin
        made._may_be_model |= is_new and made._kind == "result"
    else:
        made = unknown("result", *causes)
        made._may_be_model = not marks.is_layer(type(call.owner))
    is_class = isinstance(call.function, type)
    made._may_be_none = call.name == "get" or (made._kind == "result" and not is_class)
    if is_class:
        made._may_be_model = marks.is_layer(call.function)
    elif call.package not in marks.LAYER_LIBRARIES:
        made._may_be_model &= call.package not in library_hooks.listed("read_only")
    if call.name in ("tolist", "tobytes"):
        made._kind = "many"
    return named(made, f"{call.origin}()") if call.origin else made


def _array(call: Call, gives: Gives, causes: list[Any]) -> Unknown:
    made = unknown("array", *causes)
    made._may_be_empty |= gives is Gives.SELECTION and call.name != "unique"
    return decide(made) if gives is Gives.SELECTION else made


def _float(call: Call, gives: Gives, causes: list[Any]) -> Unknown:
    made = unknown("number")
    made._is_float, made._outline = True, Outline(())
    return made


def _count(call: Call, gives: Gives, causes: list[Any]) -> Any:
    is_one = bool(call.arguments) if gives is Gives.SIZE else len(call.operands) == 1
    if is_one:
        return number(GUESSES.count, unknown("result", *causes)._source)
    return unknown("shape", *causes) if gives is Gives.SIZE else _array(call, gives, causes)


def _item(call: Call, gives: Gives, causes: list[Any]) -> Any:
    if kind_of(call.owner) in ("truth", "mask"):
        return number(True)
    if getattr(call.owner, "_is_float", False):
        return number(GUESSES.number())
    # The whole number takes the more bytes in a tensor.
    return number(GUESSES.by_dtype(GUESSES.number(), GUESSES.length))


def _reduction(call: Call, gives: Gives, causes: list[Any]) -> Unknown:
    first, others = as_unknown(call.operands[0]), call.operands[1:]
    if len(others) == ("dtype" in call.kwargs):
        made = unknown("truth" if gives is Gives.TRUTH else "number")
    else:
        made = _array(call, gives, causes)
        axis = call.kwargs.get("axis", call.kwargs.get("dim", others[0]))
        axes = axis if isinstance(axis, tuple) else (axis,)
        has_first = any(type(one) is int and one == 0 for one in axes)
        is_of_rows = first is not None and has_first
        made._is_product = call.kwargs.get("keepdims", call.kwargs.get("keepdim")) is True
        made._is_reduced = len(others) == 1 + made._is_product and (
            is_of_rows or getattr(first, "_is_reduced", False)
        )
    made._is_float = gives is Gives.FLOAT_REDUCTION or getattr(first, "_is_float", False)
    dtype = getattr(first, "_outline", Outline()).dtype
    keeps_dtype = dtype and dtypes.kind(dtype) == "float" and gives is not Gives.TRUTH
    # The data may be a table, whose `mean()` has a number for each column.
    is_single = made._kind != "array" and (dtype or kind_of(first) != "data")
    made._outline = Outline(
        () if is_single else None, dtype if keeps_dtype and "dtype" not in call.kwargs else None
    )
    return made


def _conversion(call: Call, gives: Gives, causes: list[Any]) -> Unknown:
    first, others = call.operands[0], call.operands[1:]
    dtype = _CONVERSION_DTYPES.get(call.name) or next(filter(None, map(_dtype_name, others)), None)
    if not isinstance(first, Unknown) or first._kind in ("many", "shape"):
        made = _array(call, gives, causes)
        made._outline = Outline(None if "ndmin" in call.kwargs else _known_shape(first), dtype)
        return made
    kinds: dict[Kind, Kind] = {"truth": "number", "mask": "array"} if dtype else {}
    made = unknown(kinds.get(first._kind, first._kind), *causes)
    made._line, made._is_reduced = first._line, first._is_reduced
    made._is_float = dtypes.kind(dtype) == "float" if dtype else first._is_float
    made._items = first._items if not others and not dtype else ()
    made._is_product, made._is_transposed = first._is_product, first._is_transposed
    is_as_other = any(is_unknown(one) or marks.is_array(one) for one in others)
    if "ndmin" not in call.kwargs:
        made._outline = Outline(
            first._outline.shape, dtype or (None if is_as_other else first._outline.dtype)
        )
    return made


def _known_shape(items: Any) -> tuple[int, ...] | None:
    """Returns the shape of a real array, or of a real list that holds only single numbers."""
    if marks.is_array(items) and not is_unknown(items) and not guessed_sizes.has_guess(items):
        return tuple(items.shape)
    if not isinstance(items, list | tuple) or is_unknown(items):
        return None
    shapes = {
        one._outline.shape if isinstance(one, Unknown) else np.shape(one)
        for one in items
        if isinstance(one, Unknown | int | float)
    }
    is_flat = all(isinstance(one, Unknown | int | float) for one in items)
    return (len(items),) if is_flat and shapes == {()} else None


def _transposed(call: Call, gives: Gives, causes: list[Any]) -> Any:
    first, *axes = call.operands
    if axes or not isinstance(first, Unknown):
        return _array(call, gives, causes)
    made = first.T
    made._kind, made._may_be_none = "array", False
    return made


def _reshaped(call: Call, gives: Gives, causes: list[Any]) -> Unknown:
    made, first = _array(call, gives, causes), call.operands[0]
    sizes = list(marks.leaves(call.operands[1:]))
    if isinstance(first, Unknown) and sizes and all(isinstance(one, int) for one in sizes):
        is_known = (type(x) is int and x >= 0 and not GUESSES.is_guessed(x) for x in sizes)
        shape = tuple(size if known else None for size, known in zip(sizes, is_known, strict=True))
        made._outline = Outline(shape, first._outline.dtype)
    return made


def _dtype_name(value: Any) -> str | None:
    """Returns the name of the dtype that an argument is, in NumPy or in PyTorch."""
    if isinstance(value, str | type | np.dtype):
        with contextlib.suppress(TypeError):
            value = np.dtype(value)
    is_dtype = isinstance(value, np.dtype) or is_a(value, "torch", "dtype")
    name = str(value).removeprefix("torch.") if is_dtype else None
    return name if name in dtypes.BITS else None


def _arithmetic(call: Call, gives: Gives, causes: list[Any]) -> Unknown:
    operands = [one for one in call.operands if marks.is_array(one) or isinstance(one, Unknown)]
    if len(call.unknowns) != sum(isinstance(one, Unknown) for one in operands) or not operands:
        return _array(call, gives, causes)
    made = combined(*operands, name="matmul" if gives is Gives.PRODUCT else "neg")
    has_list = any(isinstance(one, list | tuple) for one in call.operands)
    if made._kind == "many" or has_list:
        made._kind, made._outline = "array", Outline()
    made._weights = frozenset()
    if gives is Gives.ELEMENTWISE:  # It may be a comparison, or have been given a dtype.
        made._outline = Outline(
            made._outline.shape,
            made._outline.dtype if call.name in _KEEP_FLOATS and not call.kwargs else None,
        )
    return made


_BY_KIND: dict[Gives, Callable[[Call, Gives, list[Any]], Any]] = {
    Gives.FLOAT: _float,
    Gives.COUNT: _count,
    Gives.SIZE: _count,
    Gives.ITEM: _item,
    Gives.TRUTH: _reduction,
    Gives.REDUCTION: _reduction,
    Gives.FLOAT_REDUCTION: _reduction,
    Gives.CONVERSION: _conversion,
    Gives.RESHAPED: _reshaped,
    Gives.TRANSPOSED: _transposed,
    Gives.ELEMENTWISE: _arithmetic,
    Gives.PRODUCT: _arithmetic,
}
