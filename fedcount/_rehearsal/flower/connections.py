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
import socket
import subprocess
import threading
import time
from collections.abc import Callable, Sequence
from multiprocessing.connection import Connection, wait
from typing import Any, NamedTuple

from fedcount._core import units
from fedcount._core.errors import FedcountError
from fedcount._rehearsal import seeds, sources
from fedcount._rehearsal.flower import entry_names, instructions
from fedcount._rehearsal.flower.clients import Node
from fedcount._rehearsal.flower.instructions import Method
from fedcount._rehearsal.flower.proxies import Transport
from fedcount._rehearsal.session import Session
from fedcount._runs import events

# How long all processes must be idle: before no further client is expected, and before one that
# is expected is given up.
_SETTLED_SECONDS, _STUCK_SECONDS = 1.5, 8.0
_POLL_SECONDS = 0.5


class _Hello(NamedTuple):
    """Who connects. Sorted by this, the clients have the same numbers in every rehearsal.

    Attributes:
      launched: The index of the `--client` that it comes from, or -1.
      is_alone: Whether it is that process's main thread, which then starts no other client.
    """

    launched: int
    pid: int
    thread: int
    is_alone: bool


class Connections:
    def __init__(self, session: Session) -> None:
        self._session = session
        self._at_server, self._at_clients = socket.socketpair(socket.AF_UNIX, socket.SOCK_DGRAM)
        # The server writes on each to start a `--client`, and reads its end when that is gone.
        self._controls: list[socket.socket] = []
        self._launched, self._launched_pid = -1, 0
        self._clients: dict[_Hello, Connection] = {}

    def launch(self, commands: Sequence[Sequence[str]], run: Callable[[int], None]) -> None:
        """Forks a process for each command. Once the server is up, it calls `run` on its index."""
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

    def serve(self, client_fn: Callable[[Any], Any]) -> None:
        """In a client: answers the server until its run is over."""
        session, is_main = self._session, threading.current_thread() is threading.main_thread()
        is_alone = is_main and os.getpid() == self._launched_pid
        hello = _Hello(self._launched, os.getpid(), threading.get_native_id(), is_alone)
        ours, theirs = socket.socketpair()
        with theirs:
            socket.send_fds(self._at_clients, [json.dumps(hello).encode()], [theirs.fileno()])
        with Connection(ours.detach()) as server:
            if self._launched < 0 and not self._await([server], _SETTLED_SECONDS):
                session.channel.unstarted(
                    "this starts a client, and no server; give the server's script as the target,"
                    " and this one with --client"
                )
            server.recv()
            node = Node("-1", -1, {})
            for index, method, ins, marks in iter(server.recv, None):
                try:
                    with session.turn(index):
                        session.receiving(ins, marks)
                        answer = node.answer(session, client_fn, method, ins)
                    instructions.grpc_bytes(answer[0], method, "res")  # It raises as gRPC would.
                    server.send(answer)
                except BaseException as error:
                    session.channel.raised("client", error, index)

    def gather(self) -> Transport:
        """In the server: waits for all clients to connect."""
        request = self._session.request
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
        # Flower names each connection by 32 hexadecimal digits.
        return Transport([f"{index:032}" for index in range(len(self._clients))], self._ask)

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

    def _accept(self) -> None:
        data, (descriptor,), *_ = socket.recv_fds(self._at_server, 1024, 1)
        client = self._clients[_Hello(*json.loads(data))] = Connection(descriptor)
        client.send("accepted")

    def _ask(self, index: int, method: Method, ins: Any, marks: Any) -> tuple[Any, Any]:
        channel, client = self._session.channel, list(self._clients.values())[index]
        if wait([self._at_server], 0):
            late = "a client connected after the run had begun; give their number with --nodes"
            channel.exit(events.Refused(late))
        instructions.grpc_bytes(ins, method, "ins")  # It raises as gRPC would.
        try:
            client.send((index, method, ins, marks))
            reply, marks = client.recv()
        except (EOFError, OSError):
            channel.exit(events.Failed("client", "its process ended", client=index))
        return reply, marks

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
