"""What comes through a pipe, which can be read only once and from the start."""

from pathlib import Path
from typing import IO

from fedcount._core import limits, text
from fedcount._core.errors import FedcountError
from fedcount._core.sources import Source, of_value
from fedcount._formats import candidate


def read(stream: IO[bytes], name: str) -> Source:
    data = stream.read(limits.TEXT_BYTES.most + 1)
    limits.TEXT_BYTES.check(len(data))
    start = candidate.as_text(data[: candidate.HEAD_BYTES])
    if start is not None and candidate.is_json(start):
        from fedcount._formats import reports

        return of_value(reports.from_dict(text.json_object(data, "the report")), name)
    if start is not None:
        from fedcount._signatures import type_text

        return type_text.holder(text.decode(data), name)
    from fedcount._computations.saved import SavedComputation
    from fedcount._protos import federated

    if not federated.is_computation(data):
        raise FedcountError(
            "not type text, a report or a computation; give a model file by its path"
        )
    return SavedComputation(Path(name), data)
