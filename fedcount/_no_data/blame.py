"""Tells whose fault an error is: the program's, fedcount's, or that of the missing data."""

import dis
import re
import traceback
from pathlib import Path
from types import FrameType

from fedcount._no_data import marks, notes, program
from fedcount._no_data.branches import BRANCHES
from fedcount._no_data.guesses import GUESSES
from fedcount._no_data.ledger import LEDGER
from fedcount._no_data.made_up import Made
from fedcount._no_data.unknown import TEXT_MARK
from fedcount._runs.prediction_events import Blame, ErrorBlamed

_PACKAGE = str(Path(__file__).parents[1])
_OF_MISSING_DATA = re.compile("NeedsDataError|FileNotFoundError|URLError|ConnectionError")
_OF_AN_UNKNOWN = re.compile(f"{TEXT_MARK}|Unknown")
_NEVER_OF_THE_DATA = (ImportError, ZeroDivisionError, NameError, SyntaxError, SystemExit)


def failed(error: BaseException) -> None:
    """Tells the parent whose fault an error that ends the program is, and its traceback."""
    frames = list(traceback.walk_tb(error.__traceback__))
    blame = _blame(error, frames)
    shown = [one for one in frames if blame == "fedcount" or not _is_fedcounts(one[0])]
    lines = [
        "Traceback (most recent call last):\n",
        *traceback.StackSummary.extract(iter(shown)).format(),
        *traceback.format_exception_only(error),
    ]
    notes.report(ErrorBlamed(blame, "".join(lines).rstrip(), tuple(BRANCHES.other_sides.items())))


def _blame(error: BaseException, frames: list[tuple[FrameType, int]]) -> Blame:
    text = "".join(traceback.format_exception_only(error))
    if _OF_MISSING_DATA.search(text):
        return "data"
    if isinstance(error, UnboundLocalError) and LEDGER.has_marks:
        return "skipped work"  # A skipped loop or branch may have set the variable.
    if isinstance(error, NameError) and frames and _is_hook(frames[-1][0]):
        return "fedcount"
    if isinstance(error, _NEVER_OF_THE_DATA):
        return "app"
    frames = [one for one in frames if not _only_redirects(one[0])] or frames
    known = [
        frame
        for frame, _ in frames
        if program.OWN_MODULE in frame.f_globals or _is_fedcounts(frame)
    ]
    # A hook raised it, or called a library wrongly.
    is_misuse = isinstance(error, AttributeError | TypeError)
    if known and _is_hook(known[-1]) and (is_misuse or known[-1] is frames[-1][0]):
        return "fedcount"
    if _OF_AN_UNKNOWN.search(text):
        return "data"
    last = max(
        (at for at, (one, _) in enumerate(frames) if program.OWN_MODULE in one.f_globals),
        default=-1,
    )
    handed = [[*frame.f_locals.values()] for frame, _ in frames[last + 1 :]]
    is_made_up = any(isinstance(one, Made) for one in marks.found_in(handed, fields=True))
    if is_made_up or (handed and GUESSES.sizes):
        return "made-up value"
    lacks_something = isinstance(error, AttributeError | KeyError) or "NoneType" in text
    return "skipped work" if lacks_something and _names_a_mark(*frames[last]) else "app"


def _is_fedcounts(frame: FrameType) -> bool:
    return (
        frame.f_code.co_filename.startswith(_PACKAGE) and program.OWN_MODULE not in frame.f_globals
    )


def _only_redirects(frame: FrameType) -> bool:
    return ".workspace" in frame.f_globals.get("__name__", "") and _is_fedcounts(frame)


def _is_hook(frame: FrameType) -> bool:
    """Whether a frame is one of this package's hooks.

    `perform` is none, as it only does what the program asked for.
    """
    is_ours = re.search(r"^fedcount\..*(no|without)_data", frame.f_globals.get("__name__", ""))
    return bool(is_ours) and frame.f_code.co_name not in (
        "perform",
        "run_source",
        "__call__",
        "read",
    )


def _names_a_mark(frame: FrameType, number: int) -> bool:
    """Whether any variable in this line of the program holds something that is made up."""
    spans = [range(start, end) for start, end, line in frame.f_code.co_lines() if line == number]
    steps = (
        one for one in dis.get_instructions(frame.f_code) if any(one.offset in s for s in spans)
    )
    variables = frame.f_globals | dict(frame.f_locals)
    names = [name for one in steps for name in marks.leaves(one.argval) if isinstance(name, str)]
    return next(marks.found_in(list(map(variables.get, names)), fields=True), None) is not None
