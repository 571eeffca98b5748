"""Runs a program that is prepared, with data or without, and turns its failure into an error."""

import contextlib
import dataclasses
import functools
from pathlib import Path

from fedcount._core import units
from fedcount._core.errors import FedcountError
from fedcount._rehearsal import failures, launching, programs, scripts, sources
from fedcount._rehearsal.commands import Command
from fedcount._rehearsal.hints import advice, data
from fedcount._rehearsal.interfaces import Advice, Situation
from fedcount._rehearsal.parent import ChildRunner, Progress
from fedcount._rehearsal.request import Request
from fedcount._runs.events import Failed
from fedcount._runs.message_log import MessageLog

_OF_A_SCRIPT = "the run", "its settings"


class Rehearsal:
    """One rehearsal. Without data it is several runs of the program, within one timeout."""

    def __init__(self, request: Request, command: Command, progress: Progress | None) -> None:
        self._request, self._command = request, command
        self._runner = ChildRunner(command.timeout, progress)
        # The failure, or None, of each run without data that has ended.
        self._ends: list[Failed | None] = []

    def log(self, launch: launching.Launcher | None) -> MessageLog:
        """Returns what the program sent, or raises an error that says what to do."""
        try:
            if self._command.data:
                log = self._runner.run(self._request, launch or launching.new_interpreter)
            else:
                log = self._without_data(launch)
        except failures.TimedOutError as late:
            raise advice.timed_out(late, self._command, len(self._ends)) from None
        finally:
            self._runner.cancel()
        if log.failure:
            situation = self._situation(log.failure, log)
            raise failures.error_of(situation, self._advice(situation))
        if log.complete and not any(sent.round for sent in log.messages):
            raise self._no_round(log)
        return log

    def way_past_the_data(self, log: MessageLog) -> str:
        """Returns the next command for a rehearsal that its absent data ended early, or nothing."""
        failure = None if log.complete else next(filter(None, self._ends), None)
        if failure is None:
            return ""
        situation = self._situation(failure, log)
        found = advice.about(situation)
        if not found.commands:
            found = data.past_the_data(situation)
        return failures.in_words(Advice(commands=found.commands))

    def _without_data(self, launch: launching.Launcher | None) -> MessageLog:
        """Returns the log that several runs agree on. They are forks, which share their imports."""
        from fedcount import _no_data
        from fedcount._rehearsal.fork_server import ForkServer

        def run(setting: _no_data.Setting) -> MessageLog:
            request = dataclasses.replace(self._request, without_data=setting)
            once = functools.partial(self._runner.run, request)
            log = once(launch) if launch else server.run(once)
            self._ends.append(log.failure)
            return log

        folder, command = Path(self._request.folder), self._command
        with contextlib.closing(ForkServer()) as server:
            return _no_data.rehearse_without_data(folder, command.loaders, run, command.stubs)

    def without_arguments(self, log: MessageLog) -> MessageLog:
        """Returns the log with none of the program's arguments, as a report may store all of it."""
        blanked = functools.partial(self._command.blanked, is_prose=True)
        return dataclasses.replace(
            log,
            warnings=tuple(map(blanked, log.warnings)),
            unknown_sizes=tuple(map(blanked, log.unknown_sizes)),
            discarded=tuple(map(blanked, log.discarded)),
        )

    def _situation(self, failure: Failed, log: MessageLog) -> Situation:
        request = self._request
        nodes = log.clients or request.nodes or 0
        return Situation(failure, request, self._command, *programs.rows_of(request), nodes)

    def _advice(self, situation: Situation) -> Advice:
        found = advice.about(situation)
        if situation.failure.kind != "unstarted" or found.text:
            return found
        text = ""
        if situation.failure.error == scripts.NO_RUN:
            text = f"it does that by {programs.ways_to_start()}; give it its arguments after --"
        return Advice(text, self._other_programs())

    def _other_programs(self) -> list[Command]:
        """Returns the commands for the programs nearest to a script that starts no run itself."""
        given = self._command
        folder = sources.path_of(self._request.target, self._request.folder).parent
        above = (one for one in folder.parents if one.is_relative_to(given.folder.parent))
        for one in (folder, *above):
            if one == given.folder.parent and not (one / "pyproject.toml").is_file():
                break
            found = [given.merged_into(new) for new in programs.commands_in(one, given)]
            if others := [command for command in found if str(command) != str(given)]:
                return others
        return []

    def _no_round(self, log: MessageLog) -> FedcountError:
        situation = self._situation(Failed("server", ""), log)
        kind, (more, commands) = situation.kind, advice.more_nodes(situation)
        subject, settings = (kind.server, "the run config") if kind.has_config else _OF_A_SCRIPT
        cause = "; ".join([f"{subject} ended before its first round", *log.warnings])
        stored = self._command.blanked(cause, is_prose=True)
        few = f"if it needs more than {units.plural(situation.nodes, 'node')}, {more}"
        found = Advice(f"check {settings}, and {few}", commands)
        return failures.error(cause, found, storable_cause=stored)
