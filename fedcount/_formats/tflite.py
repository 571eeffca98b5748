"""TFLite: a flatbuffer of subgraphs, whose constant tensors each point at a buffer."""

import functools
import mmap
import struct
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

from flatbuffers import number_types, table

from fedcount._core import dtypes, limits
from fedcount._core.errors import FedcountError, damaged, some
from fedcount._core.tensor import Role, Tensor, changed, with_recorded_size
from fedcount._formats import external_data
from fedcount._formats.candidate import Candidate
from fedcount._formats.stored import Contents, Piece, Stored

# In the order of `TensorType`, from 0.
_NAMES = """
    float32 float16 int32 uint8 int64 str bool int16 complex64 int8 float64 complex128 uint64
    resource variant uint32 uint16 int4 bfloat16 int2 uint4 float8_e4m3fn float8_e5m2
""".split()
DTYPES = dict(enumerate(_NAMES))
# Each field's number in its table of the schema.
FIELDS = {
    "Model": {
        "operator_codes": 1,
        "subgraphs": 2,
        "buffers": 4,
        "external_buffer_groups": 8,
        "external_buffers": 9,
    },
    "ExternalBufferGroup": {"name": 0},
    "ExternalBuffer": {"id": 0, "group": 1, "offset": 2, "length": 3},
    "OperatorCode": {"custom_code": 1},
    "SubGraph": {"tensors": 0, "name": 4},
    "Tensor": {
        "shape": 0,
        "type": 1,
        "buffer": 2,
        "name": 3,
        "quantization": 4,
        "sparsity": 6,
        "external_buffer": 10,
    },
    "Buffer": {"data": 0, "offset": 1, "size": 2},
    "QuantizationParameters": {"scale": 2, "details_type": 4},
}
_COMPILED_OPS = frozenset(["edgetpu-custom-op", "ethos-u", "DISPATCH_OP"])
_WORD = 4


class _Span(NamedTuple):
    start: int
    size: int
    file: str | None = None  # The name of an external one.


