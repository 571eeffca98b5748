"""Folds tensors into rows. Whatever is folded away gets a row, so rows add up to the total."""

import re
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from fedcount._core import units, widths
from fedcount._core.basis import Basis
from fedcount._core.iterables import grouped
from fedcount._core.tensor import FIELDS, Tensor, shape_text, size_sort_key

SCALARS = "(scalars)"
_FEW_SCALARS = 3
_DOT = re.compile(r"(?<=\w)\.(?=.)")


class Row(NamedTuple):
    """One tensor, or with `is_group` any number of them."""

    name: str
    tensors: Sequence[Tensor]
    is_group: bool = False

    @property
    def shape(self) -> str:
        if self.is_group:
            return units.plural(len(self.tensors), "tensor")
        return shape_text(self.tensors[0].shape)

    @property
    def label(self) -> str:
        """The label that all its tensors share, or else nothing."""
        labels = {tensor.label or "" for tensor in self.tensors}
        return labels.pop() if len(labels) == 1 else ""

    def common(self, field: str) -> Any:
        """Returns the value that all its tensors have, or else "mixed"."""
        values = {getattr(tensor, field) for tensor in self.tensors}
        return values.pop() if len(values) == 1 else "mixed"

    def total(self, field: str) -> tuple[int | None, bool]:
        """Returns the known part, `None` if there is none, and whether that is all."""
        known = [size for tensor in self.tensors if (size := getattr(tensor, field)) is not None]
        if len(known) == len(self.tensors):
            return sum(known), True
        least = sum(map(widths.least_bytes, self.tensors) if field == "bytes" else known)
        return least if known or least else None, False

    def sort_size(self) -> float:
        """Returns its bytes for sorting, with a tensor at its declared width if it has one."""
        return sum(
            size_sort_key(Basis.of_flag(widths.has_declared_width(tensor)).size(tensor))
            for tensor in self.tensors
        )


def fold(tensors: Iterable[Tensor], depth: int | None = None, top: int | None = None) -> list[Row]:
    """Joins paths that share their first `depth` parts, then keeps the `top` heaviest."""
    if depth is None:
        rows = [Row(tensor.path, [tensor]) for tensor in tensors]
    else:
        groups = grouped(tensors, lambda tensor: _prefix(tensor.path, depth))
        rows = [
            Row(name, group, [t.path for t in group] != [name]) for name, group in groups.items()
        ]
    if top is None:
        return rows
    rows.sort(key=lambda row: -row.sort_size())
    rest = [tensor for row in rows[top:] for tensor in row.tensors]
    return rows[:top] + ([Row("(the rest)", rest, is_group=True)] if rest else [])


def _prefix(path: str, depth: int) -> str:
    """Returns the first `depth` parts of a path.

    In the last part of a path, a "." parts names too, as in PyTorch's `h.0.attn.weight`.
    """
    *folders, name = path.split("/")
    if depth <= len(folders):
        return "/".join(folders[:depth])
    return "/".join([*folders, ".".join(_DOT.split(name)[: depth - len(folders)])])


def with_scalars_folded(rows: list[Row]) -> list[Row]:
    """Joins the scalars into a last row, if there are more than a few."""
    scalars = [row.tensors[0] for row in rows if _is_scalar(row)]
    if len(scalars) <= _FEW_SCALARS:
        return rows
    return [*(row for row in rows if not _is_scalar(row)), Row(SCALARS, scalars, is_group=True)]


def _is_scalar(row: Row) -> bool:
    """Whether it is one number of known size. A string may be large, so it is none."""
    first = row.tensors[0]
    return not row.is_group and first.shape == () and first.dtype != "str" and bool(first.bytes)


def records(rows: Iterable[Row]) -> Iterator[list[object]]:
    """Gives each row the fields of `Tensor`, for CSV. A sum with an unknown part is unknown."""
    for row in rows:
        record = {field: row.common(field) for field in FIELDS}
        record["path"] = row.name
        record["shape"] = None if row.is_group or record["shape"] is None else row.shape
        for field in ("elements", "bytes"):
            size, is_exact = row.total(field)
            record[field] = size if is_exact else None
        yield list(record.values())
