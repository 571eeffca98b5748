"""The two files that `torch.save` writes.

One is a zip archive with `data.pkl` and a member for each storage. The one before
PyTorch 1.6 is five pickles in a row, and then each storage after its length.
"""

import contextlib
import functools
import io
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any

from fedcount._core import limits
from fedcount._core.errors import damaged, excerpt
from fedcount._formats import tied_embeddings
from fedcount._formats.candidate import Candidate
from fedcount._formats.pytorch import expert_files, listing, modules, pickles, tensors
from fedcount._formats.pytorch.pickles import Loaded, Name
from fedcount._formats.pytorch.tensors import Saved, Storage
from fedcount._formats.stored import Contents, Expansion, Piece, Stored

if TYPE_CHECKING:
    from fedcount._formats.binary.archive import Archive

_LENGTH_BYTES = 8
_PICKLE_START = b"\x80"
_SEVERAL = "the file holds more than one `torch.save`, and only one of them is counted"
# Opens the file at the start of the storage that has this key.
_Opener = Callable[[str], contextlib.AbstractContextManager[IO[bytes]]]
# What a file holds, and how many of DeepSpeed's experts each layer keeps in other files.
_Read = tuple[Contents, list[int]]


def read(file: Candidate) -> Contents:
    contents, experts = _read_one(file)
    if experts:
        contents = expert_files.joined(contents, file.path, experts, lambda one: _read_one(one)[0])
    return tied_embeddings.marked(contents, file.path.parent)


def _read_one(file: Candidate) -> _Read:
    return _read_zip(file.archive) if file.is_zip else _read_legacy(file.path)


def _read_zip(archive: "Archive") -> _Read:
    pickled = [name for name in archive.members if name.rpartition("/")[2] == "data.pkl"]
    if not pickled:
        raise damaged("the archive has no data.pkl")
    folder = min(pickled, key=len).removesuffix("data.pkl")
    archive.starts(outside=(f"{folder}data/",))  # For its check: some members are optional.
    loaded, constants, classes = _load_member(archive, f"{folder}data"), None, {}
    if f"{folder}constants.pkl" in archive.members:
        constants = _load_member(archive, f"{folder}constants")
        classes = dict(_script_classes(archive, f"{folder}code/"))
    order = f"{folder}byteorder"
    big_endian = order in archive.members and _read_member(archive, order) == b"big"

    @contextlib.contextmanager
    def opener(name: str) -> Iterator[IO[bytes]]:
        with archive.seekable(name) as file:
            file.seek(0)
            yield file

    found = listing.listing(loaded, constants, classes)
    contents = _contents(found, opener, big_endian)
    # Of several archives in a row, the directory at the end lists only the last.
    return contents if archive.is_whole_file else contents.as_lower_bound(_SEVERAL), found.experts


def _read_legacy(path: Path) -> _Read:
    storages: dict[str, Storage] = {}

    def persistent(identifier: Any) -> object:
        if isinstance(found := tensors.storage_of(identifier), Storage):
            whole = tensors.storage_of(identifier[:5])
            assert isinstance(whole, Storage)
            if whole != storages.setdefault(found.key, whole):
                raise damaged(f"the storage {excerpt(found.key)} has two lengths or dtypes")
        return found

    with path.open("rb") as file:
        # A magic number, a version and the machine's sizes come first.
        *_, loaded, keys = (pickles.load(file, persistent) for _ in range(5))
        starts = _storage_starts(file, keys.value, storages, path.stat().st_size)
        is_alone = file.read(1) != _PICKLE_START

    @contextlib.contextmanager
    def opener(key: str) -> Iterator[IO[bytes]]:
        with path.open("rb") as file:
            file.seek(starts[key])
            yield file

    found = listing.listing(loaded, None, {})
    contents = _contents(found, opener, big_endian=False)
    return contents if is_alone else contents.as_lower_bound(_SEVERAL), found.experts


def _storage_starts(
    file: IO[bytes], keys: Any, storages: dict[str, Storage], size: int
) -> dict[str, int]:
    is_list = isinstance(keys, list) and all(isinstance(key, str) for key in keys)
    if not is_list or len(keys) != len(storages) or set(keys) != storages.keys():
        raise damaged("the list of storages doesn't match the tensors")
    starts = {}
    for key in keys:
        storage = storages[key]
        if storage.element_bytes is None:
            raise damaged(f"{storage.dtype} is no known kind of storage")
        length = int.from_bytes(file.read(_LENGTH_BYTES), "little")
        starts[key] = file.tell()
        end = starts[key] + storage.length * storage.element_bytes
        if end > size:
            raise damaged(f"the storage {excerpt(key)} runs past the end")
        if length != storage.length:
            raise damaged(f"the storage {excerpt(key)} isn't as long as its tensors say")
        file.seek(end)
    return starts


@contextlib.contextmanager
def _member(archive: "Archive", name: str) -> Iterator[IO[bytes]]:
    archive.check_expansion(name)
    info = archive.members[name]
    limits.PICKLE_BYTES.check(info.file_size)
    if info.CRC:  # torch.save can be told to compute no checksums, and then writes 0.
        archive.verify(name)
    with archive.seekable(name) as stream:
        stream.seek(0)
        yield io.BufferedReader(stream)


def _read_member(archive: "Archive", name: str) -> bytes:
    with _member(archive, name) as stream:
        return stream.read()


def _load_member(archive: "Archive", stem: str) -> Loaded:
    """Reads `stem`.pkl, whose storages are in the folder `stem`."""

    def persistent(identifier: Any) -> object:
        found = tensors.storage_of(identifier)
        if isinstance(found, Name):
            return found
        info = archive.members.get(f"{stem}/{found.key}")
        if info is None:
            raise damaged(f"the archive lacks the storage {excerpt(found.key)}")
        if info.file_size < (found.start + found.length) * (found.element_bytes or 0):
            raise damaged(f"the storage {excerpt(found.key)} isn't as long as its tensors say")
        return Storage(info.filename, found.dtype, found.length, found.start)

    with _member(archive, f"{stem}.pkl") as stream:
        return pickles.load(stream, persistent)


def _script_classes(archive: "Archive", folder: str) -> Iterator[tuple[Name, modules.ScriptClass]]:
    names = [name for name in archive.members if name.startswith(folder) and name.endswith(".py")]
    limits.HEADER_BYTES.check(sum(archive.members[name].file_size for name in names))
    for name in names:
        module = name.removeprefix(folder).removesuffix(".py").replace("/", ".")
        yield from modules.script_classes(
            module, _read_member(archive, name).decode(errors="replace")
        )


def _contents(found: listing.Listing, opener: _Opener, big_endian: bool) -> Contents:
    expansion = Expansion()

    def pieces(path: str, saved: Saved) -> Iterator[Piece]:
        from fedcount._formats.pytorch import values

        def chunks() -> Iterator[Any]:
            assert saved.view
            with opener(saved.view.storage) as file:
                yield from values.chunks(file, saved.view, saved.dtype, big_endian)

        expansion.add(path, saved.repeated_bytes)
        yield Piece(chunks())

    stored = [
        Stored(t.path, t, functools.partial(pieces, t.path, saved) if saved.view else None)
        for t, saved in zip(found.tensors, found.saved, strict=True)
    ]
    ranks: dict[str, tuple[int, ...]] = {item.key: (at,) for at, item in enumerate(stored)}
    contents = Contents(
        stored, found.warnings, found.is_module, ranks=ranks, has_layers=True, has_sizes=True
    )
    return contents.as_lower_bound(found.missing) if found.missing else contents
