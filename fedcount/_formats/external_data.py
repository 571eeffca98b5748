"""The files beside an ONNX or TFLite model that hold its values. Counting doesn't need them."""

import functools
import os
from collections.abc import Callable, Iterator
from pathlib import Path

from fedcount._core import disk
from fedcount._core.errors import FedcountError, naming, some
from fedcount._core.tensor import Tensor
from fedcount._formats import presence
from fedcount._formats.stored import Piece


class Files:
    """Keeps how far into each file the model's tensors reach."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._ends: dict[str, int] = {}

    def add(
        self, name: str, offset: int, size: int, tensor: Tensor
    ) -> Callable[[], Iterator[Piece]]:
        """Notes where a tensor lies, and returns a function that reads its values."""
        self._ends[name] = max(self._ends.get(name, 0), offset + size)
        return functools.partial(self._pieces, name, offset, tensor)

    def warnings(self) -> list[str]:
        short = [name for name, end in self._ends.items() if not self._holds(name, end)]
        warning = (
            f"the external data {some(short)} is missing from the model's folder, or cut"
            " short; the counts come from the declared shapes"
        )
        return [warning] if short else []

    def _holds(self, name: str, size: int) -> bool:
        try:
            return os.path.getsize(disk.inside(self._folder, name)) >= size
        except (FedcountError, OSError):
            return False

    def _pieces(self, name: str, offset: int, tensor: Tensor) -> Iterator[Piece]:
        from fedcount._formats.binary import arrays

        file = disk.inside(self._folder, name)
        with naming(file):
            presence.check_file(file)
        yield Piece(arrays.in_file(file, offset, tensor))
