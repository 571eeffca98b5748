"""Merges the runs' messages. A size stays only if no run found it unknown, and all runs have it."""

import collections
import dataclasses
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from fedcount._core import dtypes, widths
from fedcount._core.inventory import Inventory
from fedcount._core.tensor import Shape, Tensor
from fedcount._no_data import placeholders
from fedcount._no_data.scenarios import Outcome
from fedcount._no_data.unknown import TEXT_MARK
from fedcount._runs.message_log import LoggedMessage
from fedcount._runs.prediction_events import ClientsDrawn, DtypeGuessed, SizeGuessed, UnknownSize

# For each unknown size's path, the program's lines that made it so.
Lines = dict[str, dict[str, None]]
# One message as each run sent it, or None where a run didn't.
Versions = list[LoggedMessage | None]


class _Seen(NamedTuple):
    """What one run knows of one tensor.

    Attributes:
      line: Where its size was decided, if the run found it unknown, and else None.
      guessed: For each dimension, the line at which it was guessed, or None.
    """

    tensor: Tensor
    shape: Shape
    dtype: str | None
    line: str | None = None
    guessed: tuple[str | None, ...] = ()


def agreed(outcomes: Sequence[Outcome]) -> tuple[tuple[LoggedMessage, ...], Lines]:
    """Returns the merged messages, and the lines that made sizes of the sent ones unknown."""
    uneven = _drawn_among_unequals(outcomes)
    merged: dict[tuple[Any, ...], tuple[Inventory, Lines]] = {}
    messages, lines, chosen = [], Lines(), ""
    for versions in _aligned(outcomes):
        found = [sent for sent in versions if sent]
        # A reply comes straight after its message, and is chosen if that is.
        is_reply = found[0].direction == "up" and not outcomes[0].log.metered
        chosen = max(chosen if is_reply else "", *(sent.verdict.chosen_at for sent in found))
        chosen = chosen or uneven.get(found[0].message_type, "")
        # Equal inventories are one object, and stay so.
        identity = (chosen, *(sent and (id(sent.tensors), sent.verdict) for sent in versions))
        if identity not in merged:
            causes = Lines()
            merged[identity] = Inventory(_merged(versions, chosen, outcomes, causes)), causes
        tensors, causes = merged[identity]
        for path in causes if found[0].is_sent else ():
            lines.setdefault(path, {}).update(causes[path])
        messages.append(dataclasses.replace(found[0], tensors=tensors))
    return tuple(sorted(messages, key=lambda sent: (sent.round, sent.client))), lines


def _aligned(outcomes: Sequence[Outcome]) -> list[Versions]:
    """Returns the versions of each message. Runs that drew other clients are matched by rank."""
    is_drawn = any(outcome.notes(ClientsDrawn) for outcome in outcomes)
    places: dict[tuple[Any, ...], Versions] = {}
    for run, outcome in enumerate(outcomes):
        ranks: dict[int, dict[int, int]] = collections.defaultdict(dict)
        for sent in outcome.log.messages:
            rank = ranks[sent.round].setdefault(sent.client, len(ranks[sent.round]))
            client = rank if is_drawn and outcome.log.metered else sent.client
            place = (sent.round, client, sent.phase, sent.direction, sent.order)
            places.setdefault(place, [None] * len(outcomes))[run] = sent
    return [places[place] for place in sorted(places)]


def _drawn_among_unequals(outcomes: Sequence[Outcome]) -> dict[str, str]:
    """Returns the line of a random draw of clients, for each message that differs by client."""
    lines = [note.line for outcome in outcomes for note in outcome.notes(ClientsDrawn)]
    sizes: dict[Any, dict[int, set[int]]] = collections.defaultdict(dict)
    for sent in outcomes[0].log.messages if lines else ():
        by_client = sizes[sent.message_type, sent.direction]
        by_client.setdefault(sent.client, set()).add(sent.tensors.where(role="model").parameters)
    return {
        kind: lines[0]
        for (kind, _), found in sizes.items()
        if not set.intersection(*found.values())
    }


