"""Reads a small TensorFlow function for where a result comes from. Nothing is run."""

import functools
from typing import Any

from fedcount._computations.values import Computed
from fedcount._protos import local_code

Place = tuple[int, ...]  # The positions that lead to an item of a nested struct.

# The functions that regroup, scale or clip are small. Training is not, and has nothing to tell.
_MOST_BYTES = 100_000
_MOST_BYTES_IN_ALL = 4_000_000
_MOST_NODES_IN_ALL = 500_000


class Graph:
    def __init__(self, code: Any) -> None:
        self._code = code
        self._nodes = {node.name: node for node in code.graph_def.value.node}
        self.size = len(self._nodes)

    def number(self, place: Place) -> str | None:
        """Returns the result at `place` as text, if it is one number written in the code."""
        number = self.constant(place)
        if number is None:
            return None
        return f"{number:.7g}" if isinstance(number, float) else str(number)

    def constant(self, place: Place) -> int | float | None:
        """Returns the result at `place`, if it is one number written in the code."""
        node = self._result(place)
        for _ in self._nodes:
            if node is None or node.op != "Identity" or not node.input:
                break
            node = self._node(node.input[0])
        if node is None or node.op != "Const" or "value" not in node.attr:
            return None
        tensor = node.attr["value"].tensor
        numbers: list[int | float] = [
            *(*tensor.float_val, *tensor.double_val),
            *(*tensor.int_val, *tensor.int64_val, *tensor.uint32_val, *tensor.uint64_val),
        ]
        return numbers[0] if len(numbers) == 1 and not tensor.tensor_shape.dim else None

    def inputs(self, place: Place) -> set[Place]:
        """Returns the places in the argument that the result at `place` is computed from."""
        first = self._result(place)
        pending, seen = [first.name] if first else [], set()
        while pending:
            if (name := pending.pop()) not in seen and name in self._nodes:
                seen.add(name)
                # An input that starts with "^" only sets an order, and is no node's name.
                pending += [source.partition(":")[0] for source in self._nodes[name].input]
        return {self._arguments[name] for name in seen if name in self._arguments}

    @functools.cached_property
    def _arguments(self) -> dict[str, Place]:
        places = {}
        pending: list[tuple[Any, Place]] = [(self._code.parameter, ())]
        for binding, place in pending:
            pending += [(item, (*place, at)) for at, item in enumerate(binding.struct.element)]
            if name := binding.tensor.tensor_name:
                places[name.partition(":")[0]] = place
        return places

    def is_struct(self, place: Place) -> bool:
        """Whether the result at `place` has items of its own."""
        binding = self._binding(place)
        return binding is not None and bool(binding.HasField("struct"))

    def _result(self, place: Place) -> Any | None:
        binding = self._binding(place)
        return None if binding is None else self._node(binding.tensor.tensor_name)

    def _binding(self, place: Place) -> Any | None:
        binding = self._code.result
        for at in place:
            if at >= len(binding.struct.element):
                return None
            binding = binding.struct.element[at]
        return binding

    def _node(self, tensor_name: str) -> Any | None:
        return self._nodes.get(tensor_name.partition(":")[0])


class Graphs:
    """Parses each function once, and reads only so much in all."""

    def __init__(self) -> None:
        self._by_call: dict[Computed, Graph | None] = {}
        self._by_code: dict[bytes, Graph | None] = {}
        self._bytes = self._nodes = 0

    def of(self, call: Computed) -> Graph | None:
        """Returns the function of `call`, if it is a small one of TensorFlow."""
        if call not in self._by_call:
            self._by_call[call] = self._parsed(call.node)
        graph = self._by_call[call]
        self._nodes += graph.size if graph else 0
        return graph if self._nodes <= _MOST_NODES_IN_ALL else None

    def _parsed(self, node: Any) -> Graph | None:
        if self._bytes > _MOST_BYTES_IN_ALL or not node.HasField("tensorflow"):
            return None
        data = node.tensorflow.SerializeToString()
        self._bytes += len(data)
        if len(data) > _MOST_BYTES:
            return None
        if data not in self._by_code:
            code = local_code.schema().try_parse("TensorFlow", data)
            self._by_code[data] = None if code is None else Graph(code)
        return self._by_code[data]