class _Table:
    """A table's fields by name. flatbuffers itself doesn't check that a vector is all there."""

    def __init__(self, kind: str, data: mmap.mmap, position: int) -> None:
        self._fields = FIELDS[kind]
        self._data = data
        self._table = table.Table(data, position)

    def offset(self, field: str) -> int:
        """Returns where a field lies in the table, or 0 if it is absent."""
        return int(self._table.Offset(_WORD + 2 * self._fields[field]))

    def number(self, field: str, flags: Any) -> int:
        offset = self.offset(field)
        return int(self._table.Get(flags, self._table.Pos + offset)) if offset else 0

    def vector(self, field: str, item_bytes: int) -> _Span:
        if not (offset := self.offset(field)):
            return _Span(0, 0)
        span = _Span(self._table.Vector(offset), self._table.VectorLen(offset) * item_bytes)
        return _within(self._data, span)

    def text(self, field: str) -> str:
        start, size, _ = self.vector(field, 1)
        limits.HEADER_BYTES.check(size)
        return self._data[start : start + size].decode(errors="backslashreplace")

    def integers(self, field: str) -> tuple[int, ...]:
        start, size, _ = self.vector(field, _WORD)
        limits.RANK.check(size // _WORD)
        return struct.unpack_from(f"<{size // _WORD}i", self._data, start)

    def child(self, field: str, kind: str) -> "_Table | None":
        offset = self.offset(field)
        return self._at(self._table.Pos + offset, kind) if offset else None

    def children(self, field: str, kind: str) -> Iterator["_Table"]:
        start, size, _ = self.vector(field, _WORD)
        limits.TENSORS.check(size // _WORD)
        return (self._at(at, kind) for at in range(start, start + size, _WORD))

    def _at(self, pointer: int, kind: str) -> "_Table":
        return _Table(kind, self._data, self._table.Indirect(pointer))


def read(candidate: Candidate) -> Contents:
    path = candidate.path
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
        try:
            return _contents(path, data)
        # flatbuffers raises the first past the end, and the second for a negative position.
        except (struct.error, TypeError):
            raise damaged("the TFLite model points outside itself") from None


def _contents(path: Path, data: mmap.mmap) -> Contents:
    model = _Table("Model", data, int.from_bytes(data[:_WORD], "little"))
    spans = [_span(data, buffer) for buffer in model.children("buffers", "Buffer")]
    outside = _external_spans(model)
    files = external_data.Files(path.parent)
    contents, sparse = Contents([], has_sizes=True), []
    holders: dict[_Span, list[int]] = {}
    for name, entry in _tensors(model):
        number = entry.number("buffer", number_types.Uint32Flags)
        if number and number >= len(spans):
            raise damaged(f"{name} has a buffer that isn't there")
        span = spans[number] if spans else _Span(0, 0)
        if external := entry.number("external_buffer", number_types.Uint32Flags):
            if external not in outside:
                raise damaged(f"{name} has an external buffer that isn't there")
            span = outside[external]
        elif not span.size:
            continue
        tensor = _tensor(name, entry)
        if tensor.dtype in ("str", "resource", "variant"):
            continue
        pieces: Callable[[], Iterator[Piece]] | None = None
        if entry.offset("sparsity"):
            sparse.append(name)
        elif span.file is None and tensor.bytes is not None:
            # Early converters gave each 4-bit value a byte.
            if span.size not in (tensor.bytes, max(tensor.bytes, tensor.elements or 0)):
                raise damaged(f"{name} has a size that doesn't fit its shape")
            pieces = functools.partial(_pieces, path, span, tensor)
            tensor = with_recorded_size(tensor, span.size, tensor.bits)
        if span.file is not None:
            read = files.add(span.file, span.start, span.size, tensor)
            # A buffer of another length is packed for a delegate.
            pieces = read if span.size == tensor.bytes else None
        holders.setdefault(span, []).append(len(contents.stored))
        contents.stored.append(Stored(name, tensor, pieces))
    for positions in holders.values():
        _mark_copies(contents.stored, positions)
    contents.warnings += files.warnings()
    if sparse:
        contents.warnings.append(f"stored sparsely, but counted at the whole shape: {some(sparse)}")
    if _is_compiled(model):
        return contents.as_lower_bound(
            "the model is compiled for an accelerator, in a form that hides its weights"
        )
    return contents


def _tensors(model: _Table) -> Iterator[tuple[str, _Table]]:
    """Yields every tensor with its path, which after the first subgraph starts with its name."""
    subgraphs = list(model.children("subgraphs", "SubGraph"))
    if not subgraphs:
        raise damaged("the TFLite model has no subgraph")
    # Tables may be shared, so a small file can list a great many.
    limits.TENSORS.check(sum(each.vector("tensors", _WORD).size for each in subgraphs) // _WORD)
    characters = 0
    for number, subgraph in enumerate(subgraphs):
        prefix = f"{subgraph.text('name') or number}/" if number else ""
        characters += len(prefix)
        limits.PATH_CHARACTERS.check(characters)
        for position, entry in enumerate(subgraph.children("tensors", "Tensor")):
            name = prefix + (entry.text("name") or str(position))
            characters += len(name)
            limits.PATH_CHARACTERS.check(characters)
            yield name, entry


def _tensor(name: str, entry: _Table) -> Tensor:
    number = entry.number("type", number_types.Uint8Flags)
    # A dtype that is newer than the table has an unknown width.
    dtype, shape = DTYPES.get(number, f"dtype{number}"), entry.integers("shape")
    if min(shape, default=0) < 0:
        raise damaged(f"{name} is stored with no definite shape")
    # Converters give every tensor this table, and leave it empty if it isn't quantized.
    quantization = entry.child("quantization", "QuantizationParameters")
    is_quantized = quantization and (
        quantization.vector("scale", _WORD).size
        or quantization.number("details_type", number_types.Uint8Flags)
    )
    is_weight = is_quantized or dtypes.kind(dtype) not in ("int", "bool")
    role: Role = "model" if shape and is_weight else "state"
    return Tensor(name, shape, dtype, role=role)


def _span(data: mmap.mmap, buffer: _Table) -> _Span:
    """Returns where a buffer's values lie in the file.

    A model past 2 GB keeps its values after the flatbuffer. An offset of 1 means none.
    """
    offset = buffer.number("offset", number_types.Uint64Flags)
    if offset > 1:
        return _within(data, _Span(offset, buffer.number("size", number_types.Uint64Flags)))
    return buffer.vector("data", 1)


def _external_spans(model: _Table) -> dict[int, _Span]:
    """Returns each external buffer by its id. The name of its group is that of its file."""
    names, characters = [], 0
    for entry in model.children("external_buffer_groups", "ExternalBufferGroup"):
        names.append(entry.text("name"))
        characters += len(names[-1])
        limits.PATH_CHARACTERS.check(characters)
    spans = {}
    for buffer in model.children("external_buffers", "ExternalBuffer"):
        key, group = (buffer.number(field, number_types.Uint32Flags) for field in ("id", "group"))
        start, size = (buffer.number(f, number_types.Uint64Flags) for f in ("offset", "length"))
        spans[key] = _Span(start, size, names[group] if group < len(names) else f"group {group}")
    return spans


def _within(data: mmap.mmap, span: _Span) -> _Span:
    if span.start + span.size > len(data):
        raise damaged(f"the data at byte {span.start:,} runs past the end")
    return span


def _mark_copies(stored: list[Stored], positions: list[int]) -> None:
    """Marks the tensors that share one buffer as duplicates, all but the first weight."""
    for at in sorted(positions, key=lambda at: stored[at].tensor.role != "model")[1:]:
        copy = changed(stored[at].tensor, role="duplicate")
        stored[at] = stored[at]._replace(tensor=copy)


def _is_compiled(model: _Table) -> bool:
    longest = max(map(len, _COMPILED_OPS))
    return any(
        code.vector("custom_code", 1).size <= longest and code.text("custom_code") in _COMPILED_OPS
        for code in model.children("operator_codes", "OperatorCode")
    )


def _pieces(path: Path, span: _Span, tensor: Tensor) -> Iterator[Piece]:
    from fedcount._formats.binary import arrays

    if span.size != tensor.bytes:
        raise FedcountError(f"{tensor.path}: its {tensor.dtype} values aren't packed as usual")
    yield Piece(arrays.in_file(path, span.start, tensor))
