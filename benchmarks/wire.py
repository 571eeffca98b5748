"""Holds a rehearsal to a real SuperLink and SuperNodes on loopback: its bytes, and its time.

Run by `make bench-flower`. It fails where a figure misses its bound.
"""

import contextlib
import json
import os
import socket
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Iterator
from pathlib import Path

from benchmarks import measure
from fedcount._rehearsal import processes

APP = Path(__file__).with_name("wire_app")
LOOPBACK = "127.0.0.1"
MOST_DIFFERENCE, LEAST_SPEEDUP, MOST_ADDED_SECONDS = 0.01, 10, 1.0
_PROGRAMS = Path(sys.executable).parent
_PATIENCE_SECONDS = 600


class CountingProxy:
    """Stands between the SuperNodes and the SuperLink, and counts what crosses."""

    def __init__(self, target: int) -> None:
        self._target, self._lock = target, threading.Lock()
        self._listener = socket.create_server((LOOPBACK, 0))
        self.port = self._listener.getsockname()[1]
        self.bytes = {"down": 0, "up": 0}
        threading.Thread(target=self._accept, daemon=True).start()

    def _accept(self) -> None:
        while True:
            node, _ = self._listener.accept()
            link = socket.create_connection((LOOPBACK, self._target))
            for ends in ((node, link, "up"), (link, node, "down")):
                ends[0].setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                threading.Thread(target=self._pump, args=ends, daemon=True).start()

    def _pump(self, source: socket.socket, sink: socket.socket, direction: str) -> None:
        with contextlib.suppress(OSError):
            while block := source.recv(1 << 20):
                with self._lock:
                    self.bytes[direction] += len(block)
                sink.sendall(block)
            sink.shutdown(socket.SHUT_WR)


def free_port() -> int:
    with socket.create_server((LOOPBACK, 0)) as probe:
        return probe.getsockname()[1]


@contextlib.contextmanager
def running(home: Path, program: str, port: int, *arguments: str) -> Iterator[None]:
    """Starts one of Flower's servers, waits for its port, and at last ends all that it started."""
    log = home / f"{program}-{port}.log"
    command = [
        _PROGRAMS / program,
        "--insecure",
        "--host",
        LOOPBACK,
        "--port",
        str(port),
        *arguments,
    ]
    with log.open("w") as output:
        server = subprocess.Popen(
            command, stdout=output, stderr=output, cwd=home, start_new_session=True
        )
    try:
        deadline = time.monotonic() + _PATIENCE_SECONDS
        while True:
            with contextlib.suppress(OSError), socket.create_connection((LOOPBACK, port)):
                break
            if server.poll() is not None or time.monotonic() > deadline:
                sys.exit(f"{program} didn't start:\n{log.read_text()}")
            time.sleep(0.1)
        yield
    finally:
        processes.end_descendants(server.pid)
        processes.end_group(server.pid)
        server.wait()


def deployed(home: Path, nodes: int, config: str) -> tuple[dict[str, int], dict, float]:
    """Returns the bytes on the socket, what `record` saw, and the seconds that `flwr run` took."""
    port, recorded = free_port(), home / f"recorded-{nodes}.json"
    (home / "config.toml").write_text(
        f'[superlink]\ndefault = "real"\n\n[superlink.real]\naddress = "{LOOPBACK}:{port}"\n'
        "insecure = true\n"
    )
    with running(home, "flower-superlink", port, "--disable-runtime-dependency-installation"):
        proxy = CountingProxy(port)
        with contextlib.ExitStack() as started:
            for _ in range(nodes):
                link = f"--superlink={LOOPBACK}:{proxy.port}"
                started.enter_context(running(home, "flower-supernode", free_port(), link))
            start = time.perf_counter()
            done = subprocess.run(
                [
                    _PROGRAMS / "flwr",
                    "run",
                    APP,
                    "real",
                    "--stream",
                    "-c",
                    f"{config} recorded='{recorded}'",
                ],
                capture_output=True,
                text=True,
                check=False,
                timeout=_PATIENCE_SECONDS,
            )
            seconds = time.perf_counter() - start
    if not recorded.exists():
        sys.exit(f"the real run failed:\n{done.stdout}{done.stderr}")
    return proxy.bytes, json.loads(recorded.read_text()), seconds


