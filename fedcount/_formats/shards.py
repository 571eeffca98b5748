"""One model in several files, under an index such as `model.safetensors.index.json`."""

from collections.abc import Sequence
from pathlib import Path

from fedcount._core import limits
from fedcount._core.errors import FedcountError, naming, some
from fedcount._formats import table, tied_embeddings
from fedcount._formats.candidate import Candidate
from fedcount._formats.locating import shard_names
from fedcount._formats.stored import Contents
from fedcount._roles import pytorch


def read(index: Candidate) -> Contents:
    weight_map = index.document["weight_map"]
    contents = joined(shard_names.in_map(index.path.parent, weight_map))
    if missing := sorted(weight_map.keys() - {item.key for item in contents.stored}):
        raise FedcountError(f"the index lists {some(missing)}, which no shard holds")
    return contents


def joined(paths: Sequence[Path]) -> Contents:
    contents = Contents([])
    for path in paths:
        with naming(path):
            file = Candidate(path)
            # An index that named an index might never end.
            found = None if table.is_index(file) else table.read_file(file)
            if not isinstance(found, Contents):
                raise FedcountError("not a file of weights")
        contents.stored += found.stored
        contents.warnings += found.warnings
        contents.metadata |= found.metadata
        contents.has_layers, contents.has_sizes = found.has_layers, found.has_sizes
        limits.TENSORS.check(len(contents.stored))
    if len({item.key for item in contents.stored}) < len(contents.stored):
        raise FedcountError("two shards hold a tensor of the same name")
    # A buffer's neighbour, or the other half of a tie, may be in a different shard.
    contents = contents.with_tensors(pytorch.with_buffers(contents.tensors))
    return tied_embeddings.marked(contents, paths[0].parent) if paths else contents
