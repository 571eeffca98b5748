"""Builds arrays and layers to a guessed width, and follows that width through what is computed.

So weights whose first dimension is the data's come out as `float32[?,10]`. All that is read from
a guessed dimension is marked, as two guesses that happen to agree prove nothing.
"""

import contextlib
import inspect
import math
from typing import Any

from fedcount._no_data import library_hooks, marks
from fedcount._no_data.guesses import GUESSES
from fedcount._no_data.ledger import Source
from fedcount._no_data.library_call import Call
from fedcount._no_data.made_up import Int, number, plain
from fedcount._no_data.names import listing
from fedcount._no_data.unknown import NeedsDataError, Unknown, is_unknown, kind_of, unknown

# The parameters of layers that set a dimension of their weights.
_WIDTHS = frozenset(
    """in_features out_features in_channels out_channels num_features num_channels num_embeddings
    embedding_dim input_size hidden_size normalized_shape embed_dim d_model kernel_size units
    filters input_dim output_dim input_length shape input_shape batch_input_shape input_dims
    output_dims features num_classes classes in_chans num_labels
    vocab_size new_num_tokens n target_shape output_size batch_size batch_shape""".split()
)
# And those that have no say in any weight's shape, each with a value that it can take.
_OTHERS: dict[str, Any] = {
    **dict.fromkeys("p dropout rate eps epsilon momentum negative_slope".split(), 0.1),
    **dict.fromkeys(["padding_idx", "pad_token_id", "seed"], 0),
    "device_ids": None,
}
# Methods of a layer that give it weights or sublayers.
_ADD_WEIGHTS = frozenset(
    """register_buffer register_parameter add_module add_weight resize_token_embeddings build
    append extend insert add""".split()
)
_MAKE_WEIGHTS = listing(
    ("torch.nn", "Parameter"), ("keras tf_keras tensorflow flax.nnx", "Variable Input Param")
)
# These modules have layers that hold no weights of a model.
_OF_LOSSES = ("torch.nn.modules.loss", "torchmetrics", "keras.src.metrics", "tf_keras.src.metrics")
_MOST_GUESSED_ELEMENTS = 30_000_000


def has_guess(value: Any) -> bool:
    """Whether it is an array with a guessed dimension."""
    return bool(GUESSES.sizes) and marks.is_array(value) and any(map(_is_guess, value.shape))


def _is_guess(size: Any) -> bool:
    return isinstance(size, int) and GUESSES.is_guessed(plain(size))


def read(value: Any) -> Any:
    """Returns a length or a shape that a library gave, with each guessed dimension marked."""
    if not GUESSES.sizes:
        return value
    if isinstance(value, tuple) and any(map(_is_guess, value)):
        return marks.rebuilt(value, list(map(read, value)))
    return number(value, Source.DATA) if type(value) is int and _is_guess(value) else value


def followed(result: Any, operands: Any) -> Any:
    """Returns what was computed from `operands`. An array in which a guess got lost is unknown."""
    if not GUESSES.sizes:
        return result
    given = [
        one for part in operands for one in (part if isinstance(part, list | tuple) else [part])
    ]
    if not any(map(has_guess, given)):
        return result
    known = {size for one in given if marks.is_array(one) for size in one.shape}
    if isinstance(result, tuple) and all(map(marks.is_array, result)):
        return marks.rebuilt(result, [_with_guess_kept(one, known) for one in result])
    if marks.is_array(result):
        return _with_guess_kept(result, known)
    is_sized = isinstance(result, list | bytes) and not any(map(marks.is_array, result[:1]))
    return unknown("many", Source.VALUES) if is_sized else read(result)


def _with_guess_kept(array: Any, known: set[int]) -> Any:
    for size in array.shape:
        if size and size not in known and size > min(GUESSES.sizes):
            GUESSES.derived(int(size))
    return array if not array.shape or has_guess(array) else unknown("array", Source.VALUES)


def has_made_up_shape(call: Call) -> bool:
    """Whether the call makes an array of known rank, and the data decides a dimension of it."""
    if not any(type(one) is Int or is_unknown(one) for one in call.marked):
        return False
    whole = [one for one in call.operands if is_unknown(one)]
    is_of_known_rank = all(kind_of(one) == "number" for one in whole) and "dtype" not in [
        kind_of(one) for one in call.unknowns
    ]
    return is_of_known_rank and bool(library_hooks.ask("takes_a_shape", call))


def array_to_a_guess(call: Call) -> Any:
    """Returns the array that the call makes with guessed dimensions, or None if it can't."""
    args, kwargs = guessed(call.args), guessed(call.kwargs)
    dimensions = [one for one in marks.leaves([args, kwargs]) if type(one) is int and one > 0]
    if math.prod(dimensions) > _MOST_GUESSED_ELEMENTS:
        return None
    try:
        return marks.mark(call.function(*args, **kwargs))
    except Exception:  # Such as a guess that doesn't fit the array which is reshaped to it.
        return None


def makes_weights(call: Call) -> bool:
    """Whether a made-up size goes into weights, which a model would lack if they were skipped."""
    layer = call.function if isinstance(call.function, type) else None
    layer = type(call.owner) if call.name == "__init__" else layer
    if layer is not None and marks.is_layer(layer):
        makes = not layer.__module__.startswith(_OF_LOSSES)
    else:
        adds = call.name in _ADD_WEIGHTS and marks.is_layer(type(call.owner))
        makes = adds or _MAKE_WEIGHTS.has(call)
    return makes and _has_made_up_size(call.arguments)


def _has_made_up_size(nest: Any) -> bool:
    return any(type(one) is Int or is_unknown(one) for one in marks.found_in(nest))


def layer_to_a_guess(call: Call) -> Any:
    """Builds a layer to this run's guessed width."""
    try:
        args = [
            guessed_setting(name, one) if name else guessed(one)
            for name, one in zip(_parameter_names(call), call.args, strict=False)
        ]
        made = call.function(*args, **guessed_settings(call.kwargs))
    except Exception as error:
        raise NeedsDataError("the model's weights depend on the data, or on a stand-in") from error
    marks.mark([one for one in marks.parts(made, False) if has_guess(one)])
    return made


def _parameter_names(call: Call) -> list[str]:
    """Returns the name of each positional argument, or "" for a first two that have none."""
    names: list[str] = []
    with contextlib.suppress(TypeError, ValueError):
        parameters = inspect.signature(call.function).parameters.values()
        names = [one.name for one in parameters if one.kind is one.POSITIONAL_OR_KEYWORD]
    return [*(names or ["", ""]), *["an argument"] * len(call.args)]


def guessed_settings(settings: dict[str, Any]) -> dict[str, Any]:
    return {name: guessed_setting(name, value) for name, value in settings.items()}


def guessed_setting(name: str, value: Any) -> Any:
    """Returns a real value for a layer's parameter. Few but widths can be guessed."""
    if not _has_made_up_size(value):
        return marks.plain_nest(value)
    if name in _OTHERS:
        return _OTHERS[name]
    if name not in _WIDTHS:
        raise NeedsDataError(f"the data decides the model's {name}")
    return guessed(value)


def guessed(nest: Any) -> Any:
    """Returns the nest with a width for each made-up size."""

    def guess(value: Any) -> Any:
        if not isinstance(value, Unknown | Int) or _is_guess(value):
            return plain(value)
        width = GUESSES.width(value._line)
        # Runs differ in the rank of an unknown shape, and so agree on no dimension of it.
        return (width,) * (GUESSES.length - 1) if kind_of(value) == "shape" else width

    return marks.mapped(guess, nest)
