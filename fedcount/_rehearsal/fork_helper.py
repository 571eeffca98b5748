"""The process that owns a fork server. It starts a child for each set of pipes that it is sent.

Its stdin is a socket, and it ends when that closes, however the parent ends.
"""

import atexit
import contextlib
import json
import multiprocessing
import multiprocessing.connection
import os
import shutil
import socket
import sys
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

from fedcount._rehearsal import fork_files, preloading


def main() -> None:
    temporary = fork_files.divert()
    try:
        _serve()
    finally:
        shutil.rmtree(temporary, ignore_errors=True)


def _serve() -> None:
    requests = socket.socket(fileno=os.dup(0))
    plan = json.loads(os.environ.pop(preloading.PLAN))
    plan |= {"path": sys.path, "folder": os.getcwd(), "PYTHONPATH": os.environ.get("PYTHONPATH")}
    # The server is a new interpreter, which has only these to find fedcount by. It would look in
    # its working folder first, where a file of the program's could hide a library.
    path = os.pathsep.join([*sys.path, str(Path(__file__).parents[2])])
    os.environ.update({preloading.PLAN: json.dumps(plan), "PYTHONPATH": path})
    os.chdir(os.sep)
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload([fork_files.__name__, preloading.__name__, __name__])
    running: dict[Any, tuple[Any, Connection]] = {}
    with contextlib.suppress(OSError, EOFError):
        while True:
            for ready in multiprocessing.connection.wait([requests, *running]):
                if ready is not requests:
                    child, status = running.pop(ready)
                    child.join()
                    with status, contextlib.suppress(BrokenPipeError):
                        status.send(child.exitcode)
                    continue
                word, ends, _, _ = socket.recv_fds(requests, 1, 4)
                if not ends:
                    while word:  # The parent has ended the others. This raises after the last.
                        os.wait()
                    return
                streams: list[Connection] = [Connection(end) for end in ends]
                status = streams.pop()
                child = context.Process(target=_run_child, args=[plan["folder"], streams])
                child.start()
                status.send(child.pid)
                running[child.sentinel] = child, status
                for stream in streams:
                    stream.close()


def _run_child(folder: str, streams: list[Connection]) -> None:
    """Makes the fork look like a new interpreter, and does what one of those would."""
    from fedcount._rehearsal import child

    os.setsid()
    os.chdir(folder)
    for number, stream in enumerate(streams):
        with stream:
            os.dup2(stream.fileno(), number)
    multiprocessing.set_start_method(None, force=True)
    multiprocessing.current_process().name = "MainProcess"
    vars(multiprocessing.process)["_parent_process"] = None
    vars(multiprocessing.current_process())["_config"].pop("tempdir", None)
    fork_files.restore()
    child.main(before_program=preloading.exit_when_stale)
    atexit._run_exitfuncs()  # A process of `multiprocessing` ends without them.
