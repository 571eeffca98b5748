"""Reads what is at a path, with the first row of the table that knows it."""

import contextlib
import os
from pathlib import Path

from fedcount._core.errors import naming
from fedcount._core.sources import Source
from fedcount._formats import packed_weights, shards, table
from fedcount._formats.candidate import Candidate
from fedcount._formats.locating import folders
from fedcount._formats.stored import Contents, Found, Graphs
from fedcount._formats.weight_ranks import ModelFile
from fedcount._roles import sharding


def source_at(path: Path) -> Source:
    with naming(path):
        found = read(path)
        if isinstance(found, Source):
            return found
        return ModelFile(found, str(path), found.ranks)


def read(path: Path) -> Contents | Source:
    """Returns what is at `path`. Of a model file, the values can be read too."""
    found, warnings = identify(path)
    if isinstance(found, Graphs):
        from fedcount._formats.tensorflow import saved_model

        found = saved_model.weights_of(found)
    if isinstance(found, Contents):
        found.warnings[:0] = warnings
    return found


def identify(path: Path) -> tuple[Found, tuple[str, ...]]:
    """Returns what is at `path`, and any warnings about which file was taken."""
    located = folders.locate(path)
    found: Found
    if located.reader:
        found = table.reader_named(located.reader)(located.path)
    elif located.more:
        found = shards.joined([located.path, *located.more])
    else:
        with naming(located.path) if os.path.isdir(path) else contextlib.nullcontext():
            found = table.read_file(Candidate(located.path))
    if isinstance(found, Contents) and found.has_layers:
        found = found.with_tensors(*sharding.without_empty_shares(found.tensors))
        found = packed_weights.counted(found, located.path)
        if cause := sharding.why_experts_are_missing(found.tensors):
            found = found.as_lower_bound(cause)
    if located.missing and isinstance(found, Contents):
        found = found.as_lower_bound(located.missing)
    return found, located.warnings
