"""ONNX: the initializers and constants of a graph, its subgraphs and its functions."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from fedcount._core import limits
from fedcount._core.errors import damaged
from fedcount._core.tensor import Role, unpacked
from fedcount._formats.candidate import Candidate
from fedcount._formats.onnx import quantized, tensors
from fedcount._formats.stored import Contents, Stored
from fedcount._protos import onnx, skimming
from fedcount._roles import packing

# The operators of classical models, as from scikit-learn, keep their weights in attributes.
_CLASSICAL_DOMAIN = "ai.onnx.ml"
_COMPILED_OP = "EPContext"
_FIRST_VERSION_WITH_OPSETS = 3


def read(file: Candidate) -> Contents:
    model = _parse(file.path)
    listing = _Listing(file.path, model)
    trainers = [g for info in model.training_info for g in (info.initialization, info.algorithm)]
    listing.check_count([model.graph, *model.functions, *trainers])
    listing.add_graph(model.graph, "")
    for function in model.functions:
        listing.add_function(function)
    for graph in trainers:
        listing.add_graph(graph, "training/", role="optimizer")
    return listing.contents()


def _parse(path: Path) -> Any:
    schema = onnx.schema()
    descriptor = schema["ModelProto"].DESCRIPTOR
    with path.open("rb") as file:
        data = bytes(skimming.skim(file, descriptor, onnx.BULK_FIELDS, onnx.TENSOR_FIELDS))
    if (model := schema.try_parse("ModelProto", data)) is None:
        skimming.check_depth(data, descriptor)
        raise damaged("the ONNX model can't be parsed")
    if not model.HasField("graph"):
        raise damaged("the ONNX model has no graph")
    # They are written after the graph, so they show that the file didn't end with it.
    if model.ir_version >= _FIRST_VERSION_WITH_OPSETS and not model.opset_import:
        raise damaged("the ONNX model names no operator set")
    return model


class _Listing:
    def __init__(self, path: Path, model: Any) -> None:
        self._reader = tensors.Reader(path)
        self._contents = Contents([], has_sizes=True)
        self._characters = 0
        self._is_compiled = False
        self._unknown: list[str] = []
        self._misfits: list[str] = []
        # A function's constant may take its value from an attribute of the call.
        self._passed_in = {
            (function.domain, function.name, function.overload): {
                attribute.ref_attr_name
                for _, graph in self._graphs(function, "")
                for node in graph.node
                for attribute in node.attribute
                if node.op_type == "Constant"
            }
            for function in model.functions
        }

    def add_function(self, function: Any) -> None:
        prefix = f"{function.name}/"
        self.add_graph(function, prefix)
        for default in function.attribute_proto:
            if default.name in self._passed_in[function.domain, function.name, function.overload]:
                for proto in tensors.in_attribute(default):
                    self._add(prefix + default.name, proto, quantized.Use(), None)

    def add_graph(self, root: Any, root_prefix: str, role: Role | None = None) -> None:
        graphs = list(self._graphs(root, root_prefix))
        uses = quantized.Uses(node for _, graph in graphs for node in graph.node)
        for prefix, graph in graphs:
            for name, proto in self._held(graph):
                self._add(prefix + name, proto, uses.of(name), role)

    def contents(self) -> Contents:
        self._contents.warnings += self._reader.warnings()
        self._contents.warnings += packing.warnings(self._unknown, self._misfits)
        if self._is_compiled:
            return self._contents.as_lower_bound(
                "the model is compiled for an accelerator, in a form that hides its weights"
            )
        return self._contents

    def _graphs(self, root: Any, root_prefix: str) -> Iterator[tuple[str, Any]]:
        """Yields `root`, and each branch and loop body in it, with the start of its paths."""
        graphs = [(root_prefix, root)]
        for prefix, graph in graphs:
            yield prefix, graph
            for node in graph.node:
                for attribute in node.attribute:
                    for inner in [attribute.g] if attribute.HasField("g") else attribute.graphs:
                        path = f"{prefix}{node.name or node.op_type}/{attribute.name}/"
                        graphs.append((self._checked_path(path), inner))

    def _held(self, graph: Any) -> Iterator[tuple[str, Any]]:
        """Yields a graph's or a function's own tensors, dense or sparse, with their names."""
        for proto in getattr(graph, "initializer", ()):
            yield proto.name, proto
        for proto in getattr(graph, "sparse_initializer", ()):
            yield proto.values.name, proto
        for node in graph.node:
            if not node.op_type:
                raise damaged("a node has no operator")
            self._is_compiled |= node.op_type == _COMPILED_OP
            is_constant = node.op_type == "Constant"
            if is_constant and not (node.attribute and node.output):
                raise damaged(f"the constant {node.name} has no value or no output")
            passed_in = self._passed_in.get((node.domain, node.op_type, node.overload))
            for attribute in node.attribute:
                if is_constant or _holds_weights(node, attribute, passed_in):
                    for proto in tensors.in_attribute(attribute):
                        own_name = f"{node.name or node.op_type}/{attribute.name}"
                        yield node.output[0] if is_constant else own_name, proto

    def _add(self, path: str, proto: Any, use: quantized.Use, role: Role | None) -> None:
        dtype, shape = tensors.dtype_and_shape(proto, path)
        if dtype == "str":
            return
        item = self._reader.stored(self._checked_path(path), proto, role or use.role(dtype, shape))
        if (original := use.original(item.tensor)) is not None:
            if original.fits(item.tensor):
                weights = unpacked(item.tensor, original.shape, original.dtype)
            else:
                weights = unpacked(item.tensor, None, item.tensor.dtype)
                (self._unknown if original.shape is None else self._misfits).append(path)
            item = Stored(path, weights, None)
        self._contents.stored.append(item)

    def check_count(self, roots: Iterable[Any]) -> None:
        """Counts the tensors before any is listed, which takes far longer."""
        count = 0
        for _, graph in (one for root in roots for one in self._graphs(root, "")):
            count += sum(1 for _ in self._held(graph))
            limits.TENSORS.check(count)

    def _checked_path(self, path: str) -> str:
        self._characters += len(path)
        limits.PATH_CHARACTERS.check(self._characters)
        return path


def _holds_weights(node: Any, attribute: Any, passed_in: set[str] | None) -> bool:
    if passed_in is not None:
        return attribute.name in passed_in or attribute.HasField("t")
    return node.domain == _CLASSICAL_DOMAIN and bool(
        attribute.floats or attribute.ints or attribute.HasField("t")
    )
