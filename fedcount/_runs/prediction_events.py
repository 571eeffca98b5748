"""What a run without data reports beside its messages. A `line` is "my_app/task.py:42"."""

from typing import Any, Literal, NamedTuple

from fedcount._core.tensor import Shape

# Whose fault an error is. The last two may be the program's as well: the operation that failed
# had a made-up value, or it lacked something that skipped work might have left.
Blame = Literal["app", "fedcount", "data", "made-up value", "skipped work"]


class UnknownSize(NamedTuple):
    """The data decides the size of the tensors at or below `path`, which lacks the message's type.

    Attributes:
      line: Where the size was decided.
      shape: What is known of the shape.
      dtype: The dtype, if it is known.
    """

    path: str
    line: str
    shape: Shape = None
    dtype: str | None = None


class Verdict(NamedTuple):
    """What is unknown about one message.

    Attributes:
      chosen_at: The line at which the data chose to send it, if it did.
    """

    sizes: tuple[UnknownSize, ...] = ()
    chosen_at: str = ""

    @classmethod
    def decoded(cls, fields: tuple[Any, ...]) -> "Verdict":
        """Returns the verdict that became nested tuples on its way to the parent."""
        sizes, chosen_at = fields
        return cls(tuple(UnknownSize(*size) for size in sizes), chosen_at)


class DataMet(NamedTuple):
    """The program was given an unknown in place of data."""


class BranchMet(NamedTuple):
    """A made-up value decided the test at `place`, and this run took `side` of its `sides`."""

    place: str
    sides: int
    side: int
    is_repeated: bool


class SizeGuessed(NamedTuple):
    """In this run, a dimension of `size`, or a multiple of it, stands for one of the data's."""

    size: int
    line: str


class DtypeGuessed(NamedTuple):
    """The data decides a dtype. One run takes the narrowest, and another the widest."""

    line: str


class ClientsDrawn(NamedTuple):
    """Clients were drawn from a generator that the data could have used."""

    line: str


class Stuck(NamedTuple):
    """From here on, the run may not do what the program would do with its data."""

    reason: str


class Assumed(NamedTuple):
    text: str


class StoodIn(NamedTuple):
    """An unknown took the place of a module or a file that isn't there."""

    kind: Literal["module", "file"]
    name: str


class LoaderSeen(NamedTuple):
    """A loader that the user named was called, or it names nothing."""

    loader: str
    was_called: bool


class ErrorBlamed(NamedTuple):
    """The error that ended the run.

    Attributes:
      other_sides: For each test, a side other than its last. The latest test comes last.
    """

    blame: Blame
    traceback: str
    other_sides: tuple[tuple[str, int], ...]


class MemoryExceeded(NamedTuple):
    """The run ended early, as it took more memory than it may beside another."""


Note = (
    DataMet
    | BranchMet
    | SizeGuessed
    | DtypeGuessed
    | ClientsDrawn
    | Stuck
    | Assumed
    | StoodIn
    | LoaderSeen
    | ErrorBlamed
    | MemoryExceeded
)
