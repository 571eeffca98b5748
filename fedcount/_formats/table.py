"""The formats. A new one is a module beside this one, and a row here."""

import enum
import importlib
import re
import zlib
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

from fedcount._core.errors import FedcountError, damaged
from fedcount._formats import placeholders
from fedcount._formats.candidate import Candidate
from fedcount._formats.stored import Found
from fedcount._formats.tensorflow import checkpoint_names

Test = Callable[[Candidate], object]


class Precedence(enum.IntEnum):
    """Decides which of a folder's files is its model.

    A new format never comes FIRST, so that a folder goes on giving the model that it gave.
    """

    FIRST = 1
    SECOND = 2
    EXPORT = 3


class Format(NamedTuple):
    """One format, which is either read or refused.

    Attributes:
      name: What it is called in a message.
      suffixes: The ends of the names that mark it as the model in a folder.
      is_one: Tests a file's first bytes, or the names in its archive. Never its own name alone.
      reader: "module:function" in this package, imported when the format is first met. It takes
        the `Candidate`, and may return `None` if a closer look shows another format.
      refusal: What follows the name, in the error about a format that isn't read.
      precedence: Beside a file of a format that precedes it, it is only named in a warning.
    """

    name: str
    suffixes: tuple[str, ...]
    is_one: Test
    reader: str = ""
    refusal: str = ""
    precedence: Precedence = Precedence.FIRST


def _starts(pattern: bytes) -> Test:
    return lambda file: re.match(pattern, file.head, re.DOTALL)


def _holds(*endings: str) -> Test:
    """Tests for a zip archive that has a member with each ending."""
    return lambda file: all(any(n.endswith(end) for n in file.members) for end in endings)


def _is_keras_archive(file: Candidate) -> bool:
    weights = (".weights.h5", "model.weights.npz")
    return bool(_holds("config.json")(file)) and any(n.endswith(weights) for n in file.members)


def _is_npz(file: Candidate) -> bool:
    return bool(_holds(".npy")(file)) or (file.is_zip and not file.members)


def _is_pytorch(file: Candidate) -> bool:
    legacy = _starts(rb"\x80[\x02-\x05](\x95.{8})?\x8a\x0a\x6c\xfc\x9c\x46")
    return bool(_holds("data.pkl")(file) or legacy(file))


def _is_distributed(file: Candidate) -> bool:
    """Tests for a part of a `torch.distributed.checkpoint`.

    Each tensor in it is a whole file of `torch.save`, with no name.
    """
    return file.is_zip and file.path.suffix == ".distcp"


def _is_msgpack(file: Candidate) -> bool:
    """Tests for the start of what Flax serializes.

    Flax writes a map, whose first key is text or a position; or else a list, or one array.
    """
    key = rb"[\xa1-\xbf][ -~\xc2-\xf4]|\xd9[ -\xff][ -~\xc2-\xf4]|[\0-\x7f][\x80-\x9f\xc7-\xc9]"
    array = rb"(\xc7.|\xc8..|\xc9....|\xd8)[\1\3]\x93"
    first_map = rb"([\x81-\x8f]|\xde..|\xdf....)(" + key + rb")"
    return bool(_starts(rb"([\x91-\x9f]|\xdc..)*(" + first_map + rb"|" + array + rb")")(file))


def is_index(file: Candidate) -> bool:
    return isinstance(file.document.get("weight_map"), dict)


def _indexes_keras(file: Candidate) -> bool:
    shards = file.document["weight_map"].values() if is_index(file) else ()
    return ".weights.h5" in str(next(iter(shards), ""))


def _is_named_onnx(file: Candidate) -> bool:
    """Tests for ONNX by its suffix, where its first bytes don't tell.

    The first version starts as a SavedModel does, and a later one may give none.
    """
    return file.path.suffix.lower() == ".onnx" and bool(_starts(rb"[\x08\x12\x3a]")(file))


