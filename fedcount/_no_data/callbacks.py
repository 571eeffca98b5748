"""Runs the program's functions that a skipped call was handed, for what they leave behind.

A function that counts words while a dataset maps it over the rows would otherwise leave its
counter empty.
"""

import contextlib
import dis
import functools
import inspect
import types
from typing import Any

from fedcount._no_data import marks, program
from fedcount._no_data.library_call import Call
from fedcount._no_data.unknown import Unknown, is_unknown, make_unknown, turns, unknown

_STORES = frozenset(["STORE_GLOBAL", "STORE_DEREF", "STORE_ATTR"])


def run_handed(call: Call) -> None:
    for argument in call.arguments:
        if inspect.isfunction(getattr(argument, "__func__", argument)):
            run(argument)
        elif program.is_own(type(argument)) and not marks.is_model(argument):
            # Its methods may have been called, as a dataset's are, and have filled what is empty.
            for field in getattr(argument, "__dict__", {}).values():
                if isinstance(field, marks.GROWING) and not field:
                    make_unknown(field)


def run(function: Any) -> None:
    """Calls a function with unknowns, an unknown number of times, if it can leave anything."""
    if isinstance(function, Unknown) or not program.is_own(function):
        return
    reached = _within_reach(function)
    if not reached and not _stores(function.__code__):
        return
    parameters = inspect.signature(function).parameters.values()
    needed = [one for one in parameters if one.default is one.empty]
    keywords = {one.name: unknown("data") for one in needed if one.kind is one.KEYWORD_ONLY}
    count = sum(one.kind in (one.POSITIONAL_ONLY, one.POSITIONAL_OR_KEYWORD) for one in needed)
    try:
        for _ in turns(unknown("data")):
            function(*(unknown("data") for _ in range(count)), **keywords)
    except Exception:  # It needs what the library would have given it.
        for thing in reached:
            marks.perturb(thing)
            if not marks.is_array(thing):
                make_unknown(thing)


def _within_reach(function: Any) -> list[Any]:
    """Returns the containers, arrays and own objects that a function names."""
    found: list[Any] = [function.__self__] if inspect.ismethod(function) else []
    functions = [getattr(function, "__func__", function)]
    for one in functions:
        named_values = [one.__globals__.get(name) for name in one.__code__.co_names]
        for cell in one.__closure__ or ():
            with contextlib.suppress(ValueError):  # The cell is still empty.
                named_values.append(cell.cell_contents)
        for value in named_values:
            if inspect.isfunction(value):
                functions += [value] if program.is_own(value) and value not in functions else []
            elif _can_be_altered(value):
                found.append(value)
    return found


def _can_be_altered(value: Any) -> bool:
    if is_unknown(value):
        return False
    return isinstance(value, marks.GROWING) or marks.is_array(value) or program.is_own(type(value))


@functools.cache
def _stores(code: types.CodeType) -> bool:
    return any(step.opname in _STORES for step in dis.get_instructions(code))
