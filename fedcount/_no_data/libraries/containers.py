"""The methods of Python's containers, and its functions that make one from others or rank items."""

import collections
import functools
import itertools
from collections.abc import Iterator, Mapping
from typing import Any

from fedcount._no_data import access, choices, control, marks, program
from fedcount._no_data.control import gathered
from fedcount._no_data.guesses import GUESSES
from fedcount._no_data.ledger import LEDGER, Source
from fedcount._no_data.library_call import Call, call_as_program, perform
from fedcount._no_data.made_up import Float, Number, number, plain
from fedcount._no_data.unknown import (
    Unknown,
    as_unknown,
    is_unknown,
    make_unknown,
    repeats,
    turns,
    unknown,
)

# These look only at the outermost container, and keep its items as they are.
_SHALLOW = frozenset(
    """list tuple set frozenset dict OrderedDict defaultdict deque enumerate reversed iter zip tqdm
    chain from_iterable islice cycle product combinations permutations pairwise zip_longest
    """.split()
)
_TAKE_A_TEST = frozenset("filter filterfalse takewhile dropwhile".split())
_TAKE_A_FUNCTION = frozenset("map reduce starmap accumulate submit".split())
_READ_ALL = frozenset("list tuple set frozenset dict OrderedDict deque reduce".split())
_TAKE_ITEMS = ("extend", "update", "union")
_MOST_ROWS = 100_000
_RESIZES = frozenset("append appendleft insert add extend pop popleft remove".split())


def method(call: Call) -> Any:
    """Does a method of a list, a dict or a set."""
    owner, name, args = call.owner, call.name, list(call.args)
    if name in _RESIZES and not isinstance(owner, dict):
        cause = repeats(owner)
        if cause is not None or LEDGER.possible_aliases.get(owner):
            make_unknown(owner, cause, Source.VALUES)
    if name == "sort" and not is_unknown(owner):
        owner[:] = call_as_program(sorted, owner, **call.kwargs)
        return None
    if name in _TAKE_ITEMS and args and not isinstance(args[0], Mapping):
        args[0] = gathered(args[0])
    marked = list(marks.found_in(_deciding(owner, name, args)))
    is_lookup = isinstance(owner, dict) and name in ("get", "setdefault", "pop")
    if is_lookup and marked:
        return _at_a_marked_key(owner, name, *args)
    is_there = is_lookup and name != "setdefault" and args[0] in owner
    if not marked and (not is_unknown(owner) or is_there or name in ("append", "update")):
        return perform(call.function, *args, **call.kwargs)
    if name in ("index", "count"):
        return number(GUESSES.count)
    if name not in ("get", "copy", "keys", "values", "items", "union"):
        make_unknown(owner, *marked)
    if name == "extend" and isinstance(owner, list):
        owner.extend(args[0] if isinstance(args[0], list) else [unknown("data")])
    found = unknown("result" if name in ("get", "pop") else "many", as_unknown(owner), *marked)
    found._may_be_none = name == "get" and len(args) == 1
    return found


def _deciding(owner: Any, name: str, args: list[Any]) -> Any:
    """Returns the values that decide what a container's method does: keys, places and lengths."""
    if name in _TAKE_ITEMS and args:
        if is_unknown(args[0]) or not isinstance(owner, dict | set):
            return as_unknown(args[0])
        is_pairs = isinstance(owner, dict) and not isinstance(owner, collections.Counter)
        return list(dict(args[0]) if is_pairs else args[0])
    if name in ("index", "count", "remove"):
        return [args, owner]
    return [] if name.startswith("append") else args[:1]


def _at_a_marked_key(owner: dict[Any, Any], name: str, key: Any, *default: Any) -> Any:
    if name == "setdefault" and 0 < len(getattr(key, "_options", ())) <= choices.MOST_SIDES:
        return owner.setdefault(access.settled(collections.defaultdict(), key), *default)
    others = default or ([None] if name == "get" else [])
    found = choices.pick([*owner.values(), *others], marks.source_in(key))
    if name != "get":
        (access.remove_any if name == "pop" else make_unknown)(owner, *marks.found_in(key))
    return found


def is_shallow(name: str) -> bool:
    return name in _SHALLOW or name in _TAKE_A_TEST or name in _TAKE_A_FUNCTION


