"""Takes the place of the five functions with which a script starts Flower."""

import contextlib
import os
import sys
import types
from collections.abc import Callable, Iterator
from importlib.util import find_spec, module_from_spec
from typing import Any

from fedcount._core import units
from fedcount._core.errors import FedcountError
from fedcount._rehearsal import main_module
from fedcount._rehearsal.flower import (
    declarations,
    entry_names,
    no_ray,
    proxies,
    releases,
    simulation,
)
from fedcount._rehearsal.flower.clients import new_context
from fedcount._rehearsal.flower.connections import Connections
from fedcount._rehearsal.flower.simulated_clients import SimulatedClients
from fedcount._rehearsal.flower.waiting import NodeWatch
from fedcount._rehearsal.fresh_state import FreshState
from fedcount._rehearsal.session import Session
from fedcount._runs import events

# Tells a run without data that no `try` of the program's outside these frames catches anything.
ENDS_THE_RUN_ON_ERROR = True


class Entries:
    """Stands in for Flower's entries. Runs before the wanted one take their course, uncounted.

    Attributes:
      runs: How many the script has started.
    """

    def __init__(self, session: Session, watch: NodeWatch) -> None:
        self.runs = 0
        self._session, self._watch = session, watch
        self._connections = Connections(session) if hasattr(os, "fork") else None

    @property
    def connections(self) -> Connections:
        if self._connections is None:
            raise FedcountError("a server with its clients is rehearsed only on Linux and macOS")
        return self._connections

    def install(self) -> None:
        """Puts its own methods in the place of Flower's entries."""
        stand_ins = {name: self._stand_in(name) for name in entry_names.ALL}
        entry_names.replace(stand_ins)
        if spec := "flwr.simulation" not in sys.modules and find_spec("flwr.simulation"):
            package = module_from_spec(spec)
            package.__class__ = _UnloadedPackage
            vars(package).update({name: stand_ins[name] for name in entry_names.SIMULATIONS})
            sys.modules[spec.name] = vars(sys.modules["flwr"])["simulation"] = package

    def start_simulation(
        self, *, client_fn: Any, num_clients: Any, clients_ids: Any, **given: Any
    ) -> Any:
        _check_clients_ids(num_clients, clients_ids)
        with self._run() as session:
            count = session.count(num_clients if clients_ids is None else clients_ids, "clients")
            no_ray.assign(given.get("client_resources"))
            names = list(map(str, range(count) if clients_ids is None else clients_ids))
            _check_own_clients(session, len(names))
            clients = SimulatedClients(session, client_fn, names)
            transport = clients.transport(has_node_ids=declarations.simulation_has_node_ids())
            return proxies.run_server(session, self._watch, transport, **given)

    def run_simulation(
        self, *, server_app: Any, client_app: Any, num_supernodes: int, **given: Any
    ) -> None:
        with self._run() as session:
            nodes = session.count(num_supernodes, "clients")
            _check_own_clients(session, nodes)
            backend = given.get("backend_config") or {}
            no_ray.assign(backend.get("client_resources", {"num_cpus": 2}))
            is_old = releases.is_before(releases.OLDEST)
            if is_old and (parts := releases.older_parts(server_app, client_app)):
                server_fn, client_fn = parts
                clients = SimulatedClients(session, client_fn, list(map(str, range(nodes))), int)
                components = vars(server_fn(new_context(0, {})))
                transport = clients.transport(has_node_ids=True)
                proxies.run_server(session, self._watch, transport, **components)
                return
            simulation.check_release("`run_simulation` with mods or with messages of its own")
            state = FreshState(client_app, session.hooks and session.hooks.copied)

            def fresh_client_app(message: Any, context: Any) -> Any:
                with state.copied() as app:
                    return app(message, context)

            configs: Any = {"run_config": {}, "overrides": {}, "node_config": {}}
            apps = server_app, fresh_client_app
            simulation.simulate(*apps, session, self._watch, nodes=nodes, **configs)

    def start_server(self, *, grpc_max_message_length: Any, **given: Any) -> Any:
        with self._run() as session:
            transport = self.connections.gather(session.count(grpc_max_message_length, "bytes"))
            session.channel.emit(events.ClientsChosen(session.request.clients_from))
            history = proxies.run_server(session, self._watch, transport, **given)
        self.connections.disconnect()
        return history

    def start_client(self, *, client: Any, client_fn: Any = None, **given: Any) -> None:
        if (client is None) == (client_fn is None):
            raise ValueError("a client is started with either `client` or `client_fn`")
        cap = self._session.count(given["grpc_max_message_length"], "bytes")
        self.connections.serve(client_fn or (lambda cid: client), cap)

    start_numpy_client = start_client

    def _stand_in(self, name: str) -> Callable[..., Any]:
        def stand_in(*args: Any, **kwargs: Any) -> Any:
            try:
                return getattr(self, name)(**declarations.arguments_of(name, args, kwargs))
            except FedcountError as error:  # The script might catch it.
                self._session.channel.exit(events.Refused(str(error)))

        stand_in.__name__ = stand_in.__qualname__ = name
        return stand_in

    @contextlib.contextmanager
    def _run(self) -> Iterator[Session]:
        """Yields the session of the next run. The one that is asked for ends the script."""
        self.runs += 1
        is_counted = self.runs == self._session.request.run
        session = self._session if is_counted else self._session.uncounted()
        if notice := self._ending_notice():
            session.channel.emit(events.Warned(notice))
        try:
            yield session
        except FedcountError:
            raise
        except BaseException as error:
            if not isinstance(error, SystemExit) or error.code not in (0, None):
                session.channel.raised("server", error)
            if not is_counted:
                raise
        if is_counted:
            session.channel.exit(events.Finished())

    def _ending_notice(self) -> str | None:
        files, frames = self._session.files, releases.frames(sys._getframe())
        lines = [(one.f_code.co_filename, one.f_lineno) for one in frames]
        if all(main_module.is_last(*line) for line in lines if files.is_own(line[0])):
            return None
        where, _ = files.innermost(lines)
        which = "its run" if self.runs == 1 else f"its run {self.runs:,}"
        return (
            f"the script ends with {which}{f' at {where}' if where else ''}, so what follows never"
            f" happens; if it starts another, --run {self.runs + 1} takes that one"
        )


