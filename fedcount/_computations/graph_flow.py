"""Finds where the results of a TensorFlow function come from. Nothing is run."""

from collections.abc import Iterable, Iterator
from typing import Any, Literal, NamedTuple

from fedcount._protos import graph_flow

Place = tuple[int, ...]  # The positions that lead to an item of a nested struct.

_CALLS = ("PartitionedCall", "StatefulPartitionedCall")
# These only pick, order or convert the values of their first input.
_KEEP_VALUES = frozenset(
    """Identity Cast Reshape ExpandDims Squeeze Transpose Slice StridedSlice GatherV2 Neg
    RandomShuffle""".split()
)
_GIVE_POSITIONS = ("Where", "Range")
# Past these, a round's functions are not looked into, and any input may reach any result.
_MOST_BYTES = 8_000_000
_MOST_STEPS = 200_000


class Sources(NamedTuple):
    """The places in a function's argument that a result certainly, or possibly, comes from."""

    certain: list[Place]
    possible: list[Place]


class _Body:
    """The graph itself, or one call of a function of its library, which `call` in `outer` makes."""

    def __init__(
        self, nodes: Any, function: Any = None, call: Any = None, outer: "_Body | None" = None
    ) -> None:
        self.nodes = {node.name: node for node in nodes}
        self.function, self.call, self.outer = function, call, outer
        inputs = function.signature.input_arg if function else ()
        self.inputs = {argument.name: at for at, argument in enumerate(inputs)}
        self.callees: dict[str, _Body] = {}


class _Code:
    """A parsed function, with the place in its argument of each placeholder."""

    def __init__(self, message: Any) -> None:
        graph = message.graph_def.value
        self.result = message.result
        self.top = _Body(graph.node)
        self.library = {function.signature.name: function for function in graph.library.function}
        self.arguments = {_node_name(name): at for at, name in _tensors(message.parameter)}

    def argument(self, body: _Body, name: str) -> Place | None:
        """Returns the place in the argument that the tensor `name` is, if it is one."""
        return self.arguments.get(_node_name(name)) if body is self.top else None


class _OpaqueError(Exception):
    """The graph doesn't show where a value comes from, as when it is read from a variable."""


class GraphFlows:
    """Reads the functions of one round, and only so much of them in all."""

    def __init__(self) -> None:
        self._bytes = self._steps = 0
        self._codes: dict[int, tuple[Any, _Code]] = {}  # By the id of a node, which is kept.

    def sources(self, node: Any, results: Iterable[Place]) -> Sources:
        """Returns where the `results` of the local function `node` come from."""
        try:
            return self._sources(self._parsed(node), results)
        except (_OpaqueError, LookupError):  # The second is of a damaged graph.
            return Sources([], [()])

    def values_of(self, node: Any, result: Place) -> Place | Literal["positions"] | None:
        """Says whether a result holds positions, as top-k's indices do, or an input's values.

        Returns the place of that input in the argument, or `None` if it is neither.
        """
        try:
            return self._values_of(self._parsed(node), result)
        except (_OpaqueError, LookupError):
            return None

    def _values_of(self, code: _Code, result: Place) -> Place | Literal["positions"] | None:
        body, name = code.top, _item(code.result, result).tensor.tensor_name
        while (place := code.argument(body, name)) is None:
            self._charge(1)
            op = "Identity" if name in body.inputs else body.nodes[_node_name(name)].op
            is_second = ":indices:" in name or _output_number(name) == 1
            if op in _GIVE_POSITIONS or (op == "TopKV2" and is_second):
                return "positions"
            if op not in _KEEP_VALUES and op not in (*_CALLS, "IdentityN", "TopKV2"):
                return None
            body, name, _ = self._inputs(body, name, code.library)[0]
        return place

    def _parsed(self, node: Any) -> _Code:
        if id(node) in self._codes:
            return self._codes[id(node)][1]
        is_tensorflow = hasattr(node, "HasField") and node.HasField("tensorflow")
        if not is_tensorflow or self._bytes > _MOST_BYTES:
            raise _OpaqueError
        data = node.tensorflow.SerializeToString()
        self._bytes += len(data)
        code = graph_flow.schema().try_parse("TensorFlow", data)
        if code is None:
            raise _OpaqueError
        self._codes[id(node)] = node, _Code(code)
        return self._codes[id(node)][1]

    def _sources(self, code: _Code, results: Iterable[Place]) -> Sources:
        found = Sources([], [])
        wanted = [name for at in results for _, name in _tensors(_item(code.result, at))]
        pending = [(code.top, name, True) for name in wanted]
        seen = set(pending)
        while pending:
            body, name, is_certain = pending.pop()
            if (place := code.argument(body, name)) is not None:
                (found.certain if is_certain else found.possible).append(place)
                continue
            for source, input_name, is_direct in self._inputs(body, name, code.library):
                step = (source, input_name, is_certain and is_direct)
                self._charge(1)
                if step not in seen:
                    seen.add(step)
                    pending.append(step)
        return found

    def _inputs(
        self, body: _Body, name: str, library: dict[str, Any]
    ) -> list[tuple[_Body, str, bool]]:
        """Returns the tensors that the tensor `name` is made of, and whether each surely is."""
        if body.outer and name in body.inputs:
            return [(body.outer, body.call.input[body.inputs[name]], True)]
        node = body.nodes[_node_name(name)]
        if node.op == "IdentityN":
            return [(body, node.input[_output_number(name)], True)]
        if node.op in _CALLS:
            if node.name not in body.callees:
                function = library[node.attr["f"].func.name]
                self._charge(len(function.node_def))
                body.callees[node.name] = _Body(function.node_def, function, node, body)
            callee = body.callees[node.name]
            output = callee.function.signature.output_arg[_output_number(name)]
            return [(callee, callee.function.ret[output.name], True)]
        # An input that starts with "^" only sets an order.
        inputs = [source for source in node.input if not source.startswith("^")]
        if not inputs and node.op != "Const":
            raise _OpaqueError
        # A loop or a branch takes all that its body needs, and one result may need only a part.
        has_body = node.op in library or any(
            value.func.name or value.list.func for value in node.attr.values()
        )
        return [(body, source, not has_body) for source in inputs]

    def _charge(self, steps: int) -> None:
        self._steps += steps
        if self._steps > _MOST_STEPS:
            raise _OpaqueError


def _node_name(tensor_name: str) -> str:
    return tensor_name.partition(":")[0]


def _output_number(tensor_name: str) -> int:
    """Returns the N of NODE:N, as a graph names a tensor, or of NODE:OUTPUT:N in a function."""
    number = tensor_name.partition(":")[2].rpartition(":")[2]
    return int(number[:9]) if number.isdecimal() else 0


def _item(binding: Any, place: Place) -> Any:
    for at in place:
        binding = binding.struct.element[at]
    return binding


def _tensors(binding: Any) -> Iterator[tuple[Place, str]]:
    """Yields the place and name of each tensor in a binding. A sequence's name is empty."""
    pending: list[tuple[Any, Place]] = [(binding, ())]
    for item, place in pending:
        if item.HasField("struct"):
            pending += [(inner, (*place, at)) for at, inner in enumerate(item.struct.element)]
        else:
            yield place, item.tensor.tensor_name
