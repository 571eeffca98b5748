"""Decides whether a run's rounds are steady, so that later rounds can be taken to be like them.

They are steady if each has the same types of message, for as many clients, and no tensor changes
its size from one to the next. What was seen to open the round after them counts as a round too.

Two kinds of difference are no change. Clients may differ from each other, if that can be told
from a change over time. And a dtype may widen once, if it is then seen to stay.
"""

import collections
import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple

from fedcount._core import dtypes, units, widths
from fedcount._core.errors import some
from fedcount._core.inventory import Inventory
from fedcount._core.paths import made_unique
from fedcount._core.payload import DIRECTIONS, Direction, Payload, Transfer
from fedcount._core.run_spans import Span, distinct_payloads
from fedcount._core.tensor import Tensor, type_text

# A message's place in a client's round: its direction, its type, and how many such came before.
_Slot = tuple[Direction, str, int]
_Message = dict[str, Tensor]
# For each slot, every (round, client, message) in order.
_Slots = dict[_Slot, list[tuple[int, int | None, _Message]]]
# Writes a round's number for people, as "round 3".
RoundText = Callable[[int], str]

_REHEARSE = "rehearse every round"
# The keys and shares of a secure sum are random, and so is their length, by a few bytes.
_RANDOM_SHARE = 0.05


class _Sighting(NamedTuple):
    """One tensor of one client in a round. `tensor` is `None` where the message lacks it.

    The opening of the next round has no `client`.
    """

    round: int
    client: int | None
    tensor: Tensor | None


class _Change(NamedTuple):
    direction: Direction
    path: str
    before: _Sighting
    after: _Sighting

    @property
    def bytes(self) -> int:
        tensors = self.before.tensor, self.after.tensor
        return max(tensor.bytes or 0 for tensor in tensors if tensor)


def why_unsteady(
    spans: Sequence[Span], rounds: int, opening: Sequence[Transfer], round_text: RoundText
) -> str | None:
    """Returns what changed from round to round and what to do about it, or `None` if nothing did.

    Args:
      spans: The rehearsed rounds that have messages.
      rounds: How many were rehearsed.
      opening: The messages that were about to open the round after those.
      round_text: Names a round.
    """
    spans = [span for span in spans if span.first]
    if not spans:
        return None
    slots = _by_slot(spans, opening, rounds + 1)
    changes = _changes(slots)
    if not changes:
        # Those just before a span, and the last, show any that have no message.
        edges = {number for span in spans for number in (span.first - 1, *_ends(span))}
        return _other_messages(slots, sorted({1, rounds, *edges} - {0}), round_text)
    changes.sort(key=lambda change: -change.bytes)
    first, paths = changes[0], list(dict.fromkeys(change.path for change in changes))
    words = f"{first.path} {_in_words(first, round_text)}"
    if len(paths) > 1:
        words += f", and {some(paths[1:], 2)} {'change' if len(paths) > 2 else 'changes'} too"
    remedy = f"{_REHEARSE}, or exclude {'them' if len(paths) > 1 else 'it'}"
    if all(_is_widening(change.before.tensor, change.after.tensor) for change in changes):
        remedy = f"raise --stop-after to see whether the dtype stays, {remedy}"
    return f"{words}, so later rounds are unknown; {remedy}"


def _by_slot(spans: Sequence[Span], opening: Sequence[Transfer], next_round: int) -> _Slots:
    """Sorts the messages into their slots. The first and the last round of a span stand for it."""
    messages = {id(payload): dict(_messages(payload)) for payload in distinct_payloads(spans)}
    slots: _Slots = {}
    for span in spans:
        for number, (client, payload) in itertools.product(_ends(span), span.payloads):
            for slot, message in messages[id(payload)].items():
                slots.setdefault(slot, []).append((number, client, message))
    for transfer in opening:
        for slot, message in _messages(Payload((transfer,))):
            slots.setdefault(slot, []).append((next_round, None, message))
    return slots


def _ends(span: Span) -> list[int]:
    return sorted({span.first, span.last})


def _messages(payload: Payload) -> Iterator[tuple[_Slot, _Message]]:
    """Yields each message, with its tensors under the paths that `exclude` matches."""
    for direction in DIRECTIONS:
        transfers = [t for t in payload.transfers if t.direction == direction]
        tensors = iter(made_unique(tensor for t in transfers for tensor in t.tensors))
        earlier: collections.Counter[str] = collections.Counter()
        for transfer in transfers:
            own = itertools.islice(tensors, len(transfer.tensors))
            slot = direction, transfer.intrinsic, earlier[transfer.intrinsic]
            yield slot, {tensor.path: tensor for tensor in own}
            earlier[transfer.intrinsic] += 1


def _changes(slots: _Slots) -> list[_Change]:
    """Returns a change for each tensor whose size isn't steady."""
    changes: list[_Change] = []
    # Each by the round in which it widens, and its new dtype.
    widened: list[tuple[tuple[int, str], _Change]] = []
    stays: set[tuple[int, str]] = set()
    for direction, path, seen in _of_several_sizes(slots):
        if _is_random_length(seen) or not (pair := _differing(seen, _size)):
            continue
        change = _Change(direction, path, *(_differing(seen, _shape) or pair))
        if widening := _only_widening(seen, change):
            widened.append((widening, change))
            if seen[-1].round > widening[0]:
                stays.add(widening)
        else:
            changes.append(change)
    # A reply's dtype follows the model's, and only the model is in the next round's opening.
    return changes + [change for widening, change in widened if widening not in stays]


