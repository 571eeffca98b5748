"""Recognises what fedcount doesn't read, so as to say what it is."""

import codecs
import re
from pathlib import Path

from fedcount._core import disk, text
from fedcount._core.errors import FedcountError, naming

HEAD_BYTES = 4096
_CONVERT = "save the weights as safetensors or npz"
PYTORCH = f"a PyTorch file, which is a pickle, and fedcount never unpickles; {_CONVERT}"

_SIGNS = (
    (rb"\Z", "the file is empty"),
    (rb"version https://git-lfs", "a Git LFS pointer, not the file itself; run `git lfs pull`"),
    (rb"/annex/objects/", "a git-annex pointer, not the file itself; run `git annex get`"),
    (rb"(?i)\s*<(!doctype html|html[ >])", "a web page; the download may have failed"),
    (rb"\x80[\x02-\x05](\x95.{8})?\x8a\x0a\x6c\xfc\x9c\x46", PYTORCH),
    (
        rb"\x80[\x02-\x05][\x95c}\](X]",
        f"a Python pickle, as PyTorch and others write, and fedcount never unpickles; {_CONVERT}",
    ),
    (rb".{4}TFL3", "a TFLite model, which isn't read; count the model that it was converted from"),
    (rb"GGUF", f"a GGUF model, which isn't read; {_CONVERT}"),
    (rb"\x1f\x8b\x08", "a gzip archive; unpack it first"),
    (rb".{257}ustar", "a tar archive; unpack it first"),
)
ONNX = f"an ONNX model, which isn't read; {_CONVERT}"


def head_of(path: Path) -> bytes:
    disk.check_regular(path)
    with path.open("rb") as file:
        return file.read(HEAD_BYTES)


def refuse(head: bytes) -> None:
    for pattern, what in _SIGNS:
        if re.match(pattern, head, re.DOTALL):
            raise FedcountError(what)


def check_is_real(path: Path) -> None:
    """Refuses a stand-in, such as a Git LFS pointer, under a name that a format expects."""
    with naming(path):
        refuse(head_of(path))


def is_onnx(head: bytes, name: str) -> bool:
    """ONNX starts with a small version, and then a producer, a domain or its graph.

    A SavedModel starts alike, with version 1.
    """
    return bool(re.match(rb"\x08[\x02-\x20][\x12\x1a\x22\x28\x32\x3a]", head)) or (
        name.endswith(".onnx") and head.startswith(b"\x08")
    )


def is_json(start: str) -> bool:
    """Type text may start with a brace too, but has no double quotes."""
    return bool(re.match(r'\s*\{\s*("|\}\s*$)', start))


def as_text(head: bytes) -> str | None:
    """Returns the start of a text file, or `None` for a binary one."""
    decoder = codecs.getincrementaldecoder(text.encoding_of(head))(errors="replace")
    start = decoder.decode(head).lstrip("\ufeff")
    is_binary = (
        re.search(r"[\x00-\x08\x0e-\x19\x1c-\x1f]", start)
        or start.count("\ufffd") > 8 + len(start) // 8
    )
    return None if is_binary else start
