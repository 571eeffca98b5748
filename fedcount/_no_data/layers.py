"""Builds a layer whose width rests on the data, in any framework."""

import functools
import re
from typing import Any

from fedcount._no_data import weights
from fedcount._no_data.skipping import Action, Call
from fedcount._no_data.unknown import Unknown, is_unknown, plain
from fedcount._no_data.world import WORLD, NeedsDataError

_GIVES_SHAPE = frozenset(
    """register_buffer register_parameter add_module add_weight resize_token_embeddings build
    Parameter Variable Input append extend insert add from_pretrained""".split()
)
_HAS_NO_WEIGHTS = re.compile(r"loss|metric", re.IGNORECASE)


def rule(call: Call) -> Action | None:
    return (
        functools.partial(built_to_a_guess, call) if call.unknowns and _gives_shape(call) else None
    )


def _gives_shape(call: Call) -> bool:
    """Whether the call makes weights, which the model would silently lack if it were skipped."""
    made = call.function if isinstance(call.function, type) else None
    layer = made or (type(call.owner) if call.name == "__init__" else None)
    if layer is not None and (weights.is_layer(layer) or call.name in ("Parameter", "Variable")):
        return not _HAS_NO_WEIGHTS.search(f"{layer.__module__}.{layer.__name__}")
    of_a_model = weights.is_torch_model(call.owner) or weights.is_keras_model(call.owner)
    named = call.name in _GIVES_SHAPE
    return named and (of_a_model or call.name in ("Input", "from_pretrained"))


def built_to_a_guess(call: Call) -> Any:
    """Builds a layer to this world's width, so that the worlds disagree on what rests on it."""
    WORLD.has_guessed = True
    try:
        return call.function(*guessed(call.args), **guessed(call.kwargs))
    except Exception as error:
        raise NeedsDataError("the model's weights depend on the data") from error


def guessed(value: Any) -> Any:
    if isinstance(value, Unknown):
        return (WORLD.width,) * WORLD.length if value._kind == "shape" else WORLD.width
    if type(value) is dict:
        return {key: guessed(item) for key, item in value.items()}
    if isinstance(value, int) and is_unknown(value):
        return WORLD.width
    return type(value)(map(guessed, value)) if type(value) in (list, tuple) else plain(value)
