"""The order of a model's weights, as far as its file records it.

Most files list their tensors in another order, such as by name.
"""

import itertools
import re
from collections.abc import Sequence

from fedcount._core.sources import Holder
from fedcount._core.tensor import MODEL_ROLES
from fedcount._formats.stored import Contents

Rank = tuple[int, ...]

# How Keras 2 and Keras 3 key a model's weights in a checkpoint or a SavedModel.
_LAYERS = re.compile(r"(|[^/]+/)((?:layer_with_weights-\d{1,9}/)+)")
_LISTED = re.compile(r"([^/]+/|)variables/(\d{1,9})/\.ATTRIBUTES/VARIABLE_VALUE")


class ModelFile(Holder):
    """A model file as a source. `ranks` is the order that its reader found, by key, if any."""

    def __init__(self, contents: Contents, name: str, ranks: dict[str, Rank]) -> None:
        inventory = contents.inventory()
        super().__init__(lambda: inventory, "a model file", name)
        self._keys = [item.key for item in contents.stored]
        self._ranks = ranks

    def ranks(self) -> list[Rank]:
        """Returns a rank for each tensor. They are all the same if the order is unknown."""
        pairs = zip(self._keys, self.inventory(), strict=True)
        keys = [key for key, tensor in pairs if tensor.role in MODEL_ROLES]
        known = _shared_with_layers(self._ranks or _by_keys(self._keys))
        if not all(key in known for key in keys):
            known = {}
        return [known.get(key, ()) for key in self._keys]


def _by_keys(keys: Sequence[str]) -> dict[str, Rank]:
    """Returns each weight's place in its model's order, as far as TensorFlow's keys tell it.

    A SavedModel keys a weight by its layer or by its place in `variables`, whichever is shorter.

    `layer_with_weights-2/layer_with_weights-0/kernel` is in a nested model.
    """
    layers, listed, owners = {}, {}, set()
    for key in keys:
        if match := _LISTED.fullmatch(key):
            owners.add(match[1])
            listed[key] = int(match[2])
        elif ".OPTIMIZER_SLOT" not in key and (match := _LAYERS.match(key)):
            owners.add(match[1])
            layers[key] = tuple(map(int, re.findall(r"\d+", match[2])))
    if len(owners) != 1:
        return {}
    return _merged(layers, listed) if listed else layers


def _merged(layers: dict[str, Rank], listed: dict[str, int]) -> dict[str, Rank]:
    """Returns one order for the weights that are keyed by layer and those keyed by position.

    The layers' weights fill the places in `variables` that no key names.
    """
    free = sorted(set(range(len(layers) + len(listed))) - set(listed.values()))
    if layers and len(free) != len(layers):
        return {}
    ranks: dict[str, Rank] = {key: (at,) for key, at in listed.items()}
    places = iter(free)
    for _, layer in itertools.groupby(sorted(layers, key=layers.__getitem__), layers.get):
        taken = dict(zip(layer, places, strict=False))
        first = min(taken.values())
        if max(taken.values()) - first >= len(taken):
            return {}
        ranks |= dict.fromkeys(taken, (first,))
    return ranks


def _shared_with_layers(ranks: dict[str, Rank]) -> dict[str, Rank]:
    """Returns the ranks, with each layer's replaced by that of any weights of a model around it.

    A model's own weights may come before its layers' or after, so they all share its rank.
    """
    taken = set(ranks.values())
    return {
        key: next(rank[:depth] for depth in range(len(rank) + 1) if rank[:depth] in taken)
        for key, rank in ranks.items()
    }
