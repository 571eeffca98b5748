"""A DrJAX program, or its jaxpr, as a round."""

import functools
import inspect
import logging
import sys
import warnings
from collections.abc import Callable
from typing import Any

from fedcount._core.errors import FedcountError, WrongKindError, type_name
from fedcount._core.inventory import Inventory
from fedcount._core.loaded import is_a
from fedcount._core.payload import Payload
from fedcount._core.sources import Round

_MOST_WRAPPERS = 100


class Traced(Round):
    def __init__(self, jaxpr: Any) -> None:
        self._jaxpr = jaxpr

    def sent(self) -> Payload:
        from fedcount._frameworks.jax.drjax import transfers

        return transfers.payload_of(self._jaxpr)

    def inventory(self) -> Inventory:
        from fedcount._frameworks.jax.drjax import transfers

        return transfers.signature_of(self._jaxpr)


def claim(value: Any) -> Round | None:
    if is_a(value, "jax.stages", "Traced"):
        return Traced(value.jaxpr)
    # JAX has moved these classes between its modules.
    if type(value).__name__ in ("Jaxpr", "ClosedJaxpr") and hasattr(value, "eqns"):
        return Traced(value)
    if not _is_program(value):
        return None
    try:
        inspect.signature(value).bind()
    except TypeError:
        raise WrongKindError(
            "a DrJAX program needs arguments to be traced with: use `payload(program, args=(...))`,"
            " or give its jaxpr, `jax.make_jaxpr(program)(...)`; ShapeDtypeStructs will do"
        ) from None
    return trace(value, ())


def trace(program: Callable[..., Any], arguments: object) -> Round:
    if not isinstance(arguments, tuple | list):
        raise WrongKindError(
            f"args must be a tuple of the program's arguments, not {type_name(arguments)};"
            " for a single one, write args=(x,)"
        )
    logger = logging.getLogger("absl")
    logger.addFilter(_is_not_about_a_mesh)
    try:
        with warnings.catch_warnings():
            # A user's tests may turn warnings into errors, and these are not theirs to mend.
            warnings.filterwarnings("ignore", category=DeprecationWarning, module="drjax")
            return Traced(sys.modules["jax"].make_jaxpr(program)(*arguments))
    except Exception as error:
        raise FedcountError(
            f"tracing the program with these args raised {type(error).__name__}: {error}"
        ) from error
    finally:
        logger.removeFilter(_is_not_about_a_mesh)


def _is_program(value: Any) -> bool:
    """Whether it is what DrJAX's decorator makes, even under `jit`, `grad` or `partial`."""
    for _ in range(_MOST_WRAPPERS):
        if not callable(value):
            break
        if inspect.isfunction(value) and value.__code__.co_name == "jax_callable":
            return True
        is_partial = isinstance(value, functools.partial)
        value = value.func if is_partial else getattr(value, "__wrapped__", None)
    return False


def _is_not_about_a_mesh(record: logging.LogRecord) -> bool:
    """Filters out DrJAX's warning, at each `map_fn`, that it has no devices to spread over."""
    return not str(record.msg).startswith("No mesh")
