"""What can be swept: a Flower program, or a function that builds a source."""

import contextlib
import functools
import inspect
import os
import re
import shlex
from collections.abc import Callable, Collection, Iterator, Mapping
from pathlib import Path
from typing import Any

from fedcount._comparing.figures import Compared
from fedcount._core import assumptions, selection
from fedcount._core.errors import (
    FedcountError,
    WrongKindError,
    excerpt,
    naming,
    suggestion,
    type_name,
)
from fedcount._core.payload import Payload
from fedcount._core.sources import Source
from fedcount._frameworks import objects
from fedcount._sources import models, references, resolve, value_types
from fedcount._sweeps.settings import Settings

# Gives the value of one setting. It raises `Failure` where that setting fails, and any other
# error where every setting would.
Target = Callable[[Settings], Compared]
Progress = Callable[[int, int], None]

OF_FUNCTIONS = ("value_type", "args", "model", "assume", "include", "exclude")
_NOT_OPTIONS = {"app", "folder", "settings", "to_planned", "progress", "launch"}


class Failure(Exception):
    """One setting failed, and the others may not."""


def is_function(source: object) -> bool:
    if isinstance(source, str):
        return references.is_reference(source) and not os.path.exists(source)
    if not (callable(source) or isinstance(source, os.PathLike)):
        raise WrongKindError(
            "sweep takes the path of a Flower program, or a function with keyword arguments, live"
            f" or as file.py:name, not {type_name(source)}"
        )
    return callable(source)


def of_function(source: Any, keys: Collection[str], options: Mapping[str, Any]) -> Target:
    """Each setting is one call, in this process."""
    _check_options(options, OF_FUNCTIONS, "a function")

    def run(use: Callable[[Any], Any]) -> Any:
        return references.load(source, Path(), use) if isinstance(source, str) else use(source)

    def build(settings: Settings, function: Any) -> Source:
        call = functools.partial(function, **{key: one.value for key, one in settings.items()})
        arguments = options.get("args")
        return resolve.sending(call if arguments is None else call(), arguments)

    def value_of(settings: Settings) -> Compared:
        with _as_failure():
            found = run(functools.partial(build, settings))
        if found.needs_value_type == (options.get("value_type") is None):
            value_types.round_of(found, options.get("value_type"))  # It raises, and says which.
        with _as_failure():
            value = value_types.applied(found, options.get("value_type")).value()
            if not isinstance(value, Payload):
                return value
            value = models.labelled(value, options.get("model"))
            value = assumptions.assuming(value, options.get("assume"))
            return selection.split(value, *(_texts(options.get(key)) for key in OF_FUNCTIONS[-2:]))[
                0
            ]

    with naming(source) if isinstance(source, str) else contextlib.nullcontext():
        run(functools.partial(_check_keywords, keys))
    return value_of


@contextlib.contextmanager
def of_program(
    source: Any, keys: Collection[str], options: Mapping[str, Any], progress: Progress
) -> Iterator[Target]:
    """Each setting is a rehearsal. On the way out, no process of them is left."""
    from fedcount._rehearsal import launching, programs, rehearsing
    from fedcount._rehearsal.fork_server import ForkServer
    from fedcount._sources.programs import rehearse as rehearse_program

    known = set(inspect.signature(rehearsing.rehearse).parameters)
    _check_options(options, (known | {"model"}) - _NOT_OPTIONS, "a Flower program")
    python = options.get("python")
    kind = programs.kind_of(os.fspath(source), os.getcwd(), python and os.fspath(python))
    has_config = kind in ("app", None)  # A rehearsal says what is wrong with a target of no kind.
    if not has_config:
        _check_placeholders(keys, options)

    def value_of(settings: Settings) -> Compared:
        given = dict(options)
        if has_config:
            given["settings"] = {key: one.value for key, one in settings.items()}
        else:
            given |= _filled_in(options, settings)
        launched = []

        def rehearse(launch: launching.Launcher) -> Compared:
            def noted(request: Any) -> launching.Process:
                launched.append(request)
                return launch(request)

            return rehearse_program(source, progress=progress, launch=noted, **given)

        try:
            return server.run(rehearse)
        except FedcountError as error:
            if not launched:  # It is about the target or the options.
                raise
            message = str(error).removeprefix(f"{os.fspath(source)}: ")
            for line in getattr(error, "__notes__", ())[-1:]:
                message += f"; its output ends with: {line.strip()}"
            raise Failure(message) from error

    with contextlib.closing(ForkServer()) as server:
        yield value_of


def _check_options(options: Collection[str], known: Collection[str], what: str) -> None:
    for option in options:
        if option not in known:
            advice = suggestion(option, known) or f"; it takes {', '.join(sorted(known))}"
            raise WrongKindError(f"{option} is no option for a sweep of {what}{advice}")


def _check_keywords(keys: Collection[str], function: Any) -> None:
    if not callable(function) or objects.is_source(function):
        raise WrongKindError(f"expected a function that builds a source, not {type_name(function)}")
    try:
        signature = inspect.signature(function)
    except ValueError:
        raise WrongKindError("the function doesn't say what arguments it takes") from None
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


@contextlib.contextmanager
def _as_failure() -> Iterator[None]:
    try:
        yield
    except (FedcountError, WrongKindError) as error:
        raise Failure(str(error)) from error
    except (Exception, SystemExit) as error:
        raise Failure(f"raised {type(error).__name__}: {error}") from error


def _texts(given: Any) -> list[str]:
    return [given] if isinstance(given, str) else list(map(str, given or ()))


def _check_placeholders(keys: Collection[str], options: Mapping[str, Any]) -> None:
    texts = [*_texts(options.get("args")), *_texts(options.get("client"))]
    for key in keys:
        if key == "i" and options.get("client"):
            raise FedcountError("{i} is the number of a client, so give the setting another key")
        if not any(f"{{{key}}}" in text for text in texts):
            raise FedcountError(
                f"nothing uses the setting {excerpt(key)}; write {{{key}}} where its value goes,"
                f" in the script's arguments or a --client, as in: -- --{key} '{{{key}}}'"
            )


def _filled_in(options: Mapping[str, Any], settings: Settings) -> dict[str, Any]:
    """Returns the script's arguments and clients, with each {KEY} replaced inside its word."""
    placeholder = re.compile("|".join(re.escape(f"{{{key}}}") for key in settings))

    def filled(word: str) -> str:
        return placeholder.sub(lambda match: settings[match[0][1:-1]].text, word)

    def command(text: str) -> str:
        with contextlib.suppress(ValueError):  # The rehearsal says what is wrong with it.
            return shlex.join(map(filled, shlex.split(text)))
        return text

    args = options.get("args")
    return {
        "args": command(args) if isinstance(args, str) else list(map(filled, _texts(args))),
        "client": list(map(command, _texts(options.get("client")))),
    }
