"""The tables of a `Comparison`, and its rows for CSV."""

from collections.abc import Collection, Iterable, Iterator
from typing import Any

from fedcount._comparing import figures
from fedcount._comparing.comparison import (
    Comparison,
    extent,
    models,
    runs_in,
    scale_of,
    senders,
)
from fedcount._comparing.figures import Figure, Sender, whole_run
from fedcount._core import secure_protocol, units
from fedcount._core.errors import some
from fedcount._core.run import Run, is_projected
from fedcount._core.tensor import MODEL_ROLES
from fedcount._core.traffic import Scale, Scope
from fedcount._report import amounts, changes, comparison_columns
from fedcount._report.table import Table

_Columns = str | Iterable[str] | None
_SIDES = ("down", "up", "packed_up")


def tables(
    comparison: Comparison,
    top: int | None = None,
    columns: _Columns = None,
    unit: str | None = None,
) -> list[Table]:
    """Whoever chooses the columns wants that table alone, unless they ask for `top` too."""
    has_listing = len(comparison.entries) == 2 and (columns is None or top is not None)
    listing = [changes.table(comparison, top)] if has_listing else []
    return [summary(comparison, columns, unit), *listing]


def summary(comparison: Comparison, columns: _Columns = None, unit: str | None = None) -> Table:
    """Has a row for each entry."""
    amounts.check_unit(unit)
    kinds = comparison_columns.chosen(comparison, comparison_columns.parsed(columns))
    table = comparison_columns.table(comparison, kinds, unit)
    if models(comparison):
        table.notes += _model_notes(comparison)
        return table
    scopes = {kind.scope for kind in kinds.values()}
    table.title = _title(comparison, scopes)
    if runs_in(comparison) and any(scopes) and not {"clients", "rounds"} <= kinds.keys():
        table.notes.append(_extents(comparison))
    table.notes += [*_run_notes(comparison, scopes), *_column_notes(comparison, kinds)]
    for name, value in senders(comparison).items():
        if paths := list(dict.fromkeys(one.path for one in figures.one_round(value).assumed)):
            table.notes.append(f"The figures of {name} rest on assumed sizes of {some(paths)}.")
    return table


def as_records(comparison: Comparison) -> tuple[list[str], list[list[object]]]:
    """Returns a header and a row for each entry. Programs read by position, so add only last."""
    records = [*_model_records(comparison), *_round_records(comparison)]
    return list(records[0]), [list(record.values()) for record in records]


def _title(comparison: Comparison, scopes: Collection[Scope | None]) -> str:
    # A run has its own clients and rounds.
    scale = Scale() if runs_in(comparison) else scale_of(comparison)
    parts = ["Per client and round"] if None in scopes else []
    if "server_per_round" in scopes:
        parts.append(f"all {f'{scale.clients:,} ' if scale.clients else ''}clients in one round")
    if "client_per_run" in scopes:
        parts.append(f"one client in all {f'{scale.rounds:,} ' if scale.rounds else ''}rounds")
    if "server_per_run" in scopes:
        parts.append("the whole run" + ("" if runs_in(comparison) else f" of {extent(scale)}"))
    title = ", and ".join(parts)
    return title[0].upper() + title[1:]


def _extents(comparison: Comparison) -> str:
    """Says what the totals are of, where no column does."""
    extents = {
        name: extent(value if isinstance(value, Run) else scale_of(comparison))
        for name, value in senders(comparison).items()
    }
    if len(alike := set(extents.values())) == 1:
        return f"Each run has {alike.pop()}."
    known = [f"{name} has {text}" for name, text in extents.items() if text]
    return f"The runs differ: {', and '.join(known)}."


def _model_notes(comparison: Comparison) -> Iterator[str]:
    for name, model in models(comparison).items():
        if buffers := model.where(role="buffer"):
            size = units.size(buffers.bytes, buffers.exact)
            yield f"The bytes of {name} include {size} of buffers, which are no parameters."
        if rest := model.where(lambda tensor: tensor.role not in MODEL_ROLES):
            size = units.size(rest.bytes, rest.exact)
            yield f"{name} also holds {size} of optimizer, state or duplicates."


