"""The tables of a `Run`: its types of message, its heaviest tensors, and its totals."""

import collections
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from fedcount._core import run as runs
from fedcount._core import units
from fedcount._core.inventory import Inventory
from fedcount._core.payload import DIRECTIONS, Payload
from fedcount._core.provenance import CLIENTS_FROM_IN_WORDS
from fedcount._core.run import Run
from fedcount._core.tensor import type_text
from fedcount._core.traffic import Scale
from fedcount._report import rows
from fedcount._report.table import Column, Table, numbers

CSV_HEADER = (
    *("first_round", "last_round", "client", "phase", "direction", "intrinsic"),
    *("tensors", "parameters", "elements", "bytes", "wire_bytes"),
)
TOP = 4
# Past these, one type of message gets one row: for all of its sizes, or all of its exchanges.
_MOST_SIZES = 8
_MOST_EXCHANGES = 6
_MOST_RANGES = 3
# Replies share a few small objects in any run. Below this share of the upload, that isn't said.
_LEAST_SPARED = 0.01


class _Size(NamedTuple):
    """The known bytes, and whether they are all."""

    bytes: int
    exact: bool


class _Exchange(NamedTuple):
    """A message and its reply, or all those of one type in a client's round."""

    name: str
    down: _Size
    up: _Size


# By the first and the last round of a span: how many clients take part.
_Attendance = collections.Counter[tuple[int, int]]


def tables(run: Run, scale: Scale | None = None, top: int = TOP) -> list[Table]:
    listings = [table for table in (_messages(run), _tensors(run.heaviest, top)) if table.rows]
    return [*listings, _summary(run, scale or Scale())]


def records(run: Run) -> Iterator[list[object]]:
    """A row for each message, which is sent once in each round from the first to the last."""
    for span in runs.spans(run):
        for client, payload in span.payloads:
            for transfer in payload.transfers:
                tensors = transfer.tensors
                sizes = tensors.parameters, tensors.elements, tensors.bytes
                yield [
                    *(span.first, span.last, client),
                    *(transfer.phase, transfer.direction, transfer.intrinsic, len(tensors)),
                    *(size if tensors.exact else None for size in sizes),
                    transfer.wire_bytes,
                ]


def clients_in_words(run: Run) -> str:
    """Says how many clients there are, where that number came from, and how many took part."""
    source, ran = runs.provenance(run).clients_from, runs.clients_that_ran(run)
    words = units.plural(run.clients, "node" if source else "client")
    if source:
        words += f" ({CLIENTS_FROM_IN_WORDS[source]})"
    if ran < run.clients:
        return f"{words}, of which only {ran:,} took part"
    return f"{words}, all of which took part" if run.clients > 1 else words


def _messages(run: Run) -> Table:
    columns = [Column("message"), Column("rounds"), *numbers("clients", "down", "up")]
    table = Table("What one client receives and sends, in bytes", columns)
    metered = runs.provenance(run).metered
    exchanges = {
        id(payload): _exchanges(payload, metered) for payload in runs.distinct_payloads(run)
    }
    by_name: dict[str, dict[_Exchange, _Attendance]] = {}
    for span in runs.spans(run):
        for _, payload in span.payloads:
            for exchange in exchanges[id(payload)]:
                sizes = by_name.setdefault(exchange.name, {})
                sizes.setdefault(exchange, collections.Counter())[span.first, span.last] += 1
    for name, sizes in by_name.items():
        groups = [[exchange] for exchange in sizes] if len(sizes) <= _MOST_SIZES else [list(sizes)]
        for group in groups:
            attendance: _Attendance = collections.Counter()
            for exchange in group:
                attendance.update(sizes[exchange])
            table.rows.append(
                [
                    name,
                    _rounds_text(attendance),
                    _range_text([_Size(clients, True) for clients in attendance.values()]),
                    _range_text([exchange.down for exchange in group]),
                    _range_text([exchange.up for exchange in group]),
                ]
            )
    return table


def _exchanges(payload: Payload, metered: bool) -> list[_Exchange]:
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
            _Exchange(name, _size(group, "down"), _size(group, "up"))
            for name, group in named.items()
        ]
    return exchanges


def _size(pairs: Sequence[dict[str, list[Inventory]]], direction: str) -> _Size:
    """A reply that the app never got to send has an unknown size."""
    sides = [tensors for pair in pairs for tensors in pair.get(direction, ())]
    is_exact = all(direction in pair for pair in pairs) and all(side.exact for side in sides)
    return _Size(sum(side.bytes for side in sides), is_exact)


