"""What the program gets where a marked value chooses among things: one that could be any of them.

What the things have alike stays as it is. Numbers, texts and arrays of one shape are marked, and
containers and objects are blended part by part. Anything else is unknown.
"""

import copy
from collections.abc import Sequence
from typing import Any

from fedcount._no_data import marks, parties, program
from fedcount._no_data.branches import BRANCHES
from fedcount._no_data.guesses import GUESSES
from fedcount._no_data.ledger import LEDGER, Source
from fedcount._no_data.made_up import Int
from fedcount._no_data.unknown import is_unknown, kind_of, unknown

# Runs follow each of at most this many alternatives.
MOST_SIDES = 6


def pick(options: Sequence[Any], source: Source, at: int | None = None) -> Any:
    """Returns any of the options, in the likeness of the one `at` if that is given.

    Runs follow each of a few options that are functions or groups.
    """
    is_few = 1 < len(options) <= MOST_SIDES and not parties.current().loops
    if is_few and all(callable(one) and not marks.is_layer(type(one)) for one in options):
        return follow(options)
    groups = is_few and all(isinstance(one, marks.GROWING) for one in options)
    if groups and (not all(options) or ("group", id(options[0])) in parties.current().memo):
        parties.current().is_first_time("group", options[0])
        return follow(options)
    at = (-1 if GUESSES.is_large else 0) if at is None else at
    if len(options) > MOST_SIDES and {*map(type, options)} <= {int, float}:
        return marks.mark(options[at], source)
    return blended(options, source)[at] if options else unknown("result", source)


def follow(options: Sequence[Any]) -> Any:
    parties.current().decisions += 1
    return options[BRANCHES.side(f"{program.current_line()}#of {len(options)}", len(options))]


def blended(options: Sequence[Any], source: Source, above: tuple[int, ...] = ()) -> list[Any]:
    """Returns a value like each option, in which what tells it from the others is marked."""
    first = next(iter(options), None)
    if id(first) in above or all(one is first for one in options):
        return list(options)
    if not above:
        parties.current().last_choice = program.current_line()
    above, kind = (*above, id(first)), type(first)
    source = max(source, *map(marks.source_of, options))
    is_known = not any(map(is_unknown, options))
    if is_known and all(isinstance(one, int | float | str) for one in options):
        if all(one == first and not marks.source_of(one) for one in options):
            return list(options)
        made = [marks.mark(one, source) for one in options]
        for one, option in zip(made, options, strict=True):
            if isinstance(one, Int) and one is not option:
                one._options = tuple(options)
        return made
    if is_known and len({_outline(one) for one in options}) == 1:
        if kind_of(first) == "number" or marks.is_array(first) or kind is bytes:
            return [marks.mark(one, source) for one in options]
        if isinstance(first, list | tuple | dict) or _has_fields(first):
            return _blended_by_parts(options, source, above)
        if len(above) > 1 or (kind in (set, frozenset) and all(one == first for one in options)):
            return list(options)
    is_number = all(kind_of(one) == "number" for one in options)
    stand_in = unknown("number" if is_number else "data", source, *options)
    stand_in._is_reduced = is_known
    stand_in._may_be_none = any(one is None for one in options)
    alterable = [one for one in options if isinstance(one, marks.GROWING) or marks.is_array(one)]
    LEDGER.possible_aliases.set(stand_in, alterable)
    marks.mark([one for one in options if marks.is_array(one) or marks.is_layer(type(one))], source)
    return [stand_in] * len(options)


def _has_fields(value: Any) -> bool:
    """Whether it is an object that a shallow copy can stand for."""
    is_code = callable(value) and not marks.is_layer(type(value))
    return hasattr(value, "__dict__") and not is_code and not hasattr(value, "__del__")


def _outline(value: Any) -> Any:
    """Returns what must be equal for two values to be blended."""
    if kind_of(value) == "number":
        return "number"
    if marks.is_array(value):
        return tuple(value.shape), str(value.dtype)
    if isinstance(value, list | tuple | bytes):
        return type(value), len(value)
    return type(value), frozenset(
        value if isinstance(value, dict) else getattr(value, "__dict__", ())
    )


def _blended_by_parts(options: Sequence[Any], source: Source, above: tuple[int, ...]) -> list[Any]:
    tables = [one if isinstance(one, list | tuple | dict) else vars(one) for one in options]
    keys = list(tables[0]) if isinstance(tables[0], dict) else range(len(tables[0]))
    columns = [blended([table[key] for table in tables], source, above) for key in keys]
    made = []
    for at, option in enumerate(options):
        items = [column[at] for column in columns]
        if isinstance(option, list | tuple):
            made.append(marks.rebuilt(option, items))
        else:
            made.append(copy.copy(option))
            table = made[-1] if isinstance(option, dict) else vars(made[-1])
            table.update(zip(keys, items, strict=True))
        LEDGER.possible_aliases.set(made[-1], options)
    return made
