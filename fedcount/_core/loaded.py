"""Asks about a library without importing it: an object of one proves that it is loaded."""

import sys
from typing import Any


def is_a(value: object, module: str, name: str) -> bool:
    """Returns `isinstance(value, module.name)`, and False if `module` isn't loaded."""
    found: Any = sys.modules.get(module)
    for part in name.split("."):
        found = getattr(found, part, None)
    return isinstance(found, type) and isinstance(value, found)
