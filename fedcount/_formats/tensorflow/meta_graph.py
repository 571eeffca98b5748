"""What a `MetaGraphDef` says of its variables."""

from collections.abc import Iterable, Iterator
from typing import Any

from fedcount._core.tensor import Tensor
from fedcount._formats.stored import Contents, Stored
from fedcount._formats.tensorflow import tensor_proto
from fedcount._protos import data_types, tensorflow
from fedcount._roles import graph_roles


def evidence(metas: Iterable[Any]) -> graph_roles.Evidence:
    """Joins what several meta graphs say of the variables that they share."""
    flags: dict[str, bool] = {}
    optimizer: set[str] = set()
    for meta in metas:
        saved_as = {}
        for name, variable in _collection(meta, "variables"):
            flags.setdefault(name, False)
            if variable is not None:
                saved_as[variable.variable_name.removesuffix(":0")] = name
        flags |= {name: True for name, _ in _collection(meta, "trainable_variables")}
        for name in graph_roles.optimizer_state(meta.graph_def.node):
            optimizer |= {name, saved_as.get(name, name)}
    # Exporters that strip the collections don't mean that nothing can be trained.
    return graph_roles.Evidence(flags if any(flags.values()) else {}, optimizer)


def with_roles(contents: Contents, known: graph_roles.Evidence) -> Contents:
    tensors = graph_roles.with_roles(contents.tensors, known)
    return contents.with_tensors(tensors, graph_roles.unmatched_towers(tensors))


def declared_variables(meta: Any) -> Contents:
    """Lists a graph's variables at the shapes that it declares, with no values."""
    wholes = {
        variable.variable_name.removesuffix(":0"): (
            name,
            tuple(variable.save_slice_info_def.full_shape),
        )
        for name, variable in _collection(meta, "variables")
        if variable is not None and variable.HasField("save_slice_info_def")
    }
    local = {name for name, _ in _collection(meta, "local_variables")}
    tensors = {}
    for node in meta.graph_def.node:
        if node.op in graph_roles.VARIABLE_OPS and node.name not in local:
            declared = (
                tensor_proto.shape_of(node.attr["shape"].shape) if "shape" in node.attr else None
            )
            name, shape = wholes.get(node.name, (node.name, declared))
            if shape and any(size is not None and size < 0 for size in shape):
                shape = None
            dtype = data_types.dtype_of(node.attr["dtype"].type if "dtype" in node.attr else 0)
            tensors[name] = Tensor(name, shape, dtype)
    stored = [Stored(name, t, None) for name, t in tensors.items() if t.dtype != "str"]
    return with_roles(Contents(stored), evidence([meta]))


def _collection(meta: Any, key: str) -> Iterator[tuple[str, Any | None]]:
    """Yields each variable's name as it is saved, and its `VariableDef` if it has one."""
    if key not in meta.collection_def:
        return
    collection = meta.collection_def[key]
    for name in collection.node_list.value:
        yield graph_roles.whole_name(name), None
    for data in collection.bytes_list.value:
        variable = tensorflow.graphs().parse("VariableDef", data, f"the collection {key}")
        name = variable.save_slice_info_def.full_name or variable.variable_name
        yield name.removesuffix(":0"), variable
