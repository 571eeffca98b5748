"""One guess at the data, as one child process lives in it.

A size counts as known only if every world gives the same. A poor world has few items, small
numbers and weights that hardly move; a rich one has more, large ones, and weights that leap.
"""

import collections
import random
import sys
import threading
from collections.abc import Callable, Iterator
from pathlib import Path
from types import FrameType
from typing import Any, Literal

import numpy as np

from fedcount._runs.events import Noted

# What a child tells the parent, apart from its messages.
Note = Literal[
    "met data", "test", "stuck", "traceback", "assumed", "loader called", "no such loader"
]

# In the globals of each of the app's own modules.
APP_MARK = "__fedcount_app__"
# In any text that was made from an unknown.
TEXT_MARK = "⁇"

# An unknown array travels with a shape that starts so, which no real array has.
_ONES = (1,) * 6

_TURNS_OF_A_WHILE = 30
_TURNS_OF_ANY_LOOP = 10_000


class NeedsDataError(RuntimeError):
    """The app can't go on without its data."""


def stands_for(shape: Any) -> Literal["an array", "arrays"] | None:
    """What an array of this shape stands for, if it is a placeholder."""
    if shape is None or len(shape) != len(_ONES) + 2 or tuple(shape[:-2]) != _ONES:
        return None
    return "an array" if shape[-2] == 1 else "arrays"


class World:
    def __init__(self) -> None:
        self.rich = False
        self.answers: dict[str, bool] = {}
        self.emit: Callable[[Noted], None] = lambda note: None
        self.loaders: tuple[str, ...] = ()
        self.rules: tuple[Callable[[Any], Callable[[], Any] | None], ...] = ()
        self.hooks: Any = None
        self.builtins: dict[str, Any] = {}
        self.scratch = Path()
        self.unknown_files: set[str] = set()
        self.has_guessed = False
        self.loops_over_data: set[Any] = set()
        self.thread = threading.local()
        self.noise = np.random.default_rng(0)
        self.in_forward: dict[int, Any] = {}
        self.gradients: dict[int, Any] = {}
        self.done: dict[tuple[str, int], Any] = {}
        self.met_data = False
        self.in_client = False
        # The client that runs, or that ran last. No two have the same numbers.
        self._client = 0
        self.while_lines: set[tuple[str, int]] = set()
        self._noted: set[tuple[Note, str]] = set()
        self._turns: collections.Counter[tuple[bool, str]] = collections.Counter()
        self._chance = random.Random(0)
        self._numbers = 0
        # For each running loop over the data, what its earlier turns and this one altered.
        self._loops: dict[object, tuple[dict[Any, object], dict[Any, object]]] = {}
        self._changed: dict[int, object] = {}

    @property
    def length(self) -> int:
        """How many items a loop over an unknown has."""
        return 3 if self.rich else 2

    @property
    def count(self) -> int:
        """An unknown whole number."""
        return 30_000 + 30_000 // (1 + self._client) if self.rich else 6 + self._client

    @property
    def width(self) -> int:
        """The width of a layer that is as wide as the data. It can be split in heads or groups."""
        return 96 if self.rich else 48

    def placeholder_shape(self, *, many: bool) -> tuple[int, ...]:
        return (*_ONES, 2 if many else 1, self.length)

    def number(self) -> float:
        """An unknown number. They rise in one world and fall in the other, to rank both ways."""
        self._numbers += 1
        falling = (1 + 1 / (1 + self._client)) * (1 + 0.25 / self._numbers)
        return 200 * falling if self.rich else 2e-5 / falling

    def note(self, kind: Note, text: str = "") -> None:
        if (kind, text) not in self._noted:
            self._noted.add((kind, text))
            self.emit(Noted(kind, text))

    def meet_data(self) -> None:
        self.met_data = True
        self.note("met data")

    def answer(self, frame: FrameType) -> bool:
        """Decides a test on the data. Each test has one answer in a world, unless it loops."""
        in_while = self.may_end_a_loop(frame)
        # Python compiles the test of a while twice, so there the line has to name it.
        test = f"{frame.f_code.co_filename}:{frame.f_lineno}:{0 if in_while else frame.f_lasti}"
        self.note("test", test)
        self._turns[self.in_client, test] += 1
        if self._turns[self.in_client, test] <= (
            _TURNS_OF_A_WHILE if in_while else _TURNS_OF_ANY_LOOP
        ):
            return self.answers.get(test, self.rich)
        if not self.in_client:
            self.stuck("only the data can end the server's loop")
        return self._chance.random() < 0.5

    def may_end_a_loop(self, frame: FrameType) -> bool:
        return (frame.f_code.co_filename, frame.f_lineno) in self.while_lines

    def stuck(self, reason: str) -> None:
        """Notes that what follows can't be trusted, though the app goes on."""
        frame: FrameType | None = sys._getframe()
        while frame is not None and APP_MARK not in frame.f_globals:
            frame = frame.f_back
        where = f"{frame.f_code.co_filename}:{frame.f_lineno}: " if frame else ""
        self.note("stuck", where + reason)

    def turns(self) -> Iterator[None]:
        """Runs a loop over the data."""
        loop, earlier = object(), dict[Any, object]()
        try:
            for _ in range(self.length):
                this: dict[Any, object] = {}
                self._loops[loop] = earlier, this
                yield
                earlier.update(this)
        finally:
            self._loops.pop(loop, None)

    def alters_again(self, thing: object, part: object = "") -> bool:
        """Notes that the app alters `thing`, and says if it does so turn after turn of the data."""
        loops = list(self._loops.values())
        for _, this in loops:
            this[id(thing), part] = thing
        return any((id(thing), part) in earlier for earlier, _ in loops)

    def change(self, thing: object) -> None:
        """Marks a real object as changed by the data, in a way that nobody saw."""
        self._changed[id(thing)] = thing

    def is_changed(self, thing: object) -> bool:
        return id(thing) in self._changed

    def start_client(self, client: int) -> None:
        self.in_client, self._client = True, client
        for key in [key for key in self._turns if key[0]]:
            del self._turns[key]
        # Lists and dicts take no weak reference, so see which ones only this table still holds.
        alone: dict[int, Any] = {0: []}
        for identity in list(self._changed):
            if sys.getrefcount(self._changed[identity]) <= sys.getrefcount(alone[0]):
                del self._changed[identity]


WORLD = World()
