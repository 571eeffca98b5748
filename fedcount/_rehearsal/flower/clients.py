"""Makes a client of the older API and asks it, as the installed release would."""

import contextlib
import importlib
import inspect
import sys
from collections.abc import Callable
from typing import Any

from fedcount._rehearsal.flower.transfers import Method
from fedcount._rehearsal.session import Session

# The newest first. Before 1.7 a client has no context.
_STATES = (("flwr.app", "RecordDict"), ("flwr.common", "RecordDict"), ("flwr.common", "RecordSet"))
_CONTEXTS = (("flwr.app", "Context"), ("flwr.common", "Context"))


class Node:
    """One client, with the context that it keeps for the whole run."""

    def __init__(self, cid: str, node_id: int, node_config: dict[str, Any]) -> None:
        self._cid, self._context = cid, new_context(node_id, node_config)

    def answer(
        self, session: Session, client_fn: Callable[[Any], Any], method: Method, ins: Any
    ) -> tuple[Any, Any]:
        """Returns the reply, and its marks if the rehearsal has no data."""
        flower = importlib.import_module("flwr.client")
        client = client_fn(self._context if self._takes_context(client_fn) else self._cid)
        if isinstance(client, flower.NumPyClient):
            client = (
                client.to_client() if hasattr(client, "to_client") else flower.to_client(client)
            )
        if self._context is not None and hasattr(client, "set_context"):
            client.set_context(self._context)
        # Flower's own function answers for a client that lacks the method.
        ask = getattr(sys.modules[flower.Client.__module__], f"maybe_call_{method}", None)
        reply = ask(client, ins) if ask else getattr(client, method)(ins)
        return session.sending(reply)

    def _takes_context(self, client_fn: Callable[[Any], Any]) -> bool:
        """Whether `client_fn` gets a Context: from 1.10 on, unless it names a `cid` or a `str`."""
        if not hasattr(self._context, "node_config"):
            return False
        first = next(iter(inspect.signature(client_fn).parameters.values()), None)
        return first is None or (first.name != "cid" and first.annotation is not str)


def new_context(node_id: int, node_config: dict[str, Any]) -> Any:
    """Returns a `Context` with the fields that this release has, or None if it has none."""
    state, context = _first(_STATES), _first(_CONTEXTS)
    if not state or not context:
        return None
    fields = {"run_id": 0, "node_id": node_id, "node_config": node_config, "run_config": {}}
    wanted = inspect.signature(context).parameters
    return context(state=state(), **{key: one for key, one in fields.items() if key in wanted})


def _first(homes: tuple[tuple[str, str], ...]) -> Any:
    for module, name in homes:
        with contextlib.suppress(ImportError, AttributeError):
            return getattr(importlib.import_module(module), name)
    return None
