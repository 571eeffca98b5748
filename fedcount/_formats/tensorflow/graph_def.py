"""A GraphDef, whose weights are its constants once it is frozen."""

import dataclasses
import functools
from collections.abc import Iterator
from typing import Any

from fedcount._core import dtypes, limits
from fedcount._core.errors import damaged
from fedcount._core.tensor import Role, Tensor
from fedcount._formats.stored import Contents, Expansion, Piece, Stored
from fedcount._formats.tensorflow import meta_graph, tensor_proto
from fedcount._protos import data_types


def nodes(graph: Any) -> Iterator[tuple[str, str, Any]]:
    """Yields each node with its path and its function's name, empty in the main graph."""
    for node in graph.node:
        yield node.name, "", node
    for function in graph.library.function:
        name = function.signature.name
        for node in function.node_def:
            yield f"{name}/{node.name}", name, node


def constants(graph: Any) -> Contents:
    limits.TENSORS.check(sum(node.op == "Const" for _, _, node in nodes(graph)))
    stored = []
    expansion = Expansion()
    for path, _, node in nodes(graph):
        if node.op != "Const":
            continue
        if "value" not in node.attr or not node.attr["value"].HasField("tensor"):
            raise damaged(f"the constant {path} has no value")
        proto = node.attr["value"].tensor
        dtype = data_types.dtype_of(proto.dtype)
        if dtype not in ("str", "resource", "variant"):
            shape = tensor_proto.known_shape(proto.tensor_shape, path)
            role: Role = "model" if shape and dtypes.kind(dtype) == "float" else "state"
            tensor = Tensor(path, shape, dtype, role=role)
            stored.append(
                Stored(path, tensor, functools.partial(_pieces, tensor, proto, expansion))
            )
    return Contents(stored)


def read(meta: Any) -> Contents:
    """Reads a graph that has no checkpoint."""
    variables, held = meta_graph.declared_variables(meta), constants(meta.graph_def)
    if not variables.stored:
        return Contents(held.stored, _left_out_of_model(held.tensors))
    # Its constants are initial values, and counting them too would count weights twice.
    held = held.with_tensors(
        [dataclasses.replace(t, role="state", trainable=None) for t in held.tensors]
    )
    warning = (
        "the graph isn't frozen and has no checkpoint: its variables count at their declared"
        " shapes, and its constants as state"
    )
    return Contents(variables.stored + held.stored, [warning, *variables.warnings])


def _left_out_of_model(tensors: list[Tensor]) -> list[str]:
    quantized = sum(t.elements or 0 for t in tensors if t.dtype.endswith("int8") and t.shape)
    if not quantized:
        return []
    return [
        f"{quantized:,} elements of 8-bit integers count as state; they may be quantized weights"
    ]


def _pieces(tensor: Tensor, proto: Any, expansion: Expansion) -> Iterator[Piece]:
    values = tensor_proto.listed(proto, tensor.dtype)
    missing = (tensor.elements or 0) - values.size
    if missing < 0 or (missing and proto.tensor_content):
        raise damaged(f"{tensor.path} has {tensor.elements:,} elements, but {values.size:,} values")
    expansion.add(tensor.path, missing * values.itemsize)
    yield Piece(_filled(values, missing))


def _filled(values: Any, missing: int) -> Iterator[Any]:
    """Yields a constant's stored values in chunks, and then the `missing` ones.

    The last value stored repeats, and none at all means zeros.
    """
    import numpy as np

    from fedcount._formats.binary import arrays

    step = arrays.CHUNK_BYTES // values.itemsize
    for start in range(0, values.size, step):
        yield values[start : start + step]
    last = values[-1:] if values.size else np.zeros(1, values.dtype)
    for start in range(0, missing, step):
        yield np.repeat(last, min(step, missing - start))
