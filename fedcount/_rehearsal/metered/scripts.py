"""Runs a script or a notebook, and reports what one of its `Meter`s is told."""

import os
import threading
from collections.abc import Callable
from pathlib import Path

from fedcount._core import units
from fedcount._core.errors import FedcountError
from fedcount._rehearsal import main_module, scripts
from fedcount._rehearsal.request import Request
from fedcount._rehearsal.session import Session
from fedcount._runs import events, meter_events


def prepare(request: Request) -> Request:
    if request.nodes or request.clients:
        raise FedcountError(
            "a script with a Meter makes its own clients; drop --nodes and --client, and change"
            " their number with the script's own arguments, after --"
        )
    return request


def run(session: Session, run_main: Callable[[], None]) -> None:
    """Calls `run_main` to its end, or until the `Meter` has counted the rounds that are wanted."""
    meters = _Meters(session)
    meter_events.listen(meters.for_new_one)
    if session.request.python:  # A new interpreter there would have no fedcount to import.
        main_module.fork_new_processes()
    session.enter(Path(session.request.folder))
    session.channel.report_thread_errors()
    scripts.run_to_its_end(session, run_main)
    meters.check_one_was_counted()


class _Meters:
    """Numbers the meters from 1 as the script makes them. The one that --run names is counted."""

    def __init__(self, session: Session) -> None:
        self._session, self._wanted = session, session.request.run
        self._process, self._lock = os.getpid(), threading.Lock()
        self._made = 0
        self._has_counted = False

    def for_new_one(self) -> meter_events.MeterEvents | None:
        session, channel = self._session, self._session.channel
        if os.getpid() != self._process:
            refusal = "a Meter is rehearsed only in the script's first process; make it there"
            channel.exit(events.Refused(refusal))
        with self._lock:
            self._made = number = self._made + 1
        if number == self._wanted + 1:
            channel.emit(
                events.Warned(
                    f"the script makes several Meters, and this is the count of number"
                    f" {self._wanted:,}; --run {number} takes the next"
                )
            )
        if number != self._wanted:
            return None
        return meter_events.MeterEvents(
            self._emit,
            stop_after=session.request.stop_after,
            stop=channel.exit,
            data=session.hooks is None,
            measure=session.hooks and session.hooks.measured,
        )

    def check_one_was_counted(self) -> None:
        if not self._made:
            self._session.channel.unstarted(scripts.NO_RUN)
        made = f"the script made {units.plural(self._made, 'Meter')}"
        if self._made < self._wanted:
            raise FedcountError(f"{made}, so there is no --run {self._wanted:,}")
        # Without data, this may be only the side of a test on which nothing is sent.
        if not self._has_counted and self._session.hooks is None:
            which = "it" if self._made == 1 else f"number {self._wanted:,}"
            choice = "" if self._made == 1 else ", or take another with --run"
            raise FedcountError(
                f"{made}, and told {which} of no message; call its `down` and `up`{choice}"
            )

    def _emit(self, event: events.Event) -> None:
        self._has_counted |= isinstance(event, events.Sent)
        self._session.channel.emit(event)
