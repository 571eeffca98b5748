"""The libraries that are worth importing once, before a process forks."""

import re
from collections.abc import Iterable
from typing import NamedTuple

from fedcount._rehearsal.sources import Source


class _Library(NamedTuple):
    """A library that is slow to load, and starts no threads.

    Attributes:
      sign: A pattern for the text of a program that imports it.
      reads_settings: Whether its import reads settings from the environment that may change a size.
    """

    sign: str
    modules: tuple[str, ...]
    reads_settings: bool = False


_LIBRARIES = (
    _Library(r"(import|from) torch\b", ("torch",)),
    _Library(r"torch\.optim|from torch import .*\boptim", ("torch._dynamo",)),
    _Library(
        r"(import|from) transformers\b",
        ("transformers.modeling_utils", "transformers.models.auto.modeling_auto"),
        reads_settings=True,
    ),
    _Library(r"(import|from) peft\b", ("peft",), reads_settings=True),
    _Library(r"(import|from) jax\b", ("jax",), reads_settings=True),
    _Library(r"(import|from) sklearn\b", ("sklearn.metrics",)),
    _Library(r"(import|from) pandas\b", ("pandas",)),
)


def named_in(files: Iterable[Source], *, sees_changed_settings: bool = True) -> list[str]:
    """Returns the slow modules that these files import. A wrong guess costs only time.

    Args:
      sees_changed_settings: Whether the caller starts over if the program changes a variable that
        an import has read. If not, the libraries that read any are left to the program.
    """
    text = b"\n".join(part for file in files for part in file.parts)
    return [
        module
        for library in _LIBRARIES
        if sees_changed_settings or not library.reads_settings
        if re.search(library.sign.encode(), text)
        for module in library.modules
    ]
