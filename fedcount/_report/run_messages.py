"""The table of a run's types of message, with a row for the rounds and clients that are alike."""

import collections
import dataclasses
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from fedcount._core import run as runs
from fedcount._core import run_spans, units
from fedcount._core.basis import Basis
from fedcount._core.errors import some
from fedcount._core.inventory import Inventory, has_exact_bytes
from fedcount._core.payload import Payload
from fedcount._core.run import Run
from fedcount._report.table import Column, Table, numbers

# Past these, one type of message gets one row: for all of its sizes, or all of its exchanges.
_MOST_SIZES = 8
_MOST_EXCHANGES = 6
_MOST_RANGES = 3
_MOST_NAMES = 3


class _Size(NamedTuple):
    """The known bytes, and whether they are all."""

    bytes: int
    exact: bool


class _Exchange(NamedTuple):
    """A message and its reply, or all those of one type in a client's round."""

    name: str
    down: _Size
    up: _Size


@dataclasses.dataclass
class _Row:
    """Some exchanges of one type.

    Attributes:
      attendance: By the first and the last round of a span, how many clients take part.
    """

    exchanges: set[_Exchange] = dataclasses.field(default_factory=set)
    attendance: collections.Counter[tuple[int, int]] = dataclasses.field(
        default_factory=collections.Counter
    )
    clients: set[int] = dataclasses.field(default_factory=set)


def table(run: Run, basis: Basis) -> Table:
    """Returns the table. Where a `Meter`'s clients differ, its rows name them."""
    rows = _rows(run, basis)
    clients_differ = any(
        row.clients != alike[0].clients for alike in rows.values() for row in alike
    )
    names = [str(name) for name in run.client_names] if clients_differ else []
    columns = [Column("message"), Column("rounds"), *numbers("clients", "down", "up")]
    if names:
        columns.append(Column("which clients", is_detail=True))
    found = Table(f"What one client receives and sends, in {basis.marked('bytes')}", columns)
    for name, alike in rows.items():
        for row in alike:
            cells = [
                name,
                rounds_text(run, row.attendance),
                _range_text([_Size(clients, True) for clients in row.attendance.values()]),
                _range_text([exchange.down for exchange in row.exchanges]),
                _range_text([exchange.up for exchange in row.exchanges]),
            ]
            if names:
                cells.append(some([names[client] for client in sorted(row.clients)], _MOST_NAMES))
            found.rows.append(cells)
    return found


def _rows(run: Run, basis: Basis) -> dict[str, list[_Row]]:
    """Returns the rows of each type of message. Rounds that are unknown have none."""
    spans = runs.rehearsed_spans(run) if runs.why_unsteady(run) else runs.spans(run)
    metered = runs.provenance(run).metered
    exchanges = {
        id(payload): _exchanges(payload, basis, metered)
        for payload in run_spans.distinct_payloads(spans)
    }
    sizes: dict[str, dict[_Exchange, None]] = collections.defaultdict(dict)
    for of_payload in exchanges.values():
        for exchange in of_payload:
            sizes[exchange.name][exchange] = None
    rows = {
        name: [_Row({one}) for one in alike] if len(alike) <= _MOST_SIZES else [_Row(set(alike))]
        for name, alike in sizes.items()
    }
    row_of = {one: row for alike in rows.values() for row in alike for one in row.exchanges}
    for span in spans:
        for client, payload in span.payloads:
            for exchange in exchanges[id(payload)]:
                row_of[exchange].attendance[span.first, span.last] += 1
                row_of[exchange].clients.add(client)
    return rows


def _exchanges(payload: Payload, basis: Basis, metered: bool) -> list[_Exchange]:
    by_type: dict[str, dict[int, dict[str, list[Inventory]]]] = {}
    for transfer in payload.transfers:
        phases = by_type.setdefault(transfer.intrinsic, {})
        pair = phases.setdefault(transfer.phase, {"down": [], "up": []} if metered else {})
        pair.setdefault(transfer.direction, []).append(transfer.tensors)
    exchanges = []
    for message_type, phases in by_type.items():
        pairs = list(phases.values())
        if len(pairs) > _MOST_EXCHANGES:
            named = {f"{message_type}, all {len(pairs):,}": pairs}
        elif len(pairs) > 1:
            named = {
                f"{message_type}, {place} of {len(pairs)}": [pair]
                for place, pair in enumerate(pairs, start=1)
            }
        else:
            named = {message_type: pairs}
        exchanges += [
            _Exchange(name, _size(group, "down", basis), _size(group, "up", basis))
            for name, group in named.items()
        ]
    return exchanges


def _size(pairs: Sequence[dict[str, list[Inventory]]], direction: str, basis: Basis) -> _Size:
    """Adds up one direction. A reply that was never sent has an unknown size."""
    sides = [tensors for pair in pairs for tensors in pair.get(direction, ())]
    is_exact = all(direction in pair for pair in pairs) and all(map(_is_known, sides))
    return _Size(sum(map(basis.total, sides)), is_exact)


def _is_known(tensors: Inventory) -> bool:
    return tensors.exact or has_exact_bytes(tensors)


def _range_text(sizes: Sequence[_Size]) -> str:
    least, most = min(size.bytes for size in sizes), max(size.bytes for size in sizes)
    if not all(size.exact for size in sizes):
        return units.count(least or None, exact=False)
    return f"{least:,}" if least == most else f"{least:,} to {most:,}"


def rounds_text(run: Run, spans: Iterable[tuple[int, int]]) -> str:
    """Writes some (first, last) rounds as "1-3, 5", by a `Meter`'s labels if it has them."""
    ranges: list[list[int]] = []
    for first, last in sorted(spans):
        if ranges and ranges[-1][1] + 1 == first:
            ranges[-1][1] = last
        else:
            ranges.append([first, last])
    if len(ranges) > _MOST_RANGES:
        count = sum(last - first + 1 for first, last in ranges)
        return f"{count} of {_one_range(run, ranges[0][0], ranges[-1][1])}"
    return ", ".join(_one_range(run, first, last) for first, last in ranges)


def _one_range(run: Run, first: int, last: int) -> str:
    names = [runs.round_name(run, number) for number in (first, last)]
    start, end = (first, last) if None in names else names
    if first == last:
        return str(start)
    return f"{start}-{end}" if f"{start}{end}".isdigit() else f"{start} to {end}"
