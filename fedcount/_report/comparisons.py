"""The tables of a `Comparison`, and its rows for CSV."""

from collections.abc import Collection, Iterable, Iterator
from typing import Any

from fedcount._comparing import figures
from fedcount._comparing.comparison import (
    Comparison,
    by_text,
    extent,
    in_order_of_trials,
    models,
    runs_in,
    scale_of,
    senders,
    swept,
)
from fedcount._comparing.figures import Figure, Sender, whole_run
from fedcount._comparing.trials import Trial
from fedcount._core import secure_protocol
from fedcount._core.payload import DIRECTIONS
from fedcount._core.run import Run
from fedcount._core.traffic import Scale, Scope
from fedcount._report import amounts, changes, comparison_columns, comparison_notes
from fedcount._report.table import Table

_Columns = str | Iterable[str] | None
_SIDES = ("down", "up", "packed_up")


def tables(
    comparison: Comparison,
    top: int | None = None,
    columns: _Columns = None,
    unit: str | None = None,
) -> list[Table]:
    """With `columns`, or of a sweep, the tensors that differ are listed only if `top` asks."""
    is_plain = columns is None and not swept(comparison).trials
    has_listing = len(comparison.entries) == 2 and (is_plain or top is not None)
    listing = [changes.table(comparison, top)] if has_listing else []
    return [summary(comparison, columns, unit), *listing]


def summary(comparison: Comparison, columns: _Columns = None, unit: str | None = None) -> Table:
    """Has a row for each entry."""
    amounts.check_unit(unit)
    kinds = comparison_columns.chosen(comparison, comparison_columns.parsed(columns))
    table = comparison_columns.table(comparison, kinds, unit)
    table.is_as_chosen = columns is not None
    if models(comparison):
        table.notes += comparison_notes.of_models(comparison)
    elif comparison.entries:
        table.title = _title(comparison, {kind.scope for kind in kinds.values()})
        table.notes += comparison_notes.of_rounds(comparison, kinds)
    failures = by_text(comparison, comparison.errors.items())
    table.notes += [f"Error in {names}: {error}" for error, names in failures.items()]
    table.notes += swept(comparison).findings
    return table


def as_records(comparison: Comparison) -> tuple[list[str], list[list[object]]]:
    """Returns a header and a row for each entry. Programs read by position, so add only last."""
    records = [*_model_records(comparison), *_round_records(comparison)]
    if swept(comparison).trials:
        records = [_with_trial(*row) for row in in_order_of_trials(comparison, records)]
    return list(records[0]), [list(record.values()) for record in records]


def _with_trial(trial: Trial, record: dict[str, Any]) -> dict[str, Any]:
    """Adds a column for each setting. One that is named like a figure is `setting_NAME`."""
    outcome = trial.to_dict()
    record = dict(record)
    for key, value in outcome.pop("settings").items():
        title = key
        while title in record or title in outcome:
            title = f"setting_{title}"
        record[title] = str(value) if isinstance(value, list) else value
    return record | outcome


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
        yield record | _paper_record(value, scale)


def _paper_record(value: Sender, scale: Scale) -> dict[str, Any]:
    fewest, most = figures.clients_per_round(value, scale) or (None, None)
    return {
        **{f"{way}_parameters": figures.parameters(value, way).amount for way in DIRECTIONS},
        **{f"{way}_wire_bytes": figures.amount(figures.wire(value, way)) for way in DIRECTIONS},
        "run_wire_bytes": figures.amount(figures.whole_run_wire(value, scale)),
        "min_clients_per_round": fewest,
        "max_clients_per_round": most,
        "packed_down_bytes": figures.of_round(value)["packed_down"].amount,
    }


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
