"""Rounds and runs, or models, side by side."""

import dataclasses
import functools
import re
import types
from collections.abc import Iterable, Iterator, Mapping, Sequence
from fractions import Fraction
from typing import Any

from fedcount._comparing import comparison_entries
from fedcount._comparing.changes import Change, between, heaviest_first
from fedcount._comparing.figures import Compared, Sender
from fedcount._comparing.trials import Swept, Trial
from fedcount._core import quantities, units
from fedcount._core.display import Displayed, report
from fedcount._core.errors import FedcountError, WrongKindError, naming, type_name
from fedcount._core.inventory import SCHEMA, Inventory
from fedcount._core.payload import Payload, sides
from fedcount._core.run import Run, grounds
from fedcount._core.sources import METER
from fedcount._core.tensor import as_count, row_of
from fedcount._core.traffic import Scale

_MOST_CLIENTS_OR_ROUNDS = 10**18
_FIGURE = re.compile(r"\d[\d.,]*( [kMGTP]?B\b)?")
_Columns = str | list[str] | tuple[str, ...] | None


@dataclasses.dataclass(frozen=True, repr=False)
class Comparison(Displayed):
    """What `compare` and `sweep` return.

    Attributes:
      entries: Each name's `Inventory`, `Payload` or `Run`. The first is the baseline. A
        setting of a sweep that failed is in `errors` instead.
      clients, rounds, uplink, downlink: As they were given to `compare`.
    """

    entries: Mapping[str, Compared]
    _: dataclasses.KW_ONLY
    clients: int | None = None
    rounds: int | None = None
    uplink: str | None = None
    downlink: str | None = None
    _swept: Swept = Swept()  # noqa: RUF009

    def __post_init__(self) -> None:
        if not self._swept.trials:
            check_names(self.entries)
        _check_kinds(self.entries)
        object.__setattr__(self, "entries", types.MappingProxyType(dict(self.entries)))
        if self._scale != Scale() and models(self):
            raise FedcountError(
                f"clients, rounds and links scale rounds, and these are models or types; {METER}"
            )

    # A read-only mapping can be neither hashed nor pickled.
    def __hash__(self) -> int:
        return hash(frozenset(self.entries.items()))

    def __reduce__(self) -> tuple[Any, ...]:
        given = {field.name: getattr(self, field.name) for field in dataclasses.fields(self)[1:]}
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

    @property
    def settings(self) -> dict[str, dict[str, Any]]:
        """Of a sweep, the settings of each row by its name, those that failed included."""
        return {trial.name: dict(trial.settings) for trial in self._swept.trials}

    @property
    def errors(self) -> dict[str, str]:
        """Of a sweep, the error of each row that failed."""
        return {trial.name: trial.error for trial in self._swept.trials if trial.error}

    @property
    def fits(self) -> dict[str, bool]:
        """Of a sweep with a limit, whether each row is known to be within it."""
        return {trial.name: trial.fits for trial in self._swept.trials if trial.fits is not None}

    @property
    def largest(self) -> dict[str, Any] | None:
        """Of a sweep with a limit, the largest settings that fit.

        It is `None` if none fits, or if a search found that size doesn't grow with the setting.
        """
        return dict(self._swept.largest.settings) if self._swept.largest else None

    def to_markdown(self, *, columns: _Columns = None, unit: str | None = None) -> str:
        """Returns what `--markdown` prints. The arguments are `--columns` and `--unit`."""
        return str(report().as_markdown(self, columns, unit))

    def to_latex(self, *, columns: _Columns = None, unit: str | None = None) -> str:
        """Returns one booktabs `tabular`. The arguments are `--columns` and `--unit`."""
        return str(report().as_latex(self, columns, unit))

    def to_dict(self) -> dict[str, Any]:
        """Returns what `fedcount compare --json` prints."""
        entries = [
            *comparison_entries.of_models(models(self)),
            *comparison_entries.of_rounds(senders(self), self._scale),
        ]
        if self._swept.trials:
            rows = in_order_of_trials(self, entries)
            entries = [row | trial.to_dict() for trial, row in rows]
        return {
            "schema": SCHEMA,
            "kind": "comparison",
            "of": "inventory" if models(self) else "payload",
            "entries": entries,
            **self._swept.to_dict(),
            "changes": [
                {
                    "direction": change.direction,
                    "path": change.path,
                    "before": change.before and row_of(change.before),
                    "after": change.after and row_of(change.after),
                }
                for change in self.changes
            ],
            "warnings": [
                *(f"{name}: {warning}" for name, warning in _warnings_by_name(self)),
                *self._swept.warnings,
            ],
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


def swept(comparison: Comparison) -> Swept:
    return comparison._swept


def in_order_of_trials(
    comparison: Comparison, records: Sequence[dict[str, Any]]
) -> list[tuple[Trial, dict[str, Any]]]:
    """Pairs each trial with its entry's record. One that failed gets the same keys, unknown."""
    by_name = {record["name"]: record for record in records}
    unknown = dict.fromkeys(records[0] if records else ())
    return [
        (trial, by_name.get(trial.name) or unknown | {"name": trial.name})
        for trial in comparison._swept.trials
    ]


def senders(comparison: Comparison) -> dict[str, Sender]:
    """Returns the entries if they are rounds or runs, and else none."""
    return {name: v for name, v in comparison.entries.items() if not isinstance(v, Inventory)}


def models(comparison: Comparison) -> dict[str, Inventory]:
    return {name: v for name, v in comparison.entries.items() if isinstance(v, Inventory)}


def runs_in(comparison: Comparison) -> dict[str, Run]:
    return {name: v for name, v in comparison.entries.items() if isinstance(v, Run)}


def warnings_of(comparison: Comparison) -> list[str]:
    """Returns each warning once, after the names of the entries that have it.

    Advice that differs only in its figures stands once too.
    """
    advice = {text for run in runs_in(comparison).values() for text in grounds(run).advice}
    alike: dict[str, list[tuple[str, str]]] = {}
    for name, text in _warnings_by_name(comparison):
        alike.setdefault(_FIGURE.sub("", text) if text in advice else text, []).append((name, text))
    lines = []
    for (name, text), *others in alike.values():
        if all(other == text for _, other in others):
            lines.append(f"{_names_in_words(comparison, [name, *dict(others)])}: {text}")
        else:
            lines.append(f"{name}: {text}; likewise for {units.plural(len(others), 'other row')}")
    return [*lines, *comparison._swept.warnings]


def by_text(comparison: Comparison, remarks: Iterable[tuple[str, str]]) -> dict[str, str]:
    """Takes (name, text), and returns for each text the rows that it is about, in words."""
    names: dict[str, list[str]] = {}
    for name, text in remarks:
        names.setdefault(text, []).append(name)
    return {text: _names_in_words(comparison, found) for text, found in names.items()}


def _names_in_words(comparison: Comparison, names: list[str]) -> str:
    if len(names) == len(comparison._swept.trials or comparison.entries) > 1:
        return "every row"
    if len(names) > 1 and names == list(comparison.entries):
        return "every row that ran"
    # A sweep's own names have commas in them.
    return ("; " if any("," in name for name in names) else ", ").join(names)


def _warnings_by_name(comparison: Comparison) -> Iterator[tuple[str, str]]:
    for name, value in comparison.entries.items():
        yield from ((name, warning) for warning in value.warnings)
    scale = scale_of(comparison)
    for name, run in runs_in(comparison).items():
        if scale.clients not in (None, run.clients) or scale.rounds not in (None, run.rounds):
            warning = (
                f"its totals are its own, of {extent(run)}, whatever clients and rounds are given"
                " here"
            )
            if not grounds(run).metered:
                warning += "; to change them, rehearse it with --nodes and --rounds"
            yield name, warning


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
    for name, value in entries.items():
        first_name, first = next(iter(entries.items()))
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