def _seen_in(sent: LoggedMessage, outcome: Outcome) -> Iterator[_Seen]:
    verdicts = {f"{sent.message_type}/{size.path}".rstrip("/"): size for size in sent.verdict.sizes}
    guesses = outcome.notes(SizeGuessed)
    for tensor in sent.tensors:
        verdict = _verdict_on(tensor.path, verdicts)
        if placeholders.stands_for(tensor.shape):
            verdict = verdict or UnknownSize(tensor.path, "")
            yield _Seen(tensor, verdict.shape, verdict.dtype, verdict.line)
        elif verdict:
            is_list = len(tensor.shape or ()) == 1
            yield _Seen(tensor, (None,) if is_list else None, tensor.dtype, verdict.line)
        else:
            guessed = tuple(_line_of_guess(size, guesses) for size in tensor.shape or ())
            yield _Seen(tensor, tensor.shape, tensor.dtype, None, guessed)


def _verdict_on(path: str, verdicts: dict[str, UnknownSize]) -> UnknownSize | None:
    while verdicts and path and path not in verdicts:
        path = path.rpartition("/")[0]
    return verdicts.get(path)


def _line_of_guess(size: int | None, guesses: list[SizeGuessed]) -> str | None:
    return next((guess.line for guess in guesses if size and size % guess.size == 0), None)


def _merged(
    versions: Versions, chosen: str, outcomes: Sequence[Outcome], lines: Lines
) -> Iterator[Tensor]:
    """Yields the tensors of one message, and adds the causes of the unknown ones to `lines`."""
    by_path: dict[str, list[_Seen | None]] = {}
    for run, sent in enumerate(versions):
        for seen in _seen_in(sent, outcomes[run]) if sent else ():
            by_path.setdefault(seen.tensor.path, [None] * len(versions))[run] = seen
    if not by_path and (chosen or not all(versions)):
        name = f"{next(filter(None, versions)).message_type}/*"
        empty = _Seen(Tensor(name, None, "uint8", role="state"), None, "uint8")
        by_path[name] = [empty if one else None for one in versions]
    open_lists, yielded = _open_lists(by_path, versions), set()
    for path, found in by_path.items():
        there, name = [one for one in found if one], _name(path, open_lists)
        is_sure = name == path and len(there) == len(found) and not chosen
        if is_sure and _agree(there):
            yield there[0].tensor
            continue
        lines.setdefault(name, {}).update(dict.fromkeys(_causes(found, chosen, outcomes)))
        if name not in yielded:
            yielded.add(name)
            yield _with_width_kept(_unknown_tensor(name, there, is_sure), there)


def _open_lists(by_path: dict[str, list[_Seen | None]], versions: Versions) -> set[str]:
    """Returns the lists whose length differs, of which even the first items may be missing."""

    def is_open(found: list[_Seen | None]) -> bool:
        is_missing = any(sent and not one for one, sent in zip(found, versions, strict=True))
        shapes = (one.tensor.shape for one in found if one)
        return is_missing or "arrays" in map(placeholders.stands_for, shapes)

    items = (path for path in by_path if path.rpartition("/")[2].isdigit())
    return {path.rpartition("/")[0] for path in items if is_open(by_path[path])}


def _name(path: str, open_lists: set[str]) -> str:
    """Returns the path, which ends in "*" from where the data decides it."""
    parent, _, key = path.rpartition("/")
    if TEXT_MARK in path:
        return f"{path.partition(TEXT_MARK)[0]}*"
    return f"{parent}/*" if parent in open_lists and key.isdigit() else path


def _agree(there: list[_Seen]) -> bool:
    if any(one.line is not None for one in there) or len({*map(_size, there)}) > 1:
        return False
    return not any(map(_is_guessed, zip(*(one.guessed for one in there), strict=False)))


def _is_guessed(lines: Sequence[str | None]) -> bool:
    """Whether every run guessed a dimension. In one alone, it only happens to be such a number."""
    return None not in lines


