"""Runs the script's own `Server`, or Flower's, over a proxy for each client."""

import contextlib
import functools
import importlib
import threading
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

from fedcount._rehearsal.flower import instructions, message_counter, plans, simulation
from fedcount._rehearsal.flower.server_rounds import ServerRounds
from fedcount._rehearsal.flower.transfers import Method, Side
from fedcount._rehearsal.flower.waiting import NodeWatch
from fedcount._rehearsal.session import Session, verdict_of
from fedcount._runs import events
from fedcount._runs.exchanges import ExchangeCounter, Measured
from fedcount._runs.rounds import Batch


class Transport(NamedTuple):
    """How a server of the older API reaches its clients.

    Attributes:
      cids: What the server calls each client.
      ask: Takes a client's index, the method, what is sent and its marks. Returns a reply that
        shares nothing with the client, and its marks.
      attributes: Takes a client's index, and returns what else Flower's proxy tells of it.
      passes_objects: Whether a message may be any object, and arrives with all its attributes.
    """

    cids: Sequence[str]
    ask: Callable[[int, Method, Any, Any], tuple[Any, Any]]
    attributes: Callable[[int], dict[str, int]] = lambda index: {}
    passes_objects: bool = False


def run_server(session: Session, watch: NodeWatch, transport: Transport, **given: Any) -> Any:
    """Returns the run's `History`. `given` has the arguments that Flower's entries share."""
    flower = importlib.import_module("flwr.server")
    server, config = given.get("server"), given.get("config") or flower.ServerConfig()
    if server is None:
        manager = given.get("client_manager")
        server = flower.Server(
            client_manager=flower.SimpleClientManager() if manager is None else manager,
            strategy=given.get("strategy"),
        )
    rounds = session.count(config.num_rounds, "rounds")
    session.channel.emit(events.Planned(rounds))
    exchanges = _Exchanges(session, watch, transport)
    for index, cid in enumerate(transport.cids):
        proxy = _proxy_class()(cid, index, exchanges)
        vars(proxy).update(transport.attributes(index))
        server.client_manager().register(proxy)
    watch.nodes = len(transport.cids)
    with (
        simulation.reporting_logged_errors(session),
        watch.watching_this_thread(),
        exchanges.following(getattr(server, "strategy", None)),
    ):
        outcome = server.fit(num_rounds=rounds, timeout=config.round_timeout)
    exchanges.rounds.finish()
    return outcome[0] if isinstance(outcome, tuple) else outcome


class _Exchanges:
    """Counts each message on its way. The clients answer one at a time."""

    def __init__(self, session: Session, watch: NodeWatch, transport: Transport) -> None:
        self._session, self._watch, self._transport = session, watch, transport
        self._counter = ExchangeCounter(session.channel.emit, message_counter.meaning_of)
        self._counter.meet(range(len(transport.cids)))
        self._lock = threading.Lock()
        self._configured_round: object = None
        has_scores = session.hooks is None
        self.rounds = ServerRounds(self._counter, session.channel.emit, has_scores=has_scores)

    def __deepcopy__(self, memo: dict[int, Any]) -> "_Exchanges":
        return self

    @contextlib.contextmanager
    def following(self, strategy: Any) -> Iterator[None]:
        """Notes each round that the strategy configures, as old releases tell a proxy none."""

        def noting(configure: Any) -> Any:
            @functools.wraps(configure)
            def noted(this: Any, *args: Any, **kwargs: Any) -> Any:
                self._configured_round = args[0] if args else kwargs.get("server_round")
                return configure(this, *args, **kwargs)

            return noted

        kind, names = type(strategy), ("configure_fit", "configure_evaluate")
        originals = {name: getattr(kind, name) for name in names if hasattr(kind, name)}
        for name, configure in originals.items():
            setattr(kind, name, noting(configure))
        try:
            yield
        finally:
            for name, configure in originals.items():
                setattr(kind, name, configure)

    def exchange(self, proxy: Any, method: Method, ins: Any, group_id: object) -> Any:
        with self._lock:
            try:
                return self._exchange(proxy, method, ins, group_id)
            except Exception as error:
                # The server would take it for a client's failure, and go on with too low a total.
                self._session.channel.raised("server", error)

    def _exchange(self, proxy: Any, method: Method, ins: Any, group_id: object) -> Any:
        session, counter = self._session, self._counter
        client, message_type = proxy._index, instructions.MESSAGE_TYPES[method]
        self._watch.sent()
        outgoing, marks = session.sending(ins, to=proxy)
        label = self._label(method, outgoing, group_id)
        batch = self.rounds.begin(Batch(label, message_type, frozenset([client])))
        exchange = counter.down(
            batch, client, message_type, self._measured(outgoing, marks, method, "ins")
        )
        if session.is_past_the_last(counter.round):
            self.rounds.report_scores()
            session.channel.exit(events.Stopped(counter.round))
        reply, marks = self._transport.ask(client, method, outgoing, marks)
        counter.up(exchange, self._measured(reply, marks, method, "res"))
        session.receiving(reply, marks)
        return reply

    def _measured(self, sent: Any, marks: Any, method: Method, side: Side) -> Measured:
        has_values, is_object = self._session.hooks is None, self._transport.passes_objects
        found = instructions.measured(
            sent, method, side, has_values=has_values, is_object=is_object
        )
        return found._replace(verdict=verdict_of(marks))

    def _label(self, method: Method, ins: Any, group_id: object) -> int | None:
        # A server may ask for its first weights under any number, and no round starts with that.
        said = [] if method == "get_parameters" and not self._counter.round else [group_id]
        if method in ("fit", "evaluate"):
            config = getattr(ins, "config", None) or {}
            said += [self._configured_round, message_counter.round_in(config)]
        numbers = (int(number) for number in said if isinstance(number, int))
        return plans.round_of_the_server(next(numbers, None))


@functools.cache
def _proxy_class() -> Any:
    base: Any = importlib.import_module("flwr.server.client_proxy").ClientProxy

    def asking(method: Method) -> Any:
        def ask(self: Any, ins: Any, timeout: Any = None, group_id: Any = None) -> Any:
            return self._exchanges.exchange(self, method, ins, group_id)

        return ask

    class LocalClientProxy(base):  # type: ignore[misc]
        get_properties, get_parameters = asking("get_properties"), asking("get_parameters")
        fit, evaluate = asking("fit"), asking("evaluate")

        def __init__(self, cid: str, index: int, exchanges: _Exchanges) -> None:
            super().__init__(cid)
            self._index, self._exchanges = index, exchanges

        def reconnect(self, ins: Any, timeout: Any = None, group_id: Any = None) -> Any:
            return importlib.import_module("flwr.common").DisconnectRes(reason="")

    return LocalClientProxy
