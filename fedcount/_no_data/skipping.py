"""A library's call that the app makes, and what is left of one that is skipped."""

import functools
import re
import types
from collections.abc import Callable
from typing import Any, NamedTuple

from fedcount._no_data import marks
from fedcount._no_data.state import STATE, NeedsDataError, Source
from fedcount._no_data.unknown import (
    Int,
    Kind,
    Unknown,
    change,
    is_unknown,
    number,
    plain,
    unknown,
)

# What to do in place of a call.
Action = Callable[[], Any]

_REDUCTIONS = frozenset("sum mean max min std var median norm average nanmean prod".split())
_COUNTS = frozenset("len numel nunique cardinality argmin argmax".split())
_NUMBERS = re.compile(r"(^|_)(score|loss|error|epsilon)$|Loss$")
_MANY = frozenset(
    """list tuple set sorted dict tolist to_list keys values items split unique str repr bytes join
    format dumps encode decode tobytes getvalue read compress Counter most_common array2string
    get_last_lr sample choices quantiles""".split()
)
# What these libraries give may be a list or a text, and so may its items.
_GIVE_ANYTHING = frozenset("base64 binascii struct json pickle zlib heapq itertools ast".split())
# Handing these an unknown leaves nothing of it in them, and draws no random number.
_STATELESS = ("builtins", "numpy", "math", "random", "logging", "re", "pathlib", "jax", "jaxlib")
TRAINS = re.compile(r"fit|train(?!_test)|step|update|minimize|apply_gradients|fine_tune", re.I)
# The calls that are known to leave a model's shapes as they are.
_KEEPS_SHAPES = re.compile(
    r"fit|train|step|minimize|apply_grad|fine_tune|__call__|forward|generate|predict|eval|test|loss"
    r"|valid|infer|score|load|set_|save|log|print|watch|summary|profile|prepare|learner|callback",
    re.IGNORECASE,
)
_FRAMEWORKS = "torch keras tf_keras tensorflow flax mlx equinox opacus sklearn".split()
# But for these parts of a framework.
_RESHAPES = re.compile(r"prun|quantiz|parametriz|(weight|spectral)_norm|\.adapt$")
_GIVES_SHAPE = frozenset(
    """register_buffer register_parameter add_module add_weight resize_token_embeddings build
    append extend insert add""".split()
)
_WRITES = frozenset("at copyto put put_along_axis putmask place fill_diagonal shuffle".split())


class Library(NamedTuple):
    """The habits of one library. Each function returns None for what is not its concern.

    Attributes:
      rule: Returns what to do in place of a call. Nothing marks the result of that afterwards.
      skipped: Does what a skipped call would have done. It may return the call's result.
      skipped_with: Is told of each value that took part in skipped work.
      parts: Returns the arrays that a model holds.
      memory: Returns one object for all arrays that share memory.
      perturb: Gives an array or a model made-up values, in place, and returns True.
      store: Sets an attribute or an item to a made-up value in its own way, and returns True.
    """

    rule: Callable[["Call"], Action | None]
    skipped: Callable[["Call"], Any] | None = None
    skipped_with: Callable[[Any], None] | None = None
    parts: Callable[[Any], Any] | None = None
    memory: Callable[[Any], Any] | None = None
    perturb: Callable[[Any], bool | None] | None = None
    store: Callable[[Any, str, Any], bool | None] | None = None