def _is_core_ml(file: Candidate) -> bool:
    """Tests for a version and then a description, where ONNX has its producer's name.

    Version 1 starts as a SavedModel does, so there the suffix decides.
    """
    described = _starts(rb"\x08[\x02-\x20]\x12[\x80-\xff]{0,3}[\x01-\x7f](\x0a|\xa2\x01)")
    return bool(
        described(file) or (file.path.suffix == ".mlmodel" and _starts(rb"\x08.\x12")(file))
    )


def _is_joblib(file: Candidate) -> bool:
    """Tests for a pickle that names joblib or has its suffix, or that zlib compressed."""
    if _starts(rb"\x78[\x01\x5e\x9c\xda]")(file):
        try:
            return zlib.decompressobj().decompress(file.head, 1) == b"\x80"
        except zlib.error:
            return False
    is_named = file.path.suffix == ".joblib" or b"joblib.numpy_pickle" in file.head
    is_a_pickle = file.head.startswith((b"\x80", b"\x1f\x8b")) or bool(_is_compressed(file))
    return (is_named and is_a_pickle) or file.head.startswith(b"ZF0x")


def _is_text(file: Candidate) -> bool:
    return file.start is not None


_UNREAD = ", which isn't read; count the model that it was converted from"
_RESAVE = ", which isn't read; load it, and save its state_dict with `torch.save`"
_NOT_UNPICKLED = "fedcount never unpickles any other; save the weights as safetensors or npz"
# By bzip2, xz, lzma and LZ4.
_is_compressed = _starts(rb"BZh[1-9]1AY&SY|\xfd7zXZ\0|\x5d\0\0..\xff{8}|\x04\x22\x4d\x18")
# Each of TensorFlow's and TFF's messages starts with one of its first two fields.
_may_be_a_message = _starts(rb"[\x08\x0a\x12]")

# ONNX starts with a small version, and then a producer, a domain or its graph.
_is_onnx = _starts(rb"\x08[\x02-\x20][\x12\x1a\x22\x28\x32\x3a]")

FLAX = Format(
    "Flax's msgpack", (".msgpack",), _is_msgpack, "flax:read", precedence=Precedence.SECOND
)

CORE_ML = Format("a Core ML model", (), _is_core_ml, refusal=_UNREAD)

