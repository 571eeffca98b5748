"""Rounds and runs, or models, side by side."""

import dataclasses
import functools
import types
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from fedcount._comparing import comparison_entries
from fedcount._comparing.changes import Change, between, heaviest_first
from fedcount._comparing.figures import Compared, Sender
from fedcount._comparing.scores import curves, scoring
from fedcount._comparing.scores.curves import Curve
from fedcount._comparing.scores.scoring import Scoring
from fedcount._comparing.trials import Swept, Trial
from fedcount._core import adjusting, units
from fedcount._core.display import Displayed, report
from fedcount._core.errors import FedcountError, WrongKindError, type_name
from fedcount._core.inventory import SCHEMA, Inventory
from fedcount._core.payload import Payload, sides
from fedcount._core.run import Run, provenance
from fedcount._core.sources import METER
from fedcount._core.tensor import row_of
from fedcount._core.traffic import Scale

_Columns = str | list[str] | tuple[str, ...] | None


@dataclasses.dataclass(frozen=True, repr=False)
class Comparison(Displayed):
    """What `compare` and `sweep` return.

    Attributes:
      entries: Each name's `Inventory`, `Payload` or `Run`. The first is the baseline. A
        setting of a sweep that failed is in `errors` instead.
      clients, rounds, uplink, downlink, packed: As they were given to `compare`.
    """

    entries: Mapping[str, Compared]
    _: dataclasses.KW_ONLY
    clients: int | None = None
    rounds: int | None = None
    uplink: str | None = None
    downlink: str | None = None
    packed: bool = False
    _swept: Swept = Swept()  # noqa: RUF009
    _scoring: Scoring | None = None

    def __post_init__(self) -> None:
        if not self._swept.trials:
            check_names(self.entries)
        _check_kinds(self.entries)
        object.__setattr__(self, "entries", types.MappingProxyType(dict(self.entries)))
        if self._scale != Scale(basis=self._scale.basis) and models(self):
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
        scale = Scale.of(
            clients=self.clients,
            rounds=self.rounds,
            uplink=self.uplink,
            downlink=self.downlink,
            packed=self.packed,
        )
        basis = adjusting.basis_of(self.entries.values(), self.packed)
        return dataclasses.replace(scale, basis=basis)

    @functools.cached_property
    def _curves(self) -> dict[str, Curve]:
        found = scoring_of(self)
        if found is None:
            return {}
        return {
            name: curves.curve_of(value, found.by_entry[name], found.target, self._scale)
            for name, value in senders(self).items()
        }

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

    def plot(self, *, columns: _Columns = None, unit: str | None = None) -> Any:
        """Returns the matplotlib `Figure` that `--output` writes. Save it with its `savefig`.

        It shows score against cumulative bytes where there are scores, and else the sizes. The
        arguments are `--columns` and `--unit`.
        """
        return report().as_figure(self, columns, unit)

    def to_dict(self) -> dict[str, Any]:
        """Returns what `fedcount compare --json` prints."""
        entries = [
            *comparison_entries.of_models(models(self), self._scale.basis),
            *comparison_entries.of_rounds(senders(self), self._scale, self.packed),
        ]
        scored = {}
        if self._scoring:
            scored = self._scoring.to_dict()
            baseline = next(iter(self._curves.values()))
            for entry in entries:
                entry["score"] = self._scoring.by_entry[entry["name"]].name
                entry.update(comparison_entries.of_curve(self._curves[entry["name"]], baseline))
        if self._swept.trials:
            rows = in_order_of_trials(self, entries)
            entries = [row | trial.to_dict() for trial, row in rows]
        return {
            "schema": SCHEMA,
            "kind": "comparison",
            "of": "inventory" if models(self) else "payload",
            "basis": self._scale.basis.value,
            **scored,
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
                *(f"{name}: {warning}" for name, warning in warnings_by_name(self)),
                *self._swept.warnings,
            ],
        }


def check_names(entries: Mapping[str, object]) -> None:
    """Raises unless `entries` is a dict of two or more, by name."""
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
    """Returns the clients, rounds and links, with the basis of every headline figure."""
    return comparison._scale


def asked_scoring(comparison: Comparison) -> Scoring | None:
    """Returns the scores, if the user gave any or named a score or a target."""
    return comparison._scoring


def scoring_of(comparison: Comparison) -> Scoring | None:
    """Returns the scores that were asked for, or else the entries' own if they are in no doubt."""
    return comparison._scoring or scoring.own_scoring(comparison.entries)


def curves_of(comparison: Comparison) -> dict[str, Curve]:
    """Returns each entry's curve of `scoring_of`, or none."""
    return comparison._curves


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


def warnings_by_name(comparison: Comparison) -> Iterator[tuple[str, str]]:
    """Yields (entry's name, warning) for every warning of every entry."""
    for name, value in comparison.entries.items():
        yield from ((name, warning) for warning in value.warnings)
        if comparison._scoring:
            yield from ((name, text) for text in comparison._scoring.by_entry[name].warnings)
    scale = scale_of(comparison)
    for name, run in runs_in(comparison).items():
        if scale.clients not in (None, run.clients) or scale.rounds not in (None, run.rounds):
            warning = (
                f"its totals are its own, of {extent(run)}, whatever clients and rounds are given"
                " here"
            )
            if not provenance(run).metered:
                warning += "; to change them, rehearse it with --nodes and --rounds"
            yield name, warning


def extent(run: Run | Scale) -> str:
    """Writes "3 rounds with 10 clients", or as much of it as is known."""
    counts = {"round": run.rounds, "client": run.clients}
    return " with ".join(units.plural(n, noun) for noun, n in counts.items() if n is not None)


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
