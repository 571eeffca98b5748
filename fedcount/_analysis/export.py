"""Writes a graph as files that need no TensorFlow to read."""

import base64
import json
import math
import re
import zipfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from fedcount._analysis.graph_summary import Summary
from fedcount._core import disk, dtypes
from fedcount._core.errors import FedcountError, damaged, naming
from fedcount._core.tensor import Tensor
from fedcount._formats.binary import arrays
from fedcount._formats.stored import Contents, Piece, Progress
from fedcount._formats.tensorflow import graph_def, tensor_proto
from fedcount._protos import data_types


def write(summary: Summary, folder: Path, progress: Progress) -> list[str]:
    """Writes all of the files or none. Returns any warnings."""
    graph = summary.meta.graph_def
    archives = {"constants.npz": graph_def.constants(graph), "variables.npz": summary.variables}
    warnings = []
    with disk.new_folder(folder) as draft:
        with naming(folder):
            (draft / "graph.pb").write_bytes(graph.SerializeToString(deterministic=True))
            _write_json(draft / "ops.json", [_op(*found) for found in graph_def.nodes(graph)])
            _write_json(draft / "report.json", summary.to_dict())
        for name, contents in archives.items():
            if left_out := _write_npz(draft / name, contents, progress):
                warnings.append(
                    f"{name} lacks {left_out:,} tensors of which the source holds no numbers"
                )
    if not summary.is_whole:
        warnings.append(
            "graph.pb lacks some annotations of the text, such as debug info and full types"
        )
    return warnings


def _write_json(path: Path, value: object) -> None:
    path.write_text(json.dumps(value, indent=2) + "\n", encoding="utf-8")


def _write_npz(path: Path, contents: Contents, progress: Progress) -> int:
    """Returns how many tensors had no values to write."""
    held = [
        (tensor, item.pieces)
        for tensor, item in zip(contents.inventory(), contents.stored, strict=True)
        if item.pieces and dtypes.kind(tensor.dtype) != "opaque"
    ]
    advance = progress(f"Writing {path.name}", sum(tensor.elements or 0 for tensor, _ in held))
    with zipfile.ZipFile(path, "w") as archive:
        for tensor, pieces in held:
            dtype = arrays.portable_dtype(tensor.dtype)
            header = {"descr": dtype.str, "fortran_order": False, "shape": tensor.shape}
            with archive.open(f"{_member_name(tensor.path)}.npy", "w", force_zip64=True) as member:
                np.lib.format.write_array_header_1_0(member, header)
                for chunk in _in_order(tensor, pieces()):
                    member.write(chunk.astype(dtype).tobytes())
                    advance(chunk.size)
    return len(contents.stored) - len(held)


def _member_name(path: str) -> str:
    """Keeps a name from leading outside the folder that someone unzips it into."""
    name = re.sub(r"(?<![^/])\.\.(?![^/])", "%2E%2E", path)
    name = re.sub(r"[\x00\\]|^/|(?<=^.):", lambda match: f"%{ord(match[0]):02X}", name)
    if len(name.encode()) > 60_000:
        raise FedcountError("a tensor's name is too long for an npz file")
    return name


def _in_order(tensor: Tensor, pieces: Iterator[Piece]) -> Iterator[Any]:
    slices = []
    for chunks, box in pieces:
        if box is None:
            yield from chunks
            return
        values = [*chunks, np.empty(0, arrays.numpy_dtype(tensor.dtype))]
        slices.append((box, np.concatenate(values).reshape(tensor_proto.sides(box))))
    # Only now that the values are known to exist is it safe to make room for them all.
    if sum(values.size for _, values in slices) != tensor.elements:
        raise damaged(f"the slices of {tensor.path} don't make up all of it")
    whole = np.zeros([size or 0 for size in tensor.shape or ()], arrays.numpy_dtype(tensor.dtype))
    for box, part in slices:
        whole[box] = part
    yield whole.ravel()


def _op(path: str, function: str, node: Any) -> dict[str, Any]:
    return {
        "name": path,
        "op": node.op,
        "inputs": list(node.input),
        "attrs": _attrs(node.attr),
        "device": node.device or None,
        "function": function or None,
    }


def _attrs(attrs: Any) -> dict[str, Any]:
    return {name: _attr(value) for name, value in sorted(attrs.items())}


def _attr(attr: Any) -> Any:
    kind = attr.WhichOneof("value")
    if kind == "list":
        return [
            _PLAIN[field.name](item) for field, items in attr.list.ListFields() for item in items
        ]
    return kind and _PLAIN[kind](getattr(attr, kind))


def _string(data: bytes) -> Any:
    try:
        return data.decode()
    except UnicodeDecodeError:
        return {"base64": base64.b64encode(data).decode()}


def _tensor(proto: Any) -> dict[str, Any]:
    """Returns a tensor's dtype and shape for ops.json, and its values if they are strings.

    Numbers are in constants.npz. Strings would need a pickle there, so they are here.
    """
    described = {
        "dtype": data_types.dtype_of(proto.dtype),
        "shape": tensor_proto.json_shape(proto.tensor_shape),
    }
    return described | (
        {"values": list(map(_string, proto.string_val))} if proto.string_val else {}
    )


_PLAIN: dict[str, Callable[[Any], Any]] = {
    "s": _string,
    "i": int,
    "f": lambda number: number if math.isfinite(number) else str(number),
    "b": bool,
    "type": data_types.dtype_of,
    "shape": tensor_proto.json_shape,
    "tensor": _tensor,
    "placeholder": lambda name: {"placeholder": name},
    "func": lambda function: {"function": function.name, "attrs": _attrs(function.attr)},
}
