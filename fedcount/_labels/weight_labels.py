"""Labels a round's tensors with the names of a model's weights.

The tensors under one path are a group, such as `update/0` to `update/5`. A group is labelled
only if it has all of the model's weights, or all the trainable ones, and nothing else.
"""

import dataclasses
import itertools
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from fedcount._core import units
from fedcount._core.errors import FedcountError, some
from fedcount._core.payload import DIRECTIONS, Direction, Payload, with_tensors
from fedcount._core.tensor import MODEL_ROLES, Shape, Tensor, shape_text, with_label
from fedcount._labels import weight_order
from fedcount._labels.weight_groups import Group, follows, groups_of, named_in
from fedcount._labels.weight_order import Misfit, Weight

_FLAGS = ("trainable", "non_trainable")
_NEVER_TRAINED = ("moving_mean", "moving_variance")

_Key = tuple[Direction, str]


class _Layout(NamedTuple):
    """The shapes of a list of weights as the round has it, and which weight each is."""

    shapes: list[Shape]
    weights: list[Weight | None]


def labelled(payload: Payload, model: Sequence[Weight]) -> Payload:
    """Returns `payload` with labels on the weights, and on whatever follows their layout.

    Raises:
      FedcountError: If the model doesn't fit the round. The message shows where.
    """
    lists = _lists(model)
    if not lists["weights"]:
        raise FedcountError("the model has no weights to take names from")
    groups = list(groups_of(payload))
    found: dict[_Key, Weight | None] = {}
    layouts = _of_flagged(groups, lists, found) or list(_of_any(groups, lists, found))
    layouts = list({tuple(layout.shapes): layout for layout in reversed(layouts)}.values())
    for group, layout in itertools.product(groups, layouts):
        if group.name not in _FLAGS and not _may_be_frozen(group, lists):
            for tensor, at in follows(group, layout.shapes):
                found.setdefault((group.direction, tensor.path), layout.weights[at])
    for direction in DIRECTIONS:
        for tensor, weight in named_in(getattr(payload, direction), list(lists.values())):
            found[direction, tensor.path] = weight
    if not found:
        raise _nearest_misfit(groups, lists)

    def label(direction: Direction, tensor: Tensor) -> Tensor:
        weight = found.get((direction, tensor.path))
        return _with_name(tensor, weight.tensor.path) if weight else tensor

    warnings = list(payload.warnings)
    if doubtful := [path for (_, path), weight in found.items() if weight is None]:
        warnings.append(
            f"several of the model's weights could be {some(doubtful, 3)}, which have no label;"
            " a live model gives the order of its weights, and so do most of Keras's files"
        )
    return dataclasses.replace(
        with_tensors(payload, label), warnings=tuple(dict.fromkeys(warnings))
    )


def _with_name(tensor: Tensor, name: str) -> Tensor:
    """Returns `tensor` labelled `name`. An earlier name goes, and any description stays."""
    words = [part for part in (tensor.label or "").split("; ") if " " in part and part != name]
    return with_label(tensor, "; ".join([name, *words]))


def _lists(model: Sequence[Weight]) -> dict[str, list[Weight]]:
    """Returns each list of the model's weights that a round may send as a whole."""
    weights = [weight for weight in model if weight.tensor.role in MODEL_ROLES]
    return {
        "trainable weights": [weight for weight in weights if _is_trainable(weight)],
        "weights": weights,
        "parameters": [weight for weight in weights if weight.tensor.role == "model"],
        "weights and ties": [w for w in model if w.tensor.role in (*MODEL_ROLES, "duplicate")],
    }


def _is_trainable(weight: Weight) -> bool:
    if weight.tensor.trainable is None:
        return weight.tensor.role == "model" and weight.parts[-1] not in _NEVER_TRAINED
    return weight.tensor.trainable


def _untrained(lists: dict[str, list[Weight]]) -> list[Weight]:
    return [weight for weight in lists["weights"] if not _is_trainable(weight)]


def _may_be_frozen(group: Group, lists: dict[str, list[Weight]]) -> bool:
    """Whether `group` may be frozen weights of the same shapes as those that are trained."""
    if group.direction == "up" or len(group.tensors) != len(lists["trainable weights"]):
        return False
    return not isinstance(weight_order.by_shape(group.shapes, _untrained(lists)), Misfit)


