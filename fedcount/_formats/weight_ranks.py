"""The order of a model's weights, as far as its file records it.

Most files list their tensors in another order, such as by name.
"""

import re
from collections.abc import Sequence

from fedcount._core.sources import Holder
from fedcount._core.tensor import MODEL_ROLES
from fedcount._formats.stored import Contents

Rank = tuple[int, ...]

# How Keras 2 and Keras 3 key a model's weights in a checkpoint or a SavedModel.
_LAYER = re.compile(r"layer_with_weights-(\d{1,9})/")
_LISTED = re.compile(r"((?:[^/]+/)?variables/)(\d{1,9})/\.ATTRIBUTES/VARIABLE_VALUE")


class ModelFile(Holder):
    """`ranks` is the order that the file's reader found, by key. It may be empty."""

    def __init__(self, contents: Contents, name: str, ranks: dict[str, Rank]) -> None:
        inventory = contents.inventory()
        super().__init__(lambda: inventory, "a model file", name)
        self._keys = [item.key for item in contents.stored]
        self._ranks = ranks

    def ranks(self) -> list[Rank]:
        """Returns a rank for each tensor. They are all the same if the order is unknown."""
        pairs = zip(self._keys, self.inventory(), strict=True)
        keys = [key for key, tensor in pairs if tensor.role in MODEL_ROLES]
        known = _untangled(self._ranks or _by_layer(keys) or _by_list(keys))
        if not all(key in known for key in keys):
            known = {}
        return [known.get(key, ()) for key in self._keys]


def _by_layer(keys: Sequence[str]) -> dict[str, Rank]:
    """`layer_with_weights-2/layer_with_weights-0/kernel` is in a nested model."""
    ranks, owners = {}, set()
    for key in keys:
        if first := _LAYER.search(key):
            owners.add(key[: first.start()])
            rank, at = [], first.start()
            while match := _LAYER.match(key, at):
                rank.append(int(match[1]))
                at = match.end()
            ranks[key] = tuple(rank)
    return ranks if len(owners) == 1 else {}


def _by_list(keys: Sequence[str]) -> dict[str, Rank]:
    matches = [match for key in keys if (match := _LISTED.fullmatch(key))]
    is_one_list = len({match[1] for match in matches}) == 1
    return {match[0]: (int(match[2]),) for match in matches} if is_one_list else {}


def _untangled(ranks: dict[str, Rank]) -> dict[str, Rank]:
    """A model's own weights may come before its layers' or after, so they all share its rank."""
    taken = set(ranks.values())
    return {
        key: next(rank[:depth] for depth in range(len(rank) + 1) if rank[:depth] in taken)
        for key, rank in ranks.items()
    }
