"""Python's own functions."""

import copy
import functools
import importlib
import itertools
import operator
import sys
import types
from collections.abc import Callable, Sequence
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
from fedcount._no_data.libraries import containers
from fedcount._no_data.library_call import Call, call_as_program, perform
from fedcount._no_data.library_hooks import Action, Library
from fedcount._no_data.made_up import ARITHMETIC, Int, Number, number, plain
from fedcount._no_data.names import ANY, Table, listing
from fedcount._no_data.outcomes import Gives
from fedcount._no_data.unknown import (
    Unknown,
    as_unknown,
    is_unknown,
    kind_of,
    repeats,
    text,
    unknown,
)

# These hold or pass on what they are given, and don't look at it.
_PASS_ON = frozenset("typing types dataclasses argparse contextlib threading queue".split())
# These need the program's own frame, or look at no value.
_AS_THEY_ARE = frozenset(
    "super id callable vars dir delattr slice locals globals eval exec".split()
)
_LAZY = (types.GeneratorType, map, filter, zip, enumerate, itertools.chain)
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


def rule(call: Call) -> Action | None:
    name, library = call.name, call.library
    if library == "dataclasses" and name.startswith("as"):  # These copy what they pass on.
        source = marks.source_in(*marks.found_in(call.args, fields=True))
        return lambda: marks.mark(call.run(), source, wholes=False)
    if call.function is importlib.import_module and len(call.arguments) == 1 and not call.marked:
        program_import = next(program.frames()).f_builtins["__import__"]
        return functools.partial(program_import, *call.arguments, fromlist=["__name__"])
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
        return functools.partial(containers.method, call)
    if library in ("builtins", "heapq", "copy", "operator") and call.owner is None:
        if name.strip("_") in ARITHMETIC:
            return functools.partial(operations.operate, name.strip("_"), *call.args)
        if name in _FUNCTIONS:
            return functools.partial(_FUNCTIONS[name], call) if call.args else call.run
        if name == "vars" and call.args:
            return functools.partial(access.attribute, call.args[0], "__dict__")
        if name in _AS_THEY_ARE:
            return call.run
    if isinstance(call.owner, operator.itemgetter):
        return lambda: call.function(access.Items(call.args[0]))
    if library in ("builtins", "collections", "itertools", "functools", "concurrent", "tqdm"):
        if containers.is_shallow(name):
            return functools.partial(containers.shallow, call)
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
    """Does the built-in `next`.

    Where a marked test finds the first item, any later one could be that.
    """
    before, (items, *default) = control.decisions(), call.args
    if is_unknown(items) and not default:
        control.raise_if_expected(StopIteration)
    found = [perform(next, control.iterable(items), *default)]
    if type(found[0]) in (int, float) and repeats(items) is not None:  # A counter of the turns.
        return number(found[0])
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
    if call.unknowns:
        control.raise_if_expected(ValueError)
    else:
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
    if LEDGER.may_be_none.get(value) and isinstance(value, classes) != isinstance(None, classes):
        return unknown("truth")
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
    **dict.fromkeys(["sorted", "min", "max", "nlargest", "nsmallest"], containers.ranked),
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
