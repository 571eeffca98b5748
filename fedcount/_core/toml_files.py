"""Reads a TOML file that a user wrote."""

import re
import sys
from pathlib import Path
from typing import Any

from fedcount._core import disk, limits, text
from fedcount._core.errors import FedcountError

# What word processors and habit do to a line.
_SLIPS = (
    (r"[“”‘’„]", "the line has curly quotes, where TOML needs straight ones"),
    (r"[\u00a0\u202f\u3000\u200b]", "the line has a no-break or other unusual space"),
    (r'"[^"]*\\', "write a path with /, as a backslash in double quotes starts an escape"),
    (r"=\s*(True|False|TRUE|FALSE)", "write true or false in lower case"),
    (r"=\s*[0-9][0-9_.]*[ ,A-Za-z%]", 'a size or a percentage needs quotes, as in "2 MB"'),
)


def read(path: Path) -> dict[str, Any]:
    """Returns the document. An error gives the likely cause, but doesn't name the file."""
    if sys.version_info >= (3, 11):
        import tomllib
    else:
        import tomli as tomllib

    content = text.decode(disk.read_bytes(path, limits.TEXT_BYTES))
    try:
        return tomllib.loads(content)
    except RecursionError:
        raise FedcountError("the TOML is nested too deeply") from None
    except ValueError as error:
        number = re.search(r"line (\d+)", str(error))
        line = content.split("\n")[int(number[1]) - 1] if number else ""
        cause = next((f"; {cause}" for pattern, cause in _SLIPS if re.search(pattern, line)), "")
        raise FedcountError(f"not valid TOML: {error}{cause}") from None


def table(parent: dict[str, Any], *keys: object) -> dict[str, Any]:
    """Returns the table under these keys, or an empty one if there is none."""
    for key in keys:
        child = parent.get(key) if isinstance(key, str) else None
        parent = child if isinstance(child, dict) else {}
    return parent
