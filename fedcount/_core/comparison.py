"""Rounds or models side by side."""

import dataclasses
import functools
import types
from collections.abc import Mapping
from typing import Any, NamedTuple

from fedcount._core.changes import Change, between, heaviest_first
from fedcount._core.display import Displayed
from fedcount._core.errors import FedcountError, WrongKindError, kind_of
from fedcount._core.inventory import SCHEMA, Inventory, totals
from fedcount._core.payload import Payload, kind_in_words, sides
from fedcount._core.tensor import row_of


class Figure(NamedTuple):
    amount: int
    exact: bool


@dataclasses.dataclass(frozen=True, repr=False)
class Comparison(Displayed):
    """What `compare` returns.

    Attributes:
      entries: Each name's `Inventory` or `Payload`. The first is the baseline.
    """

    entries: Mapping[str, Inventory | Payload]

    def __post_init__(self) -> None:
        _check(self.entries)
        object.__setattr__(self, "entries", types.MappingProxyType(dict(self.entries)))

    # A read-only mapping can be neither hashed nor pickled.
    def __hash__(self) -> int:
        return hash(frozenset(self.entries.items()))

    def __reduce__(self) -> tuple[Any, ...]:
        return compare, (dict(self.entries),)

    @functools.cached_property
    def changes(self) -> tuple[Change, ...]:
        """With two entries, the tensors that differ, heaviest first; else nothing.

        Each has `direction` (`None` for models), `path`, `before` and `after`.
        """
        if len(self.entries) != 2:
            return ()
        before, after = map(sides, self.entries.values())
        return heaviest_first(
            change
            for direction in before
            for change in between(before[direction], after[direction], direction)
        )

    def to_dict(self) -> dict[str, Any]:
        """Returns what `fedcount compare --json` prints."""
        first = next(iter(self.entries.values()))
        return {
            "schema": SCHEMA,
            "kind": "comparison",
            "of": "payload" if isinstance(first, Payload) else "inventory",
            "entries": [_entry(name, value, first) for name, value in self.entries.items()],
            "changes": [
                {
                    "direction": change.direction,
                    "path": change.path,
                    "before": change.before and row_of(change.before),
                    "after": change.after and row_of(change.after),
                }
                for change in self.changes
            ],
            "warnings": warnings_of(self),
        }


def compare(entries: Mapping[str, Inventory | Payload]) -> Comparison:
    """Sets rounds, or models, side by side. The first is the baseline.

        >>> full, half = fedcount.describe("float32[1000]"), fedcount.describe("float16[1000]")
        >>> fedcount.compare({"full": full, "half": half}).changes[0].after.bytes
        2000

    Raises:
      FedcountError: If there are fewer than two, or rounds are mixed with models.
    """
    return Comparison(entries)


def _check(entries: Mapping[str, Inventory | Payload]) -> None:
    if not isinstance(entries, Mapping):
        raise WrongKindError(
            f"compare takes a dict from names to Inventory or Payload, not {kind_of(entries)}"
        )
    for name, value in entries.items():
        if not isinstance(name, str):
            raise WrongKindError(f"an entry's name must be a str, not {kind_of(name)}")
        if not isinstance(value, Inventory | Payload):
            raise WrongKindError(
                f"{name!r} must be an Inventory or a Payload, not {kind_of(value)};"
                " pass it through describe, read or payload first"
            )
    if len(entries) < 2:
        raise FedcountError(f"a comparison needs two or more entries, not {len(entries)}")
    first_name, first = next(iter(entries.items()))
    for name, value in entries.items():
        if kind_in_words(value) != kind_in_words(first):
            raise FedcountError(
                f"{first_name} is {kind_in_words(first)} and {name} is {kind_in_words(value)};"
                " compare rounds with rounds, or models with models"
            )


def figures(value: Inventory | Payload) -> dict[str, Figure]:
    """Returns the figures by which a value is compared, or held to a baseline."""
    if isinstance(value, Payload):
        return {
            "down": Figure(value.down.bytes, value.down.exact),
            "up": Figure(value.up.bytes, value.up.exact),
            "packed_up": Figure(value.up.packed_bytes, value.up.exact),
        }
    model = value.where(role="model")
    return {
        "parameters": Figure(model.elements, not model.unspecified_tensors),
        "bytes": Figure(model.bytes, model.exact),
    }


def ratio(figure: Figure, baseline: Figure) -> float | None:
    """Returns `None` for a ratio to 0, and for one of lower bounds, which is no bound."""
    if figure.exact and baseline.exact and baseline.amount:
        return figure.amount / baseline.amount
    return None


def warnings_of(comparison: Comparison) -> list[str]:
    return [
        f"{name}: {warning}"
        for name, value in comparison.entries.items()
        for warning in value.warnings
    ]


def _entry(name: str, value: Inventory | Payload, first: Inventory | Payload) -> dict[str, Any]:
    entry: dict[str, Any] = {"name": name}
    if isinstance(value, Payload):
        entry |= {"down": totals(value.down), "up": totals(value.up), "phases": value.phases}
    else:
        entry |= {"total": totals(value), "model": totals(value.where(role="model"))}
    baseline = figures(first)
    entry["ratio"] = {key: ratio(figure, baseline[key]) for key, figure in figures(value).items()}
    return entry
