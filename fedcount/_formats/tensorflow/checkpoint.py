"""Reads a checkpoint of either version, and gives its tensors their roles."""

import os
from pathlib import Path

from fedcount._core.errors import FedcountError, naming
from fedcount._formats import placeholders, presence
from fedcount._formats.candidate import Candidate
from fedcount._formats.stored import Contents
from fedcount._formats.tensorflow import (
    checkpoint_names,
    checkpoint_v2,
    meta_graph,
    object_graph,
    object_roles,
)
from fedcount._protos import tensorflow
from fedcount._roles import graph_roles

_OBJECT_GRAPH = "_CHECKPOINTABLE_OBJECT_GRAPH"


def read(prefix: Path) -> Contents:
    bundle = _bundle(prefix)
    if bundle and bundle.has(_OBJECT_GRAPH):
        return _with_object_roles(bundle)
    return meta_graph.with_roles(_contents(prefix, bundle), _evidence(Path(f"{prefix}.meta")))


def read_file(file: Candidate) -> Contents:
    return read(file.path)


def tensors_only(prefix: Path) -> Contents:
    return _contents(prefix, _bundle(prefix))


def _bundle(prefix: Path) -> checkpoint_v2.Bundle | None:
    index = Path(f"{prefix}.index")
    if not presence.is_there(index):
        return None
    if not checkpoint_names.is_table(index):
        placeholders.check_is_real(index)
    return checkpoint_v2.Bundle(prefix)


def _contents(prefix: Path, bundle: checkpoint_v2.Bundle | None) -> Contents:
    if bundle:
        return bundle.contents()
    from fedcount._formats.tensorflow import checkpoint_v1

    return checkpoint_v1.contents(checkpoint_names.v1_shards(prefix))


def _with_object_roles(bundle: checkpoint_v2.Bundle) -> Contents:
    contents = bundle.contents()
    data = bundle.string(_OBJECT_GRAPH)
    if data is None:
        graph = object_graph.Graph.from_keys(item.key for item in contents.stored)
        contents.warnings.append(
            "the object graph is in a data file that isn't here, so roles go by the keys alone"
        )
    else:
        proto = tensorflow.checkpoints().parse("TrackableObjectGraph", data, "the object graph")
        graph = object_graph.Graph.from_checkpoint(proto)
    return contents.with_tensors(*object_roles.with_roles(contents.tensors, graph))


def _evidence(meta: Path) -> graph_roles.Evidence:
    if not os.path.lexists(meta):
        return graph_roles.Evidence()
    from fedcount._formats.tensorflow import proto_files

    try:
        with naming(meta):
            return meta_graph.evidence([proto_files.read_meta_graph(meta)])
    except FedcountError as error:
        raise FedcountError(f"{error} (without the .meta, roles go by names alone)") from error
