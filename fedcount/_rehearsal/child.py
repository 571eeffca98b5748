"""The process in which an app runs. It reads a request on stdin, and writes events on stdout."""

import gc
import importlib
import json
import logging
import os
import re
import sys
import threading
from collections.abc import Callable
from pathlib import Path
from typing import IO, Any

from fedcount._core.errors import FedcountError, excerpt, suggestion, type_name
from fedcount._rehearsal import own_files, processes
from fedcount._rehearsal.ending import Ending
from fedcount._rehearsal.flower import releases
from fedcount._rehearsal.flower.waiting import NodeWatch
from fedcount._runs.log_builder import Event

_SETTING = re.compile(r"""[^\s=]+=('[^']*'|"[^"]*"|\S+)""")


def main() -> None:
    # The app gets no input, and all that it prints goes to stderr.
    parent = os.fdopen(os.dup(0), "rb", buffering=0)
    events = os.fdopen(os.dup(1), "w", encoding="ascii")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    request = json.loads(parent.readline())
    threading.Thread(target=_end_with, args=[parent], daemon=True).start()
    app = Path(request["app"])
    own_files.write_no_bytecode(app)
    ending = Ending(events, app)
    watch = NodeWatch(request["nodes"], ending.lacks_nodes)
    watch.shorten_sleeps()
    try:
        _rehearse(request, app, watch, ending)
    except FedcountError as error:
        ending.refused(str(error))
    ending.finished()


def _end_with(parent: IO[bytes]) -> None:
    """The pipe closes however the parent ends, by SIGKILL too."""
    parent.read()
    processes.end_descendants(os.getpid())
    processes.end_group(os.getpid())
    os._exit(1)


def _rehearse(request: dict[str, Any], app: Path, watch: NodeWatch, ending: Ending) -> None:
    try:
        importlib.import_module("flwr")
    except Exception as error:
        raise FedcountError(
            f"flwr can't be imported ({type(error).__name__}: {error}); install it again"
        ) from None
    with releases.relying_on_internals():
        releases.prepare()
        _try_a_message()
    from fedcount._rehearsal import seeds
    from fedcount._rehearsal.flower import grid, message_counter

    overrides = _parsed(request["run_config"], "--run-config")
    node_config = _parsed(request["node_config"], "--node-config")
    run_config = _run_config(app, overrides)
    os.chdir(app)
    sys.path.insert(0, str(app))
    seeds.seed()
    hooks = None
    if request["without_data"] is not None:
        hooks = importlib.import_module("fedcount._no_data.child")
        hooks.install(request["without_data"], app)
    server_app = _loaded(request["serverapp"], "ServerApp", app, ending)
    client_app = _loaded(request["clientapp"], "ClientApp", app, ending)
    seeds.seed()  # The app may have imported PyTorch.
    gc.freeze()  # So that the grid's collections pass over all that was imported.
    settings = grid.Settings(
        request["nodes"], request["stop_after"], run_config, overrides, node_config, hooks
    )
    counter = message_counter.MessageCounter(
        ending.emit, has_values=request["without_data"] is None
    )
    with releases.relying_on_internals():
        nodes = grid.LocalGrid(client_app, settings, counter, watch, ending)
        context = releases.context(releases.SERVER_NODE_ID, {}, run_config)

    def run_server() -> None:
        watch.watch_this_thread()
        try:
            server_app(nodes, context)
        except BaseException as error:
            if not isinstance(error, SystemExit) or error.code not in (0, None):
                ending.raised("server", error)
        nodes.stop_serving()

    def thread_raised(thread: threading.ExceptHookArgs) -> None:
        error = thread.exc_value
        if isinstance(error, Exception) and ending.passes_through_app(error):
            ending.raised("server", error)
        print_exception(thread)

    print_exception, threading.excepthook = threading.excepthook, thread_raised
    logging.getLogger("flwr").addHandler(_FirstError(ending.emit))
    threading.Thread(target=run_server, name="ServerApp").start()
    nodes.serve()


def _try_a_message() -> None:
    """Meets a release that differs before the app runs, so that the app isn't blamed for it."""
    import numpy as np

    from fedcount._rehearsal.flower.message_counter import MessageCounter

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


def _parsed(config: dict[str, Any] | list[str], option: str) -> dict[str, Any]:
    try:
        if isinstance(config, dict):
            return dict(releases.find("flatten_dict")(config))
        for text in config:
            # Flower would pass over what is left in silence.
            if _SETTING.sub("", text).strip() and not text.endswith(".toml"):
                raise ValueError(text)
        return dict(releases.find("parse_config_args")(config))
    except OSError as error:
        raise FedcountError(f"{option}: {error.filename}: {error.strerror}") from None
    except Exception:
        shown = config if isinstance(config, dict) else " ".join(config)
        raise FedcountError(
            f"{option}: can't read {excerpt(shown)}; write it as for Flower, with numbers, booleans"
            " and quoted strings, as in 'lr=0.1 model=\"small\"', or name one .toml file"
        ) from None


def _run_config(app: Path, overrides: dict[str, Any]) -> dict[str, Any]:
    fused = releases.find("get_fused_config_from_dir")
    try:
        defaults = fused(app, {})
    except ValueError as error:
        raise FedcountError(" ".join(str(error).split())) from None
    for key in overrides:
        if key not in defaults:
            raise FedcountError(
                f"--run-config: the app's [tool.flwr.app.config] has no {excerpt(key)}"
                + suggestion(key, defaults)
            )
    return dict(fused(app, overrides))


def _loaded(reference: str, class_name: str, app: Path, ending: Ending) -> Any:
    try:
        component = releases.load(reference, app)
    except BaseException as error:
        ending.raised("import", error)
    if not isinstance(component, releases.find(class_name)):
        raise FedcountError(
            f"pyproject.toml names {reference} as the {class_name},"
            f" but it is {type_name(component)}"
        )
    return component


class _FirstError(logging.Handler):
    """Flower only logs some failures, such as a secure sum that it abandons."""

    def __init__(self, report: Callable[[Event], None]) -> None:
        super().__init__(logging.ERROR)
        self._report = report

    def emit(self, record: logging.LogRecord) -> None:
        self.setLevel(logging.CRITICAL + 1)
        try:
            text = record.getMessage()
        except (TypeError, ValueError):
            text = str(record.msg)
        self._report({"event": "logged", "text": " ".join(text.split())[:300]})
