"""A set of limits, as a budget file or `assert_payload` states them."""

import dataclasses
from collections.abc import Callable, Mapping
from fractions import Fraction
from typing import Any

from fedcount._core import quantities
from fedcount._core.basis import Basis
from fedcount._core.errors import FedcountError, WrongKindError, kind_of


@dataclasses.dataclass(frozen=True)
class Budget:
    """Every limit is inclusive. Sizes are in bytes."""

    max_up: int | None = None
    max_down: int | None = None
    max_tensor: int | None = None
    max_parameters: int | None = None
    max_bytes: int | None = None
    max_growth: Fraction | None = None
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


def _flag(value: object) -> bool:
    if not isinstance(value, bool):
        raise WrongKindError(f"expected true or false, not {kind_of(value)}")
    return value


def _globs(value: object) -> tuple[str, ...]:
    globs = [value] if isinstance(value, str) else value
    if not isinstance(globs, list | tuple | set | frozenset) or not all(
        isinstance(g, str) for g in globs
    ):
        raise WrongKindError("expected a glob, or a list of globs")
    return tuple(globs)


_LIMITS: dict[str, Callable[[Any], Any]] = {
    "max_up": quantities.parse_size,
    "max_down": quantities.parse_size,
    "max_tensor": quantities.parse_size,
    "max_parameters": quantities.parse_count,
    "max_bytes": quantities.parse_size,
    "max_growth": quantities.parse_percent,
    "secure": _flag,
}
SETTINGS = _LIMITS | {"packed": _flag, "include": _globs, "exclude": _globs}


def parse(settings: Mapping[str, object]) -> Budget:
    """Takes keys of `SETTINGS`. One that is `None` is not set."""
    parsed: dict[str, Any] = {}
    for key, value in settings.items():
        try:
            if value is not None:
                parsed[key] = SETTINGS[key](value)
        except (FedcountError, WrongKindError) as error:
            raise type(error)(f"{key}: {error}") from None
    budget = Budget(**parsed)
    if not any(map(budget.is_set, _LIMITS)):
        raise FedcountError("no limit is set, so nothing could fail; set one, such as max_up")
    return budget