def _of_several_sizes(slots: _Slots) -> Iterator[tuple[Direction, str, list[_Sighting]]]:
    """Yields the sightings of each tensor that isn't the same in all of them."""
    for (direction, *_), sent in slots.items():
        distinct = {id(message): message for *_, message in sent}.values()
        for path in dict.fromkeys(itertools.chain.from_iterable(distinct)):
            if len({_size(message.get(path)) for message in distinct}) > 1:
                yield direction, path, [_Sighting(at, who, one.get(path)) for at, who, one in sent]


def _differing(
    seen: Sequence[_Sighting], size: Callable[[Tensor | None], object]
) -> tuple[_Sighting, _Sighting] | None:
    """Returns two sightings whose difference can't be put down to their clients, if there are.

    A size that is new in a round is put down to its client only if another client stayed as it
    was, being seen both before that round and from it on.
    """
    first_of: dict[int, _Sighting] = {}
    last_round_of: dict[int | None, int] = {}
    for now in seen:
        if now.client is not None:
            was = first_of.setdefault(now.client, now)
            if size(was.tensor) != size(now.tensor):
                return was, now
            last_round_of[now.client] = now.round
    sizes_before: dict[object, _Sighting] = {}
    bridged_to = 0  # The last round in which a client of the rounds before is seen again.
    for number, group in itertools.groupby(seen, lambda one: one.round):
        sightings = list(group)
        sizes = {size(one.tensor): one for one in sightings}
        new = [one for key, one in sizes.items() if key not in sizes_before]
        if new and sizes_before and (new[0].client is None or bridged_to < number):
            return list(sizes_before.values())[-1], new[0]
        sizes_before |= sizes
        bridged_to = max(bridged_to, *(last_round_of.get(one.client, 0) for one in sightings))
    return None


def _size(tensor: Tensor | None) -> object:
    return tensor and (tensor.shape, tensor.bytes, tensor.bits)


def _shape(tensor: Tensor | None) -> object:
    return tensor and (tensor.shape, tensor.bytes is None)


def _is_random_length(seen: Sequence[_Sighting]) -> bool:
    """Whether these are a secure sum's keys or shares, whose lengths are nearly equal."""
    tensors = [one.tensor for one in seen]
    lengths = [t.bytes for t in tensors if t and t.secure and t.role == "state" and t.bytes]
    return len(lengths) == len(tensors) and max(lengths) <= min(lengths) * (1 + _RANDOM_SHARE)


def _is_widening(before: Tensor | None, after: Tensor | None) -> bool:
    if before is None or after is None or _shape(before) != _shape(after):
        return False
    return (dtypes.BITS.get(before.dtype) or 0) < (dtypes.BITS.get(after.dtype) or 0)


def _only_widening(seen: Sequence[_Sighting], change: _Change) -> tuple[int, str] | None:
    """Returns the round and the dtype to which a tensor widens, if nothing else of it changes."""
    wide = change.after.tensor
    if wide is None or not _is_widening(change.before.tensor, wide):
        return None
    since = min(one.round for one in seen if one.tensor and one.tensor.dtype == wide.dtype)
    before = [one for one in seen if one.round < since]
    if _differing(before, _size) or _differing(seen[len(before) :], _size):
        return None
    return since, wide.dtype


def _other_messages(slots: _Slots, rounds: Sequence[int], round_text: RoundText) -> str | None:
    """Says which message isn't sent to as many clients in every round, if one isn't."""
    for (direction, *_), sent in slots.items():
        tensors = Inventory({path: t for *_, one in sent for path, t in one.items()}.values())
        if tensors.exact and not tensors.bytes:
            continue
        counts = collections.Counter(number for number, client, _ in sent if client is not None)
        other = next((number for number in rounds if counts[number] != counts[rounds[0]]), None)
        if other is not None:
            now = f"{counts[other]:,} in {round_text(other)}"
        elif not counts:
            now = f"some in {round_text(sent[0][0])}, which was not rehearsed"
        else:
            continue
        way = "down to" if direction == "down" else "up from"
        can_be_excluded = not all(counts[number] for number in rounds)
        return (
            f"{_heaviest_path(tensors)} goes {way} {units.plural(counts[rounds[0]], 'client')} in"
            f" {round_text(rounds[0])} and {now}, so later rounds are unknown; {_REHEARSE}"
            + (", or exclude its message" if can_be_excluded else "")
        )
    return None


def _heaviest_path(tensors: Iterable[Tensor]) -> str:
    return max(tensors, key=lambda tensor: tensor.bytes or 0).path


def _in_words(change: _Change, round_text: RoundText) -> str:
    """Writes "goes up as int8[5] in round 1 and as int8[6] in round 2", or the like."""

    def as_seen(sighting: _Sighting) -> str:
        tensor, when = sighting.tensor, "at the start of" if sighting.client is None else "in"
        place = f"{when} {round_text(sighting.round)}"
        if tensor is None:
            return place
        if tensor.bytes is None:
            return f"with an unknown size {place}"
        if tensor.secure or widths.has_declared_width(tensor):
            return f"as {type_text(tensor)} at {units.width(tensor.bits)} {place}"
        return f"as {type_text(tensor)} {place}"

    before, after = change.before, change.after
    if before.tensor is None:
        words = f"{as_seen(after)} but not {as_seen(before)}"
    else:
        words = f"{as_seen(before)} {'but not' if after.tensor is None else 'and'} {as_seen(after)}"
    if None not in (before.client, after.client) and before.client != after.client:
        words += ", for other clients"
    return f"goes {change.direction} {words}"