def compared(home: Path, nodes: int, config: str, misses: list[str]) -> float:
    """Prints the bytes of a rehearsal and of a real run, and returns the latter's seconds."""
    on_socket, recorded, seconds = deployed(home, nodes, config)
    options = ["--nodes", str(nodes), "--run-config", config, "--json"]
    rehearsed = json.loads(subprocess.check_output([measure.FEDCOUNT, "rehearse", APP, *options]))
    rows = []
    for direction, real in on_socket.items():
        total, seen = rehearsed["total"][direction], recorded["total"][direction]
        most = total["wire_bytes"]
        spared = rehearsed["spared_wire_bytes"] if direction == "up" else 0
        figures = total["bytes"], most, spared, seen["wire_bytes"], real
        rows.append([direction, *(f"{figure:,}" for figure in figures), f"{most / real - 1:+.2%}"])
        if not most - spared - MOST_DIFFERENCE * real <= real <= most + MOST_DIFFERENCE * real:
            misses.append(f"with {config}, the socket has {real:,} bytes {direction}")
        if seen["bytes"] != total["bytes"]:
            misses.append(f"`record` counts {seen['bytes']:,} bytes of tensors {direction}")
    header = ["", "tensors", "`wire_bytes`", "may be spared", "by `record`", "on the socket"]
    title = f"Bytes of three rounds with {config}, rehearsed and on a real SuperLink"
    measure.table(title, [*header, "difference"], rows)
    return seconds


def main() -> None:
    misses: list[str] = []
    with tempfile.TemporaryDirectory() as home:
        os.environ.update(
            FLWR_HOME=home,
            FLWR_TELEMETRY_ENABLED="0",
            FLWR_DISABLE_UPDATE_CHECK="1",
            NO_PROXY=LOOPBACK,
            no_proxy=LOOPBACK,
            PATH=f"{_PROGRAMS}{os.pathsep}{os.environ['PATH']}",
        )
        real_seconds = compared(Path(home), 1, "nodes=1", misses)
        compared(Path(home), 3, "nodes=3 frozen=true", misses)
        rehearse = [measure.FEDCOUNT, "rehearse", APP, "--nodes", "1"]
        (seconds, memory), (many_seconds, many_memory), (light, _), (imported, _) = (
            measure.processes(
                rehearse,
                [*rehearse, "--run-config", "num-server-rounds=30"],
                [*rehearse, "--run-config", "width=1"],
                [sys.executable, "-c", "import flwr"],
                repeats=5,
            )
        )
    speedup, added = real_seconds / seconds, light - imported
    measure.table(
        "Time and memory of a rehearsal, of an app that doesn't train",
        ["", "time", ""],
        [
            ["`flwr run`, with the servers already up", measure.time_text(real_seconds), ""],
            [
                "`rehearse`",
                measure.time_text(seconds),
                f"{speedup:.1f}× faster with no training, {memory / 1e6:.0f} MB",
            ],
            ["the same, 30 rounds", measure.time_text(many_seconds), f"{many_memory / 1e6:.0f} MB"],
            ["`import flwr`", measure.time_text(imported), ""],
            ["`rehearse`, with a tiny model", measure.time_text(light), f"{added:.2f} s more"],
        ],
    )
    if speedup < LEAST_SPEEDUP:
        misses.append(f"the rehearsal is only {speedup:.1f} times as fast")
    if added > MOST_ADDED_SECONDS:
        misses.append(f"a rehearsal adds {added:.2f} s to importing Flower")
    if misses:
        sys.exit("; ".join(misses))


if __name__ == "__main__":
    main()
