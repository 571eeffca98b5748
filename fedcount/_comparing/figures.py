"""The figures by which models, rounds and runs are compared."""

import functools
from collections.abc import Container, Mapping
from fractions import Fraction
from typing import NamedTuple

from fedcount._core import indices
from fedcount._core import run as runs
from fedcount._core.basis import Basis
from fedcount._core.inventory import Inventory, has_exact_bytes
from fedcount._core.payload import DIRECTIONS, Direction, Payload
from fedcount._core.run import Run
from fedcount._core.tensor import MODEL_ROLES, Placement
from fedcount._core.traffic import Scale, Scope

Sender = Payload | Run
Compared = Inventory | Payload | Run

# The directions that each figure adds up.
WAYS: dict[str, tuple[Direction, ...]] = {"down": ("down",), "up": ("up",), "both": DIRECTIONS}
_KEYS = {
    prefix + key: (directions, basis)
    for prefix, basis in (("", Basis.BYTES), ("packed_", Basis.PACKED))
    for key, directions in WAYS.items()
}


class Figure(NamedTuple):
    """An amount, which is a lower bound unless `exact`.

    `projected` says that it takes rounds which were not rehearsed to be like the last that was.
    """

    amount: int
    exact: bool
    projected: bool = False

    def times(self, multiple: int) -> "Figure":
        return self._replace(amount=self.amount * multiple)


def amount(figure: Figure | None) -> int | None:
    return None if figure is None else figure.amount


def one_round(value: Sender) -> Payload:
    """Returns a round itself, or a run's heaviest."""
    return value.heaviest if isinstance(value, Run) else value


def is_predicted(value: Compared) -> bool:
    """Whether the figures come from a rehearsal without data."""
    return not isinstance(value, Inventory) and not value.data


def is_projected(value: Compared) -> bool:
    """Whether later rounds repeat the last one. Those of an unsteady run are unknown instead."""
    return isinstance(value, Run) and runs.is_projected(value) and not runs.why_unsteady(value)


def of_model(model: Inventory, basis: Basis = Basis.BYTES) -> dict[str, Figure]:
    """Returns a model's "parameters", and its "bytes", which include its buffers."""
    weights = model.where(role="model")
    whole = model.where(lambda tensor: tensor.role in MODEL_ROLES)
    return {
        "parameters": Figure(weights.elements, not weights.unspecified_tensors),
        "bytes": Figure(basis.total(whole), has_exact_bytes(whole)),
    }


def bytes_in(sent: Payload, directions: tuple[Direction, ...], basis: Basis) -> int:
    """Returns the bytes of one client's round in a run, where each message has whole bytes."""
    return sum(basis.total(t.tensors) for t in sent.transfers if t.direction in directions)


def of_round(value: Sender) -> dict[str, Figure]:
    """Returns what one client moves in one round: "down", "up" and "both", and each "packed_"."""
    sent = one_round(value)
    found = {}
    for key, (directions, basis) in _KEYS.items():
        sides = [getattr(sent, direction) for direction in directions]
        is_run = isinstance(value, Run)
        total = bytes_in(sent, directions, basis) if is_run else sum(map(basis.total, sides))
        found[key] = Figure(total, all(map(has_exact_bytes, sides)))
    return found


def of_run(run: Run, scope: Scope) -> dict[str, Figure]:
    """Adds up a run's own messages: of its heaviest round, its heaviest client, or all of it."""
    spans_rounds = scope != "server_per_round"
    found = {}
    for key, heaviest in of_round(run).items():
        directions, basis = _KEYS[key]
        if scope == "server_per_run":
            total = sum(getattr(getattr(run.total, way), basis.value) for way in directions)
        else:
            size = functools.partial(bytes_in, directions=directions, basis=basis)
            total = runs.add_up(run, size, scope)
        is_exact = heaviest.exact and not (spans_rounds and run.stopped)
        found[key] = Figure(total, is_exact, spans_rounds and is_projected(run))
    return found


def in_scope(value: Sender, scope: Scope | None, scale: Scale) -> dict[str, Figure] | None:
    """Returns the keys of `of_round` over several clients or rounds, if their number is known."""
    if scope is None:
        return of_round(value)
    if isinstance(value, Run):
        return of_run(value, scope)
    multiple = scale.scopes().get(scope)
    if multiple is None:
        return None
    return {key: figure.times(multiple) for key, figure in of_round(value).items()}


def on_basis(found: Mapping[str, Figure], basis: Basis) -> dict[str, Figure]:
    """Returns `found`, with "down", "up" and "both" in packed bytes if that is the basis."""
    return {**found, **{key: found[basis.marked(key, "packed_{}")] for key in WAYS}}


def headline(value: Sender, scope: Scope | None, scale: Scale) -> dict[str, Figure] | None:
    """Returns `in_scope` as tables and charts show it, on the basis of `scale`."""
    found = in_scope(value, scope, scale)
    return found and on_basis(found, scale.basis)


