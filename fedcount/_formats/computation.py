"""A computation, as TFF and federated-language save one."""

from fedcount._core import disk
from fedcount._core.sources import Round
from fedcount._formats.candidate import Candidate
from fedcount._protos import federated

KIND = disk.FileKind("a saved computation", lambda path: _is_one(Candidate(path)))


def _is_one(file: Candidate) -> bool:
    return file.head[0] in b"\x08\x0a\x12" and federated.is_computation(file.message)


def read(file: Candidate) -> Round | None:
    if not _is_one(file):
        return None
    from fedcount._computations.saved import SavedComputation

    return SavedComputation(file.path, file.message)
