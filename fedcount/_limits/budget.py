"""A set of limits, as a budget file, an assertion or a sweep states them."""

import dataclasses
from collections.abc import Callable, Mapping
from fractions import Fraction
from typing import Any

from fedcount._core import quantities
from fedcount._core.adjustments import Adjustments
from fedcount._core.errors import FedcountError, WrongKindError, type_name
from fedcount._limits.table import LIMITS, OF_A_WHOLE_RUN, SECURE, Limit

Parser = Callable[[Any], Any]


@dataclasses.dataclass(frozen=True)
class Budget:
    """The checked limits and their options. Make one with `parse`.

    Attributes:
      limits: Each limit's bound, which is inclusive.
      globs: Its `include` and `exclude`.
      assumptions: Its `assume` and `bits`.
      max_growth: A share, or an int of bytes.
      clients, rounds: What multiplies a round, for a limit on the whole run.
      is_bookkeeping: Whether a path is a protocol's own, which `secure` lets go in the clear.
    """

    limits: Mapping[Limit, int]
    globs: Adjustments
    assumptions: Adjustments
    max_growth: Fraction | int | None = None
    clients: int | None = None
    rounds: int | None = None
    packed: bool = False
    wire: bool = False
    is_bookkeeping: Callable[[str], bool] = lambda path: False

    @property
    def is_on_whole_run(self) -> bool:
        return any(limit.extent in OF_A_WHOLE_RUN for limit in self.limits)

    @property
    def is_empty(self) -> bool:
        return not self.limits and self.max_growth is None


def positive(value: object) -> int:
    if not (number := quantities.parse_count(value)):
        raise FedcountError("must be 1 or more")
    return number


def flag(value: object) -> bool:
    if not isinstance(value, bool):
        raise WrongKindError(f"expected true or false, not {type_name(value)}")
    return value


_BOUNDS: dict[str, Parser] = {key: limit.parse for key, limit in LIMITS.items()} | {"secure": flag}
_OPTIONS: dict[str, Parser] = {
    "max_growth": quantities.parse_growth,
    "clients": positive,
    "rounds": positive,
    "packed": flag,
    "wire": flag,
}

LIMIT_KEYS = (*_BOUNDS, "max_growth")
KEYS = (*_BOUNDS, *_OPTIONS, "include", "exclude", "assume", "bits")


def parsed(settings: Mapping[str, object], parsers: Mapping[str, Parser]) -> dict[str, Any]:
    """Returns the parsed value of each key that `parsers` has. One that is `None` is not set."""
    found: dict[str, Any] = {}
    for key, parser in parsers.items():
        try:
            if settings.get(key) is not None:
                found[key] = parser(settings[key])
        except (FedcountError, WrongKindError) as error:
            raise type(error)(f"{key}: {error}") from None
    return found


def parse(settings: Mapping[str, Any]) -> Budget:
    """Returns the budget in the `KEYS` of `settings`. It may have no limit."""
    bounds = parsed(settings, _BOUNDS)
    is_secure = bounds.pop("secure", False)
    # A minimum of 0 is none, as `secure = false` is.
    limits = {LIMITS[key]: n for key, n in bounds.items() if n or not LIMITS[key].is_minimum}
    budget = Budget(
        limits | ({SECURE: 0} if is_secure else {}),
        Adjustments.of(include=settings.get("include"), exclude=settings.get("exclude")),
        Adjustments.of(assume=settings.get("assume"), bits=settings.get("bits")),
        **parsed(settings, _OPTIONS),
    )
    if budget.wire and budget.packed:
        raise FedcountError("packed and wire are two ways to take a size; keep to one")
    on_messages = [limit.key for limit in LIMITS.values() if limit.is_on_messages]
    if budget.wire and budget.max_growth is None and not bounds.keys() & on_messages:
        raise FedcountError(f"wire is for a limit on messages: {', '.join(on_messages)}")
    return budget


def parse_to_check(settings: Mapping[str, Any]) -> Budget:
    """Returns the budget in `settings`, unless it has no limit or only half a growth limit."""
    budget = parse(settings)
    if (settings.get("baseline") is None) != (budget.max_growth is None):
        raise FedcountError("baseline and max_growth go together; it has only one of them")
    if budget.is_empty:
        raise FedcountError("no limit is set, so nothing could fail; set one, such as max_up")
    return budget
