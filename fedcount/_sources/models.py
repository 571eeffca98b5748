"""The model whose names label a round's weights."""

import contextlib
from collections.abc import Mapping
from typing import TypeVar, cast

from fedcount._core.errors import FedcountError, WrongKindError, naming
from fedcount._core.inventory import Inventory
from fedcount._core.payload import Payload
from fedcount._core.run import Run
from fedcount._core.sources import Holder
from fedcount._formats.weight_ranks import ModelFile
from fedcount._labels import run_labels, weight_labels
from fedcount._labels.weight_order import Rank, Weight
from fedcount._signatures import type_text
from fedcount._sources import resolve

_Value = TypeVar("_Value", bound=Inventory | Payload | Run)
_NO_MODEL = "the model must be a model, its weights or its file, not {}"


def labelled(value: _Value, model: object) -> _Value:
    """Labels a round or a run from a model: a path, a `Source`, or whatever `describe` takes."""
    if model is None:
        return value
    holder = _holder(model)
    with naming(holder.name) if holder.name else contextlib.nullcontext():
        return _with_labels(value, weights_of(holder))


def labelled_each(values: Mapping[str, _Value], model: object) -> dict[str, _Value]:
    """Does `labelled` for each of `values`. An error starts with that value's name."""
    if model is None:
        return dict(values)
    weights, found = weights_of(model), {}
    for name, value in values.items():
        with naming(name):
            found[name] = _with_labels(value, weights)
    return found


def _with_labels(value: _Value, weights: list[Weight]) -> _Value:
    if isinstance(value, Payload):
        return cast(_Value, weight_labels.labelled(value, weights))
    if isinstance(value, Run):
        return cast(_Value, run_labels.labelled(value, weights))
    raise FedcountError("model applies only to a round or a run")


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
