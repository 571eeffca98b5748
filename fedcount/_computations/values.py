"""What the interpreter knows of a value: what it came from, not what it is.

`after` holds the values that it can't be had without, and `uploads` the longest chain of
uploads among them.
"""

from collections.abc import Callable, Iterable
from typing import Any

from fedcount._computations.intrinsics import Rule
from fedcount._core import dtypes
from fedcount._core.errors import damaged
from fedcount._core.payload import Direction, phase_and_uploads
from fedcount._core.tensor import Placement
from fedcount._protos import data_types


class Value:
    __slots__ = ("after", "uploads")

    def __init__(self, after: tuple["Value", ...] = ()) -> None:
        self.after = after
        uploads = 0
        for value in after:  # Quicker than `max`, and there is a value for every node.
            if value.uploads > uploads:
                uploads = value.uploads
        self.uploads: int = uploads


class Struct(Value):
    """An unplaced struct, whose items are `after`. An item doesn't depend on the others."""

    __slots__ = ("names",)

    def __init__(self, names: list[str], items: tuple[Value, ...]) -> None:
        Value.__init__(self, items)
        self.names = names


class Placed(Value):
    """`member`, placed at the server or the clients. It depends on the one or two in `after`.

    Any part of it needs all of it.
    """

    __slots__ = ("member", "placement")

    def __init__(
        self, member: Value, placement: Placement | None, after: tuple[Value, ...]
    ) -> None:
        self.after = after
        self.uploads = max(after[0].uploads, after[-1].uploads)
        self.member: Value = member.member if type(member) is Placed else member
        self.placement = placement


class Opaque(Value):
    """A value whose inside isn't seen."""

    __slots__ = ("parts",)

    def __init__(self, after: tuple[Value, ...] = ()) -> None:
        Value.__init__(self, after)
        self.parts: dict[int, Part] | None = None


class Part(Opaque):
    """Item `index` of `after[0]`. There is one object for each."""

    __slots__ = ("index",)

    def __init__(self, source: Opaque, index: int) -> None:
        self.after, self.uploads, self.parts, self.index = ((source,), source.uploads, None, index)


class Argument(Opaque):
    """A field of the computation's own argument. `type` is less any placement."""

    __slots__ = ("all_equal", "path", "placement", "type")

    def __init__(self, path: str, type_: Any, placement: Placement | None, all_equal: bool) -> None:
        super().__init__()
        self.path, self.type, self.placement, self.all_equal = (path, type_, placement, all_equal)


class Computed(Opaque):
    """The result of the local function `node`, on `after`."""

    __slots__ = ("node",)

    def __init__(self, node: Any, after: tuple[Value, ...]) -> None:
        Opaque.__init__(self, after)
        self.node = node


class Constant(Opaque):
    __slots__ = ("array",)

    def __init__(self, array: Any) -> None:
        super().__init__()
        self.array = array


class Crossing(Opaque):
    """The result of the intrinsic `node`, which sends.

    `state` is the state of the innermost process whose `next` makes the call, if any.
    """

    __slots__ = ("node", "operands", "phase", "rule", "state")

    def __init__(
        self, node: Any, rule: Rule, operands: tuple[Value, ...], state: Value | None
    ) -> None:
        super().__init__(operands)
        self.node, self.rule, self.operands, self.state = node, rule, operands, state
        direction: Direction = "down" if rule.action == "broadcast" else "up"
        self.phase, self.uploads = phase_and_uploads(direction, self.uploads)


class Function(Value):
    """A lambda with its `scope`, an intrinsic with its `rule`, or local code."""

    __slots__ = ("node", "rule", "scope")

    def __init__(self, node: Any, scope: Any = None, rule: Rule | None = None) -> None:
        self.after, self.uploads = (), 0
        self.node, self.scope, self.rule = node, scope, rule


def member(value: Value) -> Value:
    """Returns `value` without its placement."""
    return value.member if type(value) is Placed else value


def root_of(value: Value) -> tuple[Value, tuple[int, ...]]:
    """Returns what `value` is a part of, and where in that it lies."""
    place: list[int] = []
    while type(value) is Part:
        place.append(value.index)
        value = value.after[0]
    return value, tuple(reversed(place))


def was_broadcast(value: Value) -> bool:
    root, _ = root_of(value)
    return type(root) is Crossing and root.rule.action == "broadcast"


def select(value: Value, index: int) -> Value:
    """Returns item `index` of a struct, whether or not its inside is seen."""
    if type(value) is Placed:
        return Placed(select(value.member, index), value.placement, (value,))
    if type(value) is Struct and 0 <= index < len(value.after):
        return value.after[index]
    if not isinstance(value, Opaque) or index < 0:
        raise damaged(f"the computation selects an item {index} that isn't there")
    if value.parts is None:
        value.parts = {}
    if index not in value.parts:
        value.parts[index] = Part(value, index)
    return value.parts[index]


def integer(value: Value) -> int | None:
    """Returns the one whole number that a literal holds."""
    if type(value) is not Constant:
        return None
    dtype = data_types.dtype_of(value.array.dtype)
    if dtypes.kind(dtype) != "int":
        return None
    if content := value.array.content:
        is_one = len(content) * 8 == dtypes.BITS[dtype]
        return int.from_bytes(content, "little", signed=dtype[0] == "i") if is_one else None
    kind = value.array.WhichOneof("kind")
    numbers = set(getattr(value.array, kind).value) if kind == f"{dtype}_list" else set()
    return numbers.pop() if len(numbers) == 1 else None


def needed_by(roots: Iterable[Value], through: Callable[[Value], bool] | None = None) -> set[Value]:
    """Returns `roots` and all that they depend on, by way of values that pass `through`."""
    found = set(roots)
    pending = list(found)
    while pending:
        for value in pending.pop().after:
            if value not in found and (through is None or through(value)):
                found.add(value)
                pending.append(value)
    return found
