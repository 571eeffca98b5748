"""Knows a file by its content. A new format is a new row in `_BINARY`.

Each reader is imported when its format is met, so a file pays only for its own libraries.
"""

import dataclasses
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

from fedcount._core import disk, limits, text
from fedcount._core.errors import FedcountError, damaged
from fedcount._files import checkpoint_names, folders, foreign, safetensors
from fedcount._files.stored import Contents, Graphs


@dataclasses.dataclass(frozen=True)
class Other:
    """A source that is no model file: a "computation", a "report" or "type text"."""

    kind: str
    content: Any


def identify(path: Path) -> tuple[Contents | Graphs | Other, tuple[str, ...]]:
    """Returns what is at `path`, and any warnings about which file was taken."""
    kind, found, warnings = folders.locate(path)
    reader = {"checkpoint": _checkpoint, "keras": _unzipped_keras, "file": _file}[kind]
    return reader(found), warnings


def read(path: Path) -> Contents | Other:
    found, warnings = identify(path)
    if isinstance(found, Graphs):
        from fedcount._files import graph_def, saved_model

        if found.kind == "SavedModel":
            found = saved_model.read(found.file.parent, found.metas)
        else:
            found = graph_def.read(found.metas[0])
    if isinstance(found, Contents):
        found.warnings[:0] = warnings
    return found


def _checkpoint(prefix: Path) -> Contents:
    from fedcount._files import checkpoint

    return checkpoint.read(prefix)


def _unzipped_keras(folder: Path) -> Contents:
    from fedcount._files import keras_files

    return keras_files.read_unzipped(folder)


def _hdf5(path: Path) -> Contents:
    from fedcount._files import keras_files

    return keras_files.read_h5(path)


def _npy(path: Path) -> Contents:
    from fedcount._files import npz

    return npz.read_npy(path)


def _zip(path: Path) -> Contents:
    from fedcount._files.archive import Archive

    archive = Archive(path)
    names = list(archive.members)
    if any(name.endswith("data.pkl") for name in names):
        raise FedcountError(foreign.PYTORCH)
    if configs := [name for name in names if name.rpartition("/")[2] == "config.json"]:
        from fedcount._files import keras_files

        return keras_files.read_archive(archive, min(configs, key=len).removesuffix("config.json"))
    if names and not any(name.endswith(".npy") for name in names):
        raise FedcountError("a zip archive that is neither .keras nor npz; unpack it first")
    from fedcount._files import npz

    return npz.read(archive)


_BINARY: tuple[tuple[Callable[[bytes], object], Callable[[Path], Contents]], ...] = (
    (re.compile(rb"PK(\x03\x04|\x05\x06)").match, _zip),
    (re.compile(rb"(|.{512}|.{1024}|.{2048})\x89HDF\r\n\x1a\n", re.DOTALL).match, _hdf5),
    (re.compile(rb"\x93NUMPY").match, _npy),
    (safetensors.is_one, safetensors.read),
)


def _file(path: Path) -> Contents | Graphs | Other:
    head = foreign.head_of(path)
    for is_one, reader in _BINARY:
        if is_one(head):
            return reader(path)
    if checkpoint_names.is_table(path):
        return _checkpoint(path)
    foreign.refuse(head)
    start = foreign.as_text(head)
    if start is not None and (found := _text(path, start)):
        return found
    return _proto(path, head, is_text=start is not None)


def _text(path: Path, start: str) -> Contents | Graphs | Other | None:
    from fedcount._signatures import type_text

    if foreign.is_json(start):
        return _json(path)
    if type_text.looks_like_a_type(start):
        return Other("type text", text.decode(disk.read_bytes(path, limits.TEXT_BYTES)))
    from fedcount._files import proto_files

    kind = proto_files.text_kind(start)
    return proto_files.from_text(path, kind) if kind else None


def _json(path: Path) -> Contents | Other:
    document = text.json_object(disk.read_bytes(path, limits.REPORT_BYTES), "the file")
    if "schema" in document and "kind" in document:
        return Other("report", document)
    weight_map = document.get("weight_map")
    if not isinstance(weight_map, dict):
        raise FedcountError("JSON, but neither a report of fedcount nor an index of shards")
    if ".h5" not in str(next(iter(weight_map.values()), "")):
        return safetensors.read_sharded(path, weight_map)
    from fedcount._files import keras_files

    return keras_files.read_sharded(path, weight_map)


def _proto(path: Path, head: bytes, is_text: bool) -> Graphs | Other:
    from fedcount._files import proto_files
    from fedcount._protos import federated

    # Each of these messages starts with one of its first two fields.
    if head[0] in b"\x08\x0a\x12":
        data = disk.read_bytes(path, limits.PROTO_BYTES)
        if federated.is_computation(data):
            return Other("computation", data)
        if found := proto_files.from_binary(path, data):
            return found
    if foreign.is_onnx(head, path.name):
        raise FedcountError(foreign.ONNX)
    if is_text:
        raise FedcountError("text, but not type text, a report or a graph")
    if head.startswith(b"\x00\x00"):
        raise damaged("this starts like a checkpoint's table, but has no footer")
    raise FedcountError(
        "not a computation, or a model file of a format that fedcount reads;"
        " or else the file is damaged or cut short"
    )
