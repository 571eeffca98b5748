"""The clock, and other programs, which may read or write any file out of sight."""

import functools
import itertools
import os
import time
from typing import Any

from fedcount._no_data import marks
from fedcount._no_data.ledger import LEDGER, Source
from fedcount._no_data.libraries import files
from fedcount._no_data.library_call import Call
from fedcount._no_data.library_hooks import Action, Library
from fedcount._no_data.made_up import Float, number, plain
from fedcount._no_data.names import listing
from fedcount._no_data.unknown import Unknown, unknown

_PROGRAMS = listing(
    ("subprocess", "run call check_call check_output getoutput getstatusoutput Popen"),
    ("os", "popen system"),
)
_CLOCKS = listing(
    ("time", "time perf_counter monotonic process_time time_ns perf_counter_ns monotonic_ns")
)
# How many seconds the skipped work between two readings of the clock is taken to last at most.
_SLOW_WORK = 1800
_readings = itertools.count(1)
_ARCHIVES = listing(("tarfile.TarFile", "add"), ("zipfile.ZipFile", "write"))


def rule(call: Call) -> Action | None:
    if call.function is time.sleep:
        return lambda: None
    if not LEDGER.has_marks:
        return None
    if _CLOCKS.has(call):
        return functools.partial(_reading, call)
    if _PROGRAMS.has(call) and (call.marked or files.FILES.has_marked()):
        return functools.partial(_program, call)
    if _ARCHIVES.has(call) and files.FILES.has_marked() and not call.unknowns:
        return functools.partial(_archived, call)
    return None


def _reading(call: Call) -> Any:
    """Returns the time, which is marked as skipped work takes none."""
    now = number(call.run())
    if isinstance(now, Float):
        now._if_slow = plain(now) + _SLOW_WORK * next(_readings)
    return now


def _program(call: Call) -> Any:
    """Runs a program that may read made-up values. All that it prints or writes is unknown."""
    made = unknown("data", Source.VALUES)
    files.FILES.forget_all()
    if call.marked:  # It can't run, so any file that it names may lack what it would have written.
        for word in (part for one in marks.leaves(call.args) for part in _words(one)):
            files.FILES.record(word, made)
    else:
        process = call.run()
        if hasattr(process, "wait") and process.stdin is None and process.stdout is None:
            return process
        if hasattr(process, "kill") and process.stdin is not None:
            process.kill()  # What the program would write to it is unknown.
    for file in filter(files.is_file, call.arguments):
        files.written(file, unknown("many", made), is_whole=False)
    return made


def _words(argument: Any) -> list[str]:
    return str(argument).split() if isinstance(argument, str | os.PathLike) else []


def _archived(call: Call) -> Unknown:
    call.run()
    made = unknown("data", Source.VALUES)
    for file in filter(files.is_file, [getattr(call.owner, "fileobj", None)]):
        files.written(file, unknown("many", made), is_whole=False)
    LEDGER.replace(call.owner, made)
    return made


LIBRARY = Library(rule)
