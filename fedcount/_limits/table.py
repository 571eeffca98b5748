"""Every limit that can be set. A new one is a row of `LIMITS`."""

import enum
from typing import Literal, NamedTuple

from fedcount._core import quantities
from fedcount._core.payload import DIRECTIONS, Direction

Unit = Literal["bytes", "elements", "parameters", "tensors"]


class Extent(enum.Enum):
    """What a limit's figure is taken over."""

    ROUND = enum.auto()  # One client's round, in one direction.
    RUN = enum.auto()  # All the clients' rounds.
    CLIENT = enum.auto()  # All of one client's rounds.
    SERVER = enum.auto()  # The server's state.
    MODEL = enum.auto()
    TENSOR = enum.auto()  # Any one tensor, of a model or of a message.
    CLEAR = enum.auto()  # What goes up outside a secure sum.


class Limit(NamedTuple):
    """A kind of limit.

    Attributes:
      key: Its key in a budget and its keyword. With dashes, it is the option of `sweep`.
      what: Its figure, as the subject of a sentence.
      after_size: What follows its value in a sweep's answer, as in "fits 2 MB up".
      directions: The directions of the messages that it is on.
    """

    key: str
    what: str
    after_size: str
    unit: Unit
    extent: Extent
    directions: tuple[Direction, ...] = ()
    is_minimum: bool = False

    @property
    def flag(self) -> str:
        return f"--{self.key.replace('_', '-')}"

    @property
    def is_on_messages(self) -> bool:
        """Whether it is on the bytes of whole messages, which have a size on the wire too."""
        return self.unit == "bytes" and self.extent in (Extent.ROUND, *OF_A_WHOLE_RUN)

    def parse(self, value: object) -> int:
        """Returns the number in a value as a user gives it, such as "2 MB"."""
        return (quantities.parse_size if self.unit == "bytes" else quantities.parse_count)(value)


OF_A_WHOLE_RUN = (Extent.RUN, Extent.CLIENT)

_DOWN: tuple[Direction, ...] = ("down",)
_UP: tuple[Direction, ...] = ("up",)
_ELEMENTS = "the number of elements {} per client and round"

# In the order of a report's rows.
_ROWS = (
    Limit("max_down", "down per client and round", "down", "bytes", Extent.ROUND, _DOWN),
    Limit("max_up", "up per client and round", "up", "bytes", Extent.ROUND, _UP),
    Limit(
        "max_down_elements", _ELEMENTS.format("down"), "elements down", "elements", Extent.ROUND,
        _DOWN,
    ),
    Limit("max_up_elements", _ELEMENTS.format("up"), "elements up", "elements", Extent.ROUND, _UP),
    Limit(
        "min_up_elements", _ELEMENTS.format("up"), "elements up", "elements", Extent.ROUND, _UP,
        is_minimum=True,
    ),
    Limit(
        "max_client_total", "one client's total in the whole run", "for one client in the run",
        "bytes", Extent.CLIENT, DIRECTIONS,
    ),
    Limit(
        "max_total", "the total of the whole run", "in the whole run", "bytes", Extent.RUN,
        DIRECTIONS,
    ),
    Limit("max_server_holds", "the server's state", "on the server", "bytes", Extent.SERVER),
    Limit("max_parameters", "the number of parameters", "parameters", "parameters", Extent.MODEL),
    Limit("max_bytes", "the model", "in the model", "bytes", Extent.MODEL),
    Limit("max_tensor", "the largest tensor", "in one tensor", "bytes", Extent.TENSOR, DIRECTIONS),
)  # fmt: skip
LIMITS = {limit.key: limit for limit in _ROWS}
MAXIMA = [limit for limit in _ROWS if not limit.is_minimum]

# `secure = true` is a limit of no tensors in the clear.
SECURE = Limit("secure", "what is sent up in the clear", "", "tensors", Extent.CLEAR, _UP)
