"""A V1 checkpoint: each shard is one table of `SavedTensorSlices`, the first its contents."""

import functools
import math
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from fedcount._core import limits
from fedcount._core.errors import FedcountError, damaged, naming
from fedcount._core.tensor import Tensor
from fedcount._formats import placeholders
from fedcount._formats.stored import Contents, Piece, Stored
from fedcount._formats.tensorflow import checkpoint_names, leveldb, tensor_proto
from fedcount._protos import data_types, tensorflow


def contents(shards: list[Path]) -> Contents:
    tensors: dict[str, Tensor] = {}
    slices: dict[str, list[tuple[Path, Any]]] = {}
    for shard in shards:
        with naming(shard):
            if not checkpoint_names.is_table(shard):
                placeholders.check_is_real(shard)
            meta = _meta(shard)
            if meta is None:
                raise FedcountError(
                    "a LevelDB table, but no V1 checkpoint; a V2 index is named PREFIX.index"
                )
            for item in meta.tensor:
                shape = tensor_proto.known_shape(item.shape, item.name)
                tensors[item.name] = Tensor(item.name, shape, data_types.dtype_of(item.type))
                slices.setdefault(item.name, []).extend((shard, part) for part in item.slice)
                limits.TENSORS.check(len(tensors))
    return Contents(
        [
            Stored(name, tensor, functools.partial(_pieces, tensor, slices[name]))
            for name, tensor in sorted(tensors.items())
            if tensor.dtype != "str"
        ]
    )


def _meta(path: Path) -> Any | None:
    key, value = next(leveldb.entries(path), (None, b""))
    first = tensorflow.checkpoints().try_parse("SavedTensorSlices", value)
    return first.meta if key == b"" and first and first.HasField("meta") else None


def _pieces(tensor: Tensor, slices: list[tuple[Path, Any]]) -> Iterator[Piece]:
    for shard, part in slices:
        with naming(shard):
            box = tensor_proto.box_of(part, tensor.shape)  # type: ignore[arg-type]
            wanted = leveldb.slice_key(tensor.path, tensor_proto.extents(part))
            key, value = next(leveldb.entries(shard, wanted), (None, b""))
            if key != wanted:
                raise damaged(f"a slice of {tensor.path} is missing")
            data = tensorflow.checkpoints().parse("SavedTensorSlices", value, tensor.path).data.data
            values = tensor_proto.listed(data, tensor.dtype)
            if values.size != math.prod(tensor_proto.sides(box)):
                raise damaged(f"{tensor.path} has a size that doesn't fit its shape")
        yield Piece(iter([values]), box)
