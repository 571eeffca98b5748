"""The table of an `Inventory`."""

from typing import Any

from fedcount._core import units
from fedcount._core.inventory import Inventory, has_exact_bytes
from fedcount._report import summaries
from fedcount._report.rows import Row, fold
from fedcount._report.table import Column, Table, numbers

_DETAILS = ("dtype", "placement", "role", "trainable", "device")


def tables(inventory: Inventory, depth: int | None = None, top: int | None = None) -> list[Table]:
    if not inventory:
        return [Table("No tensors.")]
    details = [field for field in _DETAILS if _varies(inventory, field)]
    rows = fold(inventory, depth, top)
    labels = ["label"] if any(row.label for row in rows) else []

    def cells(row: Row) -> list[str]:
        size, is_exact = row.total("bytes")
        return [
            row.name,
            *(row.label for _ in labels),
            row.shape,
            *(_detail(field, row.common(field)) for field in details),
            units.count(*row.total("elements")),
            units.count(size, is_exact),
            units.share(size if is_exact else None, inventory.bytes),
        ]

    def total(name: str, part: Inventory) -> list[str]:
        return [
            f"{name}, {units.plural(len(part), 'tensor')}",
            *("" for _ in (*labels, "shape", *details)),
            units.count(part.elements, not part.unspecified_tensors),
            units.count(part.bytes, has_exact_bytes(part)),
            "",
        ]

    parts = summaries.sides(inventory) | {"total": inventory}
    grid = Table(
        "",
        [
            Column("name"),
            *(Column(title, is_detail=True) for title in labels),
            Column("shape"),
            *(Column(field, is_detail=True) for field in details),
            *numbers("elements", "bytes", "share"),
        ],
        [cells(row) for row in rows],
        [total(name, part) for name, part in parts.items()],
        list(summaries.notes(inventory, names_dtype="dtype" not in details)),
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
