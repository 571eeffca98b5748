"""A type, as TFF prints one."""

from fedcount._core import disk, limits, text
from fedcount._core.sources import Holder
from fedcount._formats.candidate import Candidate
from fedcount._signatures import type_text


def read(file: Candidate) -> Holder | None:
    if not type_text.looks_like_a_type(file.start or ""):
        return None
    content = text.decode(disk.read_bytes(file.path, limits.TEXT_BYTES))
    return type_text.holder(content, str(file.path))
