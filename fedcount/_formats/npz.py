"""NumPy's npz and npy. Only headers are read, so nothing is ever unpickled."""

import contextlib
import functools
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import IO, Any, NamedTuple

from fedcount._core import limits, npy_header
from fedcount._core.errors import FedcountError, damaged, naming, some
from fedcount._core.tensor import Tensor
from fedcount._formats.candidate import Candidate
from fedcount._formats.stored import Contents, Piece, Stored
from fedcount._roles import pytorch

_Opener = Callable[[], contextlib.AbstractContextManager[IO[bytes]]]
# NumPy pads the header of any usual array to this.
_USUAL_HEADER_BYTES = 128


class _Member(NamedTuple):
    name: str
    start: bytes
    size: int
    open: _Opener


def read(file: Candidate) -> Contents:
    archive = file.archive
    limits.TENSORS.check(len(archive.members))
    members = (
        _Member(
            name.removesuffix(".npy"),
            start,
            archive.members[name].file_size,
            functools.partial(archive.open, name),
        )
        for name, start in archive.starts(_USUAL_HEADER_BYTES).items()
        if name.endswith(".npy") and not name.startswith("__MACOSX/")
    )
    return _contents(members, lambda name: archive.check_expansion(f"{name}.npy"))


def read_npy(file: Candidate) -> Contents:
    return _contents(_arrays_in(file.path), lambda name: None)


def _arrays_in(path: Path) -> Iterator[_Member]:
    """Yields each array in an npy file.

    `np.save` may be called again and again on one open file.
    """
    at, end = 0, path.stat().st_size
    for count in range(1, limits.TENSORS.most + 1):
        opener = functools.partial(_open_at, path, at)
        with opener() as file:
            start = file.read(_USUAL_HEADER_BYTES)
        if count > 1 and not start.startswith(npy_header.MAGIC):
            raise damaged(f"{end - at:,} bytes that are no array follow the last one")
        member = _Member(path.stem, start, end - at, opener)
        values_at, header = _header(member)
        values = Tensor(path.stem, header.shape, header.dtype).bytes
        size = member.size if values is None else min(member.size, values_at + values)
        yield member._replace(size=size)
        at += size
        if at == end:
            return
    raise limits.TENSORS.error()


@contextlib.contextmanager
def _open_at(path: Path, offset: int) -> Iterator[IO[bytes]]:
    with path.open("rb") as file:
        file.seek(offset)
        yield file


def _contents(members: Iterable[_Member], before_values: Callable[[str], None]) -> Contents:
    stored, pickled, skipped = [], [], []
    for member in members:
        name = member.name
        try:
            values_at, header = _header(member)
            tensor = Tensor(name, header.shape, header.dtype)
            if tensor.bytes not in (None, member.size - values_at):
                raise damaged("the array has a size that doesn't fit its shape")
        except FedcountError:
            with naming(name):  # Entered only now, as it would cost more than the rest.
                raise
        if header.dtype == "object":
            pickled.append(name)
            stored.append(Stored(name, Tensor(name, None, "object"), None))
        elif header.dtype == "other":
            skipped.append(name)
        elif header.dtype != "str":
            pieces = functools.partial(_pieces, member, tensor, before_values)
            stored.append(Stored(name, tensor, pieces))
    warnings = []
    if pickled:
        cause = f"{some(pickled)} holds pickled objects, and fedcount never unpickles an array"
        if len(pickled) == len(stored):
            raise FedcountError(f"{cause}; save each array by itself, as `np.savez(file, *arrays)`")
        warnings.append(f"{cause}, so its size is unknown")
    if skipped:
        warnings.append(f"left out, as its dtype is no plain number: {some(skipped)}")
    if guessed := [item.key for item in stored if item.tensor.dtype == "bfloat16"]:
        warnings.append(f"the unnamed 2-byte dtype of {some(guessed)} is taken for bfloat16")
    contents = Contents(stored, warnings, has_layers=True, has_sizes=True)
    return contents.with_tensors(pytorch.with_buffers(contents.tensors))


def _header(member: _Member) -> tuple[int, npy_header.Header]:
    """Returns where the values begin, and what they are."""
    data, size = member.start, npy_header.length(member.start)
    if size > len(data):
        with member.open() as stream:
            data = stream.read(size)
    if size > len(data):
        raise damaged("the npy header runs past the end")
    return size, npy_header.parse(data[:size])


def _pieces(
    member: _Member, tensor: Tensor, before_values: Callable[[str], None]
) -> Iterator[Piece]:
    """Yields an array's values in the order in which they are stored.

    That may be Fortran's, which a histogram doesn't mind.
    """
    from fedcount._formats.binary import arrays

    before_values(tensor.path)
    values_at, header = _header(member)

    def chunks() -> Iterator[Any]:
        with member.open() as stream:
            stream.read(values_at)
            blocks = arrays.blocks(stream, tensor.bytes or 0)
            yield from arrays.decode(blocks, tensor.dtype, header.is_big_endian)

    yield Piece(chunks())
