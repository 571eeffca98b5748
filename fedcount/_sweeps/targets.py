"""What can be swept: a program, or a function that builds a source."""

import contextlib
import os
import re
import shlex
from collections.abc import Callable, Collection, Iterator, Mapping
from typing import Any

from fedcount._comparing.figures import Compared
from fedcount._core.errors import FedcountError, WrongKindError, excerpt, suggestion, type_name
from fedcount._sources import builders, models, references, resolve, value_types
from fedcount._sweeps import judging
from fedcount._sweeps.settings import Settings

# Gives the value of one setting. It raises `Failure` where that setting fails, and any other
# error where every setting would.
Target = Callable[[Settings], Compared]
Progress = Callable[[int, int], None]

OF_FUNCTIONS = ("value_type", "args", "model", "python")
OF_PROGRAMS = (
    *("nodes", "rounds", "stop_after", "run_config", "node_config", "data", "loaders", "stubs"),
    *("args", "client", "run", "python", "model", "timeout", "in_place"),
)


class Failure(Exception):
    """One setting failed, and the others may not.

    Its message may be stored. `details` may hold the program's arguments and its output.
    """

    def __init__(self, message: str, details: tuple[str, ...] = ()) -> None:
        super().__init__(message)
        self.details = details


def is_function(source: object) -> bool:
    """Whether the target is a function, and not a program. It raises if it is neither."""
    if isinstance(source, str):
        return references.is_reference(source) and not os.path.exists(source)
    if not (callable(source) or isinstance(source, os.PathLike)):
        raise WrongKindError(
            "sweep takes the path of a program, or a function with keyword arguments, live"
            f" or as file.py:name, not {type_name(source)}"
        )
    return callable(source)


def of_function(source: Any, keys: Collection[str], options: Mapping[str, Any]) -> Target:
    """Returns the target that calls the function once for each setting."""
    _check_options(options, OF_FUNCTIONS, "a function")
    python = resolve.interpreter(options.get("python"))
    build = builders.of(source, keys, options.get("args"), python)
    value_type, model = (resolve.option_in(python, options.get(k)) for k in ("value_type", "model"))

    def value_of(settings: Settings) -> Compared:
        with _as_failure():
            found = build({key: one.value for key, one in settings.items()})
        if found.needs_value_type == (value_type is None):
            value_types.round_of(found, value_type)  # It raises, and says which of them is wrong.
        with _as_failure():
            return models.labelled(value_types.applied(found, value_type).value(), model)

    return value_of


@contextlib.contextmanager
def of_program(
    source: Any,
    keys: Collection[str],
    options: Mapping[str, Any],
    progress: Progress,
    *,
    to_planned: bool,
) -> Iterator[Target]:
    """Yields the target that rehearses each setting. On the way out, no process of them is left.

    With `to_planned`, a run that is stopped early is projected to the program's own length.
    """
    from fedcount._rehearsal import failures, launching, programs
    from fedcount._rehearsal.fork_server import ForkServer
    from fedcount._sources.programs import rehearse as rehearse_program

    _check_options(options, OF_PROGRAMS, "a program")
    python = options.get("python")
    has_config = programs.takes_settings(
        os.fspath(source), os.getcwd(), python and os.fspath(python)
    )
    if not has_config:
        _check_placeholders(keys, options)

    def value_of(settings: Settings) -> Compared:
        given = dict(options, to_planned=to_planned)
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
            details = (str(error), *getattr(error, "__notes__", ()))
            message = failures.storable(error).removeprefix(f"{os.fspath(source)}: ")
            raise Failure(message, details) from error

    with contextlib.closing(ForkServer()) as server:
        yield value_of


def _check_options(options: Collection[str], known: Collection[str], what: str) -> None:
    for option in options:
        if option not in known:
            advice = suggestion(option, [*known, *judging.OPTIONS])
            raise WrongKindError(f"{option} is no option for a sweep of {what}{advice}")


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
