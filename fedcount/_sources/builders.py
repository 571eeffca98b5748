"""A function that builds a source from keyword arguments, here or in another interpreter."""

import contextlib
import functools
import inspect
from collections.abc import Callable, Collection, Mapping
from pathlib import Path
from typing import Any

from fedcount._core.errors import (
    FedcountError,
    WrongKindError,
    excerpt,
    naming,
    suggestion,
    type_name,
)
from fedcount._core.sources import Source
from fedcount._frameworks import objects
from fedcount._sources import references, replies, resolve
from fedcount._sources.interpreters import Interpreter

Builder = Callable[[Mapping[str, Any]], Source]

_NO_FUNCTION = "expected a function that builds a source, not {}"


def of(
    function: Any, keys: Collection[str], arguments: Any = None, python: Interpreter | None = None
) -> Builder:
    """Returns what builds a source from a value for each of `keys`, once they are checked.

    Args:
      function: A live function, or `file.py:name`.
      keys: The keyword arguments that it will be given.
      arguments: Those of the DrJAX program that it returns, if it returns one.
      python: The interpreter to build in.
    """
    if python is not None:
        return _elsewhere(resolve.reference_text(function), keys, arguments, python)

    def run(use: Callable[[Any], Any]) -> Any:
        return (
            references.load(function, Path(), use) if isinstance(function, str) else use(function)
        )

    def build(keywords: Mapping[str, Any], loaded: Any) -> Source:
        call = functools.partial(loaded, **keywords)
        return resolve.sending(call if arguments is None else call(), arguments)

    with naming(function) if isinstance(function, str) else contextlib.nullcontext():
        _check_keywords(keys, run(_signature))
    return lambda keywords: run(functools.partial(build, keywords))


def _elsewhere(text: str, keys: Collection[str], arguments: Any, python: Interpreter) -> Builder:
    if arguments is not None:
        raise WrongKindError("args are live objects, which can't go to another interpreter")
    with naming(text):
        where, name, home = references.locate(text, Path())
        kind, found = replies.checked(python.child(home).ask("parameters", where, name))
        if kind == "no function":
            raise WrongKindError(_NO_FUNCTION.format(found))
        parameters = [
            inspect.Parameter(key, how, default=None if has_default else inspect.Parameter.empty)
            for key, how, has_default in found
        ]
        _check_keywords(keys, inspect.Signature(parameters))
    return lambda keywords: resolve.named(replies.build(text, Path(), python, keywords))


def _signature(function: Any) -> inspect.Signature:
    if not callable(function) or objects.is_source(function):
        raise WrongKindError(_NO_FUNCTION.format(type_name(function)))
    try:
        return inspect.signature(function)
    except ValueError:
        raise WrongKindError("the function doesn't say what arguments it takes") from None


def _check_keywords(keys: Collection[str], signature: inspect.Signature) -> None:
    for key in keys:
        try:
            signature.bind_partial(**{key: None})
        except TypeError:
            raise FedcountError(
                f"the function has no keyword argument {excerpt(key)}"
                + suggestion(key, signature.parameters)
            ) from None
    try:
        signature.bind(**dict.fromkeys(keys))
    except TypeError as error:
        raise FedcountError(f"the function is {error}; give that one a value too") from None
