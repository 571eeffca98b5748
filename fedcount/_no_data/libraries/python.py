"""Python's own functions and containers."""

import collections
import copy
import functools
import itertools
import operator
import sys
import types
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

from fedcount._no_data import (
    access,
    choices,
    control,
    guessed_sizes,
    marks,
    operations,
    parties,
    program,
    running,
    skipping,
)
from fedcount._no_data.control import gathered, is_unknown_collection
from fedcount._no_data.guesses import GUESSES
from fedcount._no_data.ledger import LEDGER, Source
from fedcount._no_data.library_call import Call, call_as_program, perform
from fedcount._no_data.library_hooks import Action, Library
from fedcount._no_data.names import ANY, Table, listing
from fedcount._no_data.outcomes import Gives
from fedcount._no_data.unknown import (
    ARITHMETIC,
    Float,
    Int,
    Number,
    Unknown,
    as_unknown,
    is_unknown,
    kind_of,
    make_unknown,
    number,
    plain,
    repeats,
    text,
    turns,
    unknown,
)

# These hold or pass on what they are given, and don't look at it.
_PASS_ON = frozenset("typing types dataclasses argparse contextlib threading queue".split())
# These look only at the outermost container, and keep its items as they are.
_SHALLOW = frozenset(
    """list tuple set frozenset dict OrderedDict defaultdict deque enumerate reversed iter zip tqdm
    chain from_iterable islice cycle product combinations permutations pairwise zip_longest
    """.split()
)
# These need the program's own frame, or look at no value.
_AS_THEY_ARE = frozenset("super id callable vars slice locals globals eval exec".split())
_LAZY = (types.GeneratorType, map, filter, zip, enumerate, itertools.chain)
_TAKE_A_TEST = frozenset("filter filterfalse takewhile dropwhile".split())
_TAKE_A_FUNCTION = frozenset("map reduce starmap accumulate submit".split())
_READ_ALL = frozenset("list tuple set frozenset dict OrderedDict deque reduce".split())
_TAKE_ITEMS = ("extend", "update", "union")
# For each function whose result has a fixed size: the positions that may hold marked values.
_SAFE = Table[Sequence[int]](
    (ANY, "math", "ceil floor trunc fabs copysign fmod modf frexp ldexp remainder gcd lcm isqrt"),
    (ANY, "math", "exp expm1 log log1p log2 log10 pow sqrt sin cos tan atan atan2 acos asin tanh"),
    (ANY, "math", "hypot dist erf erfc gamma lgamma isclose isfinite isinf isnan fsum prod comb"),
    (ANY, "statistics", "mean fmean median stdev pstdev variance pvariance geometric_mean"),
    (ANY, "bisect", "bisect_left bisect_right"),
    (ANY, "operator", "lt le gt ge eq ne neg abs not_ truth index"),
    (ANY, "builtins", "divmod pow complex hash"),
    (ANY, "builtins.float builtins.int", "is_integer bit_length bit_count"),
    ((0,), "builtins.int", "from_bytes"),
    ((0,), "builtins.bytes", "join"),
    (ANY, "builtins.object", "__init__ __setattr__ __getattribute__"),
)
_SCALARS = listing(
    ("math", "ceil floor fabs exp log log2 log10 pow sqrt fsum"),
    ("statistics", "mean fmean median stdev"),
)
# What an `if` may call, and still only log.
_LOGS = listing(
    ("logging logging.Logger logging.LoggerAdapter", "debug info warning warn error critical log"),
    ("warnings", "warn"),
    ("builtins", "len float int round str repr format abs min max"),
    ("builtins.str", "format join"),
    ("time", "time"),
    ("tqdm.std.tqdm", "set_postfix set_description update write"),
    ("torch.Tensor numpy.ndarray numpy.generic", "item mean sum"),
    ("numpy", "mean sum"),
)
_MOST_ROWS = 100_000
_RESIZES = frozenset("append appendleft insert add extend pop popleft remove".split())


