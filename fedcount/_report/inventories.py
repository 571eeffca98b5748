"""The table of an `Inventory`."""

from collections.abc import Iterator
from typing import Any

from fedcount._core import units
from fedcount._core.inventory import Inventory, knows_trainable
from fedcount._core.tensor import PLACEMENTS, ROLES
from fedcount._report.rows import Row, fold
from fedcount._report.table import Column, Table, numbers

_DETAILS = ("dtype", "placement", "role", "trainable", "device")


def tables(inventory: Inventory, depth: int | None = None, top: int | None = None) -> list[Table]:
    if not inventory:
        return [Table("No tensors.")]
    details = [field for field in _DETAILS if _varies(inventory, field)]

    def cells(row: Row) -> list[str]:
        size, is_exact = row.total("bytes")
        return [
            row.name,
            row.shape,
            *(_detail(field, row.common(field)) for field in details),
            units.count(*row.total("elements")),
            units.count(size, is_exact),
            units.share(size if is_exact else None, inventory.bytes),
        ]

    total = [
        f"total, {units.plural(len(inventory), 'tensor')}",
        *[""] * (1 + len(details)),
        units.count(inventory.elements, not inventory.unspecified_tensors),
        units.count(inventory.bytes, inventory.exact),
        "",
    ]
    grid = Table(
        "",
        [
            Column("name"),
            Column("shape"),
            *(Column(field, is_detail=True) for field in details),
            *numbers("elements", "bytes", "share"),
        ],
        [cells(row) for row in fold(inventory, depth, top)],
        [total],
        list(_notes(inventory, details)),
    )
    return [grid]


def _varies(inventory: Inventory, field: str) -> bool:
    # That an optimizer's state is not trainable says nothing.
    tensors = (t for t in inventory if field != "trainable" or t.role == "model")
    return len({getattr(tensor, field) for tensor in tensors}) > 1


def _detail(field: str, value: Any) -> str:
    if field == "trainable":
        return {True: "yes", False: "no", None: "?"}.get(value, "mixed")
    return "" if value is None else str(value)


def _amount(inventory: Inventory, noun: str) -> str:
    if inventory.unspecified_tensors and not inventory.elements:
        return f"an unknown number of {noun}s"
    elements = units.bound(
        units.plural(inventory.elements, noun), not inventory.unspecified_tensors
    )
    if not inventory.exact and not inventory.bytes:
        return f"{elements} (size unknown)"
    return f"{elements} ({units.size(inventory.bytes, inventory.exact)})"


def _notes(inventory: Inventory, details: list[str]) -> Iterator[str]:
    model = inventory.where(role="model")
    if model:
        headline = _amount(model, "parameter")
        if "dtype" not in details:
            headline += f" in {model[0].dtype}"
        if knows_trainable(model):
            trainable = model.where(trainable=True)
            is_exact = not trainable.unspecified_tensors and not model.where(trainable=None)
            count = (
                "all" if len(trainable) == len(model) else units.count(trainable.elements, is_exact)
            )
            headline += f", {count} trainable"
        yield headline
    for role in ROLES[1:]:
        if held := inventory.where(role=role):
            yield f"{role}: {_amount(held, 'element')}"
    for placement in PLACEMENTS:
        if held := inventory.where(placement=placement):
            where = "at the server" if placement == "server" else "at each client"
            yield f"{where}: {_amount(held, 'element')}"
    if unknown := sum(tensor.bytes is None for tensor in inventory):
        yield f"The size of {units.plural(unknown, 'tensor')} is unknown, and shown as ?."
        yield "Totals are lower bounds, and shares are of the bytes that are known."
