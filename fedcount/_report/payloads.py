"""The tables of a `Payload`: its transfers, and then down and up side by side."""

import itertools
from collections.abc import Callable, Iterator

from fedcount._core import units
from fedcount._core.basis import Basis
from fedcount._core.inventory import Inventory
from fedcount._core.payload import DIRECTIONS, Payload
from fedcount._core.tensor import FIELDS, type_text
from fedcount._core.traffic import Scale
from fedcount._report import rows
from fedcount._report.rows import Row
from fedcount._report.table import Column, Table, numbers

CSV_HEADER = ("direction", "phase", "intrinsic", *FIELDS)
FRAMING = "No figure includes a transport's framing."
PACKED = (
    "Packed bytes count a secure sum at its declared width. They are a floor: the protocol"
    " adds about log2(clients) bits an element, and messages of its own."
)
_PACKED_LABEL = "{} (packed)"
SCOPES = {
    "server_per_round": "server, per round of {clients}",
    "client_per_run": "per client, run of {rounds}",
    "server_per_run": "server, run of {rounds}",
}


def tables(payload: Payload, scale: Scale, top: int | None = None) -> list[Table]:
    listing = [_transfers(payload, top)] if payload.down or payload.up else []
    return [*listing, _summary(payload, scale)]


def records(payload: Payload) -> Iterator[list[object]]:
    for transfer in payload.transfers:
        for record in rows.records(rows.fold(transfer.tensors)):
            yield [transfer.direction, transfer.phase, transfer.intrinsic, *record]


def scope_label(scope: str, scale: Scale) -> str:
    return SCOPES[scope].format(
        clients=units.plural(scale.clients or 0, "client"),
        rounds=units.plural(scale.rounds or 0, "round"),
    )


def secure_share(up: Inventory) -> str:
    """By elements. With an unknown size among them, only all or none can be told."""
    secure = [tensor.secure for tensor in up]
    if up and (all(secure) or not any(secure)):
        return "100%" if secure[0] else "0%"
    return "?" if up.unspecified_tensors else units.share(up.secure_elements, up.elements)


def _transfers(payload: Payload, top: int | None) -> Table:
    has_bits = any(tensor.secure for tensor in payload.up)
    columns = [Column("tensor"), Column("type", is_detail=True), *numbers("elements", "bytes")]
    if has_bits:
        columns += numbers("bits")
    table = Table("Transfers, per client and round", columns)

    def add(heading: str, group: list[Row]) -> None:
        table.rows.append([heading] + [""] * (len(table.columns) - 1))
        for row in group:
            first = row.tensors[0]
            bits = units.count(first.bits) if first.secure and not row.is_group else ""
            table.rows.append(
                [
                    f"  {row.name}",
                    row.shape if row.is_group else type_text(first),
                    units.count(*row.total("elements")),
                    units.count(*row.total("bytes")),
                    *([bits] if has_bits else []),
                ]
            )

    if top is not None and max(len(payload.down), len(payload.up)) > top:
        table.title = "The heaviest tensors, per client and round"
        for direction in DIRECTIONS:
            add(direction, rows.fold(getattr(payload, direction), top=top))
        return table
    has_phases = any(transfer.phase > 1 for transfer in payload.transfers)
    runs = itertools.groupby(
        (transfer for transfer in payload.transfers if transfer.tensors),
        lambda transfer: (transfer.phase, transfer.direction, transfer.intrinsic),
    )
    for (phase, direction, intrinsic), transfers in runs:
        heading = (f"phase {phase}, " if has_phases else "") + f"{direction}: {intrinsic}"
        add(heading, rows.fold(tensor for transfer in transfers for tensor in transfer.tensors))
    return table


def _summary(payload: Payload, scale: Scale) -> Table:
    table = Table("", [Column("per client and round"), *numbers(*DIRECTIONS)])

    def add(label: str, cell: Callable[[Inventory], str]) -> None:
        table.rows.append([label, cell(payload.down), cell(payload.up)])

    def size(
        times: int, basis: Basis, write: Callable[[int, bool], str]
    ) -> Callable[[Inventory], str]:
        return lambda side: write(basis.total(side) * times, side.exact)

    add("elements", lambda side: units.count(side.elements, not side.unspecified_tensors))
    add("bytes", size(1, Basis.BYTES, units.count))
    add("size", size(1, Basis.BYTES, units.size))
    differs = any(side.packed_bytes != side.bytes for side in (payload.down, payload.up))
    if differs:
        add("packed bytes", size(1, Basis.PACKED, units.count))
        add("packed size", size(1, Basis.PACKED, units.size))
    table.rows.append(["securely summed", "", secure_share(payload.up)])
    if scale.downlink or scale.uplink:
        times = (
            "" if seconds is None else units.duration(seconds, getattr(payload, direction).exact)
            for direction, seconds in scale.seconds(payload).items()
        )
        table.rows.append([scale.basis.marked("transfer time", _PACKED_LABEL), *times])
    for scope, multiple in scale.scopes().items():
        label = scale.basis.marked(scope_label(scope, scale), _PACKED_LABEL)
        cells = (
            size(multiple, scale.basis, units.size)(side) for side in (payload.down, payload.up)
        )
        table.totals.append([label, *cells])
        if scope == "server_per_round":
            bits = size(multiple, scale.basis, units.binary_bits)
            table.totals.append(["  the same in bits", bits(payload.down), bits(payload.up)])
    table.notes = [
        f"{units.plural(payload.phases, 'phase')} of uploads. {FRAMING}",
        *([PACKED] if differs else []),
    ]
    return table
