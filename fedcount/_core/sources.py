"""What a source turns out to be: a holder of tensors, a round, or an aggregator factory.

Each answers the same questions, with a result or with an error that says what to do. So once a
source is recognised, nothing has to ask again what it is.
"""

from __future__ import annotations

import abc
import dataclasses
import functools
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from fedcount._core.errors import FedcountError, WrongKindError
from fedcount._core.inventory import Inventory

if TYPE_CHECKING:  # Counting a model needs neither, and starts sooner without them.
    from fedcount._core.payload import Payload
    from fedcount._core.run import Run

A_ROUND = "a process, a computation, an aggregator factory or the path of a saved computation"
METER = "to count what a loop of your own sends, use `fedcount.Meter`"


class Source(abc.ABC):
    needs_value_type = False

    @abc.abstractmethod
    def inventory(self) -> Inventory:
        """Returns what it holds."""

    @abc.abstractmethod
    def as_round(self) -> Round: ...

    def value(self) -> Inventory | Payload | Run:
        """Returns what a round or a run sends, and what anything else holds."""
        return self.as_round().sent()

    def as_value_type(self) -> Holder:
        raise WrongKindError("a value type is what is aggregated, and can't be a round")

    def aggregating(self, value_type: Any, warnings: tuple[str, ...]) -> Round:
        """Returns a factory's round for a type, its outline or text, or an `Inventory`.

        `warnings` say what was assumed in choosing that type.
        """
        raise not_a_factory()


class Holder(Source):
    """Something that holds tensors, which are listed when they are first asked for.

    Args:
      list_tensors: Returns them, with their origin.
      kind: What it is, for messages.
      name: The file, or the like, that it was read from. A live object has none.
      type: The live type or the type text that it is, which has more structure than a list.
    """

    # True of an `Inventory` or a report, where the thing that was listed isn't at hand.
    is_list = False

    def __init__(
        self, list_tensors: Callable[[], Inventory], kind: str, name: str = "", type: Any = None
    ) -> None:
        self._list_tensors = functools.cache(list_tensors)
        self.kind, self.name, self.type = kind, name, type

    def inventory(self) -> Inventory:
        return self._list_tensors()

    def value(self) -> Inventory:
        return self.inventory()

    def as_value_type(self) -> Holder:
        return self

    def as_round(self) -> Round:
        if self.name:
            raise FedcountError(
                f"{self.name}: holds tensors, but no round; `count` lists them, and it can be"
                f" the value type of an aggregator factory; {METER}"
            )
        raise WrongKindError(f"expected {A_ROUND}, not {self.kind}; {METER}")


class Listed(Holder):
    is_list = True


class Round(Source):
    """Something that sends. `warnings` are from building it, and are in `sent()` too."""

    warnings: tuple[str, ...] = ()

    @abc.abstractmethod
    def sent(self) -> Payload: ...

    def as_round(self) -> Round:
        return self

    def serialized(self) -> bytes:
        """Returns it as TFF saves a computation."""
        raise FedcountError("only a computation of TFF or federated-language can be saved")

    def map_reduce_form(self) -> Any:
        raise WrongKindError("only TFF compiles to a MapReduceForm; for this source, use `payload`")


class Reported(Round):
    """A round of which only the figures are left."""

    def __init__(self, figures: Payload) -> None:
        self._figures = figures

    def sent(self) -> Payload:
        return self._figures

    def inventory(self) -> Inventory:
        raise FedcountError("this is a report of what a round sends; use `payload` or `compare`")

    def serialized(self) -> bytes:
        raise FedcountError("a report holds figures only, and no computation to save")


class Rehearsed(Reported):
    """A Flower run. Where only one round will do, it stands for its heaviest."""

    def __init__(self, run: Run) -> None:
        note = "this is a whole run, so each direction shows the heaviest round of any client"
        super().__init__(dataclasses.replace(run.heaviest, warnings=(note, *run.warnings)))
        self._run = run

    def value(self) -> Run:
        return self._run

    def inventory(self) -> Inventory:
        raise FedcountError("this is a report of what a run sends; use `payload` or `compare`")


class Factory(Source):
    """An aggregator factory, which becomes a round once it has a value type."""

    needs_value_type = True

    def inventory(self) -> Inventory:
        raise WrongKindError(
            "an aggregator factory holds no tensors; for what it sends, use `payload`"
            " with a value type"
        )

    def as_round(self) -> Round:
        raise WrongKindError(
            "an aggregator factory needs a value type, such as 'float32[200,300]' or a model:"
            " pass value_type, or --value-type to the command"
        )


def not_a_factory() -> WrongKindError:
    return WrongKindError("a value type is only for an aggregator factory, and this source is none")


def of_value(value: Inventory | Payload | Run, name: str = "") -> Source:
    if isinstance(value, Inventory):
        return Listed(lambda: value, "Inventory", name)
    from fedcount._core.run import Run

    return Rehearsed(value) if isinstance(value, Run) else Reported(value)