def rule(call: Call) -> Action | None:
    name, library = call.name, call.library
    if library == "dataclasses" and name.startswith("as"):  # These copy what they pass on.
        source = marks.source_in(*marks.found_in(call.args, fields=True))
        return lambda: marks.mark(call.run(), source, wholes=False)
    if library == "threading" and name in ("Thread", "Timer", "__init__"):
        return functools.partial(_thread, call)
    is_error = isinstance(call.function, type) and issubclass(call.function, BaseException)
    if library in _PASS_ON or call.function is functools.partial or is_error:
        return call.run
    if not LEDGER.has_marks:
        return None
    # A model may be a dict too, as MLX's is, but its own methods are not a dict's.
    is_plain = isinstance(call.function, types.BuiltinMethodType) or library == "collections"
    if isinstance(call.owner, (*marks.GROWING, tuple)) and is_plain:
        return functools.partial(_method, call)
    if library in ("builtins", "heapq", "copy", "operator") and call.owner is None:
        if name.strip("_") in ARITHMETIC:
            return functools.partial(operations.operate, name.strip("_"), *call.args)
        if name in _FUNCTIONS:
            return functools.partial(_FUNCTIONS[name], call) if call.args else call.run
        if name in _AS_THEY_ARE:
            return call.run
    if isinstance(call.owner, operator.itemgetter):
        return lambda: call.function(access.Items(call.args[0]))
    if library in ("builtins", "collections", "itertools", "functools", "concurrent", "tqdm"):
        if name in _SHALLOW or name in _TAKE_A_TEST or name in _TAKE_A_FUNCTION:
            return functools.partial(_shallow, call)
        if name == "print" and "file" not in call.kwargs:  # The program may capture its own output.
            return functools.partial(print, *map(operations.formatted, call.args), **call.kwargs)
        if name == "result":
            return call.run
    if any(isinstance(one, _LAZY) for one in call.arguments):
        return functools.partial(_with_iterators_read, call)
    is_split = isinstance(call.owner, str | bytes) and ("split" in name or "partition" in name)
    return functools.partial(skipping.skip, call) if is_split and call.marked else None


def _thread(call: Call) -> Any:
    """Makes a thread whose target is called as the program would call it."""
    args: Any = list(call.args)
    kwargs: Any = dict(call.kwargs)
    for given, keys in (
        (args, range(len(args))[1:2]),
        (kwargs, {"target", "function"} & {*kwargs}),
    ):
        for key in keys:
            if callable(given[key]):
                given[key] = functools.partial(call_as_program, given[key])
    return perform(call.function, *args, **kwargs)


def _only_logs(call: Call) -> bool:
    if call.function is print:  # The program may capture its own output.
        return "file" not in call.kwargs and sys.stdout is sys.__stdout__
    if isinstance(call.function, Unknown):
        return call.name in ("item", "mean", "sum", "size") and not call.arguments
    return _LOGS.has(call)


def _with_iterators_read(call: Call) -> Any:
    """Hands a library a list for each iterator, such as a model's parameters, so marks show."""

    def read(value: Any) -> Any:
        return gathered(value) if isinstance(value, _LAZY) else value

    keywords = {key: read(value) for key, value in call.kwargs.items()}
    return call_as_program(call.function, *map(read, call.args), **keywords)


def _method(call: Call) -> Any:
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


def _shallow(call: Call) -> Any:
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


def _ranked(call: Call) -> Any:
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
        return marks.mark(call.function(*before, items, **call.kwargs), source)
    if is_one:
        return choices.pick(items, source)
    ranked = choices.blended(items, source)[:: 1 if GUESSES.is_large else -1]
    return ranked[: before[0]] if before else ranked


def _sum(call: Call) -> Any:
    terms, start = gathered(call.args[0]), call.argument(1, "start", 0)
    if not is_unknown(terms):
        return functools.reduce(functools.partial(operations.operate, "add"), terms, start)
    known = call.args[0] if isinstance(call.args[0], list) else terms
    are_numbers = isinstance(call.args[0], Unknown) or all(
        kind_of(one) == "number" for one in known
    )
    kind: Any = "many" if isinstance(start, list | tuple) else "number" if are_numbers else "array"
    return unknown(kind, as_unknown(terms))


def _any_or_all(call: Call) -> Any:
    is_marked, depth = False, len(parties.current().loops)
    for item in control.iterable(call.args[0]):
        if marks.source_of(item) or len(parties.current().loops) > depth:
            is_marked = True
        elif bool(item) == (call.name == "any"):
            return bool(item)
    return number(True) if is_marked else call.name == "all"


def _next(call: Call) -> Any:
    """Where a marked test finds the first item, any later one could be that."""
    before, (items, *default) = control.decisions(), call.args
    found = [perform(next, control.iterable(items), *default)]
    if control.decisions() == before or getattr(items, "__name__", "") not in ("<genexpr>", ""):
        return found[0]
    return choices.pick([*found, *itertools.islice(items, 1000)], Source.VALUES)


def _range(call: Call) -> Any:
    if not call.marked:
        return call.run()
    made = unknown("result", *call.marked, *map(marks.source_of, call.marked))
    made._name = "range"
    return made


def _len(call: Call) -> Any:
    items = control.iterable(call.args[0]) if is_unknown_collection(call.args[0]) else call.args[0]
    if isinstance(items, Unknown):
        return number(GUESSES.count, items._source, items._line if items._is_decided else "")
    length = control.converted_by_program(items, "len")
    return guessed_sizes.read(perform(len, items)) if length is items else length


