"""All that one run without data keeps, in the one object `STATE`."""

import collections
import dataclasses
import enum
import json
import random
import sys
import threading
import weakref
from collections.abc import Callable, Iterator
from types import FrameType
from typing import Any, Literal

from fedcount._runs.events import Noted

# What a run tells the parent, apart from its messages.
Note = Literal[
    "met data", "test", "guess", "drew clients", "stuck", "assumed", "error", "loader", "no loader"
]

# Whose fault an error is. The last two may be the app's as well: the operation that failed had a
# made-up value, or it lacked something that skipped work might have left.
Blame = Literal["app", "fedcount", "data", "made-up value", "skipped work"]

# In the globals of each of the app's own modules.
APP_MARK = "__fedcount_app__"
# In any text that was made from an unknown.
TEXT_MARK = "⁇"
# Starts the key of the entry in which a message says which of its sizes are unknown, and why.
VERDICT = "⁈"
# An unknown array travels with a shape that starts so, which no real array has.
_ONES = (1,) * 6


class NeedsDataError(RuntimeError):
    """The app can't go on without its data."""


class Source(enum.IntEnum):
    """Why a value is made up. One that has several sources takes the greatest."""

    NONE = 0
    RANDOM = 1  # It was drawn from a generator that the data could have used.
    VALUES = 2  # It was computed from the values of the data or of trained weights.
    DATA = 3  # It is the data, or follows the data's shape.


def stands_for(shape: Any) -> Literal["an array", "arrays"] | None:
    """Returns what an array of this shape stands for, if it is a placeholder."""
    if shape is None or len(shape) != len(_ONES) + 2 or tuple(shape[:-2]) != _ONES:
        return None
    return "an array" if shape[-2] == 1 else "arrays"


def app_frames() -> Iterator[FrameType]:
    """Yields the frames of the app's own code that are running, the innermost first."""
    frame: FrameType | None = sys._getframe()
    while frame is not None:
        if APP_MARK in frame.f_globals:
            yield frame
        frame = frame.f_back


def app_line() -> str:
    frame = next(app_frames(), None)
    return f"{STATE.file_name(frame.f_code.co_filename)}:{frame.f_lineno}" if frame else ""


def _is_deep() -> bool:
    try:
        return bool(sys._getframe(200))
    except ValueError:
        return False


class IdentityMap:
    """Keeps a value for an object, by its identity, for as long as anything else holds it."""

    def __init__(self) -> None:
        self.entries: dict[int, tuple[Any, Callable[[], Any]]] = {}
        self._limit = 1000

    def get(self, thing: object) -> Any:
        entry = self.entries.get(id(thing))
        return entry[0] if entry and entry[1]() is not None else None

    def set(self, thing: object, value: Any) -> None:
        try:
            self.entries[id(thing)] = value, weakref.ref(thing)
        except TypeError:  # Lists, dicts and NumPy's scalars take no weak reference.
            self.entries[id(thing)] = value, lambda: sys.getrefcount(thing) > 2 or None
        if len(self.entries) > self._limit:
            self.sweep()

    def sweep(self) -> None:
        for key, (_, is_held) in list(self.entries.items()):
            if is_held() is None:
                self.entries.pop(key, None)
        self._limit = 2 * len(self.entries) + 1000


@dataclasses.dataclass
class Party:
    """What is kept for the server, or for one turn of a client."""

    client: int | None = None
    marks_made: int = 0
    # How many tests on marked values it has made, in all and at each place.
    decisions: int = 0
    tests: collections.Counter[str] = dataclasses.field(default_factory=collections.Counter)
    # For each running loop of unknown length: its line, and the turn that first altered a thing.
    loops: list[Any] = dataclasses.field(default_factory=list)
    # The global generators that the data can't have used since they were seeded.
    unused: set[str] = dataclasses.field(default_factory=lambda: {"random", "numpy", "torch"})
    # What a library's module, or `once`, remembers until the turn ends.
    kept: dict[Any, Any] = dataclasses.field(default_factory=dict)

    def once(self, action: str, thing: object) -> bool:
        is_first = (action, id(thing)) not in self.kept
        self.kept[action, id(thing)] = thing
        return is_first


