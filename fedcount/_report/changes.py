"""The table of the tensors that differ between two entries of a `Comparison`."""

from fedcount._comparing.changes import Change, heaviest_first
from fedcount._comparing.comparison import Comparison, runs_in, scale_of
from fedcount._core import units, widths
from fedcount._core.basis import Basis
from fedcount._core.tensor import Tensor, type_text
from fedcount._report.table import Column, Table, numbers


def table(comparison: Comparison, top: int | None) -> Table:
    """Lists the tensors that differ, or the `top` heaviest of them and a row for the rest."""
    before, after = comparison.entries
    basis = scale_of(comparison).basis
    changes = heaviest_first(comparison.changes, basis)
    if not changes:
        where = " in the heaviest client's round" if runs_in(comparison) else ""
        return Table("", notes=[f"No tensor differs{where}."])
    if len(runs_in(comparison)) == 1 and not any(c.before and c.after for c in changes):
        (run,) = runs_in(comparison).values()
        own = {(t.direction, tensor.path) for t in run.heaviest.transfers for tensor in t.tensors}
        if own <= {(change.direction, change.path) for change in changes}:
            return Table("", notes=["The two name their tensors differently, so none is listed."])
    listing = Table(
        f"Tensors that differ, from {before} to {after}",
        [
            Column("tensor"),
            Column("change"),
            Column("type", is_detail=True),
            *numbers(basis.marked("bytes")),
        ],
    )
    for change in changes[:top]:
        verb = "added" if not change.before else "changed" if change.after else "removed"
        types = " -> ".join(_described(t, change) for t in (change.before, change.after) if t)
        where = f"{change.direction}, " if change.direction else ""
        listing.rows.append([_name(change), where + verb, types, _growth([change], basis)])
    if top is not None and (rest := changes[top:]):
        listing.rows.append(
            ["(the rest)", units.plural(len(rest), "tensor"), "", _growth(list(rest), basis)]
        )
    return listing


def _name(change: Change) -> str:
    before, after = change.before, change.after
    label = (after and after.label) or (before and before.label)
    moved = f", was {before.path}" if before and before.path != change.path else ""
    return (f"{change.path} ({label})" if label else change.path) + moved


def _described(tensor: Tensor, change: Change) -> str:
    """Writes a tensor's type, and whatever else of it has changed."""
    words = [type_text(tensor)]
    if tensor.secure:
        words.append(units.secure_at(tensor.bits))
    elif widths.has_declared_width(tensor):
        words.append(f"at {units.width(tensor.bits)}")
    before, after = change.before, change.after
    if tensor.role != "model" or (before and after and before.role != after.role):
        words.append(tensor.role)
    if before and after and before.placement != after.placement:
        words.append(tensor.placement or "unplaced")
    if before and after and {before.trainable, after.trainable} == {True, False}:
        words.append("trainable" if tensor.trainable else "not trainable")
    return " ".join(words)


def _growth(changes: list[Change], basis: Basis) -> str:
    """Writes the bytes that the changes add together, with a sign."""
    signed = [
        (sign, basis.size(t)) for c in changes for sign, t in ((-1, c.before), (1, c.after)) if t
    ]
    if any(size is None for _, size in signed):
        return "?"
    growth = sum(sign * (size or 0) for sign, size in signed)
    return f"{growth:+,}" if growth else "0"