def _converted(call: Call) -> Any:
    """Does `int`, `float`, `bool`, `round`, `abs` and their like."""
    first = call.args[0]
    if len(call.args) == 1 and (own := control.converted_by_program(first, call.name)) is not first:
        return own
    if (
        call.name == "bool"
        and not is_unknown(first)
        and not (marks.is_array(first) or isinstance(first, Number))
    ):
        return call.run()
    if call.name in ("abs", "bool") and is_unknown(first):
        return abs(as_unknown(first)) if call.name == "abs" else unknown("truth")
    is_whole = call.name == "int" or (call.name == "round" and len(call.arguments) == 1)
    if not call.unknowns:
        made = marks.mark(running.attempt(call.function, *call.args, **call.kwargs), call.source)
        if isinstance(made, Int) and isinstance(first, Number):
            made._options, made._line = first._options, first._line or made._line
        if not isinstance(made, Unknown):
            return made
    return number(GUESSES.count if is_whole else GUESSES.number())


def _isinstance(call: Call) -> Any:
    value, classes = call.args
    if marks.holds_unknown(classes):
        return unknown("truth") if isinstance(value, Unknown) else False
    if not isinstance(value, Unknown):
        return perform(isinstance, plain(value), classes)
    is_sized = any(issubclass(one, classes) for one in (list, dict, str))
    return False if value._kind == "number" and is_sized else unknown("truth")


def _type(call: Call) -> Any:
    if len(call.args) > 1 or not isinstance(call.args[0], Unknown):
        return perform(type, *map(plain, call.args))
    made = unknown("dtype", call.args[0])
    vars(made)["__name__"] = text(call.args[0])
    return made


def _by_name(call: Call) -> Any:
    """Does `getattr`, `hasattr` or `setattr`."""
    owner, name, *rest = call.args
    if is_unknown(name) or (is_unknown(owner) and call.name == "hasattr"):
        return unknown("truth" if call.name == "hasattr" else "result")
    if call.name == "setattr":
        return setattr(access.Attributes(owner), name, *rest)
    has_it = call.name == "getattr" and (is_unknown(owner) or hasattr(owner, name))
    return access.attribute(owner, name) if has_it else call.run()


def _text(call: Call) -> Any:
    causes = list(marks.found_in(call.arguments, fields=True))
    if not causes:
        return call.run()
    made = unknown("many", *causes)
    made._sample = str(plain(causes[0])) if isinstance(call.args[0], Int) else None
    return made


def _copy(call: Call) -> Any:
    original = call.args[0]
    memo: dict[int, Any] = call.argument(1, "memo") or {}
    if call.name == "deepcopy":
        made = perform(copy.deepcopy, original, memo)
    else:
        made = perform(copy.copy, original)
        memo = {id(original): made}
        memo[id(memo)] = [original]
    carry_marks(memo)
    return made


def carry_marks(memo: dict[int, Any]) -> None:
    """Gives the copies that `copy.deepcopy` made with this memo the marks of their originals."""
    for original in memo.get(id(memo), ()) if LEDGER.has_marks else ():
        made, stand_in = memo.get(id(original), original), LEDGER.stand_ins.get(original)
        if stand_in is not None:
            LEDGER.replace(made, stand_in)
        elif made is not original:
            marks.mark(made, marks.source_of(original))


_FUNCTIONS: dict[str, Callable[[Call], Any]] = {
    **dict.fromkeys(["sorted", "min", "max", "nlargest", "nsmallest"], _ranked),
    **dict.fromkeys(["int", "float", "bool", "round", "abs"], _converted),
    **dict.fromkeys(["getattr", "hasattr", "setattr"], _by_name),
    **dict.fromkeys(["str", "repr", "format"], _text),
    **dict.fromkeys(["any", "all"], _any_or_all),
    **dict.fromkeys(["copy", "deepcopy"], _copy),
    "type": _type,
    "getitem": lambda call: access.Items(call.args[0])[call.args[1]],
    "range": _range,
    "isinstance": _isinstance,
    "next": _next,
    "len": _len,
    "sum": _sum,
}

LIBRARY = Library(
    rule,
    is_sized_by_shapes=lambda call: call.has_marks_only_at(_SAFE.get(call), frozenset()),
    gives=lambda call: Gives.FLOAT if _SCALARS.has(call) else None,
    keeps_models=_LOGS.has,
    only_logs=_only_logs,
    read_only=tuple(
        """builtins math statistics operator itertools functools collections logging warnings re os
        posix posixpath genericpath pathlib glob time datetime tqdm PIL cv2""".split()
    ),
)
