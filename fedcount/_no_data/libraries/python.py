"""Python's own functions and containers, and arrays made of numbers, where they meet an unknown."""

import collections
import functools
import itertools
import math
import types
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from fedcount._no_data import access, skipping, weights
from fedcount._no_data.skipping import Call
from fedcount._no_data.unknown import (
    Unknown,
    UnknownFloat,
    UnknownInt,
    as_unknown_number,
    holds_unknown,
    is_unknown,
    is_unknown_collection,
    is_unknown_number,
    plain,
    unknown,
    unknown_kind,
)
from fedcount._no_data.world import WORLD

_CONTAINERS = (list, dict, set, tuple, collections.deque, bytearray)
# These pass on what they are given, and don't look at it.
_PASS_ON = frozenset("partial cast deepcopy copy replace SimpleNamespace super slice id".split())
# These look only at the outermost container.
_SHALLOW = frozenset(
    """len list tuple dict OrderedDict enumerate reversed iter next filter chain tqdm
    tree_leaves tree_flatten tree_unflatten tree_structure""".split()
)
_TAKES_ONE = frozenset("append appendleft insert".split())
_RESIZES = _TAKES_ONE | {"add", "extend", "popleft", "remove"}
_READS = frozenset("get index count copy keys values items".split())
# A whole number is only a value to these, and never a length, an axis or an index.
_TAKES_VALUES = frozenset(
    """array asarray tensor as_tensor float32 float64 int32 int64 mean average sum std max min dot
    add sub mul div add_ sub_ mul_ div_ divide multiply true_divide""".split()
)
_ARRAY_LIBRARIES = ("numpy", "torch", "jax", "math")
# A float decides the length of what these return.
_SIZED_BY_FLOATS = frozenset("arange interpolate zoom".split())


def rule(call: Call) -> Callable[[], Any] | None:
    if not WORLD.met_data:
        return None
    # A model may be a dict too, as MLX's is, but its own methods are not a dict's.
    is_plain = isinstance(call.function, types.BuiltinMethodType) or call.library == "collections"
    if isinstance(call.owner, _CONTAINERS) and is_plain:
        return _method(call)
    if call.module == "builtins" and call.owner is None and call.name in _BUILTINS:
        return _BUILTINS[call.name](call)
    if call.name in _PASS_ON and call.library in ("builtins", "functools", "typing", "copy"):
        changed = call.library == "copy" and WORLD.is_changed(call.args[0])
        return (lambda: unknown("many")) if changed else call.run
    first = next(iter(call.args), None)
    if call.name in ("len", "list", "enumerate") and isinstance(first, Unknown) and first._items:
        return functools.partial(call.function, first._items, *call.args[1:], **call.kwargs)
    if call.name in _SHALLOW and not any(map(is_unknown_collection, call.args)):
        return call.run
    if not call.unknowns:
        return _read_from_weights(call)
    if call.name in ("SimpleNamespace", "replace") and call.library in ("types", "dataclasses"):
        return call.run
    if (call.library, call.name) == ("numpy", "histogram"):
        return _histogram(call)
    if all(map(is_unknown_number, call.unknowns)):
        return _with_numbers(call)
    return None


def _method(call: Call) -> Callable[[], Any]:
    owner, first = call.owner, call.argument(0, "")
    resizes = call.name in _RESIZES or (call.name == "pop" and isinstance(owner, list))
    if resizes and WORLD.alters_again(owner):
        WORLD.change(owner)
    if call.name in _TAKES_ONE or not (is_unknown(owner) or call.unknowns):
        return call.run
    if call.name in ("get", "setdefault", "pop") and isinstance(owner, dict):
        if not holds_unknown(first) and (first in owner or not is_unknown(owner)):
            return call.run
    elif call.name in ("extend", "update") and not is_unknown(first):
        keys = first if isinstance(first, dict) else {}
        by_value = isinstance(owner, set | collections.Counter) and not keys
        if not (by_value and call.unknowns) and not holds_unknown(list(keys)):
            return call.run

    def instead() -> Any:
        if call.name not in _READS:
            WORLD.change(owner)
        if call.name in ("get", "setdefault", "pop"):
            item = access.any_item(owner) if owner else unknown("result")
            item._may_be_none = call.name == "get" and len(call.args) == 1
            return item
        return UnknownInt(WORLD.count) if call.name in ("index", "count") else unknown("many")

    return instead


def _read_from_weights(call: Call) -> Callable[[], Any] | None:
    """Weights that were moved hold made-up values, so a number read from them is unknown."""
    if call.name == "item" and weights.is_floating(call.owner):
        return lambda: as_unknown_number(call.run())
    first = call.argument(0, "")
    converts = call.library == "numpy" and call.name in ("array", "asarray")
    is_foreign = not type(first).__module__.startswith(("numpy", "torch"))
    # A framework that `weights.perturb` can't reach into, such as MLX, is moved on the way out.
    if converts and is_foreign and WORLD.in_client and weights.is_floating(first):
        return lambda: np.asarray(weights.perturbed(call.run()))
    return None


def _histogram(call: Call) -> Callable[[], Any] | None:
    """Fixed bins give a fixed number of counts: nearly all 0 in one world, and none in another."""
    bins = call.argument(1, "bins", 10)
    if isinstance(bins, str) or holds_unknown(bins) or call.argument(4, "weights") is not None:
        return None
    edges = np.asarray(bins) if np.ndim(bins) else unknown("result")
    places = np.arange(len(bins) - 1 if np.ndim(bins) else bins)
    values = WORLD.count * (1 + places if WORLD.rich else places == 0)
    values = values / values.sum() if call.argument(3, "density") else values
    counts = unknown("result")
    counts._items = tuple(map(as_unknown_number, values.tolist()))
    return lambda: (counts, edges)


