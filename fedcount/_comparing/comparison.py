"""Rounds and runs, or models, side by side."""

import dataclasses
import functools
import types
from collections.abc import Mapping
from fractions import Fraction
from typing import Any

from fedcount._comparing import comparison_entries
from fedcount._comparing.changes import Change, between, heaviest_first
from fedcount._comparing.figures import Compared, Sender
from fedcount._core import quantities, units
from fedcount._core.display import Displayed, report
from fedcount._core.errors import FedcountError, WrongKindError, naming, type_name
from fedcount._core.inventory import SCHEMA, Inventory
from fedcount._core.payload import Payload, sides
from fedcount._core.run import Run
from fedcount._core.tensor import as_count, row_of
from fedcount._core.traffic import Scale

_MOST_CLIENTS_OR_ROUNDS = 10**18
_Columns = str | list[str] | tuple[str, ...] | None


@dataclasses.dataclass(frozen=True, repr=False)
class Comparison(Displayed):
    """What `compare` returns.

    Attributes:
      entries: Each name's `Inventory`, `Payload` or `Run`. The first is the baseline.
      clients, rounds, uplink, downlink: As they were given to `compare`.
    """

    entries: Mapping[str, Compared]
    _: dataclasses.KW_ONLY
    clients: int | None = None
    rounds: int | None = None
    uplink: str | None = None
    downlink: str | None = None

    def __post_init__(self) -> None:
        check_names(self.entries)
        _check_kinds(self.entries)
        object.__setattr__(self, "entries", types.MappingProxyType(dict(self.entries)))
        if self._scale != Scale() and not senders(self):
            raise FedcountError(
                "clients, rounds and links scale rounds, and these are models or types"
            )

    # A read-only mapping can be neither hashed nor pickled.
    def __hash__(self) -> int:
        return hash(frozenset(self.entries.items()))

    def __reduce__(self) -> tuple[Any, ...]:
        given = {key: getattr(self, key) for key in ("clients", "rounds", "uplink", "downlink")}
        return functools.partial(Comparison, **given), (dict(self.entries),)

    @functools.cached_property
    def _scale(self) -> Scale:
        return parsed_scale(self.clients, self.rounds, self.uplink, self.downlink)

    @functools.cached_property
    def changes(self) -> tuple[Change, ...]:
        """With two entries, the tensors that differ, heaviest first; else nothing.

        Each has `direction` (`None` for models), `path`, `before` and `after`. A tensor that
        was only renumbered, as by a layer added before it, doesn't differ.
        """
        if len(self.entries) != 2:
            return ()
        before, after = (
            sides(value.heaviest if isinstance(value, Run) else value)
            for value in self.entries.values()
        )
        return heaviest_first(
            change
            for direction in before
            for change in between(before[direction], after[direction], direction)
        )

    def to_markdown(self, *, columns: _Columns = None, unit: str | None = None) -> str:
        """Returns what `--markdown` prints. The arguments are `--columns` and `--unit`."""
        return str(report().as_markdown(self, columns, unit))

    def to_latex(self, *, columns: _Columns = None, unit: str | None = None) -> str:
        """Returns one booktabs `tabular`. The arguments are `--columns` and `--unit`."""
        return str(report().as_latex(self, columns, unit))

    def to_dict(self) -> dict[str, Any]:
        """Returns what `fedcount compare --json` prints."""
        return {
            "schema": SCHEMA,
            "kind": "comparison",
            "of": "payload" if senders(self) else "inventory",
            "entries": [
                *comparison_entries.of_models(models(self)),
                *comparison_entries.of_rounds(senders(self), self._scale),
            ],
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


def parsed_scale(clients: object, rounds: object, uplink: object, downlink: object) -> Scale:
    return Scale(
        clients=_count("clients", clients),
        rounds=_count("rounds", rounds),
        uplink=_rate("uplink", uplink),
        downlink=_rate("downlink", downlink),
    )


def check_names(entries: Mapping[str, object]) -> None:
    if not isinstance(entries, Mapping):
        raise WrongKindError(
            f"compare takes a dict from names to what is compared, not {type_name(entries)}"
        )
    for name in entries:
        if not isinstance(name, str):
            raise WrongKindError(f"an entry's name must be a str, not {type_name(name)}")
    if len(entries) < 2:
        raise FedcountError(f"a comparison needs two or more entries, not {len(entries)}")


def scale_of(comparison: Comparison) -> Scale:
    return comparison._scale


def senders(comparison: Comparison) -> dict[str, Sender]:
    """Returns the entries if they are rounds or runs, and else none."""
    return {name: v for name, v in comparison.entries.items() if not isinstance(v, Inventory)}


def models(comparison: Comparison) -> dict[str, Inventory]:
    return {name: v for name, v in comparison.entries.items() if isinstance(v, Inventory)}


def runs_in(comparison: Comparison) -> dict[str, Run]:
    return {name: v for name, v in comparison.entries.items() if isinstance(v, Run)}


def warnings_of(comparison: Comparison) -> list[str]:
    warnings = [
        f"{name}: {warning}"
        for name, value in comparison.entries.items()
        for warning in value.warnings
    ]
    scale = scale_of(comparison)
    return warnings + [
        f"{name}: its totals are its own, of {extent(run)}, whatever clients and rounds are given"
        " here; to change them, rehearse it with --nodes and --rounds"
        for name, run in runs_in(comparison).items()
        if scale.clients not in (None, run.clients) or scale.rounds not in (None, run.rounds)
    ]


def extent(run: Run | Scale) -> str:
    """Writes "3 rounds with 10 clients", or as much of it as is known."""
    counts = {"round": run.rounds, "client": run.clients}
    return " with ".join(units.plural(n, noun) for noun, n in counts.items() if n is not None)


def _count(name: str, value: object) -> int | None:
    if value is None:
        return None
    number = as_count(name, value)
    if not 1 <= number <= _MOST_CLIENTS_OR_ROUNDS:
        raise FedcountError(f"{name} must be from 1 to {_MOST_CLIENTS_OR_ROUNDS:,}")
    return number


def _rate(name: str, value: object) -> Fraction | None:
    if value is None:
        return None
    if not isinstance(value, str):
        raise WrongKindError(
            f'{name} must be text with its unit, such as "10Mbit/s", not {type_name(value)}'
        )
    with naming(name):
        return quantities.parse_rate(value)


def _check_kinds(entries: Mapping[str, Compared]) -> None:
    first_name, first = next(iter(entries.items()))
    for name, value in entries.items():
        if not isinstance(value, Compared):
            raise WrongKindError(
                f"{name!r} must be an Inventory, a Payload or a Run, not {type_name(value)};"
                " `compare` takes other sources too"
            )
        if isinstance(value, Inventory) != isinstance(first, Inventory):
            raise FedcountError(
                f"{first_name} is {_kind(first)} and {name} is {_kind(value)};"
                " compare rounds with rounds or runs, or models with models"
            )


def _kind(value: Compared) -> str:
    if isinstance(value, Inventory):
        return "a model or type"
    return "a round" if isinstance(value, Payload) else "a run"
