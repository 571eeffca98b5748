"""Turns a notebook's code cells into the Python that IPython would run. Nothing here runs them.

A magic becomes a call of `get_ipython()`, which `notebook/shell.py` answers in the child. One that
only measures its code becomes that code. Each line keeps its number.
"""

import ast
import difflib
import functools
import json
import re
import warnings
from pathlib import Path
from typing import Any

from fedcount._core import limits
from fedcount._core.errors import FedcountError, excerpt

# The magics that run their code once, in the notebook's own namespace.
_WRAPPERS = frozenset("time prun capture memit wandb".split())
# Colab, unlike Jupyter, lets comments come before a cell's magic.
_BEFORE_THE_CODE = re.compile(r"(?:\s*#.*\n)*\s*\n(?=%%)|(?:#.*\n)+(?=%%)|\s*\n")
_MAYBE_MAGIC = re.compile(r"(\w+)(?:\s+([^=,\s].*)?)?")


def read(path: Path) -> dict[int, str]:
    """Returns each code cell by its place among all cells, from 1."""
    limits.NOTEBOOK_BYTES.check(path.stat().st_size)
    try:
        notebook = json.loads(path.read_bytes())
        sources = {
            number: "".join(cell["source"])
            for number, cell in enumerate(notebook["cells"], 1)
            if cell["cell_type"] == "code"
        }
        language = notebook.get("metadata", {}).get("kernelspec", {}).get("language") or "python"
    except (ValueError, RecursionError) as error:
        raise FedcountError(f"this is no notebook, as it is not valid JSON: {error}") from None
    except (AttributeError, KeyError, TypeError):
        raise FedcountError("this is no notebook of format 4, which has a list of cells") from None
    if not str(language).lower().startswith("python"):
        raise FedcountError(f"this notebook's language is {excerpt(language)}, not Python")
    try:
        return {number: as_python(source) for number, source in sources.items()}
    except ImportError as error:
        raise FedcountError(
            f"a notebook is read with IPython, which can't be imported ({error}); beside TFF,"
            " install 'ipython<8.22'"
        ) from None


def as_python(cell: str) -> str:
    """Returns a cell's Python. What IPython can't read stays, and fails when its turn comes."""
    cell = cell.replace("\r\n", "\n")
    start = before.end() if (before := _BEFORE_THE_CODE.match(cell)) else 0
    blank_lines, code = "\n" * cell.count("\n", 0, start), cell[start:]
    try:
        python = _without_percent_sign(code) or _transformer().transform_cell(code)
    except (SyntaxError, ValueError, RuntimeError):
        return cell
    return blank_lines + _unwrapped(_with_lines_of(code, python))


def _without_percent_sign(code: str) -> str | None:
    """Returns the Python of a cell such as `pwd`, which is a magic unless a variable hides it."""
    line = code.strip()
    match = _MAYBE_MAGIC.fullmatch(line)
    if not match or "\n" in line or match[1] not in _names_of_line_magics():
        return None
    if _parsed(line) is None:
        return f"get_ipython().run_line_magic({match[1]!r}, {match[2] or ''!r})\n"
    return f"if not get_ipython().run_unless_hidden({match[1]!r}, {match[2] or ''!r}): {line}\n"


def _with_lines_of(code: str, python: str) -> str:
    """Adds a blank line for each that IPython joined to the one before."""
    before, after = code.splitlines(), python.splitlines()
    if len(before) <= len(after) or code.startswith("%%"):
        return python
    lines: list[str] = []
    matcher = difflib.SequenceMatcher(None, before, after, autojunk=False)
    for _, _, end_before, start, end in matcher.get_opcodes():
        lines += after[start:end]
        lines += [""] * (end_before - len(lines))
    return "\n".join(lines) + "\n"


def _unwrapped(python: str) -> str:
    """Puts the code under `%%time`, after `%time` and so on in the place of the magic's call."""
    lines = python.split("\n")
    tree = _parsed(python) if "get_ipython()" in python else None
    for node in ast.walk(tree) if tree else ():
        match node:
            case ast.Call(
                ast.Attribute(attr="run_line_magic" | "run_cell_magic"),
                [ast.Constant(str(name)), ast.Constant(str(rest)), *body],
            ) if name in _WRAPPERS and node.lineno == node.end_lineno:
                line = lines[node.lineno - 1].encode()
                head, tail = line[: node.col_offset].decode(), line[node.end_col_offset :].decode()
                lines[node.lineno - 1] = head + _code_of(name, rest, body, ast.unparse(node)) + tail
    return "\n".join(lines)


def _code_of(name: str, rest: str, body: list[ast.expr], call: str) -> str:
    """Returns what a wrapping magic runs, or its call if that can't be told."""
    match body:
        case [ast.Constant(str(code))]:
            variables = filter(str.isidentifier, rest.split()) if name == "capture" else ()
            first = "; ".join(f"{variable} = get_ipython().captured()" for variable in variables)
            return f"{first}\n{as_python(code)}"
        case []:
            code = as_python(rest).strip()
            return code if code and _parsed(code) else call
    return call


def _parsed(python: str) -> ast.Module | None:
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            return ast.parse(python)
    except (SyntaxError, ValueError, RecursionError):
        return None


@functools.cache
def _transformer() -> Any:
    from IPython.core.inputtransformer2 import TransformerManager

    return TransformerManager()


@functools.cache
def _names_of_line_magics() -> frozenset[str]:
    from IPython.core import alias, magics

    kinds = (getattr(magics, name) for name in dir(magics) if name.endswith("Magics"))
    names = {
        name for kind in kinds for name in (getattr(kind, "magics", None) or {}).get("line", ())
    }
    return frozenset(names | dict(alias.default_aliases()).keys())
