"""Runs a library's call on marked values, and marks what comes of it.

It is run only if the size of its result can't follow those values. Else it is skipped.
"""

import contextlib
import re
from typing import Any

import numpy as np

from fedcount._no_data import marks, skipping
from fedcount._no_data.skipping import Call, perform
from fedcount._no_data.state import Source
from fedcount._no_data.unknown import Bool, Number, plain, unknown

# In these libraries a result's shape follows the shapes of the operands, but for the functions
# below. In any other, it may follow anything.
_BY_SHAPES = re.compile(
    r"(numpy|torch|jax|jaxlib|tensorflow|(tf_)?keras|mlx|flax|optax|einops|c?math|statistics|random"
    r"|scipy\.(linalg|fft|fftpack|special|stats|spatial\.distance)|sklearn\.metrics\.pairwise"
    r"|builtins|bisect|operator)\b(?!.*(sparse|\.ma\b|\.nested|polynomial|char|strings))"
)
_SIZED_BY_VALUES = re.compile(
    r"(flat)?nonzero.*|argwhere|unique.*|masked_select|boolean_mask|compress|extract|bincount|roots"
    r"|trim_zeros|(union|intersect|setdiff|setxor)1d|.*sparse.*|arange|interpolate|zoom|eig(vals)?"
    r"|real_if_close|orth|null_space|array_?(2string|repr|str)|min_scalar_type|multimode|lstsq"
    r"|str|\w*repr|format.*|ascii|bin|hex|oct|chr|set|frozenset"
)
# A whole number is a value to these, and never a length, an axis or a number of items.
_TAKES_VALUES = re.compile(
    r"(as)?array|(as_)?tensor|u?int\d*|float\d*|bool|mean|average|sum|std|median|dot|item|tolist|to"
    r"|(true_|floor_)?(add|sub|mul|div|pow)\w*|m(ax|in)(imum)?|cl(ip|amp)\w*|a?round|abs|sqrt|log\d*"
    r"|exp|ceil|floor|where|roll|(masked_|index_)?fill|full_like|(lt|le|gt|ge|eq|ne)|double|long|half"
    r"|astype|type|cpu|detach|numpy|clone|copy|stack|quantize_per_tensor|(manual_)?seed|default_rng"
    r"|RandomState|Random|bisect\w*|searchsorted|bit_length|is_integer|\w*equal|\w*close|lerp|packbits"
)
# To these, an array of whole numbers after the first operand holds counts or positions.
_TAKES_COUNTS = re.compile(r"repeat.*|.*split.*|delete|insert|tile|reshape|resize|pad|view|expand")
_MAKES_FROM_COUNTS = frozenset(
    """zeros ones empty full rand randn randperm eye identity tri ndarray indices bytes bytearray
    """.split()
)
# These look only at the shape and the dtype of their first operand, or of their others.
_OF_SHAPE = re.compile(
    r"\w+_like|new_\w+|size|shape|n?dim|ndimension|numel|nelement|element_size|stride|count_params"
    r"|is_(floating_point|tensor|contiguous|complex)|isscalar|result_type|[fi]info|get_config"
)
_AS_OTHER = re.compile(r"\w+_as|to")


def run(call: Call) -> Any:
    """Returns the marked result of a call whose operands all have known sizes."""
    operands = call.operands
    if _OF_SHAPE.fullmatch(call.name):
        operands = operands[1:]
    elif _AS_OTHER.fullmatch(call.name) and marks.is_array(call.owner):
        operands = operands[:1]
    marked = call.marked if operands is call.operands else list(marks.found_in(operands))
    if marked and _follows_values(call):
        return skipping.skip(call)
    source = marks.source_in(*marked)
    result = attempt(call.function, *call.args, **call.kwargs)
    marks.mark(call.written, source)
    if call.name != "__call__":  # It may have written to any model that it was given.
        marks.mapped(
            lambda one: marks.mark(one, source) if marks.is_layer(type(one)) else one, operands
        )
    if marks.is_array(result) and str(result.dtype).startswith(("<U", "|S")):
        return unknown("result", source)
    return marks.mark(result, source)


def _follows_values(call: Call) -> bool:
    name = call.name
    if isinstance(call.owner, str | bytes | bytearray):
        return name != "join"
    if not _BY_SHAPES.match(call.module.lstrip("_")) or _SIZED_BY_VALUES.fullmatch(name):
        return not isinstance(call.function, np.ufunc) and not marks.is_layer(type(call.owner))
    if name in ("where", "one_hot") and len(call.operands) == 1:
        return True
    if "histogram" in name and any(isinstance(one, str) for one in call.arguments):
        return True
    first, others = call.operands[:1], call.operands[1:]
    sizes = [
        call.kwargs.get(key) for key in ("axis", "dim", "size", "shape", "keepdim", "keepdims")
    ]
    sizes += (
        first if name in _MAKES_FROM_COUNTS else others if _TAKES_COUNTS.fullmatch(name) else []
    )
    if not (isinstance(call.function, np.ufunc) or takes_values(name) or call.library == "math"):
        # A single whole number is taken for a count, and so is one in a tuple such as a shape.
        given: list[Any] = [*others, *(one for one in first if one is not call.owner)]
        # A list that comes first holds the values to work on.
        shapes = [one for one in given if isinstance(one, tuple | list)]
        shapes = [one for one in shapes if isinstance(one, tuple) or one is not first[0]]
        sizes += filter(_is_whole_number, [*given, *(part for one in shapes for part in one)])
    return bool(marks.source_in(sizes))


def _is_whole(value: Any) -> bool:
    return isinstance(value, int) or marks.has_dtype(value, "int")


def _is_whole_number(value: Any) -> bool:
    return _is_whole(value) and not getattr(value, "shape", ())


def takes_values(name: str) -> bool:
    return bool(_TAKES_VALUES.fullmatch(name.rstrip("_")))


def attempt(function: Any, /, *args: Any, **kwargs: Any) -> Any:
    """Calls a function with plain numbers. If it refuses made-up values, it gets milder ones."""
    try:
        return perform(function, *marks.plain_nest(args), **marks.plain_nest(kwargs))
    except Exception as error:
        with contextlib.suppress(Exception):
            return function(*marks.mapped(_mild, args), **marks.mapped(_mild, kwargs))
        has_index = any(map(_is_whole, marks.found_in([args[1:], kwargs])))
        is_of_values = isinstance(error, ArithmeticError) or "LinAlg" in type(error).__name__
        if is_of_values or (has_index and isinstance(error, IndexError)):
            return unknown("result", Source.VALUES)
        raise


def _mild(value: Any) -> Any:
    """Returns 1 for a whole number, and else shares that add up to 1."""
    if isinstance(value, Number):
        return plain(value) if isinstance(value, Bool) else 0.5 if isinstance(value, float) else 1
    if not marks.is_array(value) or not marks.source_of(value):
        return value
    values = marks.noise_like(value)
    return values / values.sum() if marks.has_dtype(value, "float") else values
