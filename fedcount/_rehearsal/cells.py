"""Reads a notebook's code cells as Python. Nothing here runs them."""

import ast
import json
import re
import textwrap
import warnings
from pathlib import Path

from fedcount._core import limits
from fedcount._core.errors import FedcountError

# The cell magics whose text isn't code for this kernel to run.
_FOREIGN = frozenset(
    """bash sh shell script system sx ! cmd writefile file html javascript js latex markdown svg
    perl ruby python python2 python3 pypy cython R sql px skip""".split()
)
_TIMED = re.compile(r"(\s*(?:[\w., ]+=\s*)?)%time\s+(.*)", re.DOTALL)
# A shell line or a magic, with or without an assignment or its percent sign, or a call for help.
_NOT_PYTHON = re.compile(r"\s*(([\w., ]+=\s*)?[!%]|\?|(pip|conda|cd|ls)\s|[\w.]+\?\??\s*$)")


def read(path: Path) -> dict[int, str]:
    """Returns each code cell by its place among all cells, from 1. Its lines keep their numbers."""
    limits.TEXT_BYTES.check(path.stat().st_size)
    try:
        found = json.loads(path.read_bytes())["cells"]
        sources = {
            number: "".join(cell["source"])
            for number, cell in enumerate(found, 1)
            if cell["cell_type"] == "code"
        }
    except (ValueError, RecursionError) as error:
        raise FedcountError(f"this is no notebook, as it is not valid JSON: {error}") from None
    except (KeyError, TypeError):
        raise FedcountError("this is no notebook of format 4, which has a list of cells") from None
    return {number: _as_python(source) for number, source in sources.items()}


def _as_python(source: str) -> str:
    """Changes only the lines that Python's parser stops at, so never a part of a string."""
    lines = textwrap.dedent(source).split("\n")
    for at, line in enumerate(lines):
        if line.startswith("%%"):
            if line[2:].strip().partition(" ")[0] in _FOREIGN:
                return ""
            lines[at] = ""
        elif line.strip() and not line.startswith("#"):
            break
    while (stop := _first_error(lines)) is not None:
        line = lines[stop]
        if timed := _TIMED.fullmatch(line):
            lines[stop] = timed[1] + timed[2]
        elif _NOT_PYTHON.match(line):
            end = stop
            while lines[end].rstrip().endswith("\\") and end + 1 < len(lines):
                end += 1
            indent = line[: len(line) - len(line.lstrip())]
            lines[stop : end + 1] = [f"{indent}pass", *[""] * (end - stop)]
        else:
            break
    return "\n".join(lines)


def _first_error(lines: list[str]) -> int | None:
    """Returns the index of the first line that is no Python, if there is one."""
    found = None
    # The parser names a stray quote or bracket of a later shell line first, so look before it too.
    while (number := _error_line(lines[:found])) and (found is None or number <= found):
        if found is not None and not _NOT_PYTHON.match(lines[number - 1]):
            break
        found = min(number, len(lines)) - 1
    return found


def _error_line(lines: list[str]) -> int | None:
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            ast.parse("\n".join(lines))
    except (SyntaxError, ValueError) as error:
        return getattr(error, "lineno", None)
    return None
