"""How a `Run` is shown: its types of message, its heaviest tensors, and its totals."""

import dataclasses
from collections.abc import Callable, Iterator
from typing import Any

from fedcount._core import assumptions, units, widths
from fedcount._core import run as runs
from fedcount._core.basis import DECLARED_WIDTH, PREDICTED, Basis
from fedcount._core.errors import some
from fedcount._core.inventory import Inventory, has_exact_bytes
from fedcount._core.payload import DIRECTIONS, Payload
from fedcount._core.provenance import CLIENTS_FROM_IN_WORDS
from fedcount._core.run import Run
from fedcount._core.tensor import Tensor, type_text
from fedcount._core.traffic import Scale
from fedcount._report import rows, run_messages
from fedcount._report.latex import Footnote
from fedcount._report.table import Column, Table, numbers

CSV_HEADER = (
    *("first_round", "last_round", "client", "phase", "direction", "intrinsic"),
    *("tensors", "parameters", "elements", "bytes", "wire_bytes", "packed_bytes"),
    *("first_round_name", "last_round_name", "client_name", "predicted"),
)
TOP = 4
# Replies share a few small objects in any run. Below this share of the upload, that isn't said.
_LEAST_SPARED = 0.01


def tables(run: Run, scale: Scale | None = None, top: int = TOP) -> list[Table]:
    scale = scale or Scale()
    if runs.has_declared_width(run):
        scale = dataclasses.replace(scale, basis=Basis.PACKED)
    listings = run_messages.table(run, scale.basis), _tensors(run.heaviest, scale.basis, top)
    return [*(table for table in listings if table.rows), _summary(run, scale)]


def records(run: Run) -> Iterator[list[object]]:
    """Yields a row for each message, which is sent in each round from the first to the last."""
    client_names = run.client_names
    for span in runs.spans(run):
        round_names = [runs.round_name(run, number) for number in (span.first, span.last)]
        for client, payload in span.payloads:
            names = [*round_names, client_names[client] if client_names else None]
            for transfer in payload.transfers:
                tensors, has_bytes = transfer.tensors, has_exact_bytes(transfer.tensors)
                counts = tensors.parameters, tensors.elements
                yield [
                    *(span.first, span.last, client),
                    *(transfer.phase, transfer.direction, transfer.intrinsic, len(tensors)),
                    *(count if tensors.exact else None for count in counts),
                    tensors.bytes if has_bytes else None,
                    transfer.wire_bytes,
                    tensors.packed_bytes if has_bytes else None,
                    *(str(name) if isinstance(name, tuple) else name for name in names),
                    not run.data,
                ]


def clients_in_words(run: Run) -> str:
    """Says how many clients there are, where that number came from, and how many took part."""
    source, ran = runs.provenance(run).clients_from, runs.clients_that_ran(run)
    words = units.plural(run.clients, "node" if source else "client")
    if source:
        words += f" ({CLIENTS_FROM_IN_WORDS[source]})"
    if runs.provenance(run).metered and _may_have_other_clients(run):
        return f"{words} seen"
    if ran < run.clients:
        return f"{words}, of which only {ran:,} took part"
    return f"{words}, all of which took part" if run.clients > 1 else words


def _may_have_other_clients(run: Run) -> bool:
    """Whether the run samples its clients, and goes on past the rehearsed rounds."""
    is_sampled = any(len(span.payloads) < run.clients for span in runs.spans(run))
    return is_sampled and (runs.is_projected(run) or run.stopped)


def _tensors(heaviest: Payload, basis: Basis, top: int) -> Table:
    sizes = numbers("elements", basis.marked("bytes"))
    columns = [Column("tensor"), Column("type", is_detail=True), *sizes]
    table = Table("The heaviest tensors, in a client's heaviest round", columns)
    for direction in DIRECTIONS:
        tensors = basis.heaviest(getattr(heaviest, direction))
        if tensors:
            table.rows.append([direction, "", "", ""])
        shown = top if len(tensors) > top + 1 else top + 1
        for tensor in tensors[:shown]:
            table.rows.append([f"  {tensor.path}", _type(tensor), *_sizes([tensor], basis)])
        if rest := tensors[shown:]:
            count = units.plural(len(rest), "tensor")
            table.rows.append(["  (the rest)", count, *_sizes(rest, basis)])
    return table


def _type(tensor: Tensor) -> str:
    text = "?" if tensor.shape is None else type_text(tensor)
    if tensor.bits is not None and widths.has_declared_width(tensor):
        text += f" at {units.width(tensor.bits)}"
    elif tensor.secure and tensor.role == "model":
        text += f", {units.secure_at(tensor.bits)}"
    return f"{text} (assumed)" if tensor.assumed else text


def _sizes(tensors: list[Tensor], basis: Basis) -> list[str]:
    size, is_exact = basis.total(Inventory(tensors)), has_exact_bytes(tensors)
    elements = units.count(*rows.Row("", tensors).total("elements"))
    return [elements, units.count(size if is_exact else size or None, is_exact)]


