"""The hook for calls. Each runs as it is, follows a library's rule, is marked, or is skipped."""

import enum
import functools
import inspect
import sys
import time
import types
from typing import Any

from fedcount._no_data import (
    absent_files,
    choices,
    control,
    guessed_sizes,
    library_hooks,
    marks,
    notes,
    parties,
    program,
    running,
    skipping,
)
from fedcount._no_data.control import SPREAD
from fedcount._no_data.guesses import GUESSES
from fedcount._no_data.ledger import LEDGER
from fedcount._no_data.library_call import Call
from fedcount._no_data.library_hooks import Action
from fedcount._no_data.unknown import (
    TEXT_MARK,
    NeedsDataError,
    Unknown,
    data,
    is_unknown,
    meet_data,
    named,
    text,
    unknown,
)
from fedcount._runs.prediction_events import LoaderSeen

# The functions that the user named as loaders, each as MODULE:FUNCTION.
LOADERS: list[str] = []

_TRANSFORMING = ("jax.", "flax.", "mlx.", "equinox.", "torch._functorch")


def call(function: Any, /, *args: Any, **kwargs: Any) -> Action:
    """Returns what the program's frame is to call, as `super()`, `locals()` and loggers expect."""
    while type(function) is functools.partial:
        args, kwargs = (*function.args, *args), {**function.keywords, **kwargs}
        function = function.func
    made, party = Call(function, args, kwargs), parties.current()
    if party.probed_sides and not library_hooks.ask("only_logs", made):
        party.effects += 1
    if isinstance(function, Unknown):
        meet_data()
        return functools.partial(skipping.skip, made)
    if loader := _loader_named_for(function):
        return functools.partial(load, loader)
    if isinstance(function, enum.EnumMeta) and marks.source_in(args):
        return functools.partial(choices.follow, list(function))
    own = _programs_own(made)
    if own is not None:
        return _with_spread_filled(own, args, kwargs)
    action = _of_library(made)
    is_reading = absent_files.may_read(made)
    return functools.partial(absent_files.read, made, action) if is_reading else action


def _of_library(made: Call) -> Action:
    as_it_is = functools.partial(made.function, *made.args, **made.kwargs)
    instead: Action | None = library_hooks.ask("rule", made)
    if instead is not None and instead is not made.run:
        return instead
    if parties.current().loops:  # The data decides how often this alters an array.
        marks.mark(made.written)
    if instead is not None or not LEDGER.has_marks:
        return as_it_is
    if not made.marked:
        return functools.partial(_marked_by_callback, made) if _has_callback(made) else as_it_is
    if guessed_sizes.makes_weights(made):
        return functools.partial(guessed_sizes.layer_to_a_guess, made)
    return functools.partial(running.run_or_skip, made)


def _loader_named_for(function: Any) -> str | None:
    for loader in LOADERS:
        module, _, name = loader.partition(":")
        found: Any = sys.modules.get(module) or sys.modules["__main__"]
        found = functools.reduce(lambda one, part: getattr(one, part, None), name.split("."), found)
        if getattr(found, "__func__", found) is getattr(function, "__func__", function):
            return loader
    return None


def load(loader: str) -> Unknown:
    """Returns the data in place of a function that the user named as a loader."""
    notes.report(LoaderSeen(loader, was_called=True))
    return named(data(), "loader()")


def spread(items: Any) -> Any:
    """Returns the items of `*items`."""
    if not LEDGER.has_marks:
        return items
    found = control.gathered(items)
    return (SPREAD,) if is_unknown(found) else found


def spread_keywords(items: Any) -> Any:
    """Returns the items of `**items`."""
    return {TEXT_MARK: SPREAD} if is_unknown(items) else items


def _programs_own(made: Call) -> Any:
    """Returns the program's own code, or fedcount's, that the call leads to. That always runs."""
    function = made.function
    inner = getattr(function, "__func__", function)
    if (made.library == "fedcount" and function is not time.sleep) or program.is_own(inner):
        return function
    if program.is_own(inspect.getattr_static(type(function), "__call__", None)):
        return function
    if marks.is_layer(type(inner)):  # It may hold one of the program's functions as its own.
        return None
    if not hasattr(inner, "__wrapped__") or not program.is_own(inspect.unwrap(inner)):
        return None
    if not isinstance(inner, types.FunctionType):
        # A compiler or a cache, which would refuse an unknown, and lose a mark.
        if not made.marked:
            return lambda *_, **__: _marked_by_callback(made)
        plain = inspect.unwrap(inner)
        return plain if inner is function else types.MethodType(plain, function.__self__)
    # `vmap` and its like change what a function returns, so it can't be run in their place.
    return None if inner.__globals__["__name__"].startswith(_TRANSFORMING) else function


def _has_callback(made: Call) -> bool:
    """Whether the library gets one of the program's functions, which may hold marked values."""
    is_wrapper = not isinstance(made.function, type) and not marks.is_layer(type(made.function))
    held = getattr(made.function, "__dict__", {}).values() if is_wrapper else ()
    functions = filter(inspect.isroutine, [*made.arguments, *held])
    return any(map(program.is_own, functions))


def _marked_by_callback(made: Call) -> Any:
    before = parties.current().marks_made
    try:
        result = made.run()
    except NeedsDataError:
        return unknown("result")
    return result if parties.current().marks_made == before else marks.mark(result, wholes=False)


def _with_spread_filled(function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Action:
    """Hands an unknown to each parameter that `*unknown` or `**unknown` would have filled."""
    if TEXT_MARK not in kwargs and not any(argument is SPREAD for argument in args):
        return functools.partial(function, *args, **kwargs)
    signature, has_keywords = inspect.signature(function), kwargs.pop(TEXT_MARK, None) is not None
    kinds = {parameter.kind for parameter in signature.parameters.values()}
    if inspect.Parameter.VAR_POSITIONAL in kinds and any(one is SPREAD for one in args):
        args += (SPREAD,) * GUESSES.length
    args = tuple(unknown("data") if one is SPREAD else one for one in args)
    if inspect.Parameter.VAR_KEYWORD in kinds and has_keywords:
        kwargs[text()] = unknown("data")
    given = signature.bind_partial(*args, **kwargs).arguments
    for name, parameter in signature.parameters.items():
        variable = parameter.kind in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD)
        if name not in given and not variable:
            kwargs[name] = unknown("data")
            kwargs[name]._may_be_none = parameter.default is None
    return functools.partial(function, *args, **kwargs)
