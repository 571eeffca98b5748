"""The functions of NumPy, and their twins in PyTorch, whose result is known better than others'."""

from typing import Any

import numpy as np

from fedcount._no_data import marks, running, skipping
from fedcount._no_data.skipping import Action, Call, Library
from fedcount._no_data.state import STATE
from fedcount._no_data.unknown import is_unknown, number, unknown, unknown_kind


def rule(call: Call) -> Action | None:
    if call.library not in ("numpy", "torch") or not call.marked:
        return None
    first = call.operands[0]
    is_row = isinstance(first, list) or (marks.is_array(first) and len(first.shape) == 1)
    if call.name in ("argmin", "argmax") and is_row and not is_unknown(first):
        return lambda: _position(call, len(first))
    if (call.library, call.name) == ("numpy", "histogram") and call.unknowns:
        return _histogram(call)
    if call.unknowns and all(unknown_kind(one) == "number" for one in call.unknowns):
        return lambda: _with_numbers(call)
    return None


def _position(call: Call, length: int) -> Any:
    """Returns a marked index that knows its few values, as a client's cluster does."""
    found = number(length - 1) if call.unknowns else running.run(call)
    if call.library == "numpy" or call.unknowns:
        found = number(int(found))
        found._options = tuple(range(length)) if length < 100 else ()
    return found


def _with_numbers(call: Call) -> Any:
    """Runs a call whose only unknowns are single numbers, as in `np.clip(w, -bound, bound)`."""
    has_array = any(marks.is_array(one) and one.shape for one in call.operands)
    is_elementwise = isinstance(call.function, np.ufunc) or running.takes_values(call.name)
    if not has_array or not is_elementwise:
        is_number = is_elementwise and all(unknown_kind(one) == "number" for one in call.operands)
        return unknown("number") if is_number else skipping.skip(call)
    # A NumPy scalar of the data's dtype may widen the result.
    kind = STATE.guess(float, np.float64) if call.library == "numpy" else float
    args, kwargs = marks.mapped(
        lambda one: marks.mark(kind(STATE.number())) if is_unknown(one) else one,
        (call.args, call.kwargs),
    )
    return running.run(Call(call.function, args, kwargs))


def _histogram(call: Call) -> Action | None:
    """Fixed bins give a fixed number of counts."""
    bins = call.argument(1, "bins", 10)
    if isinstance(bins, str) or marks.source_in(bins) or call.argument(4, "weights") is not None:
        return None
    counts, count = unknown("result"), 0.5 if call.argument(3, "density") else STATE.count
    counts._items = tuple(number(count) for _ in range(len(bins) - 1 if np.ndim(bins) else bins))
    return lambda: (counts, np.asarray(bins) if np.ndim(bins) else unknown("result"))


LIBRARY = Library(rule)
