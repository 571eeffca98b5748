"""Runs a child, gathers what it reports, and sees that it ends."""

import contextlib
import dataclasses
import json
import os
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Callable
from typing import IO, Any

from fedcount._core.errors import FedcountError
from fedcount._rehearsal import failures, processes, workspace
from fedcount._rehearsal.launching import Launcher, Process
from fedcount._rehearsal.request import Request
from fedcount._rehearsal.workspace import discarded
from fedcount._rehearsal.workspace.folder import is_under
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
        self._kernel_help = list(workspace.KERNEL_HELP)

    def cancel(self) -> None:
        """Ends the runs of other threads, which Ctrl-C doesn't reach."""
        self._is_cancelled = True

    def run(self, request: Request, launch: Launcher) -> MessageLog:
        """Returns the log of one run. A run that is blocked starts over, if that can help."""
        if request.in_place:
            return self._log(self._watch(request, launch(request), None))
        while (log := self._run_in_a_workspace(request, launch)) is None:
            pass
        return log

    def _run_in_a_workspace(self, request: Request, launch: Launcher) -> MessageLog | None:
        """Returns the log, or None if the run was blocked and is to start over."""
        # The child comes first, as it is what removes the workspace if this process is killed.
        child, folders = launch(request), [request.folder, *request.other_folders]
        with contextlib.ExitStack() as stack:
            try:
                space = stack.enter_context(workspace.created(folders, self._kernel_help))
            except BaseException:
                _end(child)
                raise
            reports = self._watch(request, child, space)
            if blocked := space.noted("blocked"):
                self._make_way(blocked, space)
                return None
            return dataclasses.replace(
                self._log(reports),
                discarded=discarded.names(space),
                protection="kernel" if space.noted("help") else "python",
            )

    def _make_way(self, blocked: str, space: workspace.Workspace) -> None:
        """Makes the cache that the run wants, or gives up overlays, or else refuses the write."""
        for cache in space.absent_caches:
            with contextlib.suppress(OSError):
                if is_under(blocked, [cache]):
                    os.makedirs(cache, exist_ok=True)
                    return
        if space.noted("help") != "overlay":
            raise FedcountError(
                f"the program was about to change {discarded.name_of(blocked, space)}, by code"
                " that can't be given a copy of it on this system; give that code a relative path,"
                " or let the program change its real files with --in-place, which needs its data"
            )
        self._kernel_help = [one for one in self._kernel_help if one != "overlay"]

    def _watch(
        self, request: Request, child: Process, space: workspace.Workspace | None
    ) -> "_Reports":
        """Returns what the child reported, once all of its processes have ended."""
        reports = _Reports()
        readers = [
            threading.Thread(target=reports.read_events, args=[child.stdout], daemon=True),
            threading.Thread(target=reports.read_output, args=[child.stderr], daemon=True),
        ]
        try:
            for reader in readers:
                reader.start()
            helper = [sys.executable, processes.__file__]
            _tell(child, json.dumps([request.encoded(), space, helper]))
            reports.is_in_time = self._wait(child, reports, request, space)
        finally:
            reports.status = _end(child)
        for reader in readers:
            reader.join(_GRACE_SECONDS)
        return reports

    def _log(self, reports: "_Reports") -> MessageLog:
        if not reports.is_in_time:
            raise failures.timed_out(self._timeout or 0, reports.builder.round, reports.output())
        return reports.log()

    def _wait(
        self,
        child: Process,
        reports: "_Reports",
        request: Request,
        space: workspace.Workspace | None,
    ) -> bool:
        """Returns whether the child ended, or was blocked, in time."""
        while not reports.has_ended.wait(_TICK_SECONDS):
            if child.poll() is not None or (space and space.noted("blocked")):
                return True
            is_late = self._timeout and time.monotonic() - self._started > self._timeout
            if is_late or self._is_cancelled:
                return False
            if self._progress:
                self._progress(reports.builder.round, reports.builder.messages)
        has_finished = isinstance(reports.builder.end, events.Finished)
        if has_finished and not request.ends_with_its_run:
            for program in processes.children(child.pid):  # Its exit would wait for these.
                processes.end_descendants(program)
            _tell(child, "")
            with contextlib.suppress(subprocess.TimeoutExpired):
                child.wait(_GRACE_SECONDS)
        return True


def _end(child: Process) -> int:
    """Ends the child and all that it started, and returns its exit code."""
    assert child.stdin
    if child.poll() is None:
        processes.end(child.pid)
    processes.end_group(child.pid)
    child.kill()
    with contextlib.suppress(BrokenPipeError):
        child.stdin.close()
    return child.wait()


def _tell(child: Process, line: str) -> None:
    assert child.stdin
    with contextlib.suppress(BrokenPipeError):
        child.stdin.write(f"{line}\n".encode())
        child.stdin.flush()


class _Reports:
    """What the child has said so far, and how it ended."""

    def __init__(self) -> None:
        self.is_in_time, self.status = True, 0
        self.builder = LogBuilder()
        self.has_ended = threading.Event()
        self._output = b""

    def read_events(self, stream: IO[bytes]) -> None:
        with stream:
            for event in map(events.decode, stream):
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
        return self._output.decode(errors="replace")

    def log(self) -> MessageLog:
        if self.builder.end is None:
            self.builder.add(events.Failed("crash", _status_text(self.status)))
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
