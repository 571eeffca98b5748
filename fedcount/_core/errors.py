"""The errors that fedcount raises, and what their messages have in common."""

import contextlib
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, TypeVar

_Item = TypeVar("_Item")


class FedcountError(ValueError):
    """Bad content. The message names the source, the place and the cause."""


class MissingFileError(FedcountError, FileNotFoundError):
    """A path that names nothing."""


class WrongKindError(TypeError):
    """An argument of the wrong kind. The command tells it from a bug by its class."""


def damaged(detail: str) -> FedcountError:
    return FedcountError(f"{detail}; the file is damaged or cut short")


@contextlib.contextmanager
def naming(source: object) -> Iterator[None]:
    """Puts `source` before the message of any bad content or failed I/O inside."""
    try:
        yield
    except FedcountError as error:
        if not str(error).startswith(f"{source}: "):
            error.args = (f"{source}: {error}",)
        raise
    except BrokenPipeError:
        raise
    except OSError as error:
        missing = isinstance(error, FileNotFoundError)
        kind = MissingFileError if missing else FedcountError
        raise kind(f"{source}: {error.strerror or error}") from error


def check_choice(name: str, value: object, choices: Sequence[object]) -> object:
    if value not in choices:
        raise FedcountError(f"{name} must be one of {tuple(choices)}, not {excerpt(value)}")
    return value


def check_all(name: str, values: Any, kind: type[_Item]) -> tuple[_Item, ...]:
    """Returns the items of an iterable, each of which must be of `kind`."""
    if isinstance(values, str) or not hasattr(values, "__iter__"):
        raise WrongKindError(f"{name} must be a list of {kind.__name__}, not {type_name(values)}")
    items = tuple(values)
    for found in set(map(type, items)):
        if not issubclass(found, kind):
            raise WrongKindError(f"{name} must each be a {kind.__name__}, not {found.__name__}")
    return items


def type_name(value: object) -> str:
    if isinstance(value, type):
        return f"the class {value.__name__}"
    return type(value).__name__


def suggestion(word: str, choices: Iterable[str]) -> str:
    """Returns "; did you mean …?" for the nearest choice, or nothing."""
    import difflib

    nearest = difflib.get_close_matches(word[:100], list(choices), n=1)
    return f"; did you mean {nearest[0]!r}?" if nearest else ""


def excerpt(value: object) -> str:
    """Quotes a value from the user, cut to fit in a message."""
    text = repr(value[:200] if isinstance(value, str) else value)
    return text if len(text) <= 80 else f"{text[:76]}...{text[-1]}"


def some(names: Sequence[str], most: int = 5) -> str:
    rest = f" and {len(names) - most:,} more" if len(names) > most else ""
    shown = names[:most]
    return ("; " if any(", " in name for name in shown) else ", ").join(shown) + rest
