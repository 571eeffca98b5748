"""Reads the rounds that a program plans, and the one that it is in, from the frames of its loop."""

import sys
import threading
from collections.abc import Hashable, Iterator
from types import FrameType
from typing import Any, NamedTuple

from fedcount._rehearsal.flower import releases
from fedcount._runs.exchanges import Loop

# Each method that runs the rounds, and the class of Flower's that has it.
_LOOPS = {"start": "Strategy", "fit": "Server", "__call__": "DefaultWorkflow"}
# The methods of a `Server` whose first argument is the round.
_ROUNDS = ("fit_round", "evaluate_round")
_COUNTER = "current_round"


class RunningLoop(NamedTuple):
    """A loop over rounds.

    Attributes:
      outcome: The `Result` or `History` in which it keeps its scores, if it has one.
      is_in_a_round: Whether it has begun a round, and says which.
      is_flowers: Whether it is Flower's own code, which runs each round from 1 to the last.
    """

    plan: Loop
    outcome: Any
    is_in_a_round: bool
    is_flowers: bool


def running_loop() -> RunningLoop | None:
    """Returns the loop that is sending a message, if it is Flower's or overrides one."""
    loops = (_loop_in(frame) for frame in _frames() if frame.f_code.co_name in _LOOPS)
    return next(filter(None, loops), None)


def round_of_the_server(said: int | None) -> int | None:
    """Returns the round that the older API's `Server` is in. `said` is what its message says.

    A `Server` of the program's own need not tell its strategy or its proxies the round.
    """
    given = counted = None
    for frame in _frames():
        code = frame.f_code
        if code.co_name in _ROUNDS and code.co_argcount > 1 and _is_method_of(frame, "Server"):
            given = _number(frame, code.co_varnames[1], given)
        elif code.co_name == "fit" and _is_method_of(frame, "Server"):
            counted = _number(frame, _COUNTER, counted)
    if given is not None:
        return given
    # The counter keeps its last value once its loop is over, while further rounds may follow.
    return max((number for number in (counted, said) if number is not None), default=None)


def _number(frame: FrameType, name: str, default: int | None) -> int | None:
    value = frame.f_locals.get(name)
    return value if type(value) is int else default


def _frames() -> Iterator[FrameType]:
    """Yields the frames of every thread, the innermost first. The older API sends from a pool."""
    stacks = sys._current_frames()
    del stacks[threading.get_ident()]  # This very frame would be a cycle, and hold the messages.
    for innermost in (sys._getframe(1), *stacks.values()):
        yield from releases.frames(innermost)


def _is_method_of(frame: FrameType, class_name: str) -> bool:
    has_self = frame.f_code.co_varnames[:1] == ("self",)
    return has_self and _extends(frame.f_locals.get("self"), class_name)


def _extends(value: object, *class_names: str) -> bool:
    classes = type(value).__mro__
    return any(
        one.__name__ in class_names and one.__module__.startswith("flwr.") for one in classes
    )


def _loop_in(frame: FrameType) -> RunningLoop | None:
    code = frame.f_code
    if not {"num_rounds", _COUNTER} & set(code.co_varnames + code.co_cellvars):
        return None
    if not _is_method_of(frame, _LOOPS[code.co_name]):
        return None
    names = frame.f_locals
    context = names.get("context")
    config = getattr(context, "config", None)
    rounds: Any = names.get("num_rounds", getattr(config, "num_rounds", None))
    if not hasattr(type(rounds), "__index__"):
        return None
    # A frame's address is used again, but each of Flower's loops notes when it began.
    began = names.get("t_start", names.get("start_time"))
    key: Hashable = id(frame), began if type(began) is float else None
    current = names.get(_COUNTER)
    plan = Loop(key, int(rounds), current if type(current) is int and current > 0 else 1)
    held = (*names.values(), getattr(context, "history", None))
    outcome = next((one for one in held if _extends(one, "Result", "History")), None)
    is_flowers = str(frame.f_globals.get("__name__")).startswith("flwr.")
    return RunningLoop(plan, outcome, current is plan.current, is_flowers)
