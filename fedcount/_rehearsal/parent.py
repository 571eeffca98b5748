"""Starts the child process, gathers what it reports, and sees that it ends."""

import contextlib
import dataclasses
import json
import numbers
import os
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Mapping
from typing import IO, Any

from fedcount._core import units
from fedcount._core.errors import FedcountError
from fedcount._rehearsal import failures, processes
from fedcount._rehearsal.flower.apps import App
from fedcount._runs.log_builder import Event, LogBuilder
from fedcount._runs.message_log import Failure, MessageLog, Request

# Is called several times a second, with the round and the number of messages so far.
Progress = Callable[[int, int], None]

_START = (
    "import sys; sys.path[:] = sys.argv[1:]; del sys.argv[1:];"
    " from fedcount._rehearsal.child import main; main()"
)
_ENVIRONMENT = {
    "FLWR_TELEMETRY_ENABLED": "0",
    "FLWR_DISABLE_UPDATE_CHECK": "1",
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "PYTHONHASHSEED": "0",
    "PYTHONUNBUFFERED": "1",
    "PYTHONIOENCODING": "utf-8:backslashreplace",
}
# OpenMP's threads otherwise spin between a small model's operations, and stall a busy machine.
_DEFAULTS = {"OMP_WAIT_POLICY": "PASSIVE"}
_ENDS = ("finished", "stopped", "failed", "refused")
_TICK_SECONDS = 0.1
# How long an app that has finished gets for its exit handlers.
_GRACE_SECONDS = 3.0
_OUTPUT_BYTES = 1 << 16


class ChildRunner:
    """Runs an app, any number of times within one `timeout`."""

    def __init__(self, app: App, timeout: float | None, progress: Progress | None) -> None:
        self._app, self._timeout, self._progress = app, timeout, progress
        self._started = time.monotonic()
        self._is_cancelled = False

    def cancel(self) -> None:
        """Ends the runs of other threads, which Ctrl-C doesn't reach."""
        self._is_cancelled = True

    def __call__(self, request: Request) -> MessageLog:
        reports = _Reports()
        child = subprocess.Popen(
            [sys.executable, "-c", _START, *self._search_path()],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            env=_DEFAULTS | os.environ | _ENVIRONMENT,
            start_new_session=True,
        )
        assert child.stdin
        readers = [
            threading.Thread(target=reports.read_events, args=[child.stdout], daemon=True),
            threading.Thread(target=reports.read_output, args=[child.stderr], daemon=True),
        ]
        try:
            for reader in readers:
                reader.start()
            with contextlib.suppress(BrokenPipeError):
                child.stdin.write(self._encoded(request))
                child.stdin.flush()
            is_in_time = self._wait(child, reports)
        finally:
            if child.returncode is None:
                processes.end_descendants(child.pid)
            processes.end_group(child.pid)
            child.kill()
            child.wait()
            with contextlib.suppress(BrokenPipeError):
                child.stdin.close()
        for reader in readers:
            reader.join(_GRACE_SECONDS)
        if not is_in_time:
            raise failures.timed_out(self._timeout or 0, reports.ledger.round, reports.output())
        return reports.log(child.returncode, request)

    def _search_path(self) -> list[str]:
        """The child finds what this process does, but the app's files can't hide a library."""
        paths = [os.path.abspath(path) for path in sys.path if isinstance(path, str)]
        return sorted(paths, key=lambda path: os.path.realpath(path) == str(self._app.folder))

    def _encoded(self, request: Request) -> bytes:
        fields = vars(request) | {
            "app": str(request.app),
            "nodes": request.nodes or self._app.nodes,
            "serverapp": self._app.serverapp,
            "clientapp": self._app.clientapp,
        }
        return json.dumps(fields, default=_plain).encode() + b"\n"

    def _wait(self, child: "subprocess.Popen[bytes]", reports: "_Reports") -> bool:
        while not reports.has_ended.wait(_TICK_SECONDS) and child.poll() is None:
            is_late = self._timeout and time.monotonic() - self._started > self._timeout
            if is_late or self._is_cancelled:
                return False
            if self._progress:
                self._progress(reports.ledger.round, reports.ledger.messages)
        with contextlib.suppress(subprocess.TimeoutExpired):
            child.wait(_GRACE_SECONDS)
        return True


def _plain(value: object) -> object:
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, numbers.Real):  # Such as NumPy's, in a sweep.
        return int(value) if isinstance(value, numbers.Integral) else float(value)
    raise FedcountError(
        f"a config holds numbers, booleans, strings and mappings, not {type(value).__name__}"
    )


class _Reports:
    """What the child has said so far."""

    def __init__(self) -> None:
        self.ledger = LogBuilder()
        self.has_ended = threading.Event()
        self._end: Event = {"event": "crashed"}
        self._warnings: list[str] = []
        self._output = b""

    def read_events(self, stream: IO[bytes]) -> None:
        with stream:
            for line in stream:
                # Python's start-up may print before the child takes stdout for itself.
                _, start, rest = line.partition(b'{"event"')
                if not start or not line.endswith(b"\n"):
                    continue
                event = json.loads(start + rest)
                if event["event"] in _ENDS:
                    self._end = event
                    self.has_ended.set()
                    return
                if event["event"] == "logged":
                    self._warnings.append(
                        f"the app logged an error, so it may send too little: {event['text']}"
                    )
                else:
                    self.ledger.add(event)

    def read_output(self, stream: Any) -> None:
        with stream:
            while block := stream.read1(_OUTPUT_BYTES):
                self._output = (self._output + block)[-_OUTPUT_BYTES:]

    def output(self) -> str:
        return self._output.decode(errors="replace")

    def log(self, status: int, request: Request) -> MessageLog:
        log, end = self.ledger.log(), self._end
        warnings, failure = [*log.warnings, *self._warnings], None
        if end["event"] == "refused":
            raise FedcountError(end["message"])
        if end["event"] == "stopped":
            if request.rounds != request.stop_after:
                warnings += _growth(log, end["type"], end["bytes"])
        elif end["event"] != "finished":
            fields = end.get("failure") or {"kind": "crash", "error": _status_text(status)}
            number = max((sent.round for sent in log.messages), default=0)
            failure = Failure(**fields, round=number, output=self.output())
        return dataclasses.replace(
            log, stopped=end["event"] == "stopped", failure=failure, warnings=tuple(warnings)
        )


def _growth(log: MessageLog, message_type: str, next_bytes: int) -> list[str]:
    """The first message of the next round is seen as the app is stopped, and may be heavier."""
    last = log.messages[-1].round if log.messages else 0
    before = [
        sent.tensors
        for sent in log.messages
        if (sent.round, sent.direction, sent.message_type) == (last, "down", message_type)
    ]
    most = max((tensors.where(role="model").bytes for tensors in before), default=None)
    if most is None or next_bytes <= most or not all(tensors.exact for tensors in before):
        return []
    return [
        f"round {last + 1:,} was not rehearsed, but it opens with {units.size(next_bytes)} of"
        f" arrays for a client, where round {last:,} had {units.size(most)}; raise --stop-after"
    ]


def _status_text(status: int) -> str:
    if status >= 0:
        return f"exit code {status}"
    try:
        return signal.Signals(-status).name
    except ValueError:
        return f"signal {-status}"
