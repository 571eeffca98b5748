"""The weights of TFF's three kinds of model."""

from collections.abc import Iterable
from typing import Any

from fedcount._core.errors import type_name
from fedcount._core.inventory import Inventory, with_origin
from fedcount._core.loaded import is_a
from fedcount._core.sources import Holder
from fedcount._core.tensor import changed
from fedcount._frameworks import keras, nests, standalone
from fedcount._signatures import libraries, walk


def claim(model: Any) -> Holder | None:
    if is_a(model, libraries.TFF, "learning.models.FunctionalModel"):
        return Holder(lambda: of_initial_weights(model.initial_weights), type_name(model))
    if standalone.is_tff_model(model):
        return Holder(lambda: keras.of_listing(standalone.model_listing(model)), type_name(model))
    return None


def of_initial_weights(pair: Iterable[Any]) -> Inventory:
    """Lists a `FunctionalModel`'s trainable weights, and then its others."""
    weights = nests.Nest().inventory(dict(zip(walk.FLAGS, pair, strict=True)))
    flagged = (changed(t, trainable=t.path.startswith("trainable")) for t in weights)
    return with_origin(Inventory(flagged, warnings=weights.warnings), "model")
