"""What a framework's module provides, as its `ADAPTER`."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from fedcount._core.sources import Round, Source
    from fedcount._core.tensor import Tensor
    from fedcount._signatures.walk import Branch, Leaf


@dataclasses.dataclass(frozen=True)
class Adapter:
    """A framework's hooks, all optional. One returns `None` for another framework's object.

    Attributes:
      claim: Says what an object that the user passed is. What a framework claims is never
        called, so it must claim each of its objects that is callable.
      expand: Says what an object inside a nest is. It and `revise` are also given the `Nest`.
      revise: Sees all the tensors of a nest in which `expand` met something, and returns them
        with any roles that only their names or their neighbours tell.
      build: Calls a function that may build one of its models, so that nothing is left behind.
      sent: Says what an object is in a `Meter`'s message, where that isn't what `expand` says.
        It is given the `Nest` too.
      plain_address: Returns where an array's values lie, if its shape and dtype are all that there
        is to it. A `Meter` lists nests of such arrays faster.
      trace: Gives the round of a program, for the arguments that the user gave with it.
    """

    claim: Callable[[Any], Source | None] | None = None
    expand: Callable[[Any, Any], Leaf | Branch | None] | None = None
    revise: Callable[[list[Tensor], Any], list[Tensor]] | None = None
    build: Callable[[Callable[[], Any]], Any] | None = None
    sent: Callable[[Any, Any], Branch | None] | None = None
    plain_address: Callable[[Any], int | None] | None = None
    trace: Callable[[Any, Any], Round | None] | None = None
