"""The figures by which models, rounds and runs are compared."""

from typing import NamedTuple

from fedcount._core import run as runs
from fedcount._core.inventory import Inventory, has_exact_bytes
from fedcount._core.payload import DIRECTIONS, Direction, Payload
from fedcount._core.run import Run
from fedcount._core.tensor import MODEL_ROLES
from fedcount._core.traffic import Scale, Scope

Sender = Payload | Run
Compared = Inventory | Payload | Run


class Figure(NamedTuple):
    """If it isn't `exact`, it is a lower bound. If `projected`, it has unrehearsed rounds in it."""

    amount: int
    exact: bool
    projected: bool = False

    def times(self, multiple: int) -> "Figure":
        return self._replace(amount=self.amount * multiple)


def amount(figure: Figure | None) -> int | None:
    return None if figure is None else figure.amount


def one_round(value: Sender) -> Payload:
    return value.heaviest if isinstance(value, Run) else value


def of_model(model: Inventory) -> dict[str, Figure]:
    weights = model.where(role="model")
    whole = model.where(lambda tensor: tensor.role in MODEL_ROLES)
    return {
        "parameters": Figure(weights.elements, not weights.unspecified_tensors),
        "bytes": Figure(whole.bytes, has_exact_bytes(whole)),
    }


def of_round(value: Sender) -> dict[str, Figure]:
    """Returns what one client moves in one round."""
    sent = one_round(value)
    down, up = sent.down, sent.up
    return {
        "down": Figure(down.bytes, down.exact),
        "up": Figure(up.bytes, up.exact),
        "packed_up": Figure(up.packed_bytes, up.exact),
        "both": Figure(down.bytes + up.bytes, down.exact and up.exact),
        "packed_down": Figure(down.packed_bytes, down.exact),
        "packed_both": Figure(down.packed_bytes + up.packed_bytes, down.exact and up.exact),
    }


def parameters(value: Sender, direction: Direction) -> Figure:
    """Returns the weights that one client moves in one round, without the metrics beside them."""
    weights = getattr(one_round(value), direction).where(role="model")
    if not isinstance(value, Run):
        # A computation gives all its tensors one role, so its counts and rates are known by shape.
        weights = weights.where(lambda t: t.shape != () and not t.path.startswith("metrics/"))
    is_whole = not isinstance(value, Run) or value.complete
    return Figure(weights.elements, is_whole and not weights.unspecified_tensors)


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
    if not isinstance(value, Run):
        one, multiple = wire(value, *DIRECTIONS), scale.scopes().get("server_per_run")
        return one.times(multiple) if one and multiple else None
    sizes = [runs.total(value, direction)["wire_bytes"] for direction in DIRECTIONS]
    if None in sizes:
        return None
    return Figure(sum(sizes), not value.stopped, runs.is_projected(value))


def clients_per_round(value: Sender, scale: Scale) -> tuple[int, int] | None:
    """Returns the fewest and the most clients that take part in a round, if that is known."""
    if not isinstance(value, Run):
        return (scale.clients, scale.clients) if scale.clients else None
    spans = [span for span in runs.spans(value) if span.first]
    counts = [len(span.payloads) for span in spans]
    if sum(span.length for span in spans) < max(value.rounds, 1):
        counts.append(0)
    return min(counts), max(counts)


def in_scope(value: Sender, scope: Scope | None, scale: Scale) -> dict[str, Figure] | None:
    """Returns the same figures over several clients or rounds, if their number is known."""
    if scope is None:
        return of_round(value)
    if isinstance(value, Run):
        return of_run(value, scope)
    multiple = scale.scopes().get(scope)
    if multiple is None:
        return None
    return {key: figure.times(multiple) for key, figure in of_round(value).items()}


def whole_run(value: Sender, scale: Scale) -> Figure | None:
    """Returns the bytes down and up of all clients in all rounds, if their number is known."""
    found = in_scope(value, "server_per_run", scale)
    return found["both"] if found else None


def ratio(figure: Figure | None, baseline: Figure | None) -> float | None:
    """Returns `None` for a ratio to 0, and for one of lower bounds, which is no bound."""
    if figure and baseline and figure.exact and baseline.exact and baseline.amount:
        return figure.amount / baseline.amount
    return None


def of_run(run: Run, scope: Scope) -> dict[str, Figure]:
    """Adds up a run's own messages: of its heaviest round, its heaviest client, or all of it."""
    spans_rounds = scope != "server_per_round"

    def figure(key: str, is_exact: bool) -> Figure:
        return Figure(
            runs.add_up(run, lambda payload: of_round(payload)[key].amount, scope),
            is_exact and not (spans_rounds and run.stopped),
            spans_rounds and runs.is_projected(run),
        )

    return {key: figure(key, heaviest.exact) for key, heaviest in of_round(run).items()}
