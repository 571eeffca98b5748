"""Sees where a made-up value decides which clients get a message, or how many do."""

import functools
import re
import sys
from collections.abc import Iterable
from typing import Any

from fedcount._core.loaded import is_a
from fedcount._no_data import marks, notes, parties, program, verdicts
from fedcount._no_data.guesses import GUESSES
from fedcount._no_data.library_call import Call, call_as_program, perform
from fedcount._no_data.library_hooks import Action
from fedcount._no_data.made_up import Number, number
from fedcount._no_data.unknown import NeedsDataError, is_unknown
from fedcount._rehearsal.flower import releases
from fedcount._runs.prediction_events import ClientsDrawn, Stuck

_SHAPES_THE_RUN = re.compile(
    r"num_(rounds|clients|supernodes)|fraction_\w+|min_\w+_(clients|nodes)"
)
_CARRIERS = frozenset("Grid Driver FitIns EvaluateIns GetParametersIns GetPropertiesIns".split())
_STUCK = "the data decides which clients take part"
# The ids of the grid's nodes.
_nodes: list[int] = []


def install() -> None:
    """Makes an unknown choice of clients end the run, in Flower's own sampling and sending.

    The older API hands what a strategy returns to these, out of the program's sight.
    """

    def guarded(function: Any) -> Any:
        @functools.wraps(function)
        def guard(*args: Any, **kwargs: Any) -> Any:
            for given in (*args, *kwargs.values()):
                pairs = given if isinstance(given, list) else []
                parts = [part for pair in pairs for part in pair]
                if isinstance(given, Number) or any(map(is_unknown, [given, *parts])):
                    raise NeedsDataError(_STUCK)
            return perform(function, *args, **kwargs)

        return guard

    server, manager = (
        sys.modules["flwr.server.server"],
        sys.modules["flwr.server"].SimpleClientManager,
    )
    for owner, name in ((server, "fit_clients"), (server, "evaluate_clients"), (manager, "sample")):
        setattr(owner, name, guarded(getattr(owner, name)))


def meet(nodes: Iterable[int]) -> None:
    """Takes the ids of the grid's nodes."""
    _nodes[:] = nodes


def draw(call: Call) -> Action | None:
    """Lets a draw among the clients run. The parent sees whether they differ in size."""
    things = next(iter(call.arguments), None)
    first = things[0] if isinstance(things, list) and things else None
    is_client = _is_proxy(first) or (type(first) is int and first in _nodes)
    # A client manager of the program's own draws among their names.
    is_client |= type(first) is str and releases.is_client_manager(next(program.frames()))
    if (
        not is_client
        or "random" in parties.current().fresh_generators
        or marks.source_in(call.arguments)
    ):
        return None
    if call.name != "sample" or call.argument(1, "k") != len(things):  # type: ignore[arg-type]
        notes.report(ClientsDrawn(program.current_line()))
    return call.run


def is_flowers(thing: Any) -> bool:
    """Whether its class is Flower's, or extends one that is."""
    return bool(flowers_classes(thing))


def flowers_classes(thing: Any) -> list[type]:
    return [base for base in type(thing).__mro__ if base.__module__.startswith("flwr.")]


def with_a_made_up_setting(call: Call) -> Action | None:
    for key, value in call.kwargs.items():
        if _note_if_made_up(key, value):
            settled = call.kwargs | {key: 1}
            return functools.partial(call_as_program, call.function, *call.args, **settled)
    return None


def store(owner: Any, name: str, value: Any) -> bool | None:
    """Has one of Flower's settings of the run keep its old value, in place of a made-up one."""
    return True if is_flowers(owner) and _note_if_made_up(name, value) else None


def _note_if_made_up(name: str, value: Any) -> bool:
    """Tells the parent if this is a made-up setting of the run, and returns whether it is."""
    is_made_up = bool(_SHAPES_THE_RUN.fullmatch(name) and marks.source_of(value))
    if is_made_up:
        notes.report(Stuck(f"{program.current_line()}: the data decides {name}"))
    return is_made_up


def skipped(call: Call) -> None:
    """Ends the run if a skipped call may have sent a message.

    A skipped call that has an instruction or the grid in hand might have sent it.
    """
    for one in call.arguments:
        items = [one, *(one if isinstance(one, list) else ())]
        names = {base.__name__ for item in items for base in flowers_classes(item)}
        if names & _CARRIERS:
            raise NeedsDataError(_STUCK)


def addressee(node: Any) -> Any:
    """Returns a marked id for a node that is unknown, or that a loop of unknown length names."""
    if is_unknown(node):
        return number(GUESSES.chance.choice(_nodes))
    return marks.mark(node) if parties.current().loops else node


def line_of_choice(receiver: Any) -> str:
    """Returns the line at which a marked value chose this node or proxy, if one did."""
    return verdicts.line_of_choice(receiver.cid if _is_proxy(receiver) else receiver)


def _is_proxy(value: Any) -> bool:
    return is_a(value, "flwr.server.client_proxy", "ClientProxy")
