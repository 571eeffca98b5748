"""Runs a ServerApp against a ClientApp's nodes, all in this process."""

import contextlib
import gc
import importlib
import logging
import sys
import threading
from collections.abc import Callable, Iterator
from typing import Any

from fedcount._core.errors import FedcountError
from fedcount._rehearsal.flower import releases
from fedcount._rehearsal.flower.message_counter import MessageCounter
from fedcount._rehearsal.flower.waiting import NodeWatch
from fedcount._rehearsal.session import Session
from fedcount._runs.events import Event, Failed, Warned


def import_flower(session: Session) -> NodeWatch:
    """Returns the watch, which has to be there before Flower imports `sleep` by name."""
    watch = NodeWatch(session.channel.lacks_nodes)
    watch.shorten_sleeps()
    try:
        importlib.import_module("flwr")
    except Exception as error:
        if isinstance(error, ModuleNotFoundError) and error.name == "flwr":
            lack = f"a rehearsal needs Flower, which {sys.executable} lacks"
            session.channel.exit(Failed("unstarted", lack, missing_module="flwr"))
        raise FedcountError(
            f"flwr can't be imported ({type(error).__name__}: {error}); install it again"
        ) from None
    return watch


def check_release(program: str) -> None:
    """Tries one exchange, so that a release that differs fails here and not in the app."""
    import numpy as np

    releases.check_is_at_least(releases.OLDEST, program)
    with releases.relying_on_internals():
        releases.prepare()
        flower = importlib.import_module("flwr.app")
        content = flower.RecordDict(
            {"arrays": flower.ArrayRecord([np.zeros(1)]), "config": flower.ConfigRecord({"a": 1})}
        )
        message = flower.Message(content, 2, "train")
        releases.stamp(message, "0", releases.SERVER_NODE_ID)
        counter = MessageCounter(lambda event: None)
        exchange = counter.down(message, counter.begin([message]))
        reply = flower.Message(content, reply_to=releases.delivered(message))
        counter.up(reply, exchange)
        if reply.metadata.reply_to_message_id != "0":
            raise ValueError("a message's id can't be set")


def simulate(
    server_app: Any, client_app: Any, session: Session, watch: NodeWatch, **given: Any
) -> None:
    """Returns when the ServerApp has. `given` has the fields of `grid.Settings`."""
    from fedcount._rehearsal import seeds
    from fedcount._rehearsal.flower import grid

    settings = grid.Settings(**given)
    seeds.seed()  # The app's modules may have drawn from the generators.
    gc.freeze()  # So that the grid's collections pass over all that was imported.
    watch.nodes = settings.nodes
    with releases.relying_on_internals():
        nodes = grid.LocalGrid(client_app, settings, session, watch)
        context = releases.context(releases.SERVER_NODE_ID, {}, settings.run_config)

    def run_server() -> None:
        try:
            with watch.watching_this_thread():
                server_app(nodes, context)
        except BaseException as error:
            if not isinstance(error, SystemExit) or error.code not in (0, None):
                session.channel.raised("server", error)
        nodes.stop_serving()

    session.channel.report_thread_errors()
    with reporting_logged_errors(session):
        threading.Thread(target=run_server, name="ServerApp").start()
        nodes.serve()
    nodes.finish()


@contextlib.contextmanager
def reporting_logged_errors(session: Session) -> Iterator[None]:
    logger, handler = logging.getLogger("flwr"), _FirstError(session.channel.emit)
    logger.addHandler(handler)
    try:
        yield
    finally:
        logger.removeHandler(handler)


class _FirstError(logging.Handler):
    """Warns of the first error that Flower only logs, such as a secure sum that it abandons."""

    def __init__(self, report: Callable[[Event], None]) -> None:
        super().__init__(logging.ERROR)
        self._report = report

    def emit(self, record: logging.LogRecord) -> None:
        self.setLevel(logging.CRITICAL + 1)
        try:
            text = record.getMessage()
        except (TypeError, ValueError):
            text = str(record.msg)
        text = " ".join(text.split())[:300]
        self._report(Warned(f"the app logged an error, so it may send too little: {text}"))
