"""The five functions with which a script starts Flower: finds their calls, and replaces them."""

import ast
import types
from collections.abc import Callable, Mapping
from typing import Any

from fedcount._rehearsal import after_import, sources
from fedcount._rehearsal.session import Session
from fedcount._rehearsal.sources import Source
from fedcount._runs.events import Refused

SIMULATIONS = frozenset(["start_simulation", "run_simulation"])
CLIENTS = frozenset(["start_client", "start_numpy_client"])
ALL = SIMULATIONS | CLIENTS | {"start_server"}


def called_in(source: Source) -> frozenset[str]:
    """Returns the entries that its text calls. A function of its own may have such a name too."""
    if not source.mentions("flwr", "fl.") or not source.mentions(*ALL):
        return frozenset()
    own = {node.name for node in source.tree.body if isinstance(node, ast.FunctionDef)}
    calls = (one for one in source.calls(*ALL) if getattr(one.func, "id", "") not in own)
    aliases = (node for node in ast.walk(source.tree) if isinstance(node, ast.alias))
    imported = {alias.name for alias in aliases if alias.asname and alias.name in ALL}
    return frozenset(map(sources.called, calls)) | imported


def replace(stand_ins: Mapping[str, Callable[..., Any]]) -> None:
    """Replaces the entries in each of Flower's modules that has them, now or once it loads."""

    def replace_in(module: types.ModuleType) -> None:
        for name in ALL:
            # One that is only listed would be imported on demand, which takes a second.
            is_listed = name in vars(module).get("__all__", ())
            if is_listed or isinstance(vars(module).get(name), types.FunctionType):
                vars(module)[name] = stand_ins[name]

    after_import.call(lambda name: name.startswith("flwr."), replace_in)


def forbid(session: Session) -> None:
    """Ends the rehearsal if a program that was taken for another framework's starts Flower."""

    def refuse(*args: Any, **kwargs: Any) -> None:
        message = (
            "the script starts Flower, which its text doesn't show; call Flower's function by its"
            " own name, in the script or in a module that it imports"
        )
        session.channel.exit(Refused(message))

    replace(dict.fromkeys(ALL, refuse))
