"""The tables of a `Comparison`."""

from collections.abc import Iterator
from typing import Any

from fedcount._core import units
from fedcount._core.changes import Change
from fedcount._core.comparison import Comparison, Figure, figures, ratio
from fedcount._core.inventory import Inventory
from fedcount._core.payload import Payload
from fedcount._core.tensor import Tensor, type_text
from fedcount._core.traffic import Scale
from fedcount._report import payloads
from fedcount._report.table import Column, Table, numbers

_TITLES = {"packed_up": "packed up"}


def tables(comparison: Comparison, scale: Scale, top: int | None = None) -> list[Table]:
    first = next(iter(comparison.entries.values()))
    found = (
        list(_rounds(comparison, scale))
        if isinstance(first, Payload)
        else [_side_by_side(comparison, "", 1)]
    )
    if len(comparison.entries) == 2:
        found.append(_changes(comparison, top))
    return found


def as_records(comparison: Comparison, scale: Scale) -> tuple[list[str], list[list[object]]]:
    """Returns a header and a row for each entry, for CSV."""
    baseline = figures(next(iter(comparison.entries.values())))
    records = []
    for name, value in comparison.entries.items():
        record: dict[str, Any] = {"name": name}
        suffix = "_bytes" if isinstance(value, Payload) else ""
        own = figures(value)
        for key, figure in own.items():
            record |= {key + suffix: figure.amount, f"{key}_ratio": ratio(figure, baseline[key])}
        if isinstance(value, Payload):
            record |= {
                "up_elements": value.up.elements,
                "secure_elements": value.up.secure_elements,
            }
            for scope, times in scale.scopes().items():
                record |= {
                    f"{scope}_{key}_bytes": figure.amount * times for key, figure in own.items()
                }
        record["exact"] = all(figure.exact for figure in own.values())
        records.append(record)
    return list(records[0]), [list(record.values()) for record in records]


def ratio_text(figure: Figure, baseline: Figure) -> str:
    value = ratio(figure, baseline)
    if value is None:
        return "-" if figure.exact and baseline.exact else "?"
    return f"{value:,.2f}×" if value >= 0.01 or not value else f"{value:.2g}×"


def _rounds(comparison: Comparison, scale: Scale) -> Iterator[Table]:
    table = _side_by_side(comparison, "Per client and round", 1)
    table.columns += numbers("secure")
    for row, value in zip(table.rows, comparison.entries.values(), strict=True):
        row.append(payloads.secure_share(value.up))  # type: ignore[union-attr]
    yield table
    for scope, times in scale.scopes().items():
        label = payloads.scope_label(scope, scale)
        if scope == "server_per_run":
            label += f" of {units.plural(scale.clients or 0, 'client')}"
        yield _side_by_side(comparison, label.capitalize(), times)


def _side_by_side(comparison: Comparison, title: str, times: int) -> Table:
    all_figures = {name: figures(value) for name, value in comparison.entries.items()}
    baseline = next(iter(all_figures.values()))
    table = Table(title, [Column("name")])
    for key in baseline:
        table.columns += numbers(_TITLES.get(key, key), "ratio")
    for name, own in all_figures.items():
        row = [name]
        for key, figure in own.items():
            write = units.count if key == "parameters" else units.size
            row += [write(figure.amount * times, figure.exact), ratio_text(figure, baseline[key])]
        table.rows.append(row)
    for name, value in comparison.entries.items():
        if isinstance(value, Inventory) and (rest := value.where(lambda t: t.role != "model")):
            table.notes.append(
                f"{name} also holds {units.size(rest.bytes, rest.exact)} of optimizer,"
                " state or duplicates."
            )
    return table


def _changes(comparison: Comparison, top: int | None) -> Table:
    before, after = comparison.entries
    changes = comparison.changes
    if not changes:
        return Table("", notes=["No tensor differs."])
    table = Table(
        f"Tensors that differ, from {before} to {after}",
        [Column("tensor"), Column("change"), Column("type", is_detail=True), *numbers("bytes")],
    )
    for change in changes[:top]:
        verb = "added" if not change.before else "changed" if change.after else "removed"
        types = " -> ".join(_described(t, change) for t in (change.before, change.after) if t)
        where = f"{change.direction}, " if change.direction else ""
        table.rows.append([change.path, where + verb, types, _growth([change])])
    if top is not None and (rest := changes[top:]):
        table.rows.append(
            ["(the rest)", units.plural(len(rest), "tensor"), "", _growth(list(rest))]
        )
    return table


def _described(tensor: Tensor, change: Change) -> str:
    """Writes a tensor's type, and whatever else of it has changed."""
    words = [type_text(tensor)]
    if tensor.secure:
        words.append(f"secure at {tensor.bits} bits")
    before, after = change.before, change.after
    if tensor.role != "model" or (before and after and before.role != after.role):
        words.append(tensor.role)
    if before and after and before.placement != after.placement:
        words.append(tensor.placement or "unplaced")
    if before and after and {before.trainable, after.trainable} == {True, False}:
        words.append("trainable" if tensor.trainable else "not trainable")
    return " ".join(words)


def _growth(changes: list[Change]) -> str:
    signed = [(sign, t.bytes) for c in changes for sign, t in ((-1, c.before), (1, c.after)) if t]
    if any(size is None for _, size in signed):
        return "?"
    growth = sum(sign * (size or 0) for sign, size in signed)
    return f"{growth:+,}" if growth else "0"
