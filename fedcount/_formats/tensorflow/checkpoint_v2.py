"""A V2 checkpoint: `PREFIX.index`, and values in `PREFIX.data-00000-of-0000N`."""

import functools
import math
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import google_crc32c

from fedcount._core import limits
from fedcount._core.errors import FedcountError, damaged, naming, some
from fedcount._core.tensor import Tensor
from fedcount._formats import presence
from fedcount._formats.stored import Contents, Piece, Stored
from fedcount._formats.tensorflow import leveldb, tensor_proto
from fedcount._protos import data_types, skimming, tensorflow

_BIG_ENDIAN = 1


class Bundle:
    def __init__(self, prefix: Path) -> None:
        self._prefix = prefix
        self.index = Path(f"{prefix}.index")
        self._entries: dict[bytes, Any] = {}
        schema = tensorflow.checkpoints()
        with naming(self.index):
            table = leveldb.entries(self.index)
            key, value = next(table, (None, b""))
            if key != b"":
                raise FedcountError("a LevelDB table, but not the index of a checkpoint")
            self._header = schema.parse("BundleHeaderProto", value, "the index's header")
            for key, value in table:
                self._entries[key] = schema.parse("BundleEntryProto", value, "an entry")
                limits.TENSORS.check(len(self._entries))

    def contents(self) -> Contents:
        stored, partial = [], []
        with naming(self.index):
            for key, entry in self._entries.items():
                dtype = data_types.dtype_of(entry.dtype)
                if key.startswith(b"\x00") or dtype == "str":  # A slice's key starts so.
                    continue
                name = key.decode(errors="backslashreplace")
                shape = tensor_proto.known_shape(entry.shape, name)
                tensor = Tensor(name, shape, dtype)
                stored.append(Stored(name, tensor, functools.partial(self._pieces, tensor, entry)))
                if entry.slices and _elements_in_slices(entry, shape) != tensor.elements:
                    partial.append(name)
        warnings = self._short_shards()
        if partial:
            warnings.append(
                f"only some slices are stored of {some(partial)}; the whole shape counts"
            )
        return Contents(stored, warnings)

    def has(self, key: str) -> bool:
        return key.encode() in self._entries

    def string(self, key: str) -> bytes | None:
        """Returns a scalar string, or `None` if the data file doesn't reach it."""
        entry = self._entries[key.encode()]
        shard = self._shard(entry.shard_id)
        if not self._holds(shard, entry.offset + entry.size) or min(entry.offset, entry.size) < 0:
            return None
        with naming(shard), shard.open("rb") as file:
            limits.PROTO_BYTES.check(entry.size)
            file.seek(entry.offset)
            data = file.read(entry.size)
            # The length is stored as a varint, but checksummed as 32 bits.
            length, at = skimming.varint(data, 0)
            crc = google_crc32c.value((length & 0xFFFFFFFF).to_bytes(4, "little") + data[at:])
            if leveldb.masked(crc) != entry.crc32c:
                raise damaged(f"{key} fails its checksum")
        return data[at + 4 :]

    def _shard(self, number: int) -> Path:
        return Path(f"{self._prefix}.data-{number:05}-of-{self._header.num_shards:05}")

    @staticmethod
    def _holds(shard: Path, size: int) -> bool:
        return shard.is_file() and shard.stat().st_size >= size

    def _short_shards(self) -> list[str]:
        ends: dict[int, int] = {}
        for entry in self._entries.values():
            number = entry.shard_id
            ends[number] = max(ends.get(number, 0), entry.offset + entry.size)
        shards = {self._shard(number): end for number, end in ends.items()}
        short = [s.name for s, end in shards.items() if s.exists() and not self._holds(s, end)]
        if not short:
            return []
        return [f"{some(short)} is cut short, or a Git LFS pointer; the counts come from the index"]

    def _pieces(self, tensor: Tensor, entry: Any) -> Iterator[Piece]:
        from fedcount._formats.binary import arrays

        shape = tensor_proto.known_shape(entry.shape, tensor.path)
        parts: list[tuple[Any, tuple[slice, ...] | None]] = [] if entry.slices else [(entry, None)]
        for part in entry.slices:
            key = leveldb.slice_key(tensor.path, tensor_proto.extents(part))
            if key not in self._entries:
                raise damaged(f"{self.index}: a slice of {tensor.path} is missing")
            parts.append((self._entries[key], tensor_proto.box_of(part, shape)))
        itemsize = arrays.numpy_dtype(tensor.dtype).itemsize
        for part, box in parts:
            if part.size != itemsize * math.prod(shape if box is None else tensor_proto.sides(box)):
                raise damaged(f"{self.index}: {tensor.path} has a size that doesn't fit its shape")
            big_endian = self._header.endianness == _BIG_ENDIAN
            yield Piece(
                arrays.decode(self._blocks(tensor.path, part), tensor.dtype, big_endian), box
            )

    def _blocks(self, name: str, entry: Any) -> Iterator[bytes]:
        from fedcount._formats.binary import arrays

        shard, crc = self._shard(entry.shard_id), 0
        with naming(shard):
            presence.check_file(shard)
            if entry.offset < 0 or not self._holds(shard, entry.offset + entry.size):
                raise FedcountError(
                    f"ends before the values of {name}; the file is cut short, or a Git LFS pointer"
                )
            with shard.open("rb") as file:
                file.seek(entry.offset)
                for block in arrays.blocks(file, entry.size):
                    crc = google_crc32c.extend(crc, block)
                    yield block
            if leveldb.masked(crc) != entry.crc32c:
                raise damaged(f"{name} fails its checksum")


def _elements_in_slices(entry: Any, shape: tuple[int, ...]) -> int:
    boxes = (tensor_proto.box_of(part, shape) for part in entry.slices)
    return sum(math.prod(tensor_proto.sides(box)) for box in boxes)
