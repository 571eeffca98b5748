"""Merges the runs' messages. A size stays only if no run marked it, and all runs have it."""

import collections
import dataclasses
import json
from collections.abc import Iterator, Sequence
from typing import Any

from fedcount._core.inventory import Inventory
from fedcount._core.tensor import Tensor
from fedcount._no_data.scenarios import Outcome
from fedcount._no_data.state import TEXT_MARK, VERDICT, stands_for
from fedcount._runs.message_log import LoggedMessage

# For each unknown size's path, the app's lines that made it so.
Lines = dict[str, dict[str, None]]


def agreed(outcomes: Sequence[Outcome]) -> tuple[tuple[LoggedMessage, ...], Lines]:
    places: dict[tuple[int, int, int, str], list[LoggedMessage | None]] = {}
    for run, outcome in enumerate(outcomes):
        for sent in outcome.log.messages:
            place = (sent.round, sent.client, sent.phase, sent.direction)
            places.setdefault(place, [None] * len(outcomes))[run] = sent
    uneven = _drawn_among_unequals(outcomes)
    merged: dict[tuple[Any, ...], Inventory] = {}
    messages, lines, chosen = [], Lines(), ""
    for (*_, direction), versions in sorted(places.items()):
        found = [sent for sent in versions if sent]
        # A reply comes straight after its message, and is chosen if that is.
        if direction == "down":
            chosen = max(_verdict(sent.tensors).get("chosen", "") for sent in found)
            chosen = chosen or uneven.get(found[0].message_type, "")
        # Equal inventories are one object, and stay so.
        identity = (chosen, *(sent and id(sent.tensors) for sent in versions))
        if identity not in merged:
            merged[identity] = Inventory(_merged(versions, chosen, outcomes, lines))
        messages.append(dataclasses.replace(found[0], tensors=merged[identity]))
    return tuple(messages), lines


def _verdict(tensors: Inventory) -> dict[str, Any]:
    last = next((one.path for one in reversed(tensors) if VERDICT in one.path), VERDICT + "{}")
    return dict(json.loads(last.partition(VERDICT)[2]))


def _drawn_among_unequals(outcomes: Sequence[Outcome]) -> dict[str, str]:
    """Returns the line of a random draw of clients, for each message that differs by client."""
    lines = [line for outcome in outcomes for line in outcome.noted("drew clients")]
    sizes: dict[Any, dict[int, set[int]]] = collections.defaultdict(dict)
    for sent in outcomes[0].log.messages if lines else ():
        by_client = sizes[sent.message_type, sent.direction]
        by_client.setdefault(sent.client, set()).add(sent.tensors.where(role="model").parameters)
    return {
        kind: lines[0]
        for (kind, _), found in sizes.items()
        if not set.intersection(*found.values())
    }


def _merged(
    versions: list[LoggedMessage | None], chosen: str, outcomes: Sequence[Outcome], lines: Lines
) -> Iterator[Tensor]:
    by_path: dict[str, list[Tensor | None]] = {}
    marked: dict[str, str] = {}
    for run, sent in enumerate(versions):
        verdict = _verdict(sent.tensors).get("sizes", {}) if sent else {}
        for tensor in (one for one in (sent.tensors if sent else ()) if VERDICT not in one.path):
            by_path.setdefault(tensor.path, [None] * len(versions))[run] = tensor
            ends = (line for end, line in verdict.items() if f"{end}/" in f"{tensor.path}/")
            if (line := next(ends, "" if stands_for(tensor.shape) else None)) is not None:
                marked[tensor.path] = marked.get(tensor.path) or line
    if not by_path and (chosen or not all(versions)):
        name = f"{next(filter(None, versions)).message_type}/*"
        by_path[name] = [
            Tensor(name, None, "uint8", role="state") if one else None for one in versions
        ]
    # Of a list whose length differs, even the first items may be missing with the real data.
    lists = {
        path.rpartition("/")[0]
        for path, found in by_path.items()
        if any(one is None and sent for one, sent in zip(found, versions, strict=True))
        or any(one and stands_for(one.shape) == "arrays" for one in found)
        if path.rpartition("/")[2].isdigit()
    }
    named = set()
    for path, found in by_path.items():
        there, (parent, _, key) = [one for one in found if one], path.rpartition("/")
        name = f"{parent}/*" if parent in lists and key.isdigit() else path
        name = f"{path.partition(TEXT_MARK)[0]}*" if TEXT_MARK in path else name
        is_there = name == path and len(there) == len(found) and not chosen and path not in marked
        if is_there and len({*map(_size, there)}) == 1:
            yield there[0]
            continue
        causes = (
            [marked.get(path) or chosen] if marked.get(path) or chosen else _causes(found, outcomes)
        )
        lines.setdefault(name, {}).update(dict.fromkeys(causes))
        tensor = dataclasses.replace(there[0], path=name)
        if not is_there or len({one.shape for one in there}) > 1:
            tensor = dataclasses.replace(tensor, shape=None)
        if (
            any(stands_for(one.shape) or one.dtype != tensor.dtype for one in there)
            or tensor.shape is not None
        ):
            tensor = dataclasses.replace(tensor, dtype="unknown", bits=None)
        if name not in named:
            named.add(name)
            yield tensor


def _size(tensor: Tensor | None) -> Any:
    # The keys and shares of a secure sum are random, and so is their length, by a few bytes.
    return tensor and ((tensor.secure and tensor.role == "state") or (tensor.shape, tensor.bytes))


def _causes(found: list[Tensor | None], outcomes: Sequence[Outcome]) -> list[str]:
    """Returns the lines of the tests whose answers tell the sizes apart, or of the guesses."""
    runs = [(outcome, _size(one)) for outcome, one in zip(outcomes, found, strict=True)]
    runs = [(outcome, size) for outcome, size in runs if not outcome.log.failure]
    tests = list(dict.fromkeys(name for outcome, _ in runs for name in outcome.tests))
    pure = [(outcome, size) for outcome, size in runs if not outcome.scenario.mixes]

    def tells_apart(names: list[str]) -> bool:
        sizes: dict[Any, Any] = {}
        keys = ((tuple(map(one.answers.get, names)), size) for one, size in pure)
        return all(sizes.setdefault(key, size) == size for key, size in keys)

    guesses = [line for outcome, _ in runs for line in outcome.noted("guess")]
    if len({size for _, size in runs}) == 1 or (guesses and not tells_apart(tests)):
        return guesses[:3]
    for name in reversed(list(tests)):  # Leaves out each test that isn't needed for that.
        if len(tests) > 1 and tells_apart(others := [one for one in tests if one != name]):
            tests = others
    return [name.partition("#")[0] for name in tests] or guesses[:3]
