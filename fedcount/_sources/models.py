"""The model whose names label a round's weights."""

import contextlib

from fedcount._core.errors import WrongKindError, naming
from fedcount._core.payload import Payload
from fedcount._core.sources import Holder
from fedcount._formats.weight_ranks import ModelFile
from fedcount._labels import weight_labels
from fedcount._labels.weight_order import Rank, Weight
from fedcount._signatures import type_text
from fedcount._sources import resolve

_NO_MODEL = "the model must be a model, its weights or its file, not {}"


def labelled(payload: Payload, model: object) -> Payload:
    """Labels `payload` from a live model, a path, a `Source`, or whatever `describe` takes."""
    if model is None:
        return payload
    holder = _holder(model)
    with naming(holder.name) if holder.name else contextlib.nullcontext():
        return weight_labels.labelled(payload, weights_of(holder))


def weights_of(model: object) -> list[Weight]:
    holder = _holder(model)
    return list(map(Weight, holder.inventory(), _ranks(holder)))


def _holder(model: object) -> Holder:
    is_path = isinstance(model, str) and not type_text.looks_like_a_type(model)
    holder = resolve.file(model) if is_path else resolve.holding(model, _NO_MODEL)
    if not isinstance(holder, Holder):
        raise WrongKindError(_NO_MODEL.format("a round or an aggregator factory"))
    return holder


def _ranks(holder: Holder) -> list[Rank]:
    """Returns each tensor's place in the model's order, which a report or a list doesn't know."""
    if isinstance(holder, ModelFile):
        return holder.ranks()
    is_ordered = holder.type is not None or not (holder.is_list or holder.name)
    return [(at,) if is_ordered else () for at in range(len(holder.inventory()))]