def _run_notes(comparison: Comparison, scopes: Collection[Scope | None]) -> Iterator[str]:
    runs, scale = runs_in(comparison), scale_of(comparison)
    if runs and None in scopes:
        yield "A Flower run's down and up are the most that any client moved in any round."
    if runs and {"server_per_round", "client_per_run"} & set(scopes):
        yield "A Flower run's total is of its own heaviest round, or its own heaviest client."
    if not {"client_per_run", "server_per_run"} & set(scopes):
        return
    for name, run in runs.items():
        if is_projected(run):
            yield (
                f"{name} is projected (≈): {run.rehearsed_rounds:,} of its"
                f" {units.plural(run.rounds, 'round')} ran, and the rest are taken to be like"
                " the last."
            )
        if run.stopped:
            yield f"{name} was stopped after {units.plural(run.rounds, 'round')}, and has more."
    if "server_per_run" in scopes:
        unknown = [name for name, v in senders(comparison).items() if not whole_run(v, scale)]
        if unknown:
            yield f"The whole run of {', '.join(unknown)} needs the number of clients and rounds."


def _column_notes(comparison: Comparison, columns: Collection[str]) -> Iterator[str]:
    if "protocol" in columns and comparison.clients:
        yield (
            "The protocol's cost is an estimate, after Bonawitz et al. 2017, of what one of"
            f" {units.plural(comparison.clients, 'client')} moves both ways for its secure sums,"
            " the masked inputs included. No other column includes it."
            + (" A Flower run's messages hold their own protocol." if runs_in(comparison) else "")
        )
    if "time" in columns:
        links = {"down": comparison.downlink, "up": comparison.uplink}
        rates = " and ".join(f"{rate} {side}" for side, rate in links.items() if rate)
        yield f"The time is one client's in one round, at {rates}."


def _with_ratios(
    own: dict[str, Figure], first: dict[str, Figure], keys: Iterable[str], suffix: str
) -> dict[str, Any]:
    record: dict[str, Any] = {}
    for key in keys:
        record[key + suffix] = own[key].amount
        record[f"{key}_ratio"] = figures.ratio(own[key], first[key])
    return record


def _model_records(comparison: Comparison) -> Iterator[dict[str, Any]]:
    entries = {name: figures.of_model(model) for name, model in models(comparison).items()}
    for name, own in entries.items():
        yield {
            "name": name,
            **_with_ratios(own, next(iter(entries.values())), own, ""),
            "exact": all(figure.exact for figure in own.values()),
        }


def _round_records(comparison: Comparison) -> Iterator[dict[str, Any]]:
    entries, scale = senders(comparison), scale_of(comparison)
    for name, value in entries.items():
        sent, first = figures.one_round(value), next(iter(entries.values()))
        own, baseline = figures.of_round(value), figures.of_round(first)
        record = {"name": name, **_with_ratios(own, baseline, _SIDES, "_bytes")}
        record |= {"up_elements": sent.up.elements, "secure_elements": sent.up.secure_elements}
        for scope in scale.scopes():
            scaled = figures.in_scope(value, scope, scale) or {}
            record |= {f"{scope}_{key}_bytes": scaled[key].amount for key in _SIDES}
        record["exact"] = own["both"].exact
        record |= _with_ratios(own, baseline, ["both"], "_bytes")
        if runs_in(comparison) or "server_per_run" in scale.scopes():
            record |= _run_record(value, first, scale)
        if scale.clients:
            record["secure_protocol_bytes"] = secure_protocol.estimated_bytes(sent, scale.clients)
        if scale.uplink or scale.downlink:
            record |= {f"{side}_seconds": time for side, time in scale.seconds(sent).items()}
        yield record


def _run_record(value: Sender, first: Sender, scale: Scale) -> dict[str, Any]:
    total, own = whole_run(value, scale), value if isinstance(value, Run) else scale
    return {
        "clients": own.clients,
        "rounds": own.rounds,
        "run_bytes": total and total.amount,
        "run_ratio": figures.ratio(total, whole_run(first, scale)),
        "run_exact": total and total.exact,
        "run_projected": total and total.projected,
    }
