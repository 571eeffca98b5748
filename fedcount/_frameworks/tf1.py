"""The variables of a live TF1 graph."""

from typing import Any

from fedcount._core import dtypes
from fedcount._core.errors import some
from fedcount._core.inventory import Inventory, with_origin
from fedcount._core.loaded import is_a
from fedcount._core.shapes import shape_of
from fedcount._core.sources import Holder
from fedcount._core.tensor import Tensor, with_a_byte_each
from fedcount._frameworks.adapter import Adapter
from fedcount._roles import graph_roles


def _claim(value: object) -> Holder | None:
    return (
        Holder(lambda: _variables(value), "Graph") if is_a(value, "tensorflow", "Graph") else None
    )


def _variables(graph: Any) -> Inventory:
    def collection(key: str) -> dict[str, Any]:
        return {v.name.removesuffix(":0"): v for v in graph.get_collection(key)}

    trainable, shared = collection("trainable_variables"), collection("variables")
    local = collection("local_variables")
    variables = shared | trainable | local
    operations = (op for op in graph.get_operations() if op.type != "Const")
    evidence = graph_roles.Evidence(
        flags={name: name in trainable for name in variables},
        optimizer=graph_roles.optimizer_state(op.node_def for op in operations),
        local=local.keys() - collection("model_variables").keys(),
        devices={name: variable.device for name, variable in variables.items()},
    )
    tensors = graph_roles.with_roles(
        [
            Tensor(name, shape_of(variable.shape), dtypes.name_of(variable.dtype))
            for name, variable in variables.items()
        ],
        evidence,
    )
    warnings = graph_roles.unmatched_towers(tensors)
    if unknown := [tensor.path for tensor in tensors if tensor.elements is None]:
        warnings.append(f"the shape is not fully known of {some(unknown)}")
    if not trainable:
        warnings.append("the graph has no trainable variables")
    return with_origin(Inventory(map(with_a_byte_each, tensors), warnings=warnings), "model")


ADAPTER = Adapter(claim=_claim)
