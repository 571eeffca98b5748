"""The figure that each limit is on, as the rounds that were seen and projected give it."""

import collections
from collections.abc import Callable, Iterable

from fedcount._core import assumptions, run_totals
from fedcount._core import run as runs
from fedcount._core.errors import some
from fedcount._core.inventory import Inventory
from fedcount._core.paths import is_unnamed
from fedcount._core.payload import Payload
from fedcount._core.run import Run
from fedcount._limits.measures import Measure
from fedcount._limits.results import Figure, LeftOut
from fedcount._limits.subject import ClientRound, Subject
from fedcount._limits.table import OF_A_WHOLE_RUN, Extent, Limit

_NO_WIRE = "only Flower's messages, rehearsed with data, have a size on the wire; leave out wire"
_SPLIT_MESSAGE = (
    "a part of a message has no size on the wire; with wire, let the globs keep or leave out whole"
    " messages"
)
_NOT_HELD = (
    "the source doesn't say what the server holds, as a run and an older report don't; name the"
    " round's computation"
)


def of(subject: Subject, limit: Limit, measure: Measure) -> Figure:
    """Returns the figure of `limit`. What a program does after a rehearsal isn't weighed here."""
    figure = _BY_EXTENT[limit.extent](subject, limit, measure)._replace(measure=measure)
    if measure is Measure.WIRE:
        figure = figure.doubted(_why_no_wire(subject, limit))
    if subject.run is not None and not subject.run.complete:
        return figure._replace(most=None)
    return figure


def _figure(amount: int, is_known: bool, parts: Iterable[tuple[Inventory, int]]) -> Figure:
    return Figure(amount, amount if is_known else None, parts=tuple(parts))


def of_tensors(tensors: Inventory, measure: Measure) -> Figure:
    """Returns the tensors' total."""
    figure = _figure(measure.of_tensors(tensors), not measure.unknown_in(tensors), [(tensors, 1)])
    return figure._replace(measure=measure)


def _of_model(subject: Subject, limit: Limit, measure: Measure) -> Figure:
    assert isinstance(subject.kept, Inventory)
    is_count = limit.unit == "parameters"
    return of_tensors(subject.kept.where(role="model") if is_count else subject.kept, measure)


def _of_server(subject: Subject, limit: Limit, measure: Measure) -> Figure:
    held = subject.whole.held if isinstance(subject.whole, Payload) else None
    if held is None:
        return Figure(0, None, doubt=_NOT_HELD)
    state = held.where(placement="server")
    return of_tensors(state, measure).doubted(why_unknown(state, measure, "held:"))


def why_unknown(tensors: Inventory, measure: Measure, prefix: str = "") -> str | None:
    """Names the tensors of unknown size, if there are any, and the `assume` that settles them."""
    if not (unknown := measure.unknown_in(tensors)):
        return None
    names = some([tensor.path for tensor in unknown], 3)
    return f"the size of {names} is unknown{assumptions.hint(unknown, prefix)}"


def _of_round(subject: Subject, limit: Limit, measure: Measure) -> Figure:
    """Returns the most of any client in any round, or for a minimum the least."""
    (direction,) = limit.directions
    rounds = _that_count_for_a_minimum(subject, limit) if limit.is_minimum else subject.rounds
    if measure is Measure.WIRE:  # An opening was never serialized.
        rounds = [one for one in rounds if not one.is_opening]
    vague = [one for one in rounds if not measure.is_known(one.payload, limit.directions)]
    chosen = (min if limit.is_minimum else max)(
        rounds,
        key=lambda one: measure.of_round(one.payload, limit.directions),
        default=ClientRound(Payload(())),
    )
    tensors: Inventory = getattr(chosen.payload, direction)
    # Another client's unknown size may be the greater, so it is shown too.
    unknown = {
        t.path: t for one in vague for t in measure.unknown_in(getattr(one.payload, direction))
    }
    parts = [(tensors, 1), (Inventory(unknown.values()), 1)]
    figure = _figure(measure.of_round(chosen.payload, limit.directions), not vague, parts)
    return figure._replace(place=subject.place(chosen))


def _that_count_for_a_minimum(subject: Subject, limit: Limit) -> list[ClientRound]:
    """Returns the clients' rounds from round 1 on, but for those that the globs leave out whole."""
    (direction,) = limit.directions
    if subject.run is None:
        return subject.rounds
    counted = []
    for whole, number, client in subject.whole_rounds:
        if number and client is not None:
            kept = subject.run.payloads[number, client]
            if getattr(kept, direction) or not getattr(whole, direction):
                counted.append(ClientRound(kept, number, client))
    return counted


def _of_whole_run(subject: Subject, limit: Limit, measure: Measure) -> Figure:
    """Returns the total of all clients, or of the heaviest one."""
    if subject.run is not None:
        return _of_run(subject.run, limit, measure)
    assert isinstance(subject.kept, Payload)
    sent, times = subject.kept, _times(subject, limit)
    amount = measure.of_round(sent, limit.directions) * times
    parts = [(sent.down, times), (sent.up, times)]
    return _figure(amount, measure.is_known(sent, limit.directions), parts)


def _times(subject: Subject, limit: Limit) -> int:
    """Returns how many clients' rounds a total of a round is made of."""
    clients = subject.budget.clients if limit.extent is Extent.RUN else 1
    return (clients or 1) * (subject.budget.rounds or 1)


