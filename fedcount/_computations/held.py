"""What a round's arguments hold, and which of the server's tensors nothing sends down."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from fedcount._computations.graph_flow import GraphFlows, Place
from fedcount._computations.proto_types import Types
from fedcount._computations.values import (
    Argument,
    Computed,
    Crossing,
    Part,
    Struct,
    Value,
    member,
    select,
)
from fedcount._core.inventory import Inventory
from fedcount._core.payload import Unsent
from fedcount._core.tensor import Tensor
from fedcount._signatures.walk import Walk

# Past this many steps back from what is sent, all that wasn't reached yet may be sent too.
_MOST_STEPS = 1_000_000

# For each argument, the places in it that go down.
_Places = dict[Value, set[Place]]


class _Piece(NamedTuple):
    """A part of an argument."""

    value: Value
    place: Place
    path: str
    type: Any


def held_by(
    types: Types,
    arguments: Sequence[Argument],
    crossings: Iterable[Crossing],
    listed: Mapping[Value, list[Tensor]],
) -> tuple[Inventory, Unsent]:
    """Returns the tensors of `arguments`, and those of the server that `crossings` don't send.

    `listed` has the tensors of the parts of arguments that were listed already, to save time.
    """
    certain, possible = _sources_of(_sent_down(crossings), arguments)
    walk = Walk(types.expand)
    tensors: list[Tensor] = []
    unsent: list[int] = []
    in_doubt: list[int] = []
    for argument in arguments:
        sent, maybe_sent = certain.get(argument, set()), possible.get(argument, set())
        for part in _parts(types, argument, sent | maybe_sent):
            start = len(tensors)
            tensors += listed.get(part.value) or walk.tensors(
                part.type, part.path, argument.placement
            )
            around = {part.place[:length] for length in range(len(part.place) + 1)}
            if argument.placement == "server" and around.isdisjoint(sent):
                positions = unsent if around.isdisjoint(maybe_sent) else in_doubt
                positions += range(start, len(tensors))
    held = Inventory(tensors)
    return held, Unsent(*(tuple(held[at].path for at in part) for part in (unsent, in_doubt)))


def _sent_down(crossings: Iterable[Crossing]) -> Iterator[Value]:
    for crossing in crossings:
        if crossing.rule.action == "broadcast":
            yield crossing.operands[0]
        elif crossing.rule.action == "select":
            yield crossing.operands[2]


def _sources_of(sent: Iterable[Value], arguments: Sequence[Argument]) -> tuple[_Places, _Places]:
    """Returns the places in the arguments that `sent` certainly, or possibly, comes from.

    What is computed after an upload only may be, as new weights are made from an optimizer's
    moments without the moments being sent.
    """
    certain: _Places = {}
    possible: _Places = {}
    flows = GraphFlows()
    # The results that are wanted of each call, which is read once for as many as can be gathered.
    calls: dict[tuple[Computed, bool], list[Place]] = {}
    pending: list[tuple[Value, Place, bool]] = [(value, (), True) for value in sent]
    seen: set[tuple[Value, Place, bool]] = set()
    steps = 0
    while pending or calls:
        if not pending:
            call, is_certain = next(iter(calls))
            found = flows.sources(call.node, calls.pop((call, is_certain)))
            is_certain = is_certain and not call.uploads
            pending += [(call.after[0], place, is_certain) for place in found.certain]
            pending += [(source, at, False) for at in found.possible for source in call.after]
            continue
        value, place, is_certain = step = pending.pop()
        steps += 1 + len(place)
        if steps > _MOST_STEPS:
            return certain, {argument: {()} for argument in arguments}
        if step in seen:
            continue
        seen.add(step)
        value = member(value)
        if type(value) is Argument:
            (certain if is_certain else possible).setdefault(value, set()).add(place)
        elif type(value) is Part:
            pending.append((value.after[0], (value.index, *place), is_certain))
        elif type(value) is Struct:
            items = value.after[place[0] : place[0] + 1] if place else value.after
            pending += [(item, place[1:], is_certain) for item in items]
        elif type(value) is Computed and value.after:
            calls.setdefault((value, is_certain), []).append(place)
    return certain, possible


def _parts(types: Types, argument: Argument, places: set[Place]) -> Iterator[_Piece]:
    """Splits an argument, in order, into the largest parts that none of `places` lies inside."""
    above = {place[:length] for place in places for length in range(len(place))}
    pending = [_Piece(argument, (), argument.path, argument.type)]
    while pending:
        value, place, path, type_ = part = pending.pop()
        if place not in above or not types.parse(type_).HasField("struct"):
            yield part
            continue
        for at, field in reversed(list(enumerate(types.fields(type_)))):
            inner = f"{path}/{field.name or at}"
            pending.append(_Piece(select(value, at), (*place, at), inner, field.value))
