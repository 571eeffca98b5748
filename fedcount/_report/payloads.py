"""The tables of a `Payload`: its transfers, and then down and up side by side."""

from collections.abc import Callable, Iterator

from fedcount._core import secure_protocol, selection, units
from fedcount._core.basis import Basis
from fedcount._core.errors import some
from fedcount._core.inventory import Inventory
from fedcount._core.payload import DIRECTIONS, Payload
from fedcount._core.tensor import FIELDS, shape_text
from fedcount._core.traffic import Scale
from fedcount._report import rows, transfers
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


def tables(
    payload: Payload,
    scale: Scale,
    top: int | None = None,
    *,
    depth: int | None = None,
    fold_scalars: bool = False,
    left_out: Payload | None = None,
) -> list[Table]:
    """`left_out` is the rest of the round, where `payload` is only what some globs keep."""
    summary = _summary(payload, scale)
    if payload.assumed:
        shapes = [
            f"{one.path} {shape_text(one.declared)} as {shape_text(one.shape)}"
            for one in payload.assumed
        ]
        summary.notes.append(f"The figures rest on assumed sizes: {some(shapes)}.")
    if left_out and (left_out.down or left_out.up):
        summary.title = "Only the tensors that the globs keep"
        summary.notes.append(f"The globs leave out {selection.in_words(left_out)}.")
    if not (payload.down or payload.up):
        return [summary]
    return [transfers.table(payload, top, depth, fold_scalars), summary]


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
    if scale.clients and secure_protocol.applies_to(payload):
        table.notes.append(_protocol(payload, scale.clients))
    return table


def _protocol(payload: Payload, clients: int) -> str:
    size = secure_protocol.estimated_bytes(payload, clients)
    if size is None:
        return "The secure protocol's cost has no estimate, as the size of a secure sum is unknown."
    return (
        f"Estimate: under the protocol of Bonawitz et al. 2017, one of"
        f" {units.plural(clients, 'client')} moves {units.size(size)} in a round for its secure"
        " sums, both ways and the masked inputs included. No figure above includes this."
    )