def shallow(call: Call) -> Any:
    """Does a function that makes one container or iterator from others."""
    name, args = call.name, list(call.args)
    at = 1 if name == "accumulate" else 0
    if (name in _TAKE_A_TEST or name in _TAKE_A_FUNCTION) and len(args) > at:
        function, line = (
            functools.partial(call_as_program, args[at] or bool),
            program.current_line(),
        )
        is_test = name in _TAKE_A_TEST
        args[at] = (lambda item: control.tested(function(item), line)) if is_test else function
    if name == "submit":
        return perform(call.function, *args, **call.kwargs)
    for at, one in enumerate(args):
        items = control.iterable(one) if not isinstance(one, Mapping) or is_unknown(one) else one
        is_read = isinstance(items, Iterator) and (name in _READ_ALL or marks.is_array(one))
        args[at] = gathered(items) if is_read else items
    given = [*args, call.kwargs.get("maxlen")]
    causes = [one for one in given if is_unknown(one) or isinstance(one, Number)]
    if not causes:
        made = perform(call.function, *args, **call.kwargs)
        return control.displayed(made) if isinstance(made, dict | set | frozenset) else made
    if name == "zip" and any(map(is_unknown, args)) and (rows := _beside_weights(args)):
        return rows
    is_list = name == "map" or (name in _READ_ALL and name != "reduce")
    return unknown("many" if is_list else "result", *map(as_unknown, causes), *causes)


def _beside_weights(columns: list[Any]) -> Iterator[Any] | None:
    """Returns the rows of a `zip` of real weights with an unknown, which may end after any.

    The weights stay real, so that what the loop does to them in place leaves its marks.
    """
    cause = next(as_unknown(one) for one in columns if is_unknown(one))
    for at, one in enumerate(columns):
        columns[at] = one if is_unknown(one) else list(itertools.islice(one, _MOST_ROWS))
    real = [one for one in columns if not is_unknown(one)]
    if not any(one and (marks.is_array(one[0]) or marks.is_model(one[0])) for one in real):
        return None
    return (
        tuple(unknown("result", as_unknown(one)) if is_unknown(one) else one[at] for one in columns)
        for at, _ in enumerate(turns(cause, min(map(len, real))))
    )


def ranked(call: Call) -> Any:
    """Does `sorted`, `min`, `max`, `nlargest` or `nsmallest`."""
    is_one, given = call.name in ("min", "max"), call.kwargs.get("key")
    before = () if is_one else call.args[:-1]
    items = gathered(call.args if is_one and len(call.args) > 1 else call.args[-1])
    if is_unknown(items) or marks.source_in(before):
        is_number = is_one and not given and isinstance(call.args[0], list | Unknown | Iterator)
        return unknown(
            "number" if is_number else "data" if is_one else "many",
            as_unknown(items),
            Source.VALUES,
        )
    keys = [call_as_program(given, item) for item in items] if given else items
    firsts = [key[0] if isinstance(key, tuple) and key else key for key in keys]
    is_settled = not marks.source_in(firsts) and (
        firsts == keys or len({*map(repr, firsts)}) == len(keys)
    )
    source = Source.NONE if is_settled else marks.source_in(keys)
    if not source:
        by_item = dict(zip(map(id, items), keys, strict=True))
        return perform(
            call.function, *before, items, **call.kwargs | {"key": lambda one: by_item[id(one)]}
        )
    if not given and all(isinstance(one, int | float) for one in items):
        wholes = [one for one in items if isinstance(one, int)]
        if is_one and 0 < len(wholes) < len(items):  # The values decide its type, too.
            either = number(GUESSES.by_dtype(wholes[0], float(call.function(items))), source)
            either._options = () if marks.source_in(wholes) or type(either) is Float else (*wholes,)
            return either
        if 0 < len(wholes) < len(items):
            items = list(map(GUESSES.by_dtype(int, float), map(plain, items)))
        return marks.mark(call.function(*before, items, **call.kwargs), source)
    if is_one:
        return choices.pick(items, source)
    in_order = choices.blended(items, source)[:: 1 if GUESSES.is_large else -1]
    return in_order[: before[0]] if before else in_order
