"""Counts the messages that the user names, in a loop that has no framework."""

import io
import itertools
import math
import os
import threading
from collections.abc import Hashable, Iterator
from typing import Any, NoReturn, SupportsFloat, TypeVar, cast

from fedcount._core import limits
from fedcount._core.errors import FedcountError, WrongKindError, excerpt, type_name
from fedcount._core.inventory import Inventory
from fedcount._core.payload import Direction
from fedcount._core.run import Run
from fedcount._runs import codings, meter_events
from fedcount._runs.codings import Bits, Sparse
from fedcount._runs.metered import MeteredLog
from fedcount._runs.prediction_events import Verdict

_Message = TypeVar("_Message")
_ONE_PROCESS = (
    "a Meter counts in the process that made it, and another's messages would be lost;"
    " call `down` and `up` there, on what you hand to a worker and get back"
)


class Meter:
    """Counts what a federated loop of your own sends. You say what crosses, and it adds up.

        >>> meter, weights = fedcount.Meter(), {"kernel": np.ones([784, 10], "float32")}
        >>> for number in range(5):
        ...     for name in ("ann", "bo"):
        ...         received = meter.down(weights, round=number, client=name)
        ...         sent = meter.up((received, 600), round=number, client=name)
        >>> meter.recorded.total.up.bytes
        313680

    It keeps no tensor, and any number of threads may share it.
    """

    def __init__(self) -> None:
        self._listener = meter_events.for_new_meter()
        self._log = MeteredLog(self._listener)
        self._lock, self._process = threading.Lock(), os.getpid()

    def down(
        self,
        message: _Message,
        *,
        round: Hashable,
        client: Hashable,
        name: str = "train",
        bits: Bits = None,
        sparse: Sparse = False,
    ) -> _Message:
        """Counts `message` as sent by the server to `client`, and returns it. See `up`."""
        return self._count("down", message, round, client, name, bits, sparse)

    def up(
        self,
        message: _Message,
        *,
        round: Hashable,
        client: Hashable,
        name: str = "train",
        bits: Bits = None,
        sparse: Sparse = False,
    ) -> _Message:
        """Counts `message` as sent by `client` to the server, and returns it.

        Args:
          message: Whatever `describe` takes, numbers, text, bytes, sparse tensors, or a nest of
            these. A module counts as its `state_dict()`. Counting uses an iterator up, so for
            one of those a new iterator over the same items is returned.
          round: Any label. Rounds are numbered from 1, in the order in which they first come.
          client: Any label. Clients are numbered likewise, from 0.
          name: The kind of message. Each of its tensors' paths starts with this.
          bits: The width at which the floating-point tensors are really sent, or the integers if
            it has no floats or only a quantizer's scales. It may be a fraction, or "entropy" for
            that of each tensor's own values. It changes `packed_bytes`, which tables and limits
            then use.
          sparse: Count each dense tensor as its nonzero values, and their places. A place is an
            int32 with `True`, and ⌈log₂ n⌉ bits with "packed". "bitmask" has a bit an element.

        Raises:
          TypeError: If a part of `message` can't be sized. Nothing is counted then.
        """
        return self._count("up", message, round, client, name, bits, sparse)

    def score(self, *, round: Hashable, **scores: SupportsFloat) -> None:
        """Keeps the scores that the model has after `round`, as in `score(round=3, accuracy=0.9)`.

        They may have any names. `Run.series` lists them, and `compare` finds the cost to a target.
        If `round` never gets a message, they follow the rounds that had begun when they came. A
        score that isn't finite is left out.
        """
        self._check_process()
        if not scores:
            raise FedcountError("give a score by its name, as in score(round=1, accuracy=0.9)")
        if self._listener and not self._listener.data:
            return
        values = ((name, _as_score(name, value)) for name, value in scores.items())
        finite = tuple((name, value) for name, value in values if math.isfinite(value))
        with self._lock:
            self._log.score(round, finite)

    @property
    def recorded(self) -> Run:
        """The `Run` of all the messages so far. It is cheap to read after every round."""
        with self._lock:
            return self._log.run()

    def _count(
        self,
        direction: Direction,
        message: _Message,
        round: object,
        client: object,
        name: str,
        bits: Bits,
        sparse: Sparse,
    ) -> _Message:
        self._check_process()
        counted: Any = message
        if isinstance(message, Iterator) and not isinstance(message, io.IOBase):
            counted = list(itertools.islice(message, limits.TENSORS.most + 1))
            limits.TENSORS.check(len(counted))

        def count(message: object, bits: Bits, sparse: Sparse) -> Inventory:
            return codings.tensors_of(message, name, bits, sparse)

        if self._listener and (measure := self._listener.measure):
            tensors, verdict, round, client = measure(
                counted, count, round=round, client=client, name=name, bits=bits, sparse=sparse
            )
        else:
            tensors, verdict = count(counted, bits, sparse), Verdict()
        _check_name(name)
        with self._lock:
            self._log.add(direction, name, tensors, round, client, verdict)
        return message if counted is message else cast(_Message, iter(counted))

    def _check_process(self) -> None:
        if os.getpid() != self._process:
            raise FedcountError(_ONE_PROCESS)

    def __repr__(self) -> str:
        return "<fedcount.Meter; print its `recorded`>"

    def __copy__(self) -> "Meter":
        return self

    def __deepcopy__(self, memo: object) -> "Meter":
        """A copy of a client or a server that holds a meter counts into the same one."""
        return self

    def __reduce__(self) -> NoReturn:
        raise WrongKindError(f"can't pickle a Meter, though its `recorded` can be: {_ONE_PROCESS}")


def _check_name(name: object) -> None:
    if not isinstance(name, str):
        raise WrongKindError(f'name must be text, such as "train", not {type_name(name)}')
    if not name:
        raise FedcountError('name is empty; it says what kind of message this is, such as "train"')


def _as_score(name: str, value: Any) -> float:
    """Returns any library's number as a float, a tensor of one element too."""
    try:
        number = value.item() if hasattr(value, "item") else value
        if not isinstance(number, str | bytes):
            return float(number)
    except (TypeError, ValueError, RuntimeError):
        pass
    raise WrongKindError(f"the score {name} must be one number, not {excerpt(value)}")
