"""Tells a function that builds a source from a network, whose call is a forward pass."""

import functools
import inspect
from collections.abc import Callable
from typing import Any

from fedcount._core.errors import WrongKindError, type_name
from fedcount._frameworks.standalone import FORWARD_PASSES

_WHAT_TO_PASS = (
    "pass a model, its weights as a dict of arrays, or a function of no arguments that builds one"
)


def check_only_builds(function: Callable[..., Any], is_claimed: Callable[[Any], bool]) -> None:
    """Refuses a function that takes arguments, or whose call may run a model.

    No framework claims `function` itself, but it may wrap something that `is_claimed`.
    """
    inner: Any = function
    while isinstance(inner, functools.partial):
        inner = inner.func
    name = getattr(inner, "__name__", type_name(inner))
    owner = inner.__self__ if inspect.ismethod(inner) else None
    is_forward_pass = owner is not None and (
        name in FORWARD_PASSES or (is_claimed(owner) and inner == getattr(owner, "__call__", None))  # noqa: B004
    )
    if is_forward_pass or is_claimed(inner):
        raise WrongKindError(
            f"{name} would run a model, which fedcount never does; {_WHAT_TO_PASS}"
        )
    try:
        signature = inspect.signature(function)
        signature.bind()
    except TypeError as error:
        raise WrongKindError(f"{name} must take no arguments: {error}; {_WHAT_TO_PASS}") from None
    except ValueError:  # Compiled code may have no signature.
        raise WrongKindError(
            f"{name} doesn't say what arguments it takes; {_WHAT_TO_PASS}"
        ) from None
    # A network's class commonly hands `*args` on to its forward pass, whatever that needs.
    is_object = not (inspect.isroutine(inner) or inspect.isclass(inner))
    takes_any = any(p.kind is p.VAR_POSITIONAL for p in signature.parameters.values())
    if is_object and takes_any:
        raise WrongKindError(
            f"{name} is of no framework that fedcount knows, and calling it may run a model;"
            f" {_WHAT_TO_PASS}"
        )
