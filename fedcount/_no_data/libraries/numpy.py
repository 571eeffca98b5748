"""Where the app chooses by made-up values, which might choose alike in every world."""

import functools
import itertools
import sys
from collections.abc import Callable, Collection
from typing import Any

import numpy as np

from fedcount._no_data import weights
from fedcount._no_data.skipping import Call, call_from_app
from fedcount._no_data.unknown import (
    Unknown,
    UnknownInt,
    is_unknown_collection,
    is_unknown_number,
    unknown,
)
from fedcount._no_data.world import WORLD

_RANKS_ITEMS = frozenset("sorted sort min max nlargest nsmallest".split())
_RANKS_SCORES = frozenset("argsort argmax argmin argpartition topk".split())
_SELECTS = frozenset("nonzero flatnonzero argwhere where masked_select".split())
_PLACES_A_VALUE = frozenset("searchsorted matrix_rank".split())
# An array of no more scores than this may rank layers or clients.
_FEW_SCORES = 500


def rule(call: Call) -> Callable[[], Any] | None:
    if not WORLD.met_data:
        return None
    if call.name in _RANKS_ITEMS and call.library in ("builtins", "heapq"):
        return _items_ranked(call)
    if call.library not in ("numpy", "torch"):
        return None
    args = [call.owner, *call.args] if weights.is_array(call.owner) else [*call.args]
    if args and not call.unknowns and _counts_by_value(call.name, args[0]):
        return lambda: _as_unknown_count(call.run())
    if call.name in _RANKS_SCORES and args and not call.unknowns:
        return _scores_ranked(call, *args)
    if call.name in _SELECTS and 0 < len(args) < 3 and weights.is_all_or_nothing(args[-1]):
        return lambda: unknown("result")
    return None


def _counts_by_value(name: str, array: Any) -> bool:
    """Such as the rank that keeps most of a matrix's energy, or how many weights pass a test."""
    if name in _PLACES_A_VALUE:
        return weights.is_floating(array)
    return name in ("sum", "count_nonzero", "argmax", "argmin") and weights.is_mask(array)


def _as_unknown_count(count: Any) -> Any:
    if np.ndim(count) or not str(getattr(count, "dtype", "int64")).endswith("int64"):
        return count
    # One world's is larger, so that the worlds disagree on whatever it decides.
    return UnknownInt(int(count) + WORLD.rich)


def _items_ranked(call: Call) -> Callable[[], Any] | None:
    """Items that are ranked by a score keep their order in one world, and reverse it in another."""
    *before, items = call.args or [call.owner]
    if (before and call.library == "builtins") or is_unknown_collection(items):
        return None
    if isinstance(items, zip | enumerate):
        return functools.partial(call_from_app, call.function, *before, list(items), **call.kwargs)
    if not isinstance(items, Collection) or not len(items):
        return None
    first, key = next(iter(items)), call.kwargs.get("key")
    score = call_from_app(key, first) if key else first
    if type(score) is tuple and score:
        score = score[0]
    elif not key:
        return None
    if not (
        isinstance(score, Unknown) or is_unknown_number(score) or weights.is_floating_scalar(score)
    ):
        return None
    places = itertools.count(0, 1 if WORLD.rich else -1)
    return functools.partial(call.run, key=lambda _: next(places))


def _scores_ranked(call: Call, scores: Any, *args: Any) -> Callable[[], Any] | None:
    """A few scores rise in one world, and fall in the other."""
    if isinstance(scores, list) and all(map(weights.is_floating_scalar, scores)):
        scores = np.array(list(map(float, scores)))
    if not weights.is_floating(scores) or len(scores.shape) != 1 or len(scores) > _FEW_SCORES:
        return None
    library = sys.modules[call.library]
    scores = np.asarray(scores) if library is np else scores
    scores = scores[scores.argsort()]
    scores = scores if WORLD.rich else library.flip(scores, [0])
    return functools.partial(getattr(library, call.name), scores, *args, **call.kwargs)
