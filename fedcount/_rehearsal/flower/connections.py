"""Joins `start_server` to each `start_client`, with no port and no address.

Each `--client` is a fork of the child, made before any of the program has run. It waits until the
server is up and the client before it has connected, as it would if someone started them by hand.
A script may also start clients itself, in threads or forks. So a client connects by handing one
end of a new socket pair through a pair that every process has inherited. Where the number of
clients isn't known, all have connected once no process is at work any more.
"""

import contextlib
import json
import os
import random
import socket
import subprocess
import threading
import time
from collections.abc import Callable, Sequence
from multiprocessing.connection import Connection, wait
from typing import Any, NamedTuple

from fedcount._core import units
from fedcount._core.errors import FedcountError
from fedcount._rehearsal import open_files, seeds, sources
from fedcount._rehearsal.flower import declarations, entry_names, transfers
from fedcount._rehearsal.flower.clients import Node
from fedcount._rehearsal.flower.proxies import Transport
from fedcount._rehearsal.flower.transfers import Method, Side
from fedcount._rehearsal.session import Session, verdict_of
from fedcount._runs import events

# The sockets that the server holds for each client, and the files that it has open anyway.
FILES_FOR_A_CLIENT, FILES_OF_THE_SERVER = 2, 32
TOO_FEW_FILES = "the limit on open files is too low"
# How long all processes must be idle: before no further client is expected, and before one that
# is expected is given up.
_SETTLED_SECONDS, _STUCK_SECONDS = 1.5, 8.0
_POLL_SECONDS = 0.5
_SERVER, _CLIENT = "the server", "the client"
_FIRST_PORT = 40_000


class _Hello(NamedTuple):
    """A client's first message. Sorted by it, clients have the same numbers in each rehearsal.

    Attributes:
      launched: The index of the `--client` that it comes from, or -1.
      is_alone: Whether it is that process's main thread, which then starts no other client.
      cap: Its `grpc_max_message_length`.
    """

    launched: int
    pid: int
    thread: int
    is_alone: bool
    cap: int


