"""A file whose format is still to be found. What several rows ask of it is read once."""

from __future__ import annotations

import functools
import json
import re
from pathlib import Path
from typing import TYPE_CHECKING, Any

from fedcount._core import disk, limits, text
from fedcount._formats import presence

if TYPE_CHECKING:
    from fedcount._formats.binary.archive import Archive

HEAD_BYTES = 4096
_ZIP = (b"PK\x03\x04", b"PK\x05\x06")


class Candidate:
    """A file of a format that is not known yet.

    `head` is its first bytes, and `start` the same as text, or `None` for a binary file.
    """

    def __init__(self, path: Path) -> None:
        presence.check_file(path)
        with path.open("rb") as file:
            self.head = file.read(HEAD_BYTES)
        self.path = path

    @functools.cached_property
    def start(self) -> str | None:
        return as_text(self.head)

    @functools.cached_property
    def archive(self) -> Archive:
        from fedcount._formats.binary.archive import Archive

        return Archive(self.path)

    @functools.cached_property
    def members(self) -> list[str]:
        """The names in a zip archive. Any other file has none."""
        return list(self.archive.members) if self.is_zip else []

    @property
    def is_zip(self) -> bool:
        return self.head.startswith(_ZIP)

    @property
    def is_json(self) -> bool:
        return self.start is not None and is_json(self.start)

    @functools.cached_property
    def document(self) -> dict[str, Any]:
        """The object in a JSON file. Any other file has an empty one."""
        if not self.is_json:
            return {}
        return text.json_object(disk.read_bytes(self.path, limits.REPORT_BYTES), "the file")

    @functools.cached_property
    def message(self) -> bytes:
        """All of a file that may be a protobuf message."""
        return disk.read_bytes(self.path, limits.PROTO_BYTES)


def is_json(start: str) -> bool:
    """Whether text starts as a JSON object does.

    Type text may start with a brace too, but has no double quotes.
    """
    return bool(re.match(r'\s*\{\s*("|\}\s*$)', start))


def as_text(head: bytes) -> str | None:
    """Returns the start of a text file, or `None` for a binary one."""
    start = head.decode(json.detect_encoding(head), "replace").lstrip("\ufeff")
    is_binary = (
        re.search(r"[\x00-\x08\x0e-\x19\x1c-\x1f]", start)
        or start.count("\ufffd") > 8 + len(start) // 8
    )
    return None if is_binary else start
