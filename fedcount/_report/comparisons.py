"""The tables of a `Comparison`."""

from collections.abc import Collection, Iterable

from fedcount._comparing.comparison import (
    Comparison,
    asked_scoring,
    extent,
    models,
    runs_in,
    scale_of,
    swept,
)
from fedcount._comparing.remarks import by_text
from fedcount._core.traffic import Scale
from fedcount._report import amounts, changes, comparison_columns, comparison_notes, latex_layout
from fedcount._report.comparison_kinds import Kind
from fedcount._report.table import Table
from fedcount._report.verdicts import sweeps

_Columns = str | Iterable[str] | None


def tables(
    comparison: Comparison,
    top: int | None = None,
    columns: _Columns = None,
    unit: str | None = None,
) -> list[Table]:
    """Returns the summary, and for two entries the tensors that differ.

    With `columns`, with scores, or of a sweep, those are listed only if `top` asks.
    """
    is_plain = columns is None and not swept(comparison).trials and not asked_scoring(comparison)
    has_listing = len(comparison.entries) == 2 and (is_plain or top is not None)
    listing = [changes.table(comparison, top)] if has_listing else []
    return [summary(comparison, columns, unit), *listing]


def summary(comparison: Comparison, columns: _Columns = None, unit: str | None = None) -> Table:
    """Returns the table that has a row for each entry."""
    amounts.check_unit(unit)
    kinds = comparison_columns.chosen(comparison, comparison_columns.parsed(columns))
    return _table_of(comparison, kinds, unit, is_as_chosen=columns is not None)


def summary_for_a_page(comparison: Comparison, columns: _Columns, unit: str | None) -> Table:
    """Returns `summary`, without as many of the default columns as LaTeX's page has no room for."""
    table = summary(comparison, columns, unit)
    if columns is not None:
        return table
    usual = kinds = comparison_columns.chosen(comparison, None)
    for spared in comparison_columns.SPARED_IN_TURN:
        fewer = {key: kind for key, kind in kinds.items() if key not in spared}
        if latex_layout.fits(table) or not fewer:
            break
        kinds = fewer
        table = _table_of(comparison, kinds, unit, is_as_chosen=False)
    if left_out := [key for key in usual if key not in kinds]:
        table.notes.append(f"Left out to fit the page: {', '.join(left_out)}. See --columns.")
    return table


def _table_of(
    comparison: Comparison, kinds: dict[str, Kind], unit: str | None, is_as_chosen: bool
) -> Table:
    table = comparison_columns.table(comparison, kinds, unit)
    table.is_as_chosen = is_as_chosen
    sweeps.add_outcome(table, swept(comparison), unit, with_figures=not is_as_chosen)
    table.notes += comparison_notes.footnotes(comparison)
    if models(comparison):
        table.notes += comparison_notes.of_models(comparison)
    elif comparison.entries:
        table.title = _title(comparison, kinds.values())
        table.notes += comparison_notes.of_rounds(comparison, kinds)
    failures = by_text(comparison, comparison.errors.items())
    table.notes += [f"Error in {names}: {error}" for error, names in failures.items()]
    table.notes += swept(comparison).findings
    return table


def _title(comparison: Comparison, kinds: Collection[Kind]) -> str:
    """Says what the columns add up."""
    scopes = {kind.scope for kind in kinds if not kind.is_to_target}
    # A run has its own clients and rounds.
    scale = Scale() if runs_in(comparison) else scale_of(comparison)
    clients = f"all {f'{scale.clients:,} ' if scale.clients else ''}clients"
    parts = ["Per client and round"] if None in scopes else []
    if "server_per_round" in scopes:
        parts.append(f"{clients} in one round")
    if "client_per_run" in scopes:
        parts.append(f"one client in all {f'{scale.rounds:,} ' if scale.rounds else ''}rounds")
    if "server_per_run" in scopes:
        parts.append("the whole run" + ("" if runs_in(comparison) else f" of {extent(scale)}"))
    scoring = asked_scoring(comparison)
    if scoring and scoring.target and any(kind.is_to_target for kind in kinds):
        parts.append(f"{clients} both ways until {scoring.name} {scoring.target.in_words()}")
    title = ", and ".join(parts)
    return title[0].upper() + title[1:]
