"""The table of a round's tensors, under a heading for each kind of transfer."""

import itertools
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from fedcount._core import units, widths
from fedcount._core.inventory import Inventory, has_declared_width
from fedcount._core.payload import DIRECTIONS, Payload
from fedcount._core.tensor import Tensor, type_text
from fedcount._report import rows
from fedcount._report.rows import Row
from fedcount._report.table import Column, Table, numbers


class _Section(NamedTuple):
    heading: str
    rows: list[Row]


def table(payload: Payload, top: int | None, depth: int | None, fold_scalars: bool) -> Table:
    """Returns the table of all that crosses.

    `top` keeps the heaviest rows each way, and `depth` joins paths that start alike.
    """
    title = "Transfers"
    if top is not None and max(len(payload.down), len(payload.up)) > top:
        title = "The heaviest tensors"
        sections = [
            _Section(way, rows.fold(getattr(payload, way), depth, top)) for way in DIRECTIONS
        ]
    else:
        sections = list(_by_transfer(payload, depth, fold_scalars))
    shown = [row for section in sections for row in section.rows]
    columns = [Column("tensor")]
    if any(map(_label, shown)):
        columns.append(Column("label", is_detail=True))
    columns += [Column("type", is_detail=True), *numbers("elements", "bytes")]
    is_declared = any(map(has_declared_width, (payload.down, payload.up)))
    if is_declared or any(tensor.secure for tensor in payload.up):
        columns += numbers("bits")
    if is_declared:
        columns += numbers("packed bytes")
    listing = Table(f"{title}, per client and round", columns)
    for heading, section in filter(lambda section: section.rows, sections):
        listing.rows.append([heading] + [""] * (len(columns) - 1))
        for row in section:
            cells = _cells(row)
            listing.rows.append([cells[column.title] for column in columns])
    if any(row.is_group and row.name == rows.SCALARS for row in shown):
        listing.notes.append("--all lists the scalars.")
    return listing


def _by_transfer(payload: Payload, depth: int | None, fold_scalars: bool) -> Iterator[_Section]:
    has_phases = any(transfer.phase > 1 for transfer in payload.transfers)
    runs = itertools.groupby(
        (transfer for transfer in payload.transfers if transfer.tensors),
        lambda transfer: (transfer.phase, transfer.direction, transfer.intrinsic),
    )
    for (phase, direction, intrinsic), transfers in runs:
        heading = (f"phase {phase}, " if has_phases else "") + f"{direction}: {intrinsic}"
        found = rows.fold((tensor for one in transfers for tensor in one.tensors), depth)
        yield _Section(heading, rows.with_scalars_folded(found) if fold_scalars else found)


def _label(row: Row) -> str:
    """Returns the row's label, or "" if its path says the same."""
    label = row.label
    return "" if f"/{label}/" in f"/{row.name}/" else label


def _cells(row: Row) -> dict[str, str]:
    first, whole = row.tensors[0], Inventory(row.tensors)
    is_assumed = any(tensor.assumed for tensor in row.tensors)
    kind = row.shape if row.is_group else type_text(first)
    return {
        "tensor": f"  {row.name}",
        "label": _label(row),
        "type": f"{kind} (assumed)" if is_assumed else kind,
        "elements": units.count(*row.total("elements")),
        "bytes": units.count(*row.total("bytes")),
        "bits": _width(row.tensors),
        "packed bytes": units.count(
            whole.packed_bytes or (0 if whole.exact else None), whole.exact
        ),
    }


def _width(tensors: Sequence[Tensor]) -> str:
    """Writes the width that all the tensors have, if it is a secure sum's or the user's."""
    stated = {t.bits if t.secure or widths.has_declared_width(t) else None for t in tensors}
    return "" if len(stated) > 1 or None in stated else units.bare_width(stated.pop())
