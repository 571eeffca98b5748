"""A saved computation, as a source."""

from pathlib import Path
from typing import Any

from fedcount._computations import transfers
from fedcount._core.errors import WrongKindError, naming
from fedcount._core.inventory import Inventory
from fedcount._core.payload import Payload
from fedcount._core.sources import Round


class SavedComputation(Round):
    def __init__(self, path: Path, data: bytes) -> None:
        self._path, self._data = path, data

    def inventory(self) -> Inventory:
        with naming(self._path):
            return transfers.signature_of(self._data)

    def sent(self) -> Payload:
        with naming(self._path):
            return transfers.payload_of(self._data)

    def serialized(self) -> bytes:
        return self._data

    def map_reduce_form(self) -> Any:
        raise WrongKindError("only a live process or factory compiles; for a file, use `payload`")
