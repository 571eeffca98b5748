"""Keeps of several worlds' messages what they agree on."""

import dataclasses
import re
from collections.abc import Sequence

from fedcount._core.inventory import Inventory
from fedcount._core.tensor import Tensor
from fedcount._rehearsal.log import Log, Sent
from fedcount._rehearsal.without_data.world import TEXT_MARK

_MADE_FROM_DATA = re.compile(f"{TEXT_MARK}+")


def agreed(logs: Sequence[Log]) -> tuple[Sent, ...]:
    """A tensor whose size differs between the worlds, or that one of them lacks, is unknown."""
    places: dict[tuple[int, int, int, str], list[Sent]] = {}
    for log in logs:
        for sent in log.messages:
            places.setdefault((sent.round, sent.client, sent.phase, sent.direction), []).append(
                sent
            )
    merged: dict[tuple[int, ...], Inventory] = {}
    messages = []
    for _, versions in sorted(places.items()):
        # Equal inventories are one object, and stay so.
        identity = tuple(id(sent.tensors) for sent in versions)
        if identity not in merged:
            merged[identity] = _agreed_tensors(versions, len(logs))
        messages.append(dataclasses.replace(versions[0], tensors=merged[identity]))
    return tuple(messages)


def _agreed_tensors(versions: list[Sent], worlds: int) -> Inventory:
    by_path: dict[str, list[Tensor]] = {}
    for sent in versions:
        for tensor in sent.tensors:
            by_path.setdefault(_MADE_FROM_DATA.sub("*", tensor.path), []).append(tensor)
    tensors = []
    for path, found in by_path.items():
        first = found[0]
        known = len(found) == worlds and all(_alike(first, other) for other in found)
        if known and first.path == path and first.shape is not None:
            tensors.append(first)
        elif (
            len(found) == worlds
            and first.path == path
            and {t.shape for t in found} == {first.shape}
        ):
            tensors.append(dataclasses.replace(first, dtype="unknown", bits=None))
        else:
            tensors.append(dataclasses.replace(first, path=path, shape=None))
    if not tensors and len(versions) < worlds:
        tensors.append(Tensor(f"{versions[0].message_type}/*", None, "uint8", role="state"))
    return Inventory(tensors)


def _alike(one: Tensor, other: Tensor) -> bool:
    # The keys and shares of a secure sum are random, and so is their length, by a few bytes.
    if one.secure and other.secure and one.role == other.role == "state":
        return True
    return (one.shape, one.bytes) == (other.shape, other.bytes)
