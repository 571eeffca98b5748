"""An unknown's operators, and what is known of their outcomes."""

from collections.abc import Callable
from typing import Any

import numpy as np

from fedcount._no_data.ledger import Source
from fedcount._no_data.made_up import ARITHMETIC, Float, Int
from fedcount._no_data.unknown import (
    SCALARS,
    Kind,
    Outline,
    Unknown,
    as_unknown,
    define,
    is_unknown,
    kind_of,
    unknown,
)


def combined(*operands: Any, name: str = "") -> Unknown:
    """Returns the outcome of arithmetic on an unknown. `name` is the operator's."""
    sized = [one for one in operands if kind_of(one) not in SCALARS]
    causes = (one for one in map(as_unknown, sized or operands) if one is not None)
    made = unknown(_kind_of_outcome(sized, name, operands), *causes)
    made._source = made._source if any(map(is_unknown, sized)) else Source.VALUES
    unknowns = [one for one in operands if isinstance(one, Unknown)]
    made._weights = frozenset().union(*(one._weights for one in unknowns))
    made._is_float = name == "truediv" or any(
        one._is_float if isinstance(one, Unknown) else isinstance(one, float) for one in operands
    )
    with_rows = [one for one in sized if isinstance(one, Unknown) and not one._is_reduced]
    made._is_reduced = not with_rows or (name == "matmul" and _sums_over_examples(with_rows))
    if name == "matmul" and isinstance(operands[0], Unknown) and not is_unknown(operands[-1]):
        operands[0]._has_rows = True
    made._is_product = name == "matmul" or any(one._is_product for one in unknowns)
    shape = None
    if len(sized) == 1 and isinstance(sized[0], Unknown) and name != "matmul":
        shape, made._is_transposed = sized[0]._outline.shape, sized[0]._is_transposed
    elif not sized and all(one._outline.shape == () for one in unknowns):
        shape = ()
    made._outline = Outline(shape, _common_float_dtype(operands))
    return made


def _sums_over_examples(factors: list[Unknown]) -> bool:
    """Whether a product is like `x.T @ errors` or `errors @ x`, and not like `x @ x.T`."""
    if len(factors) != 2 or factors[1]._is_transposed:
        return False
    return factors[0]._is_transposed or factors[1]._has_rows


def _common_float_dtype(operands: tuple[Any, ...]) -> str | None:
    """Returns the floating-point dtype that all the arrays have. Python's numbers keep that."""
    weak = (int, float, Float, *([Int] if np.__version__ >= "2" else []))
    names = {
        one._outline.dtype if isinstance(one, Unknown) else str(getattr(one, "dtype", None))
        for one in operands
        if type(one) not in weak
    }
    found = {str(name).removeprefix("torch.") for name in names}
    return found.pop() if len(found) == 1 and found < {"float16", "float32", "float64"} else None


def _kind_of_outcome(sized: list[Any], name: str, operands: tuple[Any, ...]) -> Kind:
    if not sized:
        return "number"
    kinds = {one._kind if isinstance(one, Unknown) else "array" for one in sized}
    if kinds & {"many", "shape"} or any(isinstance(x, list | tuple | str | bytes) for x in sized):
        return "many"
    if kinds == {"mask"} and name in ("and", "or", "xor", "invert"):
        return "mask"
    # Lists and texts can be joined, repeated and formatted, and sets and dicts merged.
    may_be_joined = name in ("add", "or", "") and len(sized) == len(operands)
    has_float = any(isinstance(one, float) for one in operands)
    may_be_repeated = name in ("mul", "mod") and len(sized) == 1 and not has_float
    is_numeric = bool(kinds & {"array", "mask"}) or not (may_be_joined or may_be_repeated)
    return "array" if is_numeric else "result"


def compared(*operands: Any) -> Unknown:
    """Returns the outcome of a comparison with an unknown, which may be elementwise."""
    sized = [one for one in operands if kind_of(one) not in (*SCALARS, "shape", "dtype")]
    if not any(isinstance(one, Unknown) or hasattr(one, "ndim") for one in sized):
        return unknown("truth", *operands)
    made = unknown("mask", *operands)
    made._is_reduced = all(one._is_reduced for one in sized if isinstance(one, Unknown))
    return made


def _unknown_method(name: str, step: int = 1) -> Callable[..., Any]:
    return lambda *operands: combined(*operands[::step], name=name)


for _name in ARITHMETIC:
    define(_name, _unknown_method(_name))
    define(f"r{_name}", _unknown_method(_name, -1))
define("neg pos abs round floor ceil trunc", _unknown_method("neg"))
define("invert", _unknown_method("invert"))
define("eq ne lt le gt ge", compared)
