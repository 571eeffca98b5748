"""Says what a live object is: by asking the frameworks, and only then by calling it."""

from collections.abc import Callable
from typing import Any

from fedcount._core.errors import WrongKindError, type_name
from fedcount._core.sources import Round, Source
from fedcount._frameworks import functions, nests, standalone, table

Caller = Callable[[Callable[[], Any]], Any]


def call_directly(function: Callable[[], Any]) -> Any:
    return function()


def call_without_trace(function: Callable[[], Any]) -> Any:
    """Builds a model for its shapes only, so that the framework keeps no trace of it."""
    build = next((adapter.build for adapter in table.loaded() if adapter.build), call_directly)
    return build(function)


def built(value: Any, call: Caller, known: Callable[[Any], Source | None]) -> object:
    """Returns the source that `value` is or builds; else the object that it ends in."""
    for _ in range(standalone.MOST_CALLS):
        if source := known(value) or _recognise(value):
            return source
        if not callable(value):
            return value
        functions.check_only_builds(value, lambda inner: _claimed(inner) is not None)
        value = call(value)
    return known(value) or _recognise(value) or value


def traced(program: object, arguments: object) -> Round:
    for adapter in table.loaded():
        if adapter.trace and (found := adapter.trace(program, arguments)):
            return found
    raise WrongKindError(f"args is only for a DrJAX program, not for {type_name(program)}")


def is_source(value: object) -> bool:
    """Whether a framework knows it for a model, a computation or the like, and so no builder."""
    return _claimed(value) is not None


def _recognise(value: object) -> Source | None:
    return _claimed(value) or (nests.holder(value) if nests.is_nest(value) else None)


def _claimed(value: object) -> Source | None:
    claims = (adapter.claim(value) for adapter in table.loaded() if adapter.claim)
    return next(filter(None, claims), None)
