"""Holds the rehearsal of a server and its clients to the real ones, over gRPC on loopback.

Run by `make bench-flower`. It fails where a figure misses its bound.
"""

import contextlib
import os
import socket
import subprocess
import sys
import time

import fedcount
from benchmarks import measure, wire
from benchmarks.scripts import EXAMPLES

FEATURES, CLIENTS = "50000", 2


def on_the_socket(python: str) -> dict[str, int]:
    port = wire.free_port()
    proxy = wire.CountingProxy(port)

    def start(script: str, port: int, *arguments: str) -> "subprocess.Popen[bytes]":
        options = ["--address", f"{wire.LOOPBACK}:{port}", "--features", FEATURES, *arguments]
        environment = os.environ | {"FLWR_TELEMETRY_ENABLED": "0", "PYTHONDONTWRITEBYTECODE": "1"}
        process = subprocess.Popen(
            [python, EXAMPLES / script, *options], env=environment, stderr=subprocess.DEVNULL
        )
        stack.callback(process.kill)
        return process

    with contextlib.ExitStack() as stack:
        server = start("server.py", port)
        while server.poll() is None:
            with contextlib.suppress(OSError), socket.create_connection((wire.LOOPBACK, port)):
                break
            time.sleep(0.1)
        for client in range(CLIENTS):
            start("client.py", proxy.port, "--id", str(client))
        if server.wait(600):
            sys.exit("The real server failed.")
    return proxy.bytes


def main(pythons: list[str]) -> None:
    rows, worst = [], 0.0
    for python in pythons:
        release = subprocess.check_output(
            [python, "-c", "import flwr; print(flwr.__version__)"], text=True
        )
        total = fedcount.rehearse(
            EXAMPLES / "server.py",
            args=["--features", FEATURES],
            client=f"'{EXAMPLES / 'client.py'}' --id {{i}} --features {FEATURES}",
            nodes=CLIENTS,
            python=python,
        ).to_dict()["total"]
        for direction, real in on_the_socket(python).items():
            counted = total[direction]["wire_bytes"]
            worst = max(worst, abs(counted / real - 1))
            figures = f"{counted:,}", f"{real:,}", f"{counted / real - 1:+.2%}"
            rows.append([release.strip(), direction, *figures])
    header = ["flwr", "direction", "wire_bytes", "socket", "difference"]
    measure.table("A server and its clients, against a real gRPC socket", header, rows)
    if worst > wire.MOST_DIFFERENCE:
        sys.exit(f"wire_bytes is {worst:.2%} off the socket.")


if __name__ == "__main__":
    main([sys.executable, *sys.argv[1:]])
