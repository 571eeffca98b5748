"""Runs a script or a module as `__main__`, as Python's own command would."""

import ast
import importlib.machinery
import importlib.util
import multiprocessing
import os
import shlex
import sys
import threading
import types
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from fedcount._core.errors import FedcountError, excerpt
from fedcount._rehearsal.session import Session


def command_of(text: str) -> list[str]:
    """Splits a command line into its script or module and its arguments. `python` may lead it."""
    try:
        words = shlex.split(text)
    except ValueError as error:
        raise FedcountError(f"can't read {excerpt(text)}: {str(error).lower()}") from None
    if words and Path(words[0]).name.rstrip("0123456789.") == "python":
        words = words[2:] if words[1:2] == ["-m"] else words[1:]
    if not words:
        raise FedcountError(f"{excerpt(text)} names no script and no module")
    return words


def is_module_name(target: str) -> bool:
    names = target.split(".")
    return all(map(str.isidentifier, names)) and names[-1] not in ("py", "ipynb", "toml")


def new_main(**attributes: Any) -> dict[str, Any]:
    """Returns the namespace of an empty module that takes the place of `__main__`."""
    module = sys.modules["__main__"] = types.ModuleType("__main__")
    vars(module).update(attributes)
    return vars(module)


def run(session: Session, command: Sequence[str]) -> None:
    """Runs the script at the path `command[0]`, or else the module of that name."""
    target, *arguments = command
    if os.path.isfile(target):
        file = os.path.abspath(target)
        sys.argv, sys.path[0] = [target, *arguments], os.path.dirname(os.path.realpath(file))
        namespace = new_main(__file__=file)
    else:
        sys.argv, sys.path[0] = ["-m", *arguments], os.getcwd()
        spec = _spec_of(target, session)
        sys.argv[0] = file = str(spec.origin)
        namespace = new_main(
            __file__=file, __spec__=spec, __package__=spec.parent, __loader__=spec.loader
        )
    session.run_source(Path(file).read_bytes(), file, namespace)


def is_last(file: str, line: int) -> bool:
    """Whether no statement of its function or its module can run after the one at this line."""
    try:
        node: Any = ast.parse(Path(file).read_bytes())
    except (OSError, SyntaxError, ValueError):  # A notebook's cell is no file.
        return False
    has_more = False
    while hasattr(node, "body"):
        blocks = [node.body, getattr(node, "orelse", [])]
        found = [(one, b) for b in blocks for one in b if one.lineno <= line <= one.end_lineno]
        if not found:
            return False
        has_more = has_more or not isinstance(node, ast.Module | ast.If | ast.FunctionDef)
        node, block = found[0]
        has_more = (has_more or node is not block[-1]) and not isinstance(node, ast.FunctionDef)
    return not has_more


def wait_for_the_rest() -> None:
    """Waits for the program's threads and processes, as Python does before it exits."""
    others = (one for one in threading.enumerate() if one is not threading.current_thread())
    for one in (*others, *multiprocessing.active_children()):
        if not one.daemon:  # type: ignore[attr-defined]
            one.join()  # type: ignore[attr-defined]


def fork_new_processes() -> None:
    """Makes `multiprocessing` fork, as a new interpreter would lack what the rehearsal set up."""
    if hasattr(os, "fork"):
        contexts = vars(multiprocessing.context)["_concrete_contexts"]
        contexts.update(dict.fromkeys(contexts, contexts["fork"]))
        vars(vars(multiprocessing.context)["_default_context"])["_default_context"] = contexts[
            "fork"
        ]


def _spec_of(name: str, session: Session) -> importlib.machinery.ModuleSpec:
    top = importlib.util.find_spec(name.partition(".")[0])
    for folder in (top and top.submodule_search_locations) or ():
        session.files.include(folder)
    spec = top and importlib.util.find_spec(name)
    if spec and spec.submodule_search_locations is not None:
        spec = importlib.util.find_spec(f"{name}.__main__")
    if spec is None or not str(spec.origin).endswith(".py"):
        raise FedcountError(f"there is no script and no module {excerpt(name)} to run")
    return spec