class _UnloadedPackage(types.ModuleType):
    """A `flwr.simulation` that has only its two entries until another name is needed.

    Loading it takes longer than all the rest of Flower.
    """

    def __getattr__(self, name: str) -> Any:
        if not name.startswith("_") and self.__spec__ and self.__spec__.loader:
            self.__class__ = types.ModuleType  # type: ignore[assignment]
            self.__spec__.loader.exec_module(self)
        return self.__getattribute__(name)

    def __setattr__(self, name: str, value: Any) -> None:
        """Sets an attribute, unless the module `run_simulation` would hide that function."""
        if not (name in entry_names.SIMULATIONS and isinstance(value, types.ModuleType)):
            super().__setattr__(name, value)


def _check_clients_ids(num_clients: Any, clients_ids: Any) -> None:
    """Raises where Flower would log an error and exit."""
    if clients_ids is not None and declarations.simulation_has_node_ids():
        raise TypeError("start_simulation() takes no clients_ids in this release, and would exit")
    if num_clients is None and clients_ids is None:
        raise ValueError("start_simulation needs num_clients")
    if clients_ids is not None and num_clients not in (None, len(clients_ids)):
        raise ValueError("start_simulation needs as many clients_ids as num_clients")


def _check_own_clients(session: Session, count: int) -> None:
    """Refuses --client, and a --nodes that differs: a simulation makes its own clients."""
    request = session.request
    if request.clients:
        raise FedcountError("this starts a simulation, which makes its own clients; drop --client")
    if request.nodes not in (None, count):
        raise FedcountError(
            f"the script asks for {units.plural(count, 'client')}, not {request.nodes:,}; drop"
            " --nodes, and change that number with the script's own arguments, after --"
        )
    session.channel.emit(events.ClientsChosen("program"))
