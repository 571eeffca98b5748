"""One meta graph of a SavedModel, or a GraphDef: its signatures, variables and ops."""

import collections
import dataclasses
import functools
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from fedcount._analysis import manifest
from fedcount._core.errors import FedcountError
from fedcount._core.inventory import SCHEMA, Inventory
from fedcount._core.tensor import row_of
from fedcount._formats import presence, reading
from fedcount._formats.locating import folders
from fedcount._formats.stored import Contents, Graphs
from fedcount._formats.tensorflow import (
    checkpoint,
    checkpoint_names,
    graph_def,
    meta_graph,
    proto_files,
    saved_model,
    tensor_proto,
)
from fedcount._protos import data_types

# TensorFlow files its set-up op among the signatures.
_NOT_SIGNATURES = ("__saved_model_init_op", "__saved_model_train_op")


@dataclasses.dataclass(frozen=True)
class Summary:
    meta: Any
    variables: Contents
    source: dict[str, Any] | None
    is_whole: bool

    @property
    def tags(self) -> list[str]:
        return list(self.meta.meta_info_def.tags)

    @functools.cached_property
    def inventory(self) -> Inventory:
        return self.variables.inventory() if self.variables.stored else Inventory()

    @property
    def signatures(self) -> dict[str, Any]:
        return {
            name: {
                "method": signature.method_name,
                "inputs": {key: _port(info) for key, info in sorted(signature.inputs.items())},
                "outputs": {key: _port(info) for key, info in sorted(signature.outputs.items())},
            }
            for name, signature in sorted(self.meta.signature_def.items())
            if name not in _NOT_SIGNATURES
        }

    @property
    def op_counts(self) -> dict[str, int]:
        """Returns how often each op occurs, functions included, with the commonest first."""
        counts = collections.Counter(node.op for _, _, node in graph_def.nodes(self.meta.graph_def))
        return dict(sorted(counts.items(), key=lambda pair: (-pair[1], pair[0])))

    def to_dict(self) -> dict[str, Any]:
        inventory = self.inventory
        pairs = zip(inventory, self.variables.stored, strict=True)
        return {
            "schema": SCHEMA,
            "kind": "graph",
            "tags": self.tags,
            "signatures": self.signatures,
            "variables": [row_of(tensor) | {"key": item.key} for tensor, item in pairs],
            "op_counts": self.op_counts,
            "source": self.source,
            "warnings": list(inventory.warnings),
        }


def summarize(path: Path, tags: Sequence[str] | None) -> Summary:
    # Before anything is parsed, so that a changed file is named as changed.
    folder = path if path.is_dir() else path.parent
    source = manifest.verify(folder) if folders.exists(path) else None
    graphs, variables, warnings = _open(path)
    if graphs.file.parent.resolve() != folder.resolve():
        source = manifest.verify(graphs.file.parent) or source
    meta = _pick(graphs.metas, tags)
    if graphs.kind == "SavedModel":
        variables = saved_model.variables(graphs.file.parent, graphs.metas)
    elif variables is None:
        variables = meta_graph.declared_variables(meta)
    variables.warnings[:0] = warnings
    return Summary(meta, variables, source, graphs.is_whole)


def _open(path: Path) -> tuple[Graphs, Contents | None, tuple[str, ...]]:
    located = folders.locate(path)
    meta = Path(f"{located.path}.meta")
    if checkpoint_names.exists(located.path) and presence.is_there(meta):
        graphs = Graphs(meta, "MetaGraphDef", [proto_files.read_meta_graph(meta)], is_whole=True)
        return graphs, checkpoint.read(located.path), located.warnings
    found, warnings = reading.identify(path)
    if not isinstance(found, Graphs):
        raise FedcountError(
            "holds no TensorFlow graph; `graph` takes a SavedModel, a GraphDef or a .meta"
        )
    return found, None, warnings


def _pick(metas: list[Any], wanted: Sequence[str] | None) -> Any:
    if wanted is None and len(metas) == 1:
        return metas[0]
    for tags in [set(), {"serve"}] if wanted is None else [set(wanted)]:
        for meta in metas:
            if set(meta.meta_info_def.tags) == tags:
                return meta
    offered = " or ".join(repr(",".join(meta.meta_info_def.tags)) for meta in metas)
    problem = (
        "there are several meta graphs, and none is untagged or tagged serve"
        if wanted is None
        else f"no meta graph has the tags {','.join(wanted)!r}"
    )
    raise FedcountError(f"{problem}; pass --tags {offered}")


def _port(info: Any) -> dict[str, Any]:
    """Returns the name, dtype and shape of a signature's input or output.

    A sparse or composite tensor has no one name, and may have no dtype or shape.
    """
    has_shape = info.name or info.HasField("tensor_shape")
    return {
        "name": info.name or None,
        "dtype": data_types.dtype_of(info.dtype) if info.dtype else None,
        "shape": tensor_proto.json_shape(info.tensor_shape) if has_shape else None,
    }
