"""Names what is sent, with the names that the computation's types have.

An intrinsic's operand has no name of its own, and the compiler's names for references
change from build to build. So a value takes the first of these that it has:

1. its path in the argument, if it is a part of that, unchanged;
2. the name of what it was made from, as an update is clipped and then quantized;
3. its path in the result, if it gets there unchanged (for a scalar, this comes before 2:
   a count of clipped weights is made from the weights, but isn't one);
4. its field in the struct that is sent;
5. the part of the result that it feeds, or the state of the process that sends it.
"""

import functools
import itertools
from collections.abc import Sequence
from typing import Any, Literal, NamedTuple

from fedcount._computations.proto_types import Types
from fedcount._computations.values import (
    Argument,
    Computed,
    Constant,
    Crossing,
    Part,
    Placed,
    Struct,
    Value,
    member,
    root_of,
    was_broadcast,
)
from fedcount._core import dtypes, limits
from fedcount._signatures.walk import Walk

# Names are a help, not a figure: past these, a value takes a plainer one.
_MOST_HOPS = 64
_MOST_CANDIDATES = 16

Basis = Literal["argument", "origin", "result", "field", "constant", "feeds", "sender", "intrinsic"]


class _Spot(NamedTuple):
    """A value's `path` inside `root`. `named` is that path from its first named field on."""

    root: Value
    path: str
    named: str
    type: Any | None


class _Destination(NamedTuple):
    path: str
    type: Any


class Name(NamedTuple):
    """A path, and the rule that gave it.

    Attributes:
      maker: The function whose result named the origin.
      steps: The functions and crossings between the value and the argument that names it, if
        one does. The last is the nearest to the argument.
    """

    path: str
    basis: Basis
    maker: Value | None = None
    steps: tuple[Value, ...] = ()


def join(*parts: str) -> str:
    return "/".join(filter(None, parts))


