"""Finds how many rounds a program has told Flower to run, in the frames of Flower's loops."""

import sys
import threading
from collections.abc import Hashable
from types import FrameType
from typing import Any

from fedcount._rehearsal.flower import releases
from fedcount._runs.exchanges import Loop

# Each method that runs the rounds, and the class of Flower's that has it.
_LOOPS = {"start": "Strategy", "fit": "Server", "__call__": "DefaultWorkflow"}


def running_loop() -> Loop | None:
    """Returns the loop over rounds that is sending a message, if it is Flower's or overrides one.

    The older API sends from a pool, so the loop may be in another thread.
    """
    stacks = sys._current_frames()
    del stacks[threading.get_ident()]  # This very frame would be a cycle, and hold the messages.
    for innermost in (sys._getframe(1), *stacks.values()):
        for frame in releases.frames(innermost):
            if frame.f_code.co_name in _LOOPS and (loop := _loop_in(frame)):
                return loop
    return None


def _loop_in(frame: FrameType) -> Loop | None:
    if not {"num_rounds", "current_round"} & set(
        frame.f_code.co_varnames + frame.f_code.co_cellvars
    ):
        return None
    names, wanted = frame.f_locals, _LOOPS[frame.f_code.co_name]
    classes = type(names.get("self")).__mro__
    if not any(one.__name__ == wanted and one.__module__.startswith("flwr.") for one in classes):
        return None
    config = getattr(names.get("context"), "config", None)
    rounds: Any = names.get("num_rounds", getattr(config, "num_rounds", None))
    if not hasattr(type(rounds), "__index__"):
        return None
    # A frame's address is used again, but each of Flower's loops notes when it began.
    began = names.get("t_start", names.get("start_time"))
    key: Hashable = id(frame), began if type(began) is float else None
    current = names.get("current_round")
    return Loop(key, int(rounds), current if type(current) is int and current > 0 else 1)
