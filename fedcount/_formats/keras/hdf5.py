"""Walks an HDF5 file without leaving it, and reads its datasets a chunk at a time."""

import contextlib
import math
import weakref
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import h5py
import numpy as np

from fedcount._core import dtypes, limits
from fedcount._core.errors import FedcountError, damaged
from fedcount._core.tensor import Tensor
from fedcount._formats.binary import arrays
from fedcount._formats.keras.hdf5_guard import Guarded
from fedcount._formats.stored import Expansion, Piece, Stored

Opener = Callable[[], contextlib.AbstractContextManager[Any]]


class Listing(NamedTuple):
    """Everything in a file, by its path."""

    datasets: dict[str, Stored]
    attributes: dict[str, dict[str, Any]]  # Of each group.
    others: set[str]  # What isn't numeric, and a second link to what is listed already.


class File:
    """An HDF5 file that opens on first use, and again after `close` for reading values."""

    def __init__(self, opener: Opener) -> None:
        self._opener = opener
        self._stack = contextlib.ExitStack()
        self._root: Any = None
        self._expansion = Expansion()
        # HDF5 crashes if it outlives Python with a Python file still open.
        weakref.finalize(self, self._stack.close)

    @contextlib.contextmanager
    def root(self) -> Iterator[Any]:
        try:
            if self._root is None:
                # Through a Python file, HDF5 takes no lock that a writer or h5py may hold.
                stream = self._stack.enter_context(self._opener())
                self._root = self._stack.enter_context(h5py.File(Guarded(stream), "r"))
            yield self._root
        except FedcountError:
            raise
        # h5py raises each of these, depending on where the damage is.
        except (
            OSError,
            KeyError,
            ValueError,
            TypeError,
            RuntimeError,
            OverflowError,
            MemoryError,
        ) as error:
            raise damaged(f"the HDF5 file can't be read ({str(error)[:200]})") from None

    def close(self) -> None:
        self._stack.close()
        self._root = None

    def listing(self) -> Listing:
        stored: dict[str, Stored] = {}
        others: set[str] = set()
        groups: dict[str, dict[str, Any]] = {}
        characters = 0
        with self.root() as root:
            pending, seen = [("", root)], {root.id}
            while pending:
                prefix, group = pending.pop()
                groups[prefix.rstrip("/")] = _text_attributes(group)
                inner = []
                for name, item in _members(group):
                    path = prefix + name
                    characters += len(path)
                    limits.PATH_CHARACTERS.check(characters)
                    limits.TENSORS.check(len(stored))
                    if item.id in seen:
                        others.add(path)
                    elif isinstance(item, h5py.Group):
                        inner.append((f"{path}/", item))
                    elif isinstance(item, h5py.Dataset) and (found := self._stored(path, item)):
                        stored[path] = found
                    else:
                        others.add(path)
                    seen.add(item.id)
                pending += reversed(inner)
        return Listing(stored, groups, others)

    def _stored(self, path: str, dataset: Any) -> Stored | None:
        if dataset.external or dataset.is_virtual:
            raise _outside(path)
        dtype = arrays.stored_dtype_name(dataset.dtype)
        if dtype is None or dataset.shape is None:
            return None
        named = _text_attributes(dataset).get("dtype") if dataset.dtype.kind == "V" else None
        if isinstance(named, str) and dtypes.BITS.get(named) == dtypes.BITS[dtype]:
            dtype = named
        tensor = Tensor(path, dataset.shape, dtype)
        return Stored(path, tensor, lambda: iter([Piece(self._chunks(tensor))]))

    def _chunks(self, tensor: Tensor) -> Iterator[Any]:
        with self.root() as root:
            dataset = root[tensor.path]
            self._expansion.add(tensor.path, dataset.nbytes - dataset.id.get_storage_size())
            limits.BLOCK_BYTES.check(math.prod(dataset.chunks or ()) * dataset.dtype.itemsize)
            for box in _boxes(dataset.shape, arrays.CHUNK_BYTES // dataset.dtype.itemsize):
                values = np.ravel(dataset[box])
                if values.dtype.kind == "V":
                    values = values.view(arrays.numpy_dtype(tensor.dtype))
                yield values


def _members(group: Any) -> Iterator[tuple[str, Any]]:
    for name in group:
        if not isinstance(name, str):
            raise damaged("a name in the HDF5 file is not text")
        link = group.get(name, getlink=True)
        if isinstance(link, h5py.ExternalLink):
            raise _outside(name)
        if isinstance(link, h5py.HardLink):
            yield name, group[name]


def _outside(name: str) -> FedcountError:
    return FedcountError(f"{name} leads outside the file, which fedcount doesn't follow")


def _text_attributes(item: Any) -> dict[str, Any]:
    """Returns the attributes that Keras writes: each a text, or a list of them."""
    found: dict[str, Any] = {}
    for key in item.attrs:
        if str(key).startswith(
            ("name", "dtype", "model_config", "layer_names", "weight_names", "keras_version")
        ):
            value = item.attrs[key]
            found[key] = (
                list(map(_text, value.flat)) if isinstance(value, np.ndarray) else _text(value)
            )
    return found


def _text(value: object) -> str:
    return value.decode(errors="backslashreplace") if isinstance(value, bytes) else str(value)


def _boxes(shape: tuple[int, ...], most: int) -> Iterator[tuple[int | slice, ...]]:
    """Cuts `shape`, in order, into boxes of at most `most` elements."""
    if math.prod(shape) <= most:
        if 0 not in shape:
            yield ()
        return
    axis = next(at for at in range(len(shape)) if math.prod(shape[at + 1 :]) <= most)
    step = most // math.prod(shape[axis + 1 :])
    for outer in np.ndindex(*shape[:axis]):
        for start in range(0, shape[axis], step):
            yield (*outer, slice(start, start + step))
