"""Runs a child, gathers what it reports, and sees that it ends."""

import contextlib
import dataclasses
import json
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Callable
from typing import IO, Any

from fedcount._rehearsal import failures, processes, workspace
from fedcount._rehearsal.launching import Launcher, Process
from fedcount._rehearsal.request import Request
from fedcount._runs import events
from fedcount._runs.log_builder import LogBuilder
from fedcount._runs.message_log import MessageLog

# Is called several times a second, with the round and the number of messages so far.
Progress = Callable[[int, int], None]

_TICK_SECONDS = 0.1
# How long a program that has finished gets for its exit handlers.
_GRACE_SECONDS = 3.0
_OUTPUT_BYTES = 1 << 16


class ChildRunner:
    """Runs a program, any number of times within one `timeout`."""

    def __init__(self, timeout: float | None, progress: Progress | None) -> None:
        self._timeout, self._progress = timeout, progress
        self._started = time.monotonic()
        self._is_cancelled = False

    def cancel(self) -> None:
        """Ends the runs of other threads, which Ctrl-C doesn't reach."""
        self._is_cancelled = True

    def run(self, request: Request, launch: Launcher) -> MessageLog:
        if request.without_data is None:
            return self._run(request, launch, None)
        with workspace.created(request.folder, *request.other_folders) as space:
            return self._run(request, launch, space)

    def _run(
        self, request: Request, launch: Launcher, space: workspace.Workspace | None
    ) -> MessageLog:
        reports = _Reports(space.with_real_paths if space else bytes)
        child = launch(request)
        assert child.stdin
        readers = [
            threading.Thread(target=reports.read_events, args=[child.stdout], daemon=True),
            threading.Thread(target=reports.read_output, args=[child.stderr], daemon=True),
        ]
        try:
            for reader in readers:
                reader.start()
            helper = [sys.executable, processes.__file__]
            _tell(child, json.dumps([request.encoded(), space, helper]))
            is_in_time = self._wait(child, reports, request)
        finally:
            if child.poll() is None:
                processes.end_descendants(child.pid)
            processes.end_group(child.pid)
            child.kill()
            status = child.wait()
            with contextlib.suppress(BrokenPipeError):
                child.stdin.close()
        for reader in readers:
            reader.join(_GRACE_SECONDS)
        if not is_in_time:
            builder = reports.builder
            raise failures.timed_out(
                self._timeout or 0, builder.round, reports.output(), builder.log().notes
            )
        return reports.log(status)

    def _wait(self, child: Process, reports: "_Reports", request: Request) -> bool:
        """Returns whether the child ended in time."""
        while not reports.has_ended.wait(_TICK_SECONDS):
            if child.poll() is not None:
                return True
            is_late = self._timeout and time.monotonic() - self._started > self._timeout
            if is_late or self._is_cancelled:
                return False
            if self._progress:
                self._progress(reports.builder.round, reports.builder.messages)
        has_finished = isinstance(reports.builder.end, events.Finished)
        may_wind_down = has_finished and not request.ends_with_its_run
        processes.end_descendants(child.pid, and_itself=not may_wind_down)
        _tell(child, "")
        with contextlib.suppress(subprocess.TimeoutExpired):
            child.wait(_GRACE_SECONDS)
        return True


def _tell(child: Process, line: str) -> None:
    assert child.stdin
    with contextlib.suppress(BrokenPipeError):
        child.stdin.write(f"{line}\n".encode())
        child.stdin.flush()


class _Reports:
    """What the child has said so far."""

    def __init__(self, with_real_paths: Callable[[bytes], bytes]) -> None:
        self._with_real_paths = with_real_paths
        self.builder = LogBuilder()
        self.has_ended = threading.Event()
        self._output = b""

    def read_events(self, stream: IO[bytes]) -> None:
        with stream:
            for event in map(events.decode, map(self._with_real_paths, stream)):
                if event is not None:
                    self.builder.add(event)
                if self.builder.end is not None:
                    self.has_ended.set()
                    return

    def read_output(self, stream: Any) -> None:
        with stream:
            while block := stream.read1(_OUTPUT_BYTES):
                self._output = (self._output + block)[-_OUTPUT_BYTES:]

    def output(self) -> str:
        return self._with_real_paths(self._output).decode(errors="replace")

    def log(self, status: int) -> MessageLog:
        if self.builder.end is None:
            self.builder.add(events.Failed("crash", _status_text(status)))
        log = self.builder.log()
        failure = log.failure._replace(output=self.output()) if log.failure else None
        return dataclasses.replace(log, failure=failure)


def _status_text(status: int) -> str:
    if status >= 0:
        return f"exit code {status}"
    try:
        return signal.Signals(-status).name
    except ValueError:
        return f"signal {-status}"
