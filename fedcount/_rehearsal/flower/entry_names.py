"""The five functions with which a script starts Flower, and which of them a module calls."""

import ast

from fedcount._rehearsal import sources
from fedcount._rehearsal.sources import Source

SIMULATIONS = frozenset(["start_simulation", "run_simulation"])
CLIENTS = frozenset(["start_client", "start_numpy_client"])
ALL = SIMULATIONS | CLIENTS | {"start_server"}


def called_in(source: Source) -> frozenset[str]:
    """Returns the entries that its text calls. A function of its own may have such a name too."""
    if not source.mentions("flwr"):
        return frozenset()
    calls = source.calls(*ALL)
    body = source.tree.body if calls else []
    own = {node.name for node in body if isinstance(node, ast.FunctionDef)}
    return frozenset(sources.called(one) for one in calls if getattr(one.func, "id", "") not in own)