class Namer:
    def __init__(self, types: Types, result: Value, result_type: Any) -> None:
        self._types = types
        self._result = result
        self._result_type = result_type
        self._spots: dict[Value, _Spot] = {}
        self._origins: dict[Value, Name] = {}
        self._bulks: dict[Value, str] = {}
        self._inputs: dict[Value, list[Value]] = {}
        self._characters = 0
        self._walk = Walk(types.expand)

    def name(
        self, value: Value, type_: Any, crossing: Crossing, arrival: Value | None, field: str
    ) -> Name:
        """Names `value`, which `crossing` sends as its `field`, and which becomes `arrival`."""
        spot = self._spot(value)
        if type(spot.root) is Argument:
            return Name(join(spot.root.path, spot.path), "argument")
        unchanged = value if crossing.rule.action == "broadcast" else arrival
        are_scalars = self._types.bulk(type_) == "scalars"
        if are_scalars and (returned := self._in_result(unchanged)):
            return Name(returned, "result")
        origin = self._made_from(value)
        if origin.path and not origin.steps and are_scalars:
            return origin._replace(path=join(self._fed_by(crossing), origin.path))
        if origin.path:
            return origin
        if returned := self._in_result(unchanged):
            return Name(returned, "result")
        return Name(field, "field") if field else self._by_use(value, type_, crossing)

    def array_inputs(self, steps: Sequence[Value]) -> list[str]:
        """Returns the names of the inputs with arrays that the functions among `steps` take.

        It is empty where they take only one input that none of `steps` gives. An input with no
        name is "".
        """
        inputs = (one for step in steps if type(step) is Computed for one in self._inputs_of(step))
        outside = dict.fromkeys(one for one in inputs if self._spot(one).root not in steps)
        if len(outside) < 2:
            return []
        names = (self._made_from(one).path for one in outside if self._has_arrays(one))
        return list(dict.fromkeys(names))

    def _has_arrays(self, value: Value) -> bool:
        """Whether it holds floating-point arrays, as weights do and a bound or a seed doesn't."""
        root, place = root_of(value)
        type_ = self._spot(value).type
        if type(root) is Crossing and root.rule.action == "broadcast":
            type_ = self._types.member(self._types.parameter(root.node.type))
            for at in place:
                type_ = self._types.field(type_, at)[1]
        if type_ is None or self._types.bulk(type_) != "arrays":
            return False
        tensors = self._walk.tensors(type_)
        return any(tensor.shape and dtypes.kind(tensor.dtype) == "float" for tensor in tensors)

    def _spot(self, value: Value) -> _Spot:
        spots, chain = self._spots, []
        if value in spots:
            return spots[value]
        while value not in spots and type(value) is Part:
            chain.append(value)
            value = value.after[0]
        if value not in spots:
            type_ = None
            if type(value) is Argument:
                type_ = value.type
            elif type(value) is Computed:
                type_ = self._types.result(value.node.type)
            spots[value] = _Spot(value, "", "", type_)
        spot = spots[value]
        for part in reversed(chain):
            name, type_ = "", None
            if spot.type is not None and spot.type.HasField("struct"):
                name, type_ = self._types.field(spot.type, part.index)
            step = name or str(part.index)
            named = join(spot.named, step) if name or spot.named else ""
            spot = spots[part] = _Spot(
                spot.root, self._charged(join(spot.path, step)), named, type_
            )
        return spot

    def _charged(self, path: str) -> str:
        self._characters += len(path)
        limits.PATH_CHARACTERS.check(self._characters)
        return path

    def _bulk(self, value: Value) -> str:
        if value not in self._bulks:
            type_ = self._spot(value).type
            self._bulks[value] = "" if type_ is None else self._types.bulk(type_)
        return self._bulks[value]

    def _made_from(self, value: Value) -> Name:
        if value not in self._origins:
            self._origins[value] = self._origin(value)
        return self._origins[value]

    def _origin(self, value: Value) -> Name:
        """Returns the names met on following each function back to a main input that is alike."""
        path, maker = "", None
        steps: list[Value] = []
        for _ in range(_MOST_HOPS):
            spot = self._spot(value)
            root = spot.root
            if type(root) is Argument:
                return Name(join(root.path, spot.path, path), "origin", maker, tuple(steps))
            steps.append(root)
            maker = root if spot.named else maker
            path = join(spot.named, path)
            if type(root) is Crossing and root.rule.action != "select":
                source: Value | None = member(root.operands[0])
            else:
                source = self._main_input(root) if type(root) is Computed else None
                # A norm of an update is not the update, nor is a gradient the data.
                if source is not None and (
                    self._bulk(source) == "data"
                    or (self._bulk(source), self._bulk(value)) == ("arrays", "scalars")
                ):
                    source = None
            if source is None:
                break
            value = source
        return Name(path, "origin", maker)

    def _main_input(self, computed: Value) -> Value | None:
        """Returns the first input that wasn't broadcast, or else the first."""
        inputs = self._inputs_of(computed)
        own = (value for value in inputs if not was_broadcast(value))
        return next(own, inputs[0] if inputs else None)

    def _inputs_of(self, computed: Value) -> list[Value]:
        if computed not in self._inputs:
            inputs: list[Value] = []
            pending = list(computed.after[:1])
            for _ in range(_MOST_HOPS):
                if not pending:
                    break
                value = member(pending.pop())
                if type(value) is Struct:
                    pending += reversed(value.after[:_MOST_CANDIDATES])
                else:
                    inputs.append(value)
            self._inputs[computed] = inputs
        return self._inputs[computed]

    @functools.cached_property
    def _returned(self) -> dict[Value, _Destination]:
        """The place in the round's result of each value that is returned unchanged."""
        returned: dict[Value, _Destination] = {}
        seen = set()
        pending = [(self._result, "", self._result_type)]
        while pending:
            value, path, type_ = pending.pop()
            value = member(value)
            if value in seen:
                continue
            seen.add(value)
            if type_.HasField("federated"):
                type_ = self._types.member(type_)
            if type(value) is not Struct:
                returned[value] = _Destination(path or "result", type_)
                continue
            for at in reversed(range(len(value.after))):
                name, inner = self._types.field(type_, at)
                step = name or (str(at) if path else f"result/{at}")
                pending.append((value.after[at], self._charged(join(path, step)), inner))
        return returned

    def _in_result(self, value: Value | None) -> str:
        below = ""
        for _ in range(_MOST_HOPS):
            if value is not None and value in self._returned:
                return join(self._returned[value].path, below)
            if type(value) is not Part:
                break
            below = join(self._spot(value).path.rpartition("/")[2], below)
            value = value.after[0]
        return ""

    @functools.cached_property
    def _feeds(self) -> dict[Value, list[_Destination]]:
        """For each value, the parts of the result that it reaches in the fewest steps."""
        feeds: dict[Value, list[_Destination]] = {}
        front = [
            (value, [destination])
            for value, destination in self._returned.items()
            if self._types.bulk(destination.type) != "nothing"
        ]
        while front:
            reached: dict[Value, list[_Destination]] = {}
            following: list[tuple[Value, list[_Destination]]] = []
            while front:
                value, destinations = front.pop()
                known = reached.get(value)
                if known is None:
                    fresh = reached[value] = destinations
                else:
                    fresh = [d for d in destinations if all(d is not k for k in known)]
                    fresh = fresh[: _MOST_CANDIDATES - len(known)]
                    reached[value] = known + fresh
                if fresh:
                    steps = following if type(value) in (Computed, Crossing) else front
                    for source in value.after:
                        inner = source.member if type(source) is Placed else source
                        if inner not in feeds:
                            steps.append((inner, fresh))
            feeds |= reached
            front = [step for step in following if step[0] not in feeds]
        return feeds

    def _fed_by(self, crossing: Crossing) -> str:
        """Returns the one part of the result that holds all that `crossing` feeds."""
        destinations = self._feeds.get(crossing, [])
        if len(destinations) == 1:
            return destinations[0].path
        paths = [destination.path.split("/") for destination in destinations]
        shared = itertools.takewhile(lambda names: len(set(names)) == 1, zip(*paths, strict=False))
        return "/".join(names[0] for names in shared)

    def _by_use(self, value: Value, type_: Any, crossing: Crossing) -> Name:
        if self._types.bulk(type_) == "arrays":
            for destination in self._feeds.get(crossing, []):
                if self._types.bulk(destination.type) == "arrays":
                    return Name(destination.path, "feeds")
        fed = self._fed_by(crossing)
        sender = "" if crossing.state is None else self._made_from(member(crossing.state)).path
        if type(value) is Constant:
            return Name(join(sender or fed, "constant"), "constant")
        deeper = max(fed, sender, key=lambda path: len(path) and path.count("/") + 1)
        if not deeper:
            return Name(crossing.node.intrinsic.uri, "intrinsic")
        return Name(deeper, "feeds" if deeper == fed else "sender")
