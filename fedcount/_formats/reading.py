"""Reads what is at a path, with the first row of the table that knows it."""

import contextlib
import importlib
import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from fedcount._core.errors import FedcountError, damaged, naming
from fedcount._core.sources import Source
from fedcount._formats import table
from fedcount._formats.candidate import Candidate
from fedcount._formats.locating import folders, stand_ins
from fedcount._formats.stored import Contents, Graphs
from fedcount._formats.weight_ranks import ModelFile

Found = Contents | Graphs | Source


def source_at(path: Path) -> Source:
    with naming(path):
        found = read(path)
        if isinstance(found, Source):
            return found
        return ModelFile(found, str(path), found.ranks)


def read(path: Path) -> Contents | Source:
    """Gives a model file with the means to read its values."""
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
        found = _loaded(located.reader)(located.path)
    elif located.more:
        from fedcount._formats import shards

        found = shards.joined([located.path, *located.more])
    else:
        with naming(located.path) if os.path.isdir(path) else contextlib.nullcontext():
            found = read_file(Candidate(located.path))
    if located.missing and isinstance(found, Contents):
        found = found.as_lower_bound(located.missing)
    return found, located.warnings


def read_file(file: Candidate) -> Found:
    found = _by_first_row(table.SIGNED, file)
    if found is None:
        stand_ins.refuse(file)
        found = _by_first_row(table.UNSIGNED, file)
    if found is not None:
        return found
    # Its first entry has an empty key, and a value.
    if file.head.startswith(b"\x00\x00") and any(file.head[2:3]):
        raise damaged("this starts like a checkpoint's table, but has no footer")
    raise FedcountError(
        "not a computation, or a model file of a format that fedcount reads;"
        " or else the file is damaged or cut short"
    )


def _by_first_row(rows: Iterable[table.Format], file: Candidate) -> Found | None:
    for row in rows:
        if not row.is_one(file):
            continue
        if row.refusal:
            raise FedcountError(row.name + row.refusal)
        found: Found | None = _loaded(row.reader)(file)
        if found is not None:
            return found
    return None


def _loaded(reader: str) -> Any:
    module, _, function = reader.partition(":")
    return getattr(importlib.import_module(f"fedcount._formats.{module}"), function)