def _range_text(sizes: Sequence[_Size]) -> str:
    least, most = min(size.bytes for size in sizes), max(size.bytes for size in sizes)
    if not all(size.exact for size in sizes):
        return units.count(least or None, exact=False)
    return f"{least:,}" if least == most else f"{least:,} to {most:,}"


def _rounds_text(spans: Iterable[tuple[int, int]]) -> str:
    ranges: list[list[int]] = []
    for first, last in sorted(spans):
        if ranges and ranges[-1][1] + 1 == first:
            ranges[-1][1] = last
        else:
            ranges.append([first, last])
    if len(ranges) > _MOST_RANGES:
        count = sum(last - first + 1 for first, last in ranges)
        return f"{count} of {ranges[0][0]}-{ranges[-1][1]}"
    return ", ".join(str(first) if first == last else f"{first}-{last}" for first, last in ranges)


def _tensors(heaviest: Payload, top: int) -> Table:
    columns = [Column("tensor"), Column("type", is_detail=True), *numbers("elements", "bytes")]
    table = Table("The heaviest tensors, in a client's heaviest round", columns)
    for direction in DIRECTIONS:
        tensors = getattr(heaviest, direction)
        if tensors:
            table.rows.append([direction, "", "", ""])
        for row in rows.fold(tensors, top=top if len(tensors) > top + 1 else top + 1):
            first = row.tensors[0]
            kind = type_text(first) + (
                f", {units.secure_at(first.bits)}" if _is_secure_weight(row) else ""
            )
            table.rows.append(
                [
                    f"  {row.name}",
                    row.shape if row.is_group else "?" if first.shape is None else kind,
                    units.count(*row.total("elements")),
                    units.count(*row.total("bytes")),
                ]
            )
    return table


def _is_secure_weight(row: rows.Row) -> bool:
    return row.tensors[0].secure and row.tensors[0].role == "model"


def _summary(run: Run, scale: Scale) -> Table:
    table = Table("", [Column(""), *numbers(*DIRECTIONS, "both")])
    heaviest = [getattr(run.heaviest, direction) for direction in DIRECTIONS]
    sizes = (units.size(side.bytes, side.exact) for side in heaviest)
    table.rows.append(["a client's heaviest round", *sizes, ""])
    if scale.downlink or scale.uplink:
        seconds = scale.seconds(run.heaviest).values()
        times = (
            "" if time is None else units.duration(time, side.exact)
            for time, side in zip(seconds, heaviest, strict=True)
        )
        table.rows.append(["  its transfer time", *times, ""])
    sides = [runs.total(run, direction) for direction in DIRECTIONS]

    def cells(figure: str, write: Callable[[Any, bool], str]) -> list[str]:
        figures = [side[figure] for side in sides]
        both = None if None in figures else sum(figures)
        exact = [side["exact"] for side in sides]
        return list(map(write, [*figures, both], [*exact, all(exact)]))

    whole = f"{units.plural(run.rounds, 'round')}, {units.plural(run.clients, 'client')}"
    mark = " (projected)" if runs.is_projected(run) else " (stopped early)" if run.stopped else ""
    table.totals = [
        [whole + mark, *cells("bytes", units.size)],
        ["  in bytes", *cells("bytes", units.count)],
    ]
    grounds = runs.provenance(run)
    if not grounds.metered:
        table.totals.append(["  on the wire", *cells("wire_bytes", units.size)])
    if grounds.clients_from:
        table.notes.append(f"{clients_in_words(run)}.")
    if run.planned_rounds not in (None, run.rounds):
        table.notes.append(f"The program plans {units.plural(run.planned_rounds or 0, 'round')}.")
    if runs.is_projected(run) and run.rehearsed_rounds:
        later = _rounds_text([(run.rehearsed_rounds + 1, run.rounds)])
        subject = f"Rounds {later} are" if "-" in later else f"Round {later} is"
        table.notes.append(f"{subject} projected: taken to be like round {run.rehearsed_rounds}.")
    if (
        sides[1]["wire_bytes"]
        and grounds.spared_wire_bytes > _LEAST_SPARED * sides[1]["wire_bytes"]
    ):
        table.notes.append(
            "Up on the wire is an upper bound: a SuperLink asks only for what it lacks, which may"
            f" spare up to {units.size(grounds.spared_wire_bytes)}."
        )
    if not run.complete:
        table.notes.append("The app couldn't go on, so every figure is a lower bound.")
    return table
