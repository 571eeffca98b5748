"""What comes through a pipe, which can be read only once and from the start."""

from pathlib import Path
from typing import IO

from fedcount._core import limits, text
from fedcount._core.errors import FedcountError
from fedcount._core.sources import Source, of_value
from fedcount._formats import candidate


def read(stream: IO[bytes], name: str) -> Source:
    data = stream.read(candidate.HEAD_BYTES)
    start = candidate.as_text(data)
    is_json = start is not None and candidate.is_json(start)
    limit = limits.REPORT_BYTES if is_json else limits.TEXT_BYTES
    while block := stream.read(1 << 24):
        data += block
        limit.check(len(data))
    if not data:
        raise FedcountError("nothing came through the pipe; the command before it may have failed")
    if is_json:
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
