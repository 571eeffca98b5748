"""Keeps of several worlds' messages what they agree on."""

import dataclasses
from collections.abc import Sequence

from fedcount._core.inventory import Inventory
from fedcount._core.tensor import Tensor
from fedcount._no_data.world import TEXT_MARK, stands_for
from fedcount._runs.message_log import LoggedMessage, MessageLog


def agreed(logs: Sequence[MessageLog]) -> tuple[LoggedMessage, ...]:
    """A tensor whose size differs between the worlds, or that one of them lacks, is unknown."""
    places: dict[tuple[int, int, int, str], list[LoggedMessage]] = {}
    for log in logs:
        for sent in log.messages:
            place = (sent.round, sent.client, sent.phase, sent.direction)
            places.setdefault(place, []).append(sent)
    merged: dict[tuple[int, ...], Inventory] = {}
    messages = []
    for _, versions in sorted(places.items()):
        # Equal inventories are one object, and stay so.
        identity = tuple(id(sent.tensors) for sent in versions)
        if identity not in merged:
            merged[identity] = _agreed_tensors(versions, len(logs))
        messages.append(dataclasses.replace(versions[0], tensors=merged[identity]))
    return tuple(messages)


def _agreed_tensors(versions: list[LoggedMessage], worlds: int) -> Inventory:
    by_path: dict[str, list[Tensor]] = {}
    for sent in versions:
        for tensor in sent.tensors:
            by_path.setdefault(tensor.path, []).append(tensor)
    # Of a list whose length differs, even the first items may be missing with the real data.
    lists = {
        path.rpartition("/")[0]
        for path, found in by_path.items()
        if len(found) < len(versions) or any(stands_for(t.shape) == "arrays" for t in found)
        if path.rpartition("/")[2].isdigit()
    }
    tensors: dict[str, Tensor] = {}
    for path, found in by_path.items():
        first, (parent, _, key) = found[0], path.rpartition("/")
        if TEXT_MARK in path or (parent in lists and key.isdigit()):
            name = f"{path.partition(TEXT_MARK)[0]}*" if TEXT_MARK in path else f"{parent}/*"
            tensors[name] = _unsized(name, found)
        elif len(found) == worlds and all(_alike(first, other) for other in found):
            tensors[path] = first
        elif len(found) == worlds and all(first.shape == other.shape for other in found):
            tensors[path] = dataclasses.replace(first, dtype="unknown", bits=None)
        else:
            tensors[path] = _unsized(path, found)
    if not tensors and len(versions) < worlds:
        return Inventory([Tensor(f"{versions[0].message_type}/*", None, "uint8", role="state")])
    return Inventory(tensors.values())


def _unsized(path: str, found: list[Tensor]) -> Tensor:
    """It keeps its dtype only if that is no placeholder's, and the same in every world."""
    tensor = dataclasses.replace(found[0], path=path, shape=None)
    if any(stands_for(other.shape) or other.dtype != tensor.dtype for other in found):
        return dataclasses.replace(tensor, dtype="unknown", bits=None)
    return tensor


def _alike(one: Tensor, other: Tensor) -> bool:
    # The keys and shares of a secure sum are random, and so is their length, by a few bytes.
    if one.secure and other.secure and one.role == other.role == "state":
        return True
    return (one.shape, one.bytes) == (other.shape, other.bytes)
