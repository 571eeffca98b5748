"""The figures by which models, rounds and runs are compared."""

from typing import NamedTuple

from fedcount._core import run as runs
from fedcount._core.inventory import Inventory
from fedcount._core.payload import Payload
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


def one_round(value: Sender) -> Payload:
    return value.heaviest if isinstance(value, Run) else value


def of_model(model: Inventory) -> dict[str, Figure]:
    weights = model.where(role="model")
    whole = model.where(lambda tensor: tensor.role in MODEL_ROLES)
    return {
        "parameters": Figure(weights.elements, not weights.unspecified_tensors),
        "bytes": Figure(whole.bytes, whole.exact),
    }


def of_round(value: Sender) -> dict[str, Figure]:
    """Returns what one client moves in one round."""
    sent = one_round(value)
    return {
        "down": Figure(sent.down.bytes, sent.down.exact),
        "up": Figure(sent.up.bytes, sent.up.exact),
        "packed_up": Figure(sent.up.packed_bytes, sent.up.exact),
        "both": Figure(sent.down.bytes + sent.up.bytes, sent.down.exact and sent.up.exact),
    }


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
