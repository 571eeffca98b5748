"""DeepSpeed saves a mixture of experts without its experts, and each in a file of its own."""

import dataclasses
import re
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from fedcount._core import limits
from fedcount._core.errors import naming
from fedcount._core.tensor import changed
from fedcount._formats.candidate import Candidate
from fedcount._formats.stored import Contents, Stored

_RANK = re.compile(r"mp_rank_\d+_model_states\.pt$")


def joined(
    contents: Contents, path: Path, counts: Sequence[int], read: Callable[[Candidate], Contents]
) -> Contents:
    """Returns `contents` with the tensors of the experts' files beside `path`.

    `counts` has each layer's number of experts, and `read` reads one file.
    """
    stored, warnings = list(contents.stored), list(contents.warnings)
    for name in _names(path, counts):
        if not (file := path.with_name(name)).is_file():
            return contents.as_lower_bound(
                f"DeepSpeed keeps each expert in a file of its own, and {name} is missing"
            )
        with naming(file):
            expert = read(Candidate(file))
        for item in expert.stored:
            key = f"module/{item.key}"
            stored.append(Stored(key, changed(item.tensor, path=key), item.pieces))
        warnings += expert.warnings
        limits.TENSORS.check(len(stored))
    return dataclasses.replace(contents, stored=stored, warnings=warnings, ranks={})


def _names(path: Path, counts: Sequence[int]) -> Iterator[str]:
    rank = _RANK.search(path.name)
    ending = rank[0] if rank else "mp_rank_00_model_states.pt"
    for layer, count in enumerate(counts):
        for expert in range(count):
            yield f"layer_{layer}_expert_{expert}_{ending}"