def whole_run(value: Sender, scale: Scale) -> Figure | None:
    """Returns the bytes down and up of all clients in all rounds, on the basis of `scale`."""
    found = headline(value, "server_per_run", scale)
    return found["both"] if found else None


def mean(value: Sender, direction: Direction, basis: Basis) -> Figure:
    """Returns the bytes of a client's round, averaged over every client in every round."""
    is_exact = of_round(value)[direction].exact
    average = _mean_bytes(value, direction, basis)
    return Figure(round(average) if is_exact else int(average), is_exact, is_projected(value))


def _mean_bytes(value: Sender, direction: Direction, basis: Basis) -> Fraction:
    if isinstance(value, Run):
        return runs.mean(value, lambda sent: bytes_in(sent, (direction,), basis))
    return Fraction(basis.total(getattr(value, direction)))


def parameters(value: Sender, direction: Direction) -> Figure:
    """Returns the weights that one client moves in one round, without metrics and indices."""
    sent = one_round(value)
    summed = indices.summed_paths(sent) if direction == "up" else ()
    return _weights_in(getattr(sent, direction), value, summed)


def _weights_in(tensors: Inventory, value: Sender, summed: Container[str] = ()) -> Figure:
    weights = indices.without_indices(tensors.where(role="model"), summed)
    if not isinstance(value, Run):
        # A computation gives all its tensors one role, so its counts and rates are known by shape.
        weights = weights.where(lambda t: t.shape != () and not t.path.startswith("metrics/"))
    has_unknown_rounds = any(tensor.path.startswith(runs.NOT_REHEARSED) for tensor in tensors)
    return Figure(weights.elements, not (has_unknown_rounds or weights.unspecified_tensors))


def model_parameters(baseline: Sender) -> int | None:
    """Returns the size of the model that is trained, if it is known and more than 0.

    That is the parameters that `baseline` sends up, or those of one message down if they are more,
    as they are where the baseline is sparse itself.
    """
    downloads = (t.tensors for t in one_round(baseline).transfers if t.direction == "down")
    sizes = [parameters(baseline, "up"), *(_weights_in(one, baseline) for one in downloads)]
    largest = max(size.amount for size in sizes)
    return largest if largest and all(size.exact for size in sizes) else None


def bits_per_parameter(value: Sender, baseline: Sender, basis: Basis) -> float | None:
    """Returns the mean bits that a client sends up in a round, over `model_parameters`."""
    size = model_parameters(baseline)
    return float(8 * _mean_bytes(value, "up", basis) / size) if size else None


def held(value: Sender, placement: Placement) -> Figure | None:
    """Returns the bytes that the server or one client starts a round with, if any are known."""
    arguments = one_round(value).held
    if arguments is None:
        return None
    own = arguments.where(placement=placement)
    is_exact = has_exact_bytes(own)
    return Figure(own.bytes, is_exact) if is_exact or own.bytes else None


def wire(value: Sender, *directions: Direction) -> Figure | None:
    """Returns the serialized size of one client's round, which only Flower's messages have."""
    transfers = one_round(value).transfers
    if isinstance(value, Run) and not whole_run_wire(value, Scale()):
        return None
    sizes = [transfer.wire_bytes for transfer in transfers if transfer.direction in directions]
    if None in sizes or all(transfer.wire_bytes is None for transfer in transfers):
        return None
    return Figure(sum(filter(None, sizes)), exact=True)


def whole_run_wire(value: Sender, scale: Scale) -> Figure | None:
    """Returns the serialized size of all messages in all rounds, if that is known."""
    if not isinstance(value, Run):
        one, multiple = wire(value, *DIRECTIONS), scale.scopes().get("server_per_run")
        return one.times(multiple) if one and multiple else None
    down, up = value.total.down.wire_bytes, value.total.up.wire_bytes
    if down is None or up is None:
        return None
    return Figure(down + up, not value.stopped, is_projected(value))


def clients_per_round(value: Sender, scale: Scale) -> tuple[int, int] | None:
    """Returns the fewest and the most clients that take part in a round, if that is known."""
    if not isinstance(value, Run):
        return (scale.clients, scale.clients) if scale.clients else None
    spans = [span for span in runs.spans(value) if span.first]
    counts = [len(span.payloads) for span in spans]
    if sum(span.length for span in spans) < max(value.rounds, 1):
        counts.append(0)
    return min(counts), max(counts)


def ratio(figure: Figure | None, baseline: Figure | None) -> float | None:
    """Returns `figure` over `baseline`; `None` if that is 0, or if either is a lower bound."""
    if figure and baseline and figure.exact and baseline.exact and baseline.amount:
        return figure.amount / baseline.amount
    return None