# The first row whose test passes has the file. These are known by a signature.
SIGNED = (
    Format("a part of a torch.distributed.checkpoint", (), _is_distributed, refusal=_RESAVE),
    Format("a program of torch.export", (), _holds("/archive_format"), refusal=_RESAVE),
    Format("a torch.package", (), _holds("/.data/extern_modules"), refusal=_RESAVE),
    Format(
        "PyTorch",
        (".bin", ".ckpt", ".pt", ".pth", ".tar"),
        _is_pytorch,
        "pytorch.files:read",
        precedence=Precedence.SECOND,
    ),
    Format("a .keras file", (".keras",), _is_keras_archive, "keras.files:read_archive"),
    Format("npz", (".npz",), _is_npz, "npz:read"),
    Format(
        "a zip archive that is neither .keras nor npz",
        (),
        lambda file: file.is_zip,
        refusal="; unpack it first",
    ),
    Format(
        "HDF5",
        (".h5", ".hdf5"),
        _starts(rb"(|.{512}|.{1024}|.{2048})\x89HDF\r\n\x1a\n"),
        "keras.files:read_h5",
    ),
    Format("npy", (), _starts(rb"\x93NUMPY"), "npz:read_npy"),
    # The top bytes of any real header's length are 0, which no text has.
    Format(
        "safetensors", (".safetensors",), _starts(rb".{5}\0\0\0[ \t\r\n]*\{"), "safetensors:read"
    ),
    Format(
        "a TensorFlow checkpoint",
        (),
        lambda file: checkpoint_names.is_table(file.path),
        "tensorflow.checkpoint:read_file",
    ),
    CORE_ML,
    Format("ONNX", (".onnx",), _is_onnx, "onnx:read", precedence=Precedence.EXPORT),
    Format(
        "TFLite", (".tflite",), _starts(rb".{4}TFL3"), "tflite:read", precedence=Precedence.EXPORT
    ),
    Format(
        "a checkpoint of federated-compute",
        (),
        _starts(rb"FCv1"),
        refusal=", which isn't read; count the model or the computation that it belongs to",
    ),
    Format(
        "a file of joblib",
        (),
        _is_joblib,
        refusal=f", which is a pickle but not of `torch.save`, and {_NOT_UNPICKLED}",
    ),
    Format(
        "a Python pickle",
        (),
        _starts(rb"\x80[\x02-\x05][\x95c}\](X]"),
        refusal=f", but not of `torch.save`, and {_NOT_UNPICKLED}",
    ),
    Format(
        "a GGUF model", (".gguf",), _starts(rb"GGUF"), refusal=_UNREAD, precedence=Precedence.EXPORT
    ),
    Format(
        "an ORT model",
        (".ort",),
        _starts(rb".{4}ORTM"),
        refusal=_UNREAD,
        precedence=Precedence.EXPORT,
    ),
    Format(
        "an ExecuTorch model",
        (".pte",),
        _starts(rb".{4}ET\d\d"),
        refusal=_UNREAD,
        precedence=Precedence.EXPORT,
    ),
    Format("a gzip archive", (), _starts(rb"\x1f\x8b\x08"), refusal="; unpack it first"),
    Format(
        "a compressed file, as joblib may write", (), _is_compressed, refusal="; unpack it first"
    ),
    Format("a tar archive", (), _starts(rb".{257}ustar"), refusal="; unpack it first"),
)
# These have no signature, so they are tried once the file is known to be no placeholder.
UNSIGNED = (
    Format("a report", (), lambda file: {"schema", "kind"} <= file.document.keys(), "reports:read"),
    Format("an index of Keras's shards", (), _indexes_keras, "keras.files:read_sharded"),
    Format("an index of shards", (), is_index, "shards:read"),
    Format(
        "JSON",
        (),
        lambda file: file.is_json,
        refusal=", but neither a report of fedcount nor an index of shards",
    ),
    Format("type text", (), _is_text, "type_text:read"),
    Format("a TensorFlow graph as text", (".pbtxt",), _is_text, "tensorflow.proto_files:read_text"),
    FLAX,
    Format("a computation", (".pb",), _may_be_a_message, "computation:read"),
    Format(
        "a TensorFlow graph",
        (".pb", ".meta"),
        _may_be_a_message,
        "tensorflow.proto_files:read_binary",
    ),
    Format("ONNX", (), _is_named_onnx, "onnx:read"),
    Format("text", (), _is_text, refusal=", but not type text, a report or a graph"),
)
FORMATS = (*SIGNED, *UNSIGNED)


def read_file(file: Candidate) -> Found:
    """Reads a file with the first row that knows it."""
    found = _by_first_row(SIGNED, file)
    if found is None:
        placeholders.refuse(file)
        found = _by_first_row(UNSIGNED, file)
    if found is not None:
        return found
    # Its first entry has an empty key, and a value.
    if file.head.startswith(b"\x00\x00") and any(file.head[2:3]):
        raise damaged("this starts like a checkpoint's table, but has no footer")
    raise FedcountError(
        "not a computation, or a model file of a format that fedcount reads;"
        " or else the file is damaged or cut short"
    )


def _by_first_row(rows: Iterable[Format], file: Candidate) -> Found | None:
    for row in rows:
        if not row.is_one(file):
            continue
        if row.refusal:
            raise FedcountError(row.name + row.refusal)
        found: Found | None = reader_named(row.reader)(file)
        if found is not None:
            return found
    return None


def reader_named(reader: str) -> Any:
    module, _, function = reader.partition(":")
    return getattr(importlib.import_module(f"fedcount._formats.{module}"), function)
