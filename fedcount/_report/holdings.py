"""The table of the server against one client: what each holds, and what passes between them."""

from collections.abc import Iterator

from fedcount._core import assumptions, units
from fedcount._core.basis import Basis
from fedcount._core.errors import some
from fedcount._core.inventory import Inventory
from fedcount._core.payload import PERHAPS_MORE, Payload, may_be_sent
from fedcount._report.table import Column, Table, numbers


def table(payload: Payload, held: Inventory, basis: Basis) -> Table:
    """Returns the table of the server against one client.

    What is sent is sized by `basis`, and what is held always takes its whole dtype.
    """
    listing = Table(
        "The server against one client",
        [Column("in one round"), *numbers("tensors", "elements", "size")],
    )
    listing.rows.append(_row("the server holds", held.where(placement="server")))
    if payload.never_sent is not None and held.where(placement="server"):
        listing.rows.append(_row("  of which never leaves it", payload.never_sent))
    listing.rows.append(_row("a client starts with", held.where(placement="clients")))
    if unplaced := held.where(placement=None):
        listing.rows.append(_row("arguments with no placement", unplaced))
    kept = "" if payload.left_out is None else ", of what the globs keep"
    for words, tensors in (("goes down", payload.down), ("comes up", payload.up)):
        listing.rows.append(_row(basis.marked(words + kept, "{} (packed)"), tensors, basis))
    listing.notes += _notes(payload, held)
    return listing


def _row(name: str, tensors: Inventory, basis: Basis = Basis.BYTES) -> list[str]:
    elements, size = tensors.elements, basis.total(tensors)
    count = sum(tensor is not PERHAPS_MORE for tensor in tensors)
    has_elements = not tensors.unspecified_tensors
    return [
        name,
        units.count(count, count == len(tensors)),
        units.count(elements if elements or has_elements else None, has_elements),
        units.size(size if size or tensors.exact else None, tensors.exact),
    ]


def _notes(payload: Payload, held: Inventory) -> Iterator[str]:
    if unknown := sum(tensor.bytes is None for tensor in held):
        hint = assumptions.hint(held, prefix="held:", brief=True)
        yield f"The size of {units.plural(unknown, 'held tensor')} is unknown{hint}."
    if in_doubt := may_be_sent(payload):
        yield f"The round doesn't show whether {some(in_doubt, 2)} leaves the server."
