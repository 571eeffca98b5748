"""Expands `*.pb`, which a shell on Windows leaves to the program."""

import glob
import os
from collections.abc import Sequence

# What follows these is about tensors, or is the user's own text.
_NOT_FILES = ("--include", "--exclude", "--assume", "--label", "--title")


def expanded(arguments: Sequence[str]) -> list[str]:
    """Expands wildcards as a Unix shell does: a pattern that matches no file stays as it is."""
    result = []
    for before, argument in zip(["", *arguments], arguments, strict=False):
        is_pattern = before not in _NOT_FILES and ("*" in argument or "?" in argument)
        # Brackets are plain on Windows, and type text is full of them.
        pattern = os.path.expanduser(argument).replace("[", "[[]")
        result += (sorted(glob.glob(pattern)) if is_pattern else []) or [argument]
    return result
