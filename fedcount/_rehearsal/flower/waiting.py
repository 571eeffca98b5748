"""Notices a server that waits for more nodes than there are, which would never end."""

import contextlib
import logging
import sys
import threading
import time
from collections.abc import Callable, Iterator
from types import FrameType
from typing import NoReturn

from fedcount._core.app_files import AppFiles
from fedcount._rehearsal.flower import releases

_PATIENCE_SECONDS = 4.0
# The longest sleep after the server's first look at the nodes, and after any later one.
_FIRST_SLEEP_SECONDS, _LATER_SLEEP_SECONDS = 1.0, 0.01
_IDLE_CPU_SECONDS = 0.01
_BUSY_POLLS = 10_000
# Flower fills the older API's client manager every five seconds.
_MANAGER_PATIENCE_SECONDS = 7.0
# A script's longest sleep, and how many of its server's in a row are a wait that never ends.
_OWN_SLEEP_SECONDS, _MOST_OWN_SLEEPS = 0.2, 40


class NodeWatch(logging.Handler):
    """Calls `give_up` with how many nodes are wanted, where that is known, and the stack."""

    INTERVAL = 0.2

    def __init__(self, give_up: Callable[[int | None, FrameType | None], NoReturn]) -> None:
        super().__init__()
        self.nodes, self._give_up = 0, give_up
        self._server: int | None = None
        self._blocked_seconds = 0.0
        self.sent()

    def shorten_sleeps(self) -> None:
        """Shortens the server's sleeps between its looks at the nodes.

        A loop that looks a fixed number of times then ends soon, and an endless one shows.
        """
        sleep = time.sleep

        def shortened(seconds: float, /) -> None:
            if self._polls and threading.get_ident() == self._server:
                self._has_slept = True
                longest = _FIRST_SLEEP_SECONDS if self._polls == 1 else _LATER_SLEEP_SECONDS
                seconds = min(seconds, longest)
            sleep(seconds)

        time.sleep = shortened  # type: ignore[assignment]

    def shorten_own_sleeps(self, files: AppFiles) -> None:
        """Shortens the script's own sleeps, with which it lets its server or clients come up."""
        sleep = time.sleep

        def shortened(seconds: float, /) -> None:
            frames = releases.frames(sys._getframe(1))
            caller = next(f for f in frames if not f.f_globals["__name__"].startswith("fedcount."))
            if files.is_own(caller.f_code.co_filename):
                seconds = min(seconds, _OWN_SLEEP_SECONDS)
                if threading.get_ident() == self._server and seconds == _OWN_SLEEP_SECONDS:
                    self._own_sleeps += 1
                if self._own_sleeps > _MOST_OWN_SLEEPS:
                    self._give_up(None, caller)
            sleep(seconds)

        time.sleep = shortened  # type: ignore[assignment]

    @contextlib.contextmanager
    def watching_this_thread(self) -> Iterator[None]:
        """Watches the calling thread as the server's."""
        logger, is_over = logging.getLogger("flwr"), threading.Event()

        def look_on() -> None:
            while not is_over.wait(self.INTERVAL):
                self._look()

        self._server = threading.get_ident()
        logger.addHandler(self)
        threading.Thread(target=look_on, daemon=True).start()
        try:
            yield
        finally:
            is_over.set()
            logger.removeHandler(self)
            self._server = None

    def sent(self) -> None:
        self._polls = self._idle_polls = self._own_sleeps = 0
        self._since = self._last = time.monotonic()
        self._last_cpu, self._has_slept = 0.0, False

    def polled(self) -> None:
        """Notes a look at the nodes, and gives up if the server only looks and sends nothing."""
        frame = sys._getframe(1)  # Its own frame would be a cycle, and hold the server's arrays.
        self._check(releases.nodes_wanted(frame), frame)
        if threading.get_ident() != self._server:
            return  # The older API has a thread that asks for as long as the app runs.
        now, cpu = time.monotonic(), time.thread_time()
        was_idle = cpu - self._last_cpu < min(_IDLE_CPU_SECONDS, (now - self._last) / 10)
        if not self._polls:
            self._since = now
        elif was_idle or self._has_slept:
            self._idle_polls += 1
        else:
            self._idle_polls = 0
        self._polls += 1
        self._last, self._last_cpu, self._has_slept = now, cpu, False
        is_waiting = self._idle_polls >= 3 or self._polls >= _BUSY_POLLS
        if is_waiting and now - self._since >= _PATIENCE_SECONDS:
            self._give_up(None, frame)

    def _look(self) -> None:
        """Gives up if the server is blocked in a client manager, which asks the grid nothing."""
        frame = sys._current_frames().get(self._server or 0)
        if (
            frame is None
            or frame.f_code.co_filename != threading.__file__
            or not any(map(releases.is_client_manager, releases.frames(frame)))
        ):
            self._blocked_seconds = 0.0
            return
        self._blocked_seconds += self.INTERVAL
        self._check(releases.nodes_wanted(frame), frame)
        if self._blocked_seconds > _MANAGER_PATIENCE_SECONDS:
            self._give_up(None, frame)

    def emit(self, record: logging.LogRecord) -> None:
        if str(record.msg).startswith(releases.SAMPLING_FAILED) and isinstance(record.args, tuple):
            self._check(record.args[-1] if record.args else None, sys._getframe())

    def _check(self, wanted: object, frame: FrameType) -> None:
        if isinstance(wanted, int) and wanted > self.nodes:
            self._give_up(wanted, frame)
