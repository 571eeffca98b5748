"""The table of a round's tensors, under a heading for each kind of transfer."""

import itertools
from collections.abc import Iterator
from typing import NamedTuple

from fedcount._core import units
from fedcount._core.payload import DIRECTIONS, Direction, Payload
from fedcount._core.tensor import type_text
from fedcount._report import rows
from fedcount._report.rows import Row
from fedcount._report.table import Column, Table, numbers


class _Section(NamedTuple):
    heading: str
    direction: Direction
    rows: list[Row]


def table(payload: Payload, top: int | None, depth: int | None, fold_scalars: bool) -> Table:
    """`top` keeps the heaviest rows each way, and `depth` joins paths that start alike."""
    title = "Transfers"
    if top is not None and max(len(payload.down), len(payload.up)) > top:
        title = "The heaviest tensors"
        sections = [
            _Section(way, way, rows.fold(getattr(payload, way), depth, top)) for way in DIRECTIONS
        ]
    else:
        sections = list(_by_transfer(payload, depth, fold_scalars))
    shown = [row for section in sections for row in section.rows]
    columns = [Column("tensor")]
    if any(map(_label, shown)):
        columns.append(Column("label", is_detail=True))
    columns += [Column("type", is_detail=True), *numbers("elements", "bytes")]
    if any(tensor.secure for tensor in payload.up):
        columns += numbers("bits")
    listing = Table(f"{title}, per client and round", columns)
    assumed = {(one.direction, one.path) for one in payload.assumed}
    for heading, direction, section in sections:
        listing.rows.append([heading] + [""] * (len(columns) - 1))
        for row in section:
            cells = _cells(row, any((direction, t.path) in assumed for t in row.tensors))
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
        yield _Section(
            heading, direction, rows.with_scalars_folded(found) if fold_scalars else found
        )


def _label(row: Row) -> str:
    """Leaves out a label that the path repeats."""
    label = row.label
    return "" if f"/{label}/" in f"/{row.name}/" else label


def _cells(row: Row, is_assumed: bool) -> dict[str, str]:
    first = row.tensors[0]
    kind = row.shape if row.is_group else type_text(first)
    return {
        "tensor": f"  {row.name}",
        "label": _label(row),
        "type": f"{kind} (assumed)" if is_assumed else kind,
        "elements": units.count(*row.total("elements")),
        "bytes": units.count(*row.total("bytes")),
        "bits": units.bare_width(first.bits) if first.secure and not row.is_group else "",
    }
