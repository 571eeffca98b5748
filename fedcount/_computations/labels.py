"""Says in words what a tensor is, where its path doesn't.

A label states only what the computation shows: a number that is written in it, the name of
the parameter or field that takes the value, or the one input that it is computed from.
"""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from fedcount._computations import values
from fedcount._computations.graph_flow import GraphFlows
from fedcount._computations.local_code import Graphs, Place
from fedcount._computations.naming import Basis, Name, Namer, join
from fedcount._computations.proto_types import Types
from fedcount._computations.uses import Uses
from fedcount._computations.values import Computed, Constant, Crossing, Struct, Value
from fedcount._core import indices
from fedcount._core.tensor import Tensor

_MOST_HOPS = 8
_MOST_NAMES = 4
_CAVEATS: dict[Basis, str] = {
    "feeds": "named after what it feeds",
    "sender": "named after the process that sends it",
    "intrinsic": "named after its intrinsic",
}
_SUMS = ("_sum", "_sum_bitwidth")


class Operand(NamedTuple):
    """A `value` that `crossing` sends, and that becomes `arrival` if it keeps its shape."""

    value: Value
    type: Any
    crossing: Crossing
    arrival: Value | None
    name: Name


class Labeller:
    def __init__(self, types: Types, uses: Uses, namer: Namer) -> None:
        self._types, self._uses, self._namer = types, uses, namer
        self._graphs, self._flows = Graphs(), GraphFlows()

    def labels(self, operand: Operand, tensors: Sequence[Tensor]) -> list[str | None]:
        """Returns a label for each tensor of `operand`, or `None` where its path is enough."""
        labels = self._of_paths(operand, tensors)
        integers = [at for at, t in enumerate(tensors) if t.shape and "int" in t.dtype]
        if integers and not operand.crossing.rule.width:
            places = [place for place, _ in self._places(operand.type)]
            for at in integers if len(places) == len(tensors) else ():
                if self._holds_positions(operand.value, places[at]):
                    labels[at] = "; ".join(filter(None, [indices.LABEL, labels[at]]))
        return labels

    def _holds_positions(self, value: Value, place: Place) -> bool:
        """Whether a tensor's values are the positions that top-k, `where` or a range gave."""
        for _ in range(_MOST_HOPS):
            root, above = values.root_of(value)
            if type(root) is not Computed:
                return False
            source = self._flows.values_of(root.node, (*above, *place))
            if not isinstance(source, tuple) or not root.after:
                return source == "positions"
            value, place = _item_of(root.after[0], source)
        return False

    def _of_paths(self, operand: Operand, tensors: Sequence[Tensor]) -> list[str | None]:
        """Returns the labels that explain or correct the tensors' paths."""
        name = operand.name
        is_lone = len(tensors) == 1 and tensors[0].path == name.path
        words = self._of_lone(operand, tensors[0]) if is_lone else None
        if name.basis not in _CAVEATS:
            sources = self._sources(operand.value, operand.type, name, len(tensors))
            words = words or self._relayed(operand)
            is_derived = name.steps and any(tensor.shape != () for tensor in tensors)
            made_of = self._made_of(operand) if is_derived and not words else None
            if made_of is None:
                return [words or source for source in sources]
            pairs = zip(tensors, sources, strict=True)
            return [source or (None if t.shape == () else made_of) for t, source in pairs]
        below = (tensor.path[len(name.path) :].replace("/", "") for tensor in tensors)
        have_names = [bool(steps) and not steps.isdecimal() for steps in below]
        if not all(have_names):
            words = words or self._called(operand, may_follow=True)
            words = "; ".join(filter(None, [words, _CAVEATS[name.basis]]))
        return [None if has_name else words for has_name in have_names]

    def _of_lone(self, operand: Operand, tensor: Tensor) -> str | None:
        basis, is_down = operand.name.basis, operand.crossing.rule.action == "broadcast"
        if basis == "argument":
            # A scalar in a process's state often has only the name of the process.
            is_vague = tensor.shape == () or tensor.path.rpartition("/")[2].isdecimal()
            return self._called(operand) if is_down and is_vague and "/" in tensor.path else None
        constant = self._constant(operand.value)
        if constant == "the constant 1" and operand.crossing.node.intrinsic.uri.endswith(_SUMS):
            return "the constant 1, to count the clients"
        is_vague = basis in (*_CAVEATS, "constant") or (basis == "origin" and tensor.shape == ())
        called = self._called(operand, may_follow=basis in _CAVEATS) if is_vague else None
        return ", ".join(filter(None, [constant, called])) or None

    def _constant(self, value: Value) -> str | None:
        root, place = values.root_of(value)
        if type(root) is Constant:
            return _in_words(root)
        if type(root) is not Computed:
            return None
        if root.after:
            source = values.member(root.after[0])
            return f"computed from {_in_words(source)}" if type(source) is Constant else None
        graph = self._graphs.of(root)
        number = graph.number(place) if graph else None
        return number and f"the constant {number}"

    def _relayed(self, operand: Operand) -> str | None:
        """Returns a label for a value that crosses again unchanged, and so has its first name."""
        root, _ = values.root_of(operand.value)
        if type(root) is not Crossing or operand.name.basis != "origin":
            return None
        if root.rule.action == "broadcast":
            return "sent back as it came"
        return f"the result of {root.node.intrinsic.uri}"

    def _made_of(self, operand: Operand) -> str | None:
        """Returns a label for a value that is made of more than the argument in its path."""
        steps = operand.name.steps
        uploads = [s for s in steps if type(s) is Crossing and s.rule.action == "upload"]
        if uploads:
            return f"computed from the result of {uploads[0].node.intrinsic.uri}"
        names = self._namer.array_inputs(steps)
        if len(names) < 2:
            return None
        shown = (name or "another value" for name in names[:_MOST_NAMES])
        return f"computed from {' and '.join(shown)}"

    def _called(self, operand: Operand, may_follow: bool = False) -> str | None:
        """Returns the label "used as NAME" or "goes into NAME", if the computation has a name.

        With `may_follow`, an upload may take the name of what is computed from it.
        """
        uses, arrival = self._uses, operand.arrival
        called = arrival and uses.name_of(arrival)
        if operand.crossing.rule.action == "broadcast":
            verb, called = "used as", called or uses.name_of(operand.value)
        else:
            verb = "goes into"
            if arrival and may_follow and not called:
                called = uses.name_after(arrival)
        is_news = called and f"/{called}/" not in f"/{operand.name.path}/"
        return f"{verb} {called}" if is_news else None

    def _sources(self, value: Value, type_: Any, name: Name, count: int) -> list[str | None]:
        """Returns the label "computed from FIELD" for each tensor, where that field is known.

        A function that regroups named fields into lists loses their names. This finds them.
        """
        if name.maker is None or not type_.HasField("struct") or not self._has_fields(name.maker):
            return [None for _ in range(count)]
        places = [() if is_named else place for place, is_named in self._places(type_)]
        if len(places) != count:
            return [None for _ in range(count)]
        return [self._source(value, place, name.maker) if place else None for place in places]

    def _has_fields(self, maker: Value) -> bool:
        """Whether it takes one struct with names, and no data."""
        if type(maker) is not Computed or not maker.after:
            return False
        if type(values.member(maker.after[0])) is Struct:
            return False
        parameter = self._types.parameter(maker.node.type)
        return (
            parameter is not None
            and all(field.name for field in parameter.struct.element)
            and self._types.bulk(parameter) != "data"
        )

    def _places(self, type_: Any) -> Iterator[tuple[Place, bool]]:
        """Yields the place of each tensor, and whether a field on the way to it has a name."""
        pending: list[tuple[Any, Place, bool]] = [(type_, (), False)]
        while pending:
            node, place, is_named = pending.pop()
            node = self._types.parse(node)
            if not node.HasField("struct") or len(place) > _MOST_HOPS:
                yield place, is_named
                continue
            fields = list(enumerate(node.struct.element))
            pending += [(f.value, (*place, at), is_named or bool(f.name)) for at, f in fields[::-1]]

    def _source(self, value: Value, place: Place, maker: Value) -> str | None:
        """Follows one tensor back to the argument of `maker`, while it has one source."""
        for _ in range(_MOST_HOPS):
            root, above = values.root_of(value)
            if type(root) is not Computed or not root.after:
                return None
            graph = self._graphs.of(root)
            inputs = graph.inputs((*above, *place)) if graph else set()
            found = [(one, *_item_of(root.after[0], one)) for one in inputs]
            own = [item for item in found if not values.was_broadcast(item[1])]
            if len(own) != 1:
                return None
            in_argument, value, place = own[0]
            if root is maker:
                steps = self._types.names(self._types.parameter(root.node.type), in_argument)
                return f"computed from {join(*steps)}" if steps else None
        return None


def _in_words(constant: Constant) -> str:
    number = values.integer(constant)
    return "a constant" if number is None else f"the constant {number}"


def _item_of(value: Value, place: Place) -> tuple[Value, Place]:
    """Returns the deepest visible item of `value` toward `place`, and the place left in it."""
    value = values.member(value)
    while place and type(value) is Struct and place[0] < len(value.after):
        value, place = values.member(value.after[place[0]]), place[1:]
    return value, place