def _size(seen: _Seen | None) -> Any:
    tensor = seen and seen.tensor
    # The keys and shares of a secure sum are random, and so is their length, by a few bytes.
    return tensor and ((tensor.secure and tensor.role == "state") or (tensor.shape, tensor.bytes))


def _unknown_tensor(name: str, there: list[_Seen], is_sure: bool) -> Tensor:
    """Returns a tensor with all that the runs agree on. One that may be absent has no shape."""
    shape = _common_shape(there) if is_sure else None
    tensor = dataclasses.replace(there[0].tensor, path=name, shape=shape)
    names = {one.dtype for one in there}
    if len(names) == 1 and (dtype := there[0].dtype):
        return (
            tensor if dtype == tensor.dtype else dataclasses.replace(tensor, dtype=dtype, bits=None)
        )
    if names <= dtypes.BITS.keys():
        narrowest = min(sorted(map(str, names)), key=lambda one: dtypes.BITS[one] or 0)
        return widths.with_dtype_in_doubt(tensor, narrowest)
    return widths.with_dtype_in_doubt(tensor, "int8" if shape is not None else "unknown")


def _with_width_kept(tensor: Tensor, there: list[_Seen]) -> Tensor:
    """Returns the tensor with the least width that the program declared for it, if it did."""
    if not any(widths.has_declared_width(one.tensor) for one in there):
        return tensor
    return widths.with_declared_width(tensor, min(one.tensor.bits or 0 for one in there))


def _common_shape(there: list[_Seen]) -> Shape:
    shapes = [one.shape for one in there if one.shape is not None]
    if len(shapes) < len(there) or len({*map(len, shapes)}) > 1:
        return None
    guessed = [one.guessed or [None] * len(shapes[0]) for one in there]
    return tuple(
        sizes[0] if len({*sizes}) == 1 and not _is_guessed(lines) else None
        for sizes, lines in zip(zip(*shapes, strict=True), zip(*guessed, strict=True), strict=True)
    )


def _causes(found: list[_Seen | None], chosen: str, outcomes: Sequence[Outcome]) -> list[str]:
    """Returns the lines that made a tensor's size unknown."""
    there = [one for one in found if one]
    said = [*(one.line for one in there), chosen, *(line for one in there for line in one.guessed)]
    if line := next(filter(None, said), None):
        return [line]
    runs = [(outcome, _size(one)) for outcome, one in zip(outcomes, found, strict=True)]
    runs = [(outcome, size) for outcome, size in runs if not outcome.log.failure]
    guesses = [note.line for outcome, _ in runs for note in outcome.notes(DtypeGuessed)]
    guesses += [note.line for outcome, _ in runs for note in outcome.notes(SizeGuessed)]
    tests = _tests_that_tell_apart(runs)
    return list(dict.fromkeys(guesses))[:3] if guesses and not tests else tests or []


def _tests_that_tell_apart(runs: list[tuple[Outcome, Any]]) -> list[str] | None:
    """Returns the lines of the fewest tests whose answers tell the runs' sizes apart, if any do."""
    tests = list(dict.fromkeys(name for outcome, _ in runs for name in outcome.tests))

    def tell_apart(names: list[str]) -> bool:
        sizes: dict[Any, Any] = {}
        pure = ((outcome, size) for outcome, size in runs if not outcome.scenario.mixes)
        keys = ((tuple(map(outcome.answers.get, names)), size) for outcome, size in pure)
        return all(sizes.setdefault(key, size) == size for key, size in keys)

    has_guesses = any(outcome.notes(DtypeGuessed) for outcome, _ in runs)
    if len({size for _, size in runs}) == 1 or (has_guesses and not tell_apart(tests)):
        return None
    for name in reversed(list(tests)):
        if len(tests) > 1 and tell_apart(others := [one for one in tests if one != name]):
            tests = others
    return [name.partition("#")[0] for name in tests]