class Connections:
    def __init__(self, session: Session) -> None:
        self._session = session
        self._at_server, self._at_clients = socket.socketpair(socket.AF_UNIX, socket.SOCK_DGRAM)
        # The server writes on each to start a `--client`, and reads its end when that is gone.
        self._controls: list[socket.socket] = []
        self._launched, self._launched_pid = -1, 0
        self._clients: dict[_Hello, Connection] = {}
        self._cap = -1

    def launch(self, commands: Sequence[Sequence[str]], run: Callable[[int], None]) -> None:
        """Forks a process for each command. Once the server is up, it calls `run` on its index."""
        self._make_room_for(len(commands))
        for index in range(len(commands)):
            ours, theirs = socket.socketpair()
            if os.fork() == 0:
                try:
                    for control in (ours, *self._controls):
                        control.close()
                    self._launched, self._launched_pid = index, os.getpid()
                    if theirs.recv(1):
                        seeds.seed(index + 1)
                        run(index)
                finally:
                    os._exit(0)
            theirs.close()
            self._controls.append(ours)

    def serve(self, client_fn: Callable[[Any], Any], cap: int) -> None:
        """In a client: answers the server until its run is over."""
        session, is_main = self._session, threading.current_thread() is threading.main_thread()
        is_alone = is_main and os.getpid() == self._launched_pid
        hello = _Hello(self._launched, os.getpid(), threading.get_native_id(), is_alone, cap)
        ours, theirs = socket.socketpair()
        with theirs:
            socket.send_fds(self._at_clients, [json.dumps(hello).encode()], [theirs.fileno()])
        with Connection(ours.detach()) as server:
            if self._launched < 0 and not self._await([server], _SETTLED_SECONDS):
                session.channel.unstarted(
                    "this starts a client, and no server; give the server's script as the target,"
                    " and this one with --client"
                )
            caps = {_SERVER: server.recv(), _CLIENT: cap}
            node = Node("-1", -1, {})
            for index, method, ins, marks in iter(server.recv, None):
                try:
                    with session.turn(index):
                        session.receiving(ins, marks)
                        answer = node.answer(session, client_fn, method, ins)
                    self._check(*answer, method, "res", caps)
                    server.send(answer)
                except BaseException as error:
                    session.channel.raised("client", error, index)

    def gather(self, cap: int) -> Transport:
        """In the server: waits for all clients to connect."""
        request, self._cap = self._session.request, cap
        for index, control in enumerate(self._controls):
            with contextlib.suppress(OSError):
                control.send(b"!")
            self._await_launched(index, control)
        while not self._controls and len(self._clients) != request.nodes:
            patience = _STUCK_SECONDS if request.nodes and self._clients else _SETTLED_SECONDS
            if not self._await([self._at_server], patience):
                break
            self._accept()
        if not self._clients:
            if entry_names.called_in(sources.of_target(request)) & entry_names.CLIENTS:
                self._session.channel.exit(events.Failed("unconnected", "ended or stayed idle"))
            self._session.channel.unstarted(
                "this starts a server, and no client connects to it; name its client's script with"
                " --client"
            )
        if request.nodes and len(self._clients) < request.nodes:
            connected = units.plural(len(self._clients), "client")
            raise FedcountError(f"only {connected} connected, and --nodes is {request.nodes:,}")
        self._clients = dict(sorted(self._clients.items()))
        return Transport(_cids(len(self._clients)), self._ask)

    def disconnect(self) -> None:
        for client in self._clients.values():
            with client:
                client.send(None)
        self._clients = {}

    def _await_launched(self, index: int, control: socket.socket) -> None:
        while True:
            hellos = [hello for hello in self._clients if hello.launched == index]
            if any(hello.is_alone for hello in hellos):
                return
            patience = _SETTLED_SECONDS if hellos else _STUCK_SECONDS
            ready = self._await([self._at_server, control], patience)
            if self._at_server in ready:
                self._accept()
            elif hellos:
                return
            else:
                fate = "ended" if ready else f"has been idle for {units.duration(patience)}"
                self._session.channel.exit(events.Failed("unconnected", fate, client=index))

    def _make_room_for(self, clients: int) -> None:
        """Raises the limit on open files to what so many clients need, or ends the rehearsal."""
        needed = FILES_OF_THE_SERVER + FILES_FOR_A_CLIENT * clients
        if needed > (most := open_files.most() or needed):
            self._session.channel.unstarted(
                f"{TOO_FEW_FILES}: it is {most:,}, and {units.plural(clients, 'client')} need"
                f" {needed:,}"
            )
        open_files.allow(needed)

    def _accept(self) -> None:
        self._make_room_for(len(self._clients) + 1)
        data, (descriptor,), *_ = socket.recv_fds(self._at_server, 1024, 1)
        client = self._clients[_Hello(*json.loads(data))] = Connection(descriptor)
        client.send(self._cap)

    def _ask(self, index: int, method: Method, ins: Any, marks: Any) -> tuple[Any, Any]:
        channel, (hello, client) = self._session.channel, list(self._clients.items())[index]
        if wait([self._at_server], 0):
            late = "a client connected after the run had begun; give their number with --nodes"
            channel.exit(events.Refused(late))
        self._check(ins, marks, method, "ins", {_SERVER: self._cap, _CLIENT: hello.cap})
        try:
            client.send((index, method, ins, marks))
            reply, marks = client.recv()
        except (EOFError, OSError):
            channel.exit(events.Failed("client", "its process ended", client=index))
        return reply, marks

    def _check(
        self, sent: Any, marks: Any, method: Method, side: Side, caps: dict[str, int]
    ) -> None:
        """Raises where gRPC couldn't carry a message. A made-up length is held to no cap."""
        is_made_up = bool(verdict_of(marks).sizes)
        try:
            transfers.check_grpc_takes(sent, method, side, {} if is_made_up else caps)
        except FedcountError as error:
            self._session.channel.exit(events.Refused(str(error)))
        if declarations.simulation_sends_records():  # The client's side of gRPC then does too.
            transfers.through_records(sent, method, side)

    def _await(self, sources: list[Any], idle_seconds: float) -> list[Any]:
        """Returns those that can be read, or none once all processes have been idle so long."""
        started, watcher = time.monotonic(), None
        try:
            while not (ready := wait(sources, _POLL_SECONDS if watcher is None else 0.1)):
                if watcher is None and time.monotonic() - started >= _POLL_SECONDS:
                    command = [*self._session.helper, "idle", str(idle_seconds)]
                    watcher = subprocess.Popen(command)
                elif watcher is not None and watcher.poll() is not None:
                    break
            return ready
        finally:
            if watcher is not None:
                watcher.kill()
                watcher.wait()


def _cids(count: int) -> list[str]:
    """Returns names like those that the installed `start_server` gives, the same each time."""
    if declarations.server_names_clients_by_address():
        return [f"ipv4:127.0.0.1:{_FIRST_PORT + index}" for index in range(count)]
    return [f"{random.Random(index).getrandbits(128):032x}" for index in range(count)]
