"""The tables of a `Payload`: its transfers, and then down and up side by side."""

from collections.abc import Callable, Iterator

from fedcount._core import assumptions, secure_protocol, selection, traffic, units
from fedcount._core.basis import DECLARED_WIDTH, PREDICTED, Basis
from fedcount._core.errors import some
from fedcount._core.inventory import Inventory, has_declared_width
from fedcount._core.payload import DIRECTIONS, Assumption, Payload
from fedcount._core.tensor import FIELDS, shape_text
from fedcount._core.traffic import Scale
from fedcount._report import holdings, rows, transfers
from fedcount._report.latex import Footnote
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
    top: int | None = None,
    *,
    depth: int | None = None,
    fold_scalars: bool = True,
) -> list[Table]:
    """Returns the transfers, their totals, and the server against a client."""
    scale = traffic.scale_of(payload)
    summary, left_out = _summary(payload, scale), payload.left_out
    if not payload.data:
        summary.notes.append(Footnote(PREDICTED))
    if payload.assumed:
        alike = assumptions.paths_by_claim(payload.assumed, _claim)
        assumed = some([f"{some(paths, 2)} {claim}" for claim, paths in alike.items()])
        summary.notes.append(Footnote(f"The figures rest on assumed sizes: {assumed}."))
    hint = assumptions.hint([*payload.down, *payload.up])
    if hint and not any(hint in warning for warning in payload.warnings):  # As of a stored run.
        summary.notes.append(f"A size is unknown{hint}.")
    if left_out and (left_out.down or left_out.up):
        summary.title = "Only the tensors that the globs keep"
        summary.notes.append(Footnote(f"The globs leave out {selection.in_words(left_out)}."))
    shown = [summary]
    if payload.down or payload.up:
        shown.insert(0, transfers.table(payload, top, depth, fold_scalars))
    if payload.held:
        shown.append(holdings.table(payload, payload.held, scale.basis))
    return shown


def _claim(one: Assumption) -> str:
    """Writes what is assumed briefly, as "[?,50] as [20,50]" or "up at 2 bits"."""
    words = []
    if one.shape != one.declared:
        words.append(f"{shape_text(one.declared)} as {shape_text(one.shape)}")
    if one.dtype is not None:
        words.append(f"as {one.dtype}")
    if one.string_bytes is not None:
        words.append(f"at {units.plural(one.string_bytes, 'byte')} a string")
    if one.bits is not None:
        words.append(f"{one.direction} at {units.width(one.bits)}")
    return " ".join(words)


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
    """Writes the share of the elements that are securely summed.

    By elements. With an unknown size among them, only all or none can be told.
    """
    secure = [tensor.secure for tensor in up]
    if up and (all(secure) or not any(secure)):
        return "100%" if secure[0] else "0%"
    return "?" if up.unspecified_tensors else units.share(up.secure_elements, up.elements)


def _summary(payload: Payload, scale: Scale) -> Table:
    table = Table("", [Column("per client and round"), *numbers(*DIRECTIONS)])
    sides = (payload.down, payload.up)

    def sizes(basis: Basis, write: Callable[[int, bool], str], times: int = 1) -> list[str]:
        return [write(basis.total(side) * times, side.exact) for side in sides]

    elements = (units.count(side.elements, not side.unspecified_tensors) for side in sides)
    table.rows.append(["elements", *elements])
    table.rows.append(["bytes", *sizes(Basis.BYTES, units.count)])
    is_declared = any(map(has_declared_width, sides))
    if not is_declared:
        table.rows.append(["size", *sizes(Basis.BYTES, units.size)])
    differs = any(side.packed_bytes != side.bytes for side in sides)
    if differs or is_declared:
        table.rows.append(["packed bytes", *sizes(Basis.PACKED, units.count)])
        table.rows.append(["packed size", *sizes(Basis.PACKED, units.size)])
    table.rows.append(["securely summed", "", secure_share(payload.up)])
    if scale.downlink or scale.uplink:
        times = (
            "" if seconds is None else units.duration(seconds, getattr(payload, direction).exact)
            for direction, seconds in scale.seconds(payload).items()
        )
        table.rows.append([scale.basis.marked("transfer time", _PACKED_LABEL), *times])
    for scope, multiple in scale.scopes().items():
        label = scale.basis.marked(scope_label(scope, scale), _PACKED_LABEL)
        table.totals.append([label, *sizes(scale.basis, units.size, multiple)])
        if scope == "server_per_round":
            bits = sizes(scale.basis, units.binary_bits, multiple)
            table.totals.append(["  the same in bits", *bits])
    table.notes.append(f"{units.plural(payload.phases, 'phase')} of uploads. {FRAMING}")
    if is_declared:
        table.notes.append(Footnote(DECLARED_WIDTH))
    if differs and any(tensor.secure for tensor in payload.up):
        table.notes.append(PACKED)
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