class Call:
    """One call that the app makes of something that isn't its own."""

    def __init__(self, function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        self.function, self.args, self.kwargs = function, args, kwargs
        self.run = functools.partial(perform, function, *args, **kwargs)
        self.owner: Any
        if isinstance(function, Unknown):
            self.owner, self.name, self.module = function._owner, function._name, ""
        else:
            # An object that is called, such as a model, owns the call as it would a method's.
            is_object = not isinstance(getattr(function, "__name__", None), str)
            method = getattr(function, "__wrapped__", 0)
            method = function if hasattr(function, "__self__") else method
            owner = function if is_object else getattr(method, "__self__", None)
            self.owner = None if isinstance(owner, types.ModuleType) else owner
            self.name = "__call__" if is_object else function.__name__
            module = None if is_object else getattr(function, "__module__", None)
            self.module = module or type(function if owner is None else plain(owner)).__module__
        self.library: str = self.module.partition(".")[0].lstrip("_")
        self.arguments = [*args, *kwargs.values()]
        # What a function works on comes first, as a method's owner does.
        is_method = self.owner is not None and not isinstance(self.owner, type)
        self.operands = [self.owner, *self.arguments] if is_method else self.arguments

    @functools.cached_property
    def marked(self) -> list[Any]:
        """The marked values and the unknowns among the operands."""
        return list(marks.found_in(self.operands)) if STATE.has_marks else []

    @functools.cached_property
    def unknowns(self) -> list[Any]:
        return [one for one in self.marked if is_unknown(one)]

    @property
    def source(self) -> Source:
        return marks.source_in(*self.marked)

    @property
    def written(self) -> list[Any]:
        """The operands that the call writes to, as far as its name tells."""
        writes = re.search(r"(?<!_)_$|inplace|^assign|^(fill|sort)$", self.name)
        in_place = self.name in _WRITES or (
            writes and (self.owner is not None or self.name != "sort")
        )
        first = self.operands[:1] if marks.is_array(self.owner) else self.args[:1]
        first = self.operands[:2] if isinstance(self.owner, Unknown) else first
        return [*(first if in_place else ()), *filter(marks.is_array, [self.kwargs.get("out")])]

    def argument(self, position: int, name: str, default: Any = None) -> Any:
        return self.args[position] if position < len(self.args) else self.kwargs.get(name, default)


def perform(function: Any, /, *args: Any, **kwargs: Any) -> Any:
    """Does an operation for the app. An error that passes through here is not fedcount's own."""
    return function(*args, **kwargs)


def call_from_app(function: Any, /, *args: Any, **kwargs: Any) -> Any:
    """Calls a function that the app hands to a library, such as to `map`, as the app would."""
    return perform(STATE.call(function, *args, **kwargs))


def data() -> Unknown:
    """Returns the unknown that a skipped loader gives."""
    STATE.meet_data()
    STATE.party.unused.clear()
    return unknown("data")


def skip(call: Call) -> Any:
    """Does to a call's operands what the call might have done, and returns an unknown for it."""
    owner, name = call.owner, call.name
    if name in ("resize", "resize_", "resize_as_", "set_") and marks.is_array(owner):
        raise NeedsDataError("an array takes its shape from the data")
    is_data = isinstance(call.function, Unknown) and call.function._kind == "data"
    if is_data or (call.library not in (*_STATELESS, "") and call.source is Source.DATA):
        STATE.party.unused.clear()
    for operand in call.operands:
        marks.ask("skipped_with", operand)
    if (answer := marks.ask("skipped", call)) is not None:
        return answer
    causes = [call.function, *call.unknowns, *map(marks.source_of, call.marked)]
    if call.unknowns:  # A number that goes with an unknown says nothing of its shape.
        causes = [call.function, *call.unknowns, *(one for one in call.marked if type(one) is Int)]
    models = [
        one
        for one in call.operands
        if marks.is_layer(type(one)) or marks.ask("parts", one) is not None
    ]
    keeps_shapes = call.library in _FRAMEWORKS or _KEEPS_SHAPES.search(name)
    for model in models:
        if not keeps_shapes or _RESHAPES.search(f"{call.module}.{name}"):
            change(model, *causes)
        elif model is not owner or name != "__call__" or not hasattr(model, "state_dict"):
            marks.perturb(model)
    marks.perturb([*call.written, *(call.arguments if TRAINS.search(name) else ())])
    if isinstance(owner, Unknown):
        for original in STATE.behind.get(owner) or ():
            change(original, *causes)
    elif call.operands is not call.arguments and not models and not marks.is_array(owner):
        if type(owner).__module__.partition(".")[0] not in _STATELESS:
            change(owner, *causes)
    elif name.startswith(("heap", "insort")):
        change(call.args[0], *causes)
    outcome = call.written[0] if call.written else _outcome(call, causes)
    if models and isinstance(outcome, Unknown) and models[0] is not owner:
        vars(outcome)["model"] = models[0]  # As a trainer has it.
    return outcome


def _outcome(call: Call, causes: list[Any]) -> Any:
    name = type(call.owner).__name__ if call.name == "__call__" else call.name
    has_no_axis = len(call.operands) == 1
    outcome = unknown("data" if call.library in _GIVE_ANYTHING else "result", *causes)
    if isinstance(call.function, Unknown):
        if call.function._items:
            return list(call.function._items)
        kind: Kind = getattr(call.owner, "_kind", call.function._kind)
        is_computed = name in _REDUCTIONS or name in ("dot", "matmul")
        outcome._kind = "shape" if name == "size" else "result" if is_computed else kind
        outcome._may_be_none = name == "get" and len(call.arguments) == 1
    if (name in _COUNTS and has_no_axis) or (name == "size" and call.arguments):
        return number(STATE.count, Source.VALUES if name.startswith("arg") else outcome._source)
    if name == "item":
        return number(STATE.number())
    by_item = call.kwargs.get("average", "") is None or call.kwargs.get("reduction") == "none"
    if (name in _REDUCTIONS and has_no_axis) or (_NUMBERS.search(name) and not by_item):
        return unknown("number")
    if name in _MANY:
        outcome._kind, outcome._name = "many", name
    builds = re.search(r"model|net|layer|build|create|make", name, re.IGNORECASE)
    outcome._may_be_model = bool(builds) and call.library not in ("numpy", "pandas", "sklearn", "")
    outcome._may_be_model |= (
        isinstance(call.function, Unknown) and name[:1].isupper() and outcome._kind == "result"
    )
    return outcome


def gives_shape(call: Call) -> bool:
    """Whether a made-up size goes into weights, which a model would lack if they were skipped."""
    layer = call.function if isinstance(call.function, type) else None
    layer = type(call.owner) if call.name == "__init__" else layer
    if layer is not None and marks.is_layer(layer):
        makes = not re.search(r"loss|metric", f"{layer.__module__}.{layer.__name__}", re.IGNORECASE)
    else:
        makes = call.name in _GIVES_SHAPE and marks.is_layer(type(call.owner))
        makes |= call.name in ("Parameter", "Variable", "Input")
    if makes and any(getattr(one, "_may_be_model", False) for one in call.unknowns):
        raise NeedsDataError("the model's layers depend on the data, or on a stub")
    return makes and any(
        type(one) is Int or is_unknown(one) for one in marks.found_in(call.arguments)
    )


def built_to_a_guess(call: Call) -> Any:
    """Builds a layer to this run's width, so that the runs disagree on what rests on it."""
    STATE.kept["has guessed"] = True
    try:
        return call.function(*guessed(call.args), **guessed(call.kwargs))
    except Exception as error:
        raise NeedsDataError("the model's weights depend on the data") from error


def guessed(nest: Any) -> Any:
    """Returns the nest with a width, which can be split in heads, for each made-up size."""

    def guess(value: Any) -> Any:
        if not isinstance(value, Unknown | Int):
            return plain(value)
        width = STATE.guess(48, 96)
        return (width,) * STATE.length if getattr(value, "_kind", "") == "shape" else width

    return marks.mapped(guess, nest)
