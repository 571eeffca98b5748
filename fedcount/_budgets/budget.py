"""A set of limits, as a budget file or `assert_payload` states them."""

import dataclasses
from collections.abc import Callable, Mapping
from fractions import Fraction
from typing import Any

from fedcount._core import quantities
from fedcount._core.basis import Basis
from fedcount._core.errors import FedcountError, WrongKindError, type_name

Parser = Callable[[Any], Any]


@dataclasses.dataclass(frozen=True)
class Budget:
    """Every limit is inclusive. Sizes are in bytes. `max_growth` is a share, or an int of bytes."""

    max_up: int | None = None
    max_down: int | None = None
    max_tensor: int | None = None
    max_parameters: int | None = None
    max_bytes: int | None = None
    max_total: int | None = None
    max_growth: Fraction | int | None = None
    clients: int | None = None
    rounds: int | None = None
    packed: bool = False
    secure: bool = False
    include: tuple[str, ...] = ()
    exclude: tuple[str, ...] = ()

    @property
    def basis(self) -> Basis:
        return Basis.of_flag(self.packed)

    def is_set(self, key: str) -> bool:
        value = getattr(self, key)
        return value is not None and value is not False


def positive(value: object) -> int:
    if not (number := quantities.parse_count(value)):
        raise FedcountError("must be 1 or more")
    return number


def texts(value: object) -> object:
    if not isinstance(value, str | list):
        raise WrongKindError(f"expected a text or a list of texts, not {type_name(value)}")
    return value


def flag(value: object) -> bool:
    if not isinstance(value, bool):
        raise WrongKindError(f"expected true or false, not {type_name(value)}")
    return value


def _globs(value: object) -> tuple[str, ...]:
    globs = [value] if isinstance(value, str) else value
    if not isinstance(globs, list | tuple | set | frozenset) or not all(
        isinstance(g, str) for g in globs
    ):
        raise WrongKindError("expected a glob, or a list of globs")
    return tuple(globs)


LIMITS: dict[str, Parser] = {
    "max_up": quantities.parse_size,
    "max_down": quantities.parse_size,
    "max_total": quantities.parse_size,
    "max_tensor": quantities.parse_size,
    "max_parameters": quantities.parse_count,
    "max_bytes": quantities.parse_size,
    "max_growth": quantities.parse_growth,
    "secure": flag,
}
SETTINGS = LIMITS | {
    "packed": flag,
    "include": _globs,
    "exclude": _globs,
    "clients": positive,
    "rounds": positive,
}


def parsed(settings: Mapping[str, object], parsers: Mapping[str, Parser]) -> dict[str, Any]:
    """Parses the keys that `parsers` has. One that is `None` is not set."""
    found: dict[str, Any] = {}
    for key, value in settings.items():
        try:
            if key in parsers and value is not None:
                found[key] = parsers[key](value)
        except (FedcountError, WrongKindError) as error:
            raise type(error)(f"{key}: {error}") from None
    return found


def parse(settings: Mapping[str, object]) -> Budget:
    budget = Budget(**parsed(settings, SETTINGS))
    if (settings.get("baseline") is not None) != budget.is_set("max_growth"):
        raise FedcountError("baseline and max_growth go together; it has only one of them")
    if not any(map(budget.is_set, LIMITS)):
        raise FedcountError("no limit is set, so nothing could fail; set one, such as max_up")
    return budget
