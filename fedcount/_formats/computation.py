"""A computation, as TFF and federated-language save one."""

from fedcount._core.sources import Round
from fedcount._formats.candidate import Candidate
from fedcount._protos import federated


def read(file: Candidate) -> Round | None:
    if not federated.is_computation(file.message):
        return None
    from fedcount._computations.saved import SavedComputation

    return SavedComputation(file.path, file.message)