class State:
    """Runs guess a length, a count or a width in one of two ways: small, or `is_large`."""

    def __init__(self) -> None:
        self.is_large = False
        self.answers: dict[str, int] = {}
        self.first_answers: dict[str, int] = {}
        self.mixes = False
        # For each test, an answer other than its last. The test that was met last comes last.
        self.other_answers: dict[str, int] = {}
        self.loaders: tuple[str, ...] = ()
        # For each field of `Library`, the functions that the libraries have for it.
        self.habits: dict[str, list[Any]] = collections.defaultdict(list)
        self.builtins: dict[str, Any] = {}
        # Returns a path from the app's folder, which is the same in every run.
        self.file_name: Callable[[str], str] = str
        self.call: Callable[..., Callable[[], Any]]
        self.emit: Callable[[Noted], None] = lambda note: None
        # Until something is made up, the hooks only pass each operation on.
        self.has_marks = False
        # The `Source` of an array's memory, or of any other object.
        self.marks = IdentityMap()
        # The unknown that stands for a real object whose size the data has changed.
        self.changed = IdentityMap()
        # The objects of which one, that a marked value chose, is behind an object.
        self.behind = IdentityMap()
        # A `Source` or an unknown for bytes, by their hash, and for a file, by its path.
        self.contents: dict[int | str, Any] = {}
        # The lines of each file at which the app would catch an error.
        self.tried: dict[str, set[int]] = collections.defaultdict(set)
        # What a library's module remembers for the whole run.
        self.kept: dict[Any, Any] = {}
        self.thread = threading.local()
        self._server = Party()
        self._noted: set[tuple[Note, str]] = set()
        self._asked: collections.Counter[str] = collections.Counter()
        self.chance = random.Random(0)

    @property
    def party(self) -> Party:
        return getattr(self.thread, "party", None) or self._server

    @property
    def length(self) -> int:
        """How many turns a loop over an unknown has."""
        return 3 if self.is_large else 2

    @property
    def count(self) -> int:
        return (70_000 if self.is_large else 6) + (self.party.client or 0)

    def number(self) -> float:
        return self.chance.uniform(0.1, 0.4) + self.is_large / 2

    def guess(self, small: Any, large: Any) -> Any:
        """Returns a dtype or a width. The parent sees that each line is run with both."""
        self.note("guess", app_line())
        return large if self.is_large else small

    def placeholder_shape(self, *, many: bool = False) -> tuple[int, ...]:
        return (*_ONES, 2 if many else 1, self.length)

    def note(self, kind: Note, text: str = "") -> None:
        if (kind, text) not in self._noted:
            self._noted.add((kind, text))
            self.emit(Noted(kind, text))

    def note_mark(self) -> None:
        self.has_marks = True
        self.party.marks_made += 1

    def meet_data(self) -> None:
        self.has_marks = True
        self.note("met data")

    def answer(self, test: str, sides: int = 2, patience: int = 10_000) -> int:
        """Returns the side to take. After `patience` answers it is random, so that loops end.

        So it is deep in a recursion.
        """
        party = self.party
        party.tests[test] += 1
        self._asked[test] += 1
        side = self.answers.get(test, sides - 1 if self.is_large else 0)
        if self._asked[test] <= 2:
            self.note("test", json.dumps([test, sides, side, self._asked[test] == 2]))
        is_endless = party.tests[test] > patience or (party.tests[test] > 30 and _is_deep())
        if party.tests[test] == 1 and test in self.first_answers:
            side = self.first_answers[test]
        elif is_endless or (self.mixes and self.is_large):
            side = self.chance.randrange(sides)
        elif self.mixes:
            side = (self._asked[test] - 1) % sides
        self.other_answers.pop(test, None)
        self.other_answers[test] = (side + 1) % sides
        return side

    def change(self, thing: object, stand_in: Any) -> None:
        """Has the unknown `stand_in` answer for a real object from now on."""
        self.has_marks = True
        if self.changed.get(thing) is None:
            self.changed.set(thing, stand_in)
            for original in self.behind.get(thing) or ():
                self.change(original, stand_in)


STATE = State()
