"""Tells whose fault an error is: the app's, fedcount's, or that of the missing data."""

import json
import linecache
import re
import traceback
from pathlib import Path
from types import FrameType

from fedcount._no_data import marks
from fedcount._no_data.state import APP_MARK, STATE, TEXT_MARK, Blame
from fedcount._no_data.unknown import Made

_PACKAGE = str(Path(__file__).parents[1])
_OF_MISSING_DATA = re.compile("NeedsDataError|FileNotFoundError|URLError|ConnectionError")
_OF_AN_UNKNOWN = re.compile(f"{TEXT_MARK}|Unknown")
_NEVER_OF_THE_DATA = (ImportError, ZeroDivisionError, NameError, SyntaxError, SystemExit)


def failed(error: BaseException) -> None:
    """Tells the parent whose fault an error that ends the app is, and its traceback."""
    frames = list(traceback.walk_tb(error.__traceback__))
    blame = _blame(error, frames)
    shown = [one for one in frames if blame == "fedcount" or not _is_fedcounts(one[0])]
    lines = [
        "Traceback (most recent call last):\n",
        *traceback.StackSummary.extract(iter(shown)).format(),
        *traceback.format_exception_only(error),
    ]
    STATE.note("error", json.dumps([blame, "".join(lines).rstrip(), STATE.other_answers]))


def _blame(error: BaseException, frames: list[tuple[FrameType, int]]) -> Blame:
    text = "".join(traceback.format_exception_only(error))
    if _OF_MISSING_DATA.search(text):
        return "data"
    if isinstance(error, _NEVER_OF_THE_DATA):
        return "app"
    known = [frame for frame, _ in frames if APP_MARK in frame.f_globals or _is_fedcounts(frame)]
    # A hook raised it, or called a library wrongly.
    is_misuse = isinstance(error, AttributeError | TypeError)
    if known and _is_hook(known[-1]) and (is_misuse or known[-1] is frames[-1][0]):
        return "fedcount"
    if _OF_AN_UNKNOWN.search(text):
        return "data"
    last = max((at for at, (one, _) in enumerate(frames) if APP_MARK in one.f_globals), default=-1)
    handed = [[*frame.f_locals.values()] for frame, _ in frames[last + 1 :]]
    is_made_up = any(isinstance(one, Made) for one in marks.found_in(handed, fields=True))
    if is_made_up or (handed and STATE.kept.get("has guessed")):
        return "made-up value"
    lacks_something = isinstance(error, AttributeError | KeyError) or "NoneType" in text
    return "skipped work" if lacks_something and _names_a_mark(*frames[last]) else "app"


def _is_fedcounts(frame: FrameType) -> bool:
    return frame.f_code.co_filename.startswith(_PACKAGE) and APP_MARK not in frame.f_globals


def _is_hook(frame: FrameType) -> bool:
    """`perform` is none, as it only does what the app asked for."""
    is_ours = re.search(r"^fedcount\..*(no|without)_data", frame.f_globals.get("__name__", ""))
    return bool(is_ours) and frame.f_code.co_name not in ("perform", "run_source", "import_")


def _names_a_mark(frame: FrameType, number: int) -> bool:
    """Whether any variable in this line of the app holds something that is made up."""
    line, variables = linecache.getline(frame.f_code.co_filename, number), frame.f_globals
    variables = variables | dict(frame.f_locals)
    values = [variables.get(name) for name in re.findall(r"\w+", line)]
    return next(marks.found_in(values, fields=True), None) is not None