def _with_numbers(call: Call) -> Callable[[], Any] | None:
    """Runs a call whose only unknowns are single numbers that can't decide a shape."""
    wholes = any(isinstance(number, UnknownInt) for number in call.unknowns)
    if call.library not in _ARRAY_LIBRARIES or call.name in _SIZED_BY_FLOATS:
        return None
    if isinstance(call.function, type) and call.library != "numpy":
        return None
    takes_values = call.name in _TAKES_VALUES or isinstance(call.function, np.ufunc)
    if wholes and call.library != "math" and not takes_values:
        return None

    def instead() -> Any:
        try:
            outcome = call.function(*_plain(call.args), **_plain(call.kwargs))
        except (TypeError, ValueError, ArithmeticError, RuntimeError):
            return skipping.skip(call)
        return (
            unknown("truth") if isinstance(outcome, bool | np.bool_) else as_unknown_number(outcome)
        )

    return instead


def _plain(nest: Any) -> Any:
    if type(nest) is dict:
        return {key: _plain(value) for key, value in nest.items()}
    return type(nest)(map(_plain, nest)) if type(nest) in (list, tuple) else plain(nest)


def _float(call: Call) -> Callable[[], Any]:
    if call.unknowns:
        known = is_unknown_number(call.args[0])
        return lambda: UnknownFloat(plain(call.args[0]) if known else WORLD.number())
    return (
        (lambda: as_unknown_number(call.run()))
        if weights.is_floating(call.argument(0, ""))
        else call.run
    )


def _whole(call: Call) -> Callable[[], Any]:
    if not call.unknowns:
        return call.run
    has_digits = call.name == "round" and len(call.args) + len(call.kwargs) > 1
    return lambda: UnknownFloat(WORLD.number()) if has_digits else UnknownInt(WORLD.count)


def _reduce(call: Call) -> Callable[[], Any] | None:
    """`sum`, `min`, `max`, `sorted` and `abs` really run on a known number of numbers."""
    if not call.unknowns:
        return call.run
    if all(map(is_unknown_number, call.unknowns)):
        return lambda: as_unknown_number(call.run())
    terms = call.args if len(call.args) > 1 and call.name != "sum" else call.args[0]
    if call.name == "sum" and isinstance(call.argument(1, "start"), list | tuple):
        return lambda: unknown("many")
    if call.name == "sorted":
        return None
    numbers = not isinstance(terms, list | tuple) or all(unknown_kind(t) == "number" for t in terms)
    single = call.name == "abs" and unknown_kind(terms) != "number"
    return lambda: unknown(
        "data" if "key" in call.kwargs else "number" if numbers and not single else "result"
    )


def _isinstance(call: Call) -> Callable[[], Any]:
    value, classes = call.args
    if holds_unknown(classes):
        return lambda: unknown("truth") if isinstance(value, Unknown) else False
    if not isinstance(value, Unknown):
        return call.run
    if value._kind == "number" and isinstance(math.pi, classes):
        return lambda: True
    sized = issubclass(list, classes) or issubclass(dict, classes) or issubclass(str, classes)
    return lambda: False if value._kind == "number" and sized else unknown("truth")


def _zip(call: Call) -> Callable[[], Any]:
    if not any(map(is_unknown_collection, call.args)):
        return call.run
    if any(unknown_kind(argument) == "data" for argument in call.args):
        return lambda: unknown("result")

    def instead() -> Any:
        columns: list[Iterator[Any]] = []
        beside_weights = False
        for argument in call.args:
            endless = is_unknown_collection(argument)
            column = itertools.repeat(unknown("result")) if endless else iter(argument)
            first = list(itertools.islice(column, 1))
            beside_weights |= any(map(weights.is_array, first))
            columns.append(itertools.chain(first, column))
        # Beside weights, the unknown is their gradients, and there is one for each.
        return list(zip(*columns, strict=False)) if beside_weights else unknown("result")

    return instead


def _map(call: Call) -> Callable[[], Any] | None:
    function, *columns = call.args
    if any(map(is_unknown_collection, columns)):
        return lambda: unknown("many")
    return lambda: map(functools.partial(skipping.call_from_app, function), *columns)


def _getattr(call: Call) -> Callable[[], Any]:
    owner, name = call.args[:2]
    if is_unknown(name) or (is_unknown(owner) and call.name == "hasattr"):
        return lambda: unknown("truth" if call.name == "hasattr" else "result")
    return (lambda: access.attribute(owner, name)) if is_unknown(owner) else call.run


def _test(call: Call) -> Callable[[], Any]:
    return (lambda: unknown("truth")) if call.unknowns else call.run


_BUILTINS: dict[str, Callable[[Call], Callable[[], Any] | None]] = {
    **dict.fromkeys(["sum", "min", "max", "sorted", "abs"], _reduce),
    **dict.fromkeys(["int", "round"], _whole),
    **dict.fromkeys(["bool", "any", "all"], _test),
    **dict.fromkeys(["getattr", "hasattr"], _getattr),
    **dict.fromkeys(["setattr", "print", "type", "callable"], lambda call: call.run),
    "float": _float,
    "isinstance": _isinstance,
    "map": _map,
    "zip": _zip,
}
