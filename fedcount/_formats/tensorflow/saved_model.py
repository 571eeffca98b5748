"""A SavedModel: meta graphs that share the checkpoint `variables/variables`."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from fedcount._core import disk, limits
from fedcount._core.errors import MissingFileError
from fedcount._formats import presence
from fedcount._formats.stored import Contents, Graphs
from fedcount._formats.tensorflow import (
    checkpoint,
    checkpoint_names,
    graph_def,
    meta_graph,
    object_graph,
    object_roles,
)
from fedcount._protos import tensorflow
from fedcount._roles import graph_roles


def weights_of(graphs: Graphs) -> Contents:
    metas = graphs.metas
    if graphs.kind != "SavedModel":
        return graph_def.read(metas[0])
    found = variables(graphs.file.parent, metas)
    if found.stored:
        return found
    frozen = graph_def.read(metas[0])
    frozen.warnings.append(
        "the SavedModel has no variables, so its constants count, once for each function"
        " that holds them"
    )
    return frozen


def variables(folder: Path, metas: Sequence[Any]) -> Contents:
    prefix = folder / "variables" / "variables"
    if not checkpoint_names.exists(prefix):
        nodes = (node for meta in metas for node in meta.graph_def.node)
        if any(node.op in graph_roles.VARIABLE_OPS for node in nodes):
            raise MissingFileError(f"the SavedModel has variables, but {prefix}.index is missing")
        return Contents([])
    contents = checkpoint.tensors_only(prefix)
    for meta in metas:
        if meta.object_graph_def.nodes:
            graph = object_graph.Graph.from_saved_model(
                meta.object_graph_def, _keras_metadata(folder)
            )
            return contents.with_tensors(*object_roles.with_roles(contents.tensors, graph))
    return meta_graph.with_roles(contents, meta_graph.evidence(metas))


def _keras_metadata(folder: Path) -> dict[int, str]:
    """Returns Keras's metadata of each object, or nothing if the file is absent or damaged.

    Only the trainable flags come from it, so without it they are merely unknown.
    """
    path = folder / "keras_metadata.pb"
    data = disk.read_bytes(path, limits.PROTO_BYTES) if presence.is_there(path) else b""
    parsed = tensorflow.graphs().try_parse("SavedMetadata", data)
    return {node.node_id: node.metadata for node in parsed.nodes} if parsed else {}
