"""Reads what a function of the installed Flower accepts from its source.

Importing the modules of the simulation, or of `start_client`, takes longer than a short rehearsal.
"""

import ast
import copy
import functools
import importlib
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

from fedcount._core.errors import FedcountError
from fedcount._rehearsal.flower import releases

# The files that may define each entry, the newest first.
_HOMES = {
    "start_simulation": ("simulation/legacy_app.py", "simulation/app.py"),
    "run_simulation": ("simulation/run_simulation.py",),
    "start_server": ("compat/server/app.py", "server/app.py"),
    "start_client": ("compat/client/app.py", "client/app.py"),
    "start_numpy_client": ("compat/client/app.py", "client/app.py"),
}
_SIMULATED_PROXY = "simulation/ray_transport/ray_client_proxy.py"
_GRPC_SERVICERS = "server/**/flower_service_servicer.py"
_DEFAULT_CAP = "GRPC_MAX_MESSAGE_LENGTH"


def arguments_of(entry: str, args: tuple[Any, ...], kwargs: dict[str, Any]) -> dict[str, Any]:
    """Returns a call's arguments by name, with Flower's defaults. It raises as Flower's would."""
    return _binder(entry)(*args, **kwargs)


def simulation_has_node_ids() -> bool:
    """Whether `start_simulation` names its clients by random ids, and not by "0", "1" and so on."""
    return "cid=str(node_id)" in _text(_SIMULATED_PROXY)


def simulation_sends_records() -> bool:
    """Whether `start_simulation` turns its messages into records. Before, it passes any object."""
    return "fitins_to_record" in _text(_SIMULATED_PROXY)


def server_names_clients_by_address() -> bool:
    """Whether `start_server` names a client by its address, and not by a UUID."""
    return any("uuid" not in path.read_text("utf-8") for path in _root().glob(_GRPC_SERVICERS))


@functools.cache
def _binder(entry: str) -> Callable[..., dict[str, Any]]:
    """Returns a function with the entry's own parameters, which only returns its arguments."""
    texts = (_text(home) for home in _HOMES[entry])
    bodies = (ast.parse(text).body for text in texts if f"def {entry}(" in text)
    found = (node for body in bodies for node in body if isinstance(node, ast.FunctionDef))
    function = copy.copy(next((one for one in found if one.name == entry), None))
    if function is None:
        raise FedcountError(releases.mismatch(f"{entry} is missing"))
    function.body, function.decorator_list = ast.parse("return locals()").body, []
    function.returns, parameters = None, function.args
    for node in ast.walk(parameters):
        if isinstance(node, ast.arg):
            node.annotation = None
    parameters.defaults = list(map(_default, parameters.defaults))
    parameters.kw_defaults = [node and _default(node) for node in parameters.kw_defaults]
    namespace: dict[str, Any] = {"__name__": "flwr"}
    module = ast.fix_missing_locations(ast.Module([function], []))
    exec(compile(module, f"<flwr {entry}>", "exec"), namespace)
    binder: Callable[..., dict[str, Any]] = namespace[entry]
    return binder


def _default(node: ast.expr) -> ast.expr:
    """Returns a constant for a default. Of those that have a name, only gRPC's cap matters."""
    if isinstance(node, ast.Name) and node.id == _DEFAULT_CAP:
        return ast.Constant(getattr(importlib.import_module("flwr.common"), _DEFAULT_CAP))
    return node if isinstance(node, ast.Constant) else ast.Constant(None)


@functools.cache
def _text(file: str) -> str:
    path = _root() / file
    return path.read_text("utf-8") if path.is_file() else ""


def _root() -> Path:
    return Path(sys.modules["flwr"].__path__[0])
