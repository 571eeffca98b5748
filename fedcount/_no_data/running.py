"""Runs a library's call on marked values, and marks what comes of it.

It is run only if a library's module vouches that those values can't decide the size of its
result. Any other call is skipped.
"""

import contextlib
from typing import Any

import numpy as np

from fedcount._no_data import control, guessed_sizes, library_hooks, marks, skipping
from fedcount._no_data.ledger import Source
from fedcount._no_data.library_call import Call, perform
from fedcount._no_data.made_up import Bool, Number, plain
from fedcount._no_data.unknown import unknown


def run_or_skip(call: Call) -> Any:
    """Returns the outcome of a call that has marked operands."""
    if call.module.startswith(("numpy.linalg", "scipy.linalg")) and call.name != "norm":
        control.raise_if_expected(np.linalg.LinAlgError)
    if guessed_sizes.has_made_up_shape(call):
        array = guessed_sizes.array_to_a_guess(call)
        return skipping.skip(call) if array is None else array
    return skipping.skip(call) if call.unknowns else run(call)


def run(call: Call) -> Any:
    """Returns the marked result of a call whose operands all have known sizes."""
    operands, marked = call.operands, call.marked
    if marked and library_hooks.ask("reads_no_values", call):
        marked = list(marks.found_in(operands[1:]))
    if marked and not (library_hooks.ask("is_sized_by_shapes", call) or _assembles_a_layer(call)):
        return skipping.skip(call)
    source = marks.source_in(*marked)
    result = attempt(call.function, *call.args, **call.kwargs)
    marks.mark(call.written, source)
    if call.name != "__call__":  # It may have written to any model that it was given.
        marks.mark([one for one in marks.leaves(operands) if marks.is_layer(type(one))], source)
    if marks.is_array(result) and str(result.dtype).startswith(("<U", "|S")):
        return unknown("result", source)
    result = guessed_sizes.followed(result, operands)
    # Only what is marked is followed, so `zeros_like` of a guessed array has to be.
    return marks.mark(result, Source.VALUES if guessed_sizes.has_guess(result) else source)


def _assembles_a_layer(call: Call) -> bool:
    """Whether it makes a layer of other layers and of arrays, and of no marked setting."""
    kind = type(call.owner) if call.name == "__init__" else call.function
    if not isinstance(kind, type) or not marks.is_layer(kind):
        return False
    if call.library not in marks.LAYER_LIBRARIES:
        return False
    settings = (one for one in marks.leaves(call.arguments) if not marks.is_layer(type(one)))
    return all(
        marks.has_dtype(one, "float") and one.shape for one in marks.found_in(list(settings))
    )


def attempt(function: Any, /, *args: Any, **kwargs: Any) -> Any:
    """Calls a function with plain numbers. If it refuses made-up values, it gets milder ones."""
    try:
        return perform(function, *marks.plain_nest(args), **marks.plain_nest(kwargs))
    except Exception as error:
        operands = [getattr(function, "__self__", function), args, kwargs]
        if any(map(guessed_sizes.has_guess, marks.found_in(operands))):
            return unknown("result", Source.VALUES)
        with contextlib.suppress(Exception):
            return function(*marks.mapped(_mild, args), **marks.mapped(_mild, kwargs))
        has_index = any(map(_is_whole, marks.found_in([args[1:], kwargs])))
        is_of_values = isinstance(error, ArithmeticError) or "LinAlg" in type(error).__name__
        if is_of_values or (has_index and isinstance(error, IndexError)):
            return unknown("result", Source.VALUES)
        raise


def _is_whole(value: Any) -> bool:
    return isinstance(value, int) or marks.has_dtype(value, "int")


def _mild(value: Any) -> Any:
    """Returns 1 for a whole number, and else shares that add up to 1."""
    if isinstance(value, Number):
        return plain(value) if isinstance(value, Bool) else 0.5 if isinstance(value, float) else 1
    if not marks.is_array(value) or not marks.source_of(value):
        return value
    values = marks.noise_like(value)
    return values / values.sum() if marks.has_dtype(value, "float") else values