def _of_flagged(
    groups: list[Group], lists: dict[str, list[Weight]], found: dict[_Key, Weight | None]
) -> list[_Layout]:
    """Fits the model to a `trainable` and `non_trainable` pair, as TFF's processes send."""
    pairs: dict[object, dict[str, Group]] = {}
    for group in groups:
        if group.name in _FLAGS and group.direction == "down":
            pairs.setdefault((group.prefix[:-1], group.copy), {})[group.name] = group
    layouts, errors = [], []
    for pair in pairs.values():
        try:
            fitted = _fit_pair(pair, lists)
        except FedcountError as error:  # A round may hold several models.
            errors.append(error)
            continue
        for flag, group in pair.items():
            found.update(zip(group.keys, fitted[flag], strict=True))
        if "trainable" in pair:
            layouts.append(_Layout(pair["trainable"].shapes, fitted["trainable"]))
    if errors and not found:
        raise errors[0]
    return layouts


def _fit_pair(
    pair: dict[str, Group], lists: dict[str, list[Weight]]
) -> dict[str, list[Weight | None]]:
    sides = {
        "trainable": ("trainable weights", lists["trainable weights"]),
        "non_trainable": ("non-trainable weights", _untrained(lists)),
    }
    says_trainable = any(weight.tensor.trainable is not None for weight in lists["parameters"])
    counts_agree = all(len(group.tensors) == len(sides[flag][1]) for flag, group in pair.items())
    if says_trainable or counts_agree or len(pair) == 1:
        return {flag: _fit(group, *sides[flag]) for flag, group in pair.items()}
    # Some layers are frozen, and the model's file doesn't say which.
    tensors = [tensor for group in pair.values() for tensor in group.tensors]
    placed = weight_order.by_shape([tensor.shape for tensor in tensors], lists["weights"])
    if isinstance(placed, Misfit):
        raise _error(tensors, "weights", lists["weights"], placed)
    remaining = iter(placed)
    return {flag: [next(remaining) for _ in group.tensors] for flag, group in pair.items()}


def _fit(group: Group, kind: str, weights: list[Weight]) -> list[Weight | None]:
    placed = _placed(group, weights)
    if isinstance(placed, Misfit):
        raise _error(group.tensors, kind, weights, placed)
    return placed


def _placed(group: Group, weights: list[Weight]) -> list[Weight | None] | Misfit:
    """Returns the weight at each position of `group`, or why the weights don't fit it.

    A dict's fields may have been sorted, so they are matched by shape and not by order.
    """
    fit = weight_order.arranged if group.is_list else weight_order.by_shape
    return fit(group.shapes, weights)


def _of_any(
    groups: list[Group], lists: dict[str, list[Weight]], found: dict[_Key, Weight | None]
) -> Iterator[_Layout]:
    """Fits the model to any group, where no path says that it holds weights."""
    for weights in lists.values():
        if not any(weight.tensor.shape for weight in weights):
            continue  # Any two counters would pass for two scalar weights.
        for group in groups:
            if len(group.tensors) != len(weights) or _may_be_frozen(group, lists):
                continue
            if not isinstance(placed := _placed(group, weights), Misfit):
                found.update(zip(group.keys, placed, strict=True))
                if group.is_list:
                    yield _Layout(group.shapes, placed)
        if len({weight.rank for weight in weights}) == len(weights):
            in_order = sorted(weights, key=lambda weight: weight.rank)
            yield _Layout([weight.tensor.shape for weight in in_order], list(in_order))


def _nearest_misfit(groups: list[Group], lists: dict[str, list[Weight]]) -> FedcountError:
    """Compares the model with the group that has the most of its shapes."""
    shapes = {weight.tensor.shape for weight in lists["weights"]}

    def nearness(group: Group, kind: str) -> tuple[bool, int, int]:
        shared = sum(shape in shapes and shape != () for shape in group.shapes)
        return any(group.shapes), shared, -abs(len(group.tensors) - len(lists[kind]))

    if groups:
        group, kind = max(itertools.product(groups, lists), key=lambda pair: nearness(*pair))
        if isinstance(misfit := _placed(group, lists[kind]), Misfit):
            return _error(group.tensors, kind, lists[kind], misfit)
    return FedcountError("the model doesn't fit the round, which sends nothing like its weights")


def _error(
    tensors: list[Tensor], kind: str, weights: list[Weight], misfit: Misfit
) -> FedcountError:
    def shown(tensor: Tensor) -> str:
        return f"{tensor.path} {shape_text(tensor.shape)}"

    if misfit.at < len(tensors):
        theirs = shown(misfit.weight.tensor) if misfit.weight else "nothing more"
        where = f"the round has {shown(tensors[misfit.at])} where the model has {theirs}"
    else:
        assert misfit.weight
        where = f"after {tensors[-1].path}, there is no place for {shown(misfit.weight.tensor)}"
    counts = ""
    if len(tensors) != len(weights):
        counts = (
            f"; the model's {kind} are {units.plural(len(weights), 'tensor')}, against"
            f" {len(tensors):,} in the round"
        )
    return FedcountError(f"the model doesn't fit the round: {where}{counts}")