def _summary(run: Run, scale: Scale) -> Table:
    table = Table("", [Column(""), *numbers(*DIRECTIONS, "both")])
    sides = [getattr(run.heaviest, direction) for direction in DIRECTIONS]
    known = [has_exact_bytes(side) for side in sides]
    heaviest = list(map(units.size, map(scale.basis.total, sides), known))
    table.rows.append(["a client's heaviest round", *heaviest, ""])
    if scale.downlink or scale.uplink:
        times = (
            "" if time is None else units.duration(time, is_exact)
            for time, is_exact in zip(scale.seconds(run.heaviest).values(), known, strict=True)
        )
        table.rows.append(["  its transfer time", *times, ""])
    means = [round(runs.mean(run, runs.sent_bytes(run, way, scale.basis))) for way in DIRECTIONS]
    if all(known) and run.rounds and list(map(units.size, means)) != heaviest:
        table.rows.append(["a client's mean round", *map(units.size, means), ""])
        if run.client_names:
            table.notes += _who_is_heaviest(run, scale.basis, means)
    table.totals = _totals(run, scale.basis)
    table.notes += [*_about_its_extent(run), *_what_it_rests_on(run)]
    return table


def _who_is_heaviest(run: Run, basis: Basis, means: list[int]) -> Iterator[str]:
    for direction, mean in zip(DIRECTIONS, means, strict=True):
        size = runs.sent_bytes(run, direction, basis)
        found = runs.heaviest_at(run, size)
        if found and size(found[2]) > mean:
            yield f"The heaviest {direction} is that of {runs.place_in_words(run, *found[:2])}."


def _totals(run: Run, basis: Basis) -> list[list[str]]:
    def cells(figure: str, write: Callable[[Any, bool], str]) -> list[str]:
        figures = [getattr(side, figure) for side in run.total]
        both = None if None in figures else sum(figures)
        exact = [side.exact_bytes for side in run.total]
        return list(map(write, [*figures, both], [*exact, all(exact)]))

    whole = f"{units.plural(run.rounds, 'round')}, {units.plural(run.clients, 'client')}"
    if runs.is_projected(run):
        if runs.provenance(run).metered and _may_have_other_clients(run):
            whole += " seen"
        known = units.plural(run.rehearsed_rounds, "round")
        whole += f" ({known} known)" if runs.why_unsteady(run) else " (projected)"
    elif run.stopped:
        whole += " (stopped early)"
    totals = [
        [whole, *cells(basis.value, units.size)],
        ["  in bytes", *cells(basis.value, units.count)],
    ]
    if basis is Basis.PACKED:
        totals.append(["  unpacked", *cells("bytes", units.size)])
    if not runs.provenance(run).metered:
        totals.append(["  on the wire", *cells("wire_bytes", units.size)])
    return totals


def _about_its_extent(run: Run) -> Iterator[str]:
    """Yields the notes on which clients, rounds and tensors the figures are of."""
    known = runs.provenance(run)
    if known.clients_from:
        yield f"{clients_in_words(run)}."
    if run.planned_rounds not in (None, run.rounds):
        yield f"The program plans {units.plural(run.planned_rounds or 0, 'round')}."
    if runs.is_projected(run) and run.rehearsed_rounds:
        later = run_messages.rounds_text(run, [(run.rehearsed_rounds + 1, run.rounds)])
        is_one = run.rounds == run.rehearsed_rounds + 1
        subject = f"Round {later} is" if is_one else f"Rounds {later} are"
        if runs.why_unsteady(run):
            yield Footnote(f"{subject} unknown, as the rehearsed rounds were not steady.")
        else:
            last = runs.round_text(run, run.rehearsed_rounds)
            yield f"{subject} projected: taken to be like {last}."
    if not run.complete:
        yield "The program couldn't go on, so every figure is a lower bound."
    if known.left_out:
        yield Footnote(f"The globs leave out {known.left_out.in_words()}.")


def _what_it_rests_on(run: Run) -> Iterator[str]:
    """Yields the notes on what is predicted, assumed or unknown."""
    if not run.data:
        yield Footnote(PREDICTED)
    if runs.has_declared_width(run):
        yield Footnote(DECLARED_WIDTH)
    if assumed := runs.assumed_in(run):
        yield Footnote(f"The figures assume that {assumptions.in_words(assumed)}.")
    spared, on_the_wire = runs.provenance(run).spared_wire_bytes, run.total.up.wire_bytes
    if on_the_wire and spared > _LEAST_SPARED * on_the_wire:
        yield (
            "Up on the wire is an upper bound: a SuperLink asks only for what it lacks, which may"
            f" spare up to {units.size(spared)}."
        )
    unknown = {
        tensor.path: tensor
        for _, tensors in runs.sent_tensors(run)
        if not tensors.exact
        for tensor in tensors
        if tensor.bytes is None and "*" not in tensor.path  # That stands for unnamed tensors.
    }
    hint = assumptions.hint(unknown.values())
    if hint and not any(hint in warning for warning in run.warnings):
        yield f"The size of {some(list(unknown), 3)} is unknown{hint}."