def _of_run(run: Run, limit: Limit, measure: Measure) -> Figure:
    def size(payload: Payload) -> int:
        return measure.of_round(payload, limit.directions)

    is_known = all(measure.is_known(one, limit.directions) for one in runs.distinct_payloads(run))
    if limit.extent is Extent.RUN:
        figure = _figure(runs.add_up(run, size), is_known, _parts(run))
    else:
        totals = run_totals.by_client(runs.spans(run), size)
        client = max(totals, key=totals.__getitem__, default=0)
        figure = _figure(totals[client], is_known, _parts(run, client))
        figure = figure._replace(place=runs.client_text(run, client))
    return figure._replace(projected=runs.is_projected(run))


def _parts(run: Run, only_client: int | None = None) -> tuple[tuple[Inventory, int], ...]:
    """Returns the tensors of each different message, with how often it is sent."""
    messages: dict[int, Inventory] = {}
    times: collections.Counter[int] = collections.Counter()
    for span in runs.spans(run):
        for client, payload in span.payloads:
            for transfer in payload.transfers if only_client in (None, client) else ():
                messages[id(transfer.tensors)] = transfer.tensors
                times[id(transfer.tensors)] += span.length
    return tuple((tensors, times[key]) for key, tensors in messages.items())


def _of_largest_tensor(subject: Subject, limit: Limit, measure: Measure) -> Figure:
    """Returns the largest tensor's size. Its parts are the tensors that may be over the bound."""
    if isinstance(subject.kept, Inventory):
        messages = [(subject.kept, ClientRound(Payload(())))]
    else:
        messages = [(t.tensors, one) for one in subject.rounds for t in one.payload.transfers]
    first_in = {tensor: one for tensors, one in reversed(messages) for tensor in tensors}
    sizes = {tensor: measure.of_tensor(tensor) for tensor in first_in}
    rising = sorted(sizes, key=lambda tensor: sizes[tensor] or 0)
    if not rising:
        return Figure(0, 0)
    bound = subject.budget.limits[limit]
    over = {t.path: t for t in rising if (size := sizes[t]) is None or size > bound}
    parts = [(Inventory(over.values()), 1)]
    figure = _figure(sizes[rising[-1]] or 0, None not in sizes.values(), parts)
    return figure._replace(place=subject.place(first_in[rising[-1]]))


def _of_clear_uploads(subject: Subject, limit: Limit, measure: Measure) -> Figure:
    """Returns how many paths go up outside a secure sum, but for a protocol's own bookkeeping."""
    exposed = {
        tensor.path: tensor
        for one in subject.rounds
        for tensor in one.payload.up
        if not tensor.secure and not subject.budget.is_bookkeeping(tensor.path)
    }.values()
    clear = [tensor for tensor in exposed if not is_unnamed(tensor)]
    return _figure(len(clear), len(clear) == len(exposed), [(Inventory(clear or exposed), 1)])


_BY_EXTENT: dict[Extent, Callable[[Subject, Limit, Measure], Figure]] = {
    Extent.ROUND: _of_round,
    Extent.RUN: _of_whole_run,
    Extent.CLIENT: _of_whole_run,
    Extent.SERVER: _of_server,
    Extent.MODEL: _of_model,
    Extent.TENSOR: _of_largest_tensor,
    Extent.CLEAR: _of_clear_uploads,
}


def _why_no_wire(subject: Subject, limit: Limit) -> str | None:
    def is_known(rounds: list[ClientRound]) -> bool:
        sent = (one.payload for one in rounds if not one.is_opening)
        return all(Measure.WIRE.is_known(payload, limit.directions) for payload in sent)

    if not subject.has_wire:
        return _NO_WIRE
    return (
        _SPLIT_MESSAGE if is_known(subject.whole_rounds) and not is_known(subject.rounds) else None
    )


def left_out(subject: Subject, limit: Limit) -> LeftOut | None:
    """Returns the bytes that the globs keep out of the figure of `limit`, if there are any."""
    whole, basis = subject.whole, subject.basis
    if not subject.budget.globs or limit.extent is Extent.SERVER:
        return None
    if isinstance(whole, Inventory):
        rest = subject.dropped(None, whole)
        return LeftOut(basis.total(rest), rest.exact) if rest else None

    def dropped(payload: Payload) -> list[Inventory]:
        return [subject.dropped(way, getattr(payload, way)) for way in limit.directions]

    def size(payload: Payload) -> int:
        return sum(map(basis.total, dropped(payload)))

    parts = [part for one in subject.whole_rounds for part in dropped(one.payload)]
    if not any(parts):
        return None
    is_known = all(part.exact for part in parts)
    if limit.extent not in OF_A_WHOLE_RUN:
        return LeftOut(max(map(basis.total, parts)), is_known)
    if isinstance(whole, Payload):
        return LeftOut(size(whole) * _times(subject, limit), is_known)
    is_known &= not (runs.is_projected(whole) and runs.why_unsteady(whole))
    if limit.extent is Extent.RUN:
        return LeftOut(runs.add_up(whole, size), is_known)
    least, most = runs.bounds(whole, size, "client_per_run")
    return LeftOut(least, is_known and least == most)
