"""Decides what each call in the app's own code does: run, follow a rule, or be skipped."""

import functools
import inspect
import sys
import types
from collections.abc import Callable
from typing import Any

from fedcount._no_data import files, skipping
from fedcount._no_data.skipping import Call
from fedcount._no_data.unknown import (
    Unknown,
    is_apps,
    is_unknown,
    unknown,
    unknown_text,
)
from fedcount._no_data.world import WORLD

_TRANSFORMING = ("jax.", "flax.", "mlx.", "equinox.", "torch._functorch")
_SPREAD = unknown("data")


class OwnFunction:
    """A function of fedcount's that takes unknowns, so that its calls are not skipped."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self.__name__ = function.__name__
        self.function = function

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self.function(*args, **kwargs)


def call(function: Any, /, *args: Any, **kwargs: Any) -> Callable[[], Any]:
    while type(function) is functools.partial:
        args, kwargs = (*function.args, *args), {**function.keywords, **kwargs}
        function = function.func
    if isinstance(function, Unknown):
        files.note_save(function._name, [*args, *kwargs.values()])
        return lambda: skipping.skip_unknown(function, args, kwargs)
    if _is_loader(function):
        return skipping.data
    made = Call(function, args, kwargs)
    own = _apps_own(made)
    if own is not None:
        return _with_spread_filled(own, args, kwargs)
    for rule in WORLD.rules:
        instead = rule(made)
        if instead is not None:
            return instead
    return functools.partial(skipping.skip, made) if made.unknowns else made.run


def spread(items: Any) -> Any:
    """For `f(*items)`."""
    return (_SPREAD,) if is_unknown(items) else items


def spread_keywords(items: Any) -> Any:
    """For `f(**items)`."""
    return {"**": _SPREAD} if is_unknown(items) else items


def _is_loader(function: Any) -> bool:
    for loader in WORLD.loaders:
        module, _, name = loader.partition(":")
        found: Any = sys.modules.get(module)
        for part in name.split("."):
            found = getattr(found, part, None)
        if getattr(found, "__func__", found) is getattr(function, "__func__", function):
            WORLD.note("loader called", loader)
            return True
    return False


def _apps_own(made: Call) -> Any:
    """Returns the app's own code that the call leads to, if any, which always runs."""
    function = made.function
    inner = getattr(function, "__func__", function)
    if isinstance(function, OwnFunction):
        return function.function
    if is_apps(inner) or is_apps(inspect.getattr_static(type(function), "__call__", None)):
        return function
    if not hasattr(inner, "__wrapped__") or not is_apps(inspect.unwrap(inner)):
        return None
    if not isinstance(inner, types.FunctionType):
        # A compiler or a cache, which would refuse an unknown.
        if not made.unknowns:
            return function
        plain = inspect.unwrap(inner)
        return plain if inner is function else types.MethodType(plain, function.__self__)
    # `vmap` and its like change what a function returns, so it can't be run in their place.
    transforms = inner.__globals__["__name__"].startswith(_TRANSFORMING)
    return None if transforms else function


def _with_spread_filled(
    function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]
) -> Callable[[], Any]:
    """Hands an unknown to each parameter that `*unknown` or `**unknown` would have filled."""
    if "**" not in kwargs and not any(argument is _SPREAD for argument in args):
        return functools.partial(function, *args, **kwargs)
    signature, has_keywords = inspect.signature(function), kwargs.pop("**", None) is not None
    kinds = {parameter.kind for parameter in signature.parameters.values()}
    if inspect.Parameter.VAR_POSITIONAL in kinds and any(one is _SPREAD for one in args):
        args += (_SPREAD,) * WORLD.length
    args = tuple(unknown("data") if one is _SPREAD else one for one in args)
    if inspect.Parameter.VAR_KEYWORD in kinds and has_keywords:
        kwargs[unknown_text()] = unknown("data")
    given = signature.bind_partial(*args, **kwargs).arguments
    for name, parameter in signature.parameters.items():
        variable = parameter.kind in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD)
        if name not in given and not variable:
            kwargs[name] = unknown("data")
    return functools.partial(function, *args, **kwargs)
