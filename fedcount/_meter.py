"""Counts the messages that the user names, in a loop that has no framework."""

import io
import itertools
import os
import threading
from collections.abc import Hashable, Iterator
from typing import Any, NoReturn, TypeVar, cast

from fedcount._core import dtypes, limits
from fedcount._core.errors import FedcountError, WrongKindError, some, type_name
from fedcount._core.inventory import Inventory
from fedcount._core.payload import Direction
from fedcount._core.run import Run
from fedcount._core.tensor import Tensor, as_count, with_recorded_size
from fedcount._frameworks import messages
from fedcount._runs.metered import MeteredLog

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
        >>> meter.recorded.heaviest.up.bytes
        31368

    It keeps no tensor, and any number of threads may share it.
    """

    def __init__(self) -> None:
        self._log, self._lock, self._process = MeteredLog(), threading.Lock(), os.getpid()

    def down(
        self,
        message: _Message,
        *,
        round: Hashable,
        client: Hashable,
        name: str = "train",
        bits: int | None = None,
        sparse: bool = False,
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
        bits: int | None = None,
        sparse: bool = False,
    ) -> _Message:
        """Counts `message` as sent by `client` to the server, and returns it.

        Args:
          message: Whatever `describe` takes, numbers, text, bytes, sparse tensors, or a nest of
            these. A module counts as its `state_dict()`. Counting uses an iterator up, so for
            one of those a new iterator over the same items is returned.
          round: Any label. Rounds are numbered from 1, in the order in which they first come.
          client: Any label. Clients are numbered likewise, from 0.
          name: The kind of message. Each of its tensors' paths starts with this.
          bits: The packed width of the floating-point tensors, for `packed_bytes`.
          sparse: Count each dense tensor as its nonzero values, and an int32 index for each.

        Raises:
          TypeError: If a part of `message` can't be sized. Nothing is counted then.
        """
        return self._count("up", message, round, client, name, bits, sparse)

    @property
    def recorded(self) -> Run:
        """The `Run` of all the messages so far."""
        with self._lock:
            return self._log.run()

    def _count(
        self,
        direction: Direction,
        message: _Message,
        round: object,
        client: object,
        name: str,
        bits: int | None,
        sparse: bool,
    ) -> _Message:
        if os.getpid() != self._process:
            raise FedcountError(_ONE_PROCESS)
        bits = _checked(name, bits, sparse)
        counted: Any = message
        if isinstance(message, Iterator) and not isinstance(message, io.IOBase):
            counted = list(itertools.islice(message, limits.TENSORS.most + 1))
            limits.TENSORS.check(len(counted))
        tensors = messages.tensors_of(counted, sparse)
        if bits is not None or not tensors.exact:
            warnings = [*tensors.warnings, *_unknown_sizes(name, tensors)]
            tensors = Inventory((_packed(t, bits) for t in tensors), warnings=warnings)
        with self._lock:
            self._log.add(direction, name, tensors, round, client)
        return message if counted is message else cast(_Message, iter(counted))

    def __repr__(self) -> str:
        return "<fedcount.Meter; print its `recorded`>"

    def __copy__(self) -> "Meter":
        return self

    def __deepcopy__(self, memo: object) -> "Meter":
        """A copy of a client or a server that holds a meter counts into the same one."""
        return self

    def __reduce__(self) -> NoReturn:
        raise WrongKindError(f"can't pickle a Meter, though its `recorded` can be: {_ONE_PROCESS}")


def _checked(name: object, bits: object, sparse: object) -> int | None:
    """Checks the options of a message, and returns `bits` as an int."""
    if not isinstance(name, str):
        raise WrongKindError(f'name must be text, such as "train", not {type_name(name)}')
    if not name:
        raise FedcountError('name is empty; it says what kind of message this is, such as "train"')
    if not isinstance(sparse, bool):
        raise WrongKindError(f"sparse must be True or False, not {type_name(sparse)}")
    width = None if bits is None else as_count("bits", bits)
    if width == 0:
        raise FedcountError("bits must be 1 or more, not 0")
    return width


def _packed(tensor: Tensor, bits: int | None) -> Tensor:
    """Metrics and the like, whose role is "state", keep their width."""
    if bits is None or tensor.role == "state" or dtypes.kind(tensor.dtype) != "float":
        return tensor
    return with_recorded_size(tensor, tensor.bytes, bits)


def _unknown_sizes(name: str, tensors: Inventory) -> Iterator[str]:
    if paths := [f"{name}/{tensor.path}" for tensor in tensors if tensor.bytes is None]:
        yield f"the size of {some(paths, 3)} is unknown, so the totals are lower bounds"
