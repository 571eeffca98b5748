"""safetensors: a length, a JSON header, and then the values with no gaps."""

import functools
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from fedcount._core import disk, dtypes, limits, text
from fedcount._core.errors import FedcountError, damaged, excerpt, naming, some
from fedcount._core.tensor import Tensor
from fedcount._files import foreign
from fedcount._files.stored import Contents, Piece, Stored

_LENGTH_BYTES = 8
_DTYPES = {dtype.safetensors: dtype.name for dtype in dtypes.TABLE if dtype.safetensors}


def is_one(head: bytes) -> bool:
    # The top bytes of any real length are 0, which no text has.
    return head[5:8] == bytes(3) and head[8:].lstrip(b" \t\r\n").startswith(b"{")


def read(path: Path) -> Contents:
    with path.open("rb") as file:
        length = int.from_bytes(file.read(_LENGTH_BYTES), "little")
        limits.HEADER_BYTES.check(length)
        start = _LENGTH_BYTES + length
        held = path.stat().st_size - start
        if held < 0:
            raise damaged("the safetensors header runs past the end")
        header = text.json_object(file.read(length), "the safetensors header")
    header.pop("__metadata__", None)
    limits.TENSORS.check(len(header))
    spans = sorted((_entry(name, entry) for name, entry in header.items()), key=lambda s: s[:2])
    stored, reached = [], 0
    for begin, end, tensor in spans:
        if begin != reached:
            raise damaged(f"{tensor.path} doesn't start where the tensor before it ends")
        reached = end
        stored.append(
            Stored(tensor.path, tensor, functools.partial(_pieces, path, start + begin, tensor))
        )
    if reached != held:
        raise damaged(
            f"the header declares {reached:,} bytes of values, and the file holds {held:,}"
        )
    return Contents(stored)


def read_sharded(index: Path, weight_map: dict[str, Any]) -> Contents:
    shards = dict.fromkeys(disk.inside(index.parent, name) for name in weight_map.values())
    contents = Contents([])
    for shard in shards:
        with naming(shard):
            head = foreign.head_of(shard)
            if not is_one(head):
                foreign.refuse(head)
                raise (
                    FedcountError(foreign.PYTORCH)
                    if head.startswith(b"PK")
                    else damaged("not safetensors")
                )
            contents.stored += read(shard).stored
    names = [item.key for item in contents.stored]
    if missing := sorted(weight_map.keys() - names):
        raise FedcountError(f"the index lists {some(missing)}, which no shard holds")
    if len(set(names)) < len(names):
        raise FedcountError("two shards hold a tensor of the same name")
    return contents


def _entry(name: str, entry: Any) -> tuple[int, int, Tensor]:
    def counts(key: str) -> list[int]:
        value = entry.get(key) if isinstance(entry, dict) else None
        if not isinstance(value, list) or not all(
            type(n) is int and 0 <= n < 1 << 64 for n in value
        ):
            raise damaged(f"{name} has a bad {key}: {excerpt(value)}")
        return value

    shape, offsets, dtype = counts("shape"), counts("data_offsets"), entry.get("dtype")
    if len(offsets) != 2 or offsets[0] > offsets[1] or not isinstance(dtype, str):
        raise damaged(f"{name} has a bad dtype or data_offsets")
    # A dtype that is newer than the table has an unknown width.
    tensor = Tensor(name, tuple(shape), _DTYPES.get(dtype, dtype.upper()))
    if tensor.bytes not in (None, offsets[1] - offsets[0]):
        raise damaged(f"{name} has a size that doesn't fit its shape")
    return offsets[0], offsets[1], tensor


def _pieces(path: Path, offset: int, tensor: Tensor) -> Iterator[Piece]:
    from fedcount._files import arrays

    if tensor.bits == 6:
        raise FedcountError(
            f"{tensor.path}: safetensors doesn't define how 6-bit values are packed"
        )
    with path.open("rb") as file:
        file.seek(offset)
        blocks = arrays.blocks(file, tensor.bytes or 0)
        if tensor.bits == 4:
            blocks = map(arrays.split_nibbles, blocks)
        yield Piece(arrays.decode(blocks, tensor.dtype))
