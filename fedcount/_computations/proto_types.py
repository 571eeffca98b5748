"""Reads serialized types."""

from collections.abc import Iterator
from typing import Any, Literal

from fedcount._core import limits
from fedcount._core.errors import FedcountError, damaged, excerpt
from fedcount._core.tensor import PLACEMENTS, Placement
from fedcount._protos import data_types
from fedcount._protos.federated import Parser
from fedcount._signatures import walk
from fedcount._signatures.walk import Branch, Leaf

Bulk = Literal["nothing", "scalars", "arrays", "data"]


class Types:
    """Reads a computation's types. Each method takes a `Type` message, or its bytes."""

    def __init__(self, parser: Parser) -> None:
        self.parse = parser.type
        self._looked_at = 0
        # By the id of a type, which is kept so that no other gets that id.
        self._bulks: dict[int, tuple[Any, Bulk]] = {}

    def expand(self, node: Any) -> Leaf | Branch:
        node = self.parse(node)
        kind = node.WhichOneof("type")
        if kind == "tensor":
            tensor = node.tensor
            dtype = data_types.dtype_of(tensor.dtype)
            if tensor.unknown_rank:
                return Leaf(dtype, None)
            shape = tensor.dims[:]
            if shape and min(shape) < 0:
                shape = [None if size < 0 else size for size in shape]
            return Leaf(dtype, tuple(shape))
        if kind == "struct":
            return walk.struct([(item.name, item.value) for item in node.struct.element[:]])
        if kind == "federated":
            return walk.placed(node.federated.member, placement_of(node))
        if kind == "sequence":
            return walk.sequence(node.sequence.element)
        if kind == "function":
            return walk.function(self.parameter(node), node.function.result)
        if kind == "abstract":
            return Leaf(node.abstract.label, None)
        if kind == "placement":
            return Branch(())
        raise damaged("a type in the computation is empty")

    def parameter(self, function: Any) -> Any | None:
        signature = self._as(function, "function")
        return self.parse(signature.parameter) if signature.HasField("parameter") else None

    def result(self, function: Any) -> Any:
        return self.parse(self._as(function, "function").result)

    def member(self, federated: Any) -> Any:
        return self.parse(self._as(federated, "federated").member)

    def element(self, sequence: Any) -> Any:
        return self.parse(self._as(sequence, "sequence").element)

    def fields(self, struct: Any) -> Any:
        return self._as(struct, "struct").element

    def field(self, struct: Any, index: int) -> tuple[str, Any]:
        """Returns the name, which may be empty, and the type of a struct's item."""
        fields = self.fields(struct)
        if index >= len(fields):
            raise damaged(f"the computation selects an item {index} that isn't there")
        field = fields[index]
        return field.name, self.parse(field.value)

    def names(self, node: Any, place: tuple[int, ...]) -> list[str]:
        """Returns the name, or else the position, of each step to an item; none if it's absent."""
        steps = []
        for at in place:
            node = self.parse(node)
            if node is None or at >= len(fields := node.struct.element):
                return []
            steps.append(fields[at].name or str(at))
            node = fields[at].value
        return steps

    def bulk(self, node: Any) -> Bulk:
        """Says what a type holds.

        Data is what has no fixed size. The first array or data decides.
        """
        if id(node) not in self._bulks:
            self._bulks[id(node)] = node, self._bulk(node)
        return self._bulks[id(node)][1]

    def _bulk(self, node: Any) -> Bulk:
        found: Bulk = "nothing"
        pending: list[Iterator[Any]] = [iter([node])]
        while pending:
            child = next(pending[-1], None)
            if child is None:
                pending.pop()
                continue
            self._looked_at += 1
            limits.TYPE_PARTS.check(self._looked_at)
            part = self.parse(child)
            kind = part.WhichOneof("type")
            if kind == "struct":
                pending.append(item.value for item in part.struct.element)
            elif kind == "federated":
                pending.append(iter([part.federated.member]))
            elif kind != "tensor" or part.tensor.unknown_rank:
                return "data"
            elif dims := part.tensor.dims[:]:
                return "arrays" if min(dims) >= 0 else "data"
            else:
                found = "scalars"
        return found

    def _as(self, node: Any, kind: str) -> Any:
        node = self.parse(node)
        if node is None or not node.HasField(kind):
            raise damaged(f"the computation has another type where a {kind} type must be")
        return getattr(node, kind)


def placement_of(federated: Any) -> Placement:
    uri: Placement = federated.federated.placement.value.uri
    if uri not in PLACEMENTS:
        raise FedcountError(f"the placement {excerpt(uri)} is neither the server nor the clients")
    return uri
