"""Gives an unknown for a file that the program reads, that isn't there, and that it can't lack."""

import contextlib
import itertools
import os
import traceback
from pathlib import Path
from typing import Any

from fedcount._no_data import handlers, library_hooks, marks, notes, program
from fedcount._no_data.ledger import LEDGER
from fedcount._no_data.library_call import Call, perform
from fedcount._no_data.library_hooks import Action
from fedcount._no_data.unknown import Unknown, data, is_unknown
from fedcount._runs.prediction_events import StoodIn

# These read no file, or look at the frame of their caller, which has to be the program's.
_NOT_WATCHED = frozenset(
    """builtins typing collections enum dataclasses logging warnings hydra dotenv lightning
    pytorch_lightning subprocess fedcount argparse re""".split()
)
# Of the operating system's functions, only these read. `os.remove` would fail with data too.
_OF_THE_SYSTEM = frozenset(["os", "posix", "nt", "genericpath", "posixpath", "pathlib", "shutil"])
_READS = frozenset(
    """listdir scandir iterdir stat getsize getmtime open read_text read_bytes copy copy2 copyfile
    copytree move unpack_archive""".split()
)
_SEARCHES = frozenset("iterdir walk glob iglob rglob".split())
_LISTS = _SEARCHES | {"listdir", "scandir"}
_MAY_HOLD_A_MODEL = frozenset("torch pickle joblib dill keras tf_keras".split())

# The folders that skipped downloads would have filled.
_downloaded: set[str] = set()


def may_read(call: Call) -> bool:
    """Whether the call may read a path that it is given."""
    if not _paths(call) or call.unknowns:
        return False
    if call.name == "open":
        mode = call.argument(int(not call.is_method), "mode", "r")
        return isinstance(mode, str) and not set(mode) & set("wax")
    if call.library in _OF_THE_SYSTEM:
        return call.name in _READS or call.name in _LISTS
    is_framework = call.library in library_hooks.listed("never_stood_in")
    return call.library not in _NOT_WATCHED and not is_framework


def read(call: Call, action: Action) -> Any:
    """Returns the outcome of `action`, or an unknown if a file that isn't there ends it."""
    if call.name in _LISTS and any(map(_is_downloaded, _paths(call))):
        return data()
    is_search = call.name in _SEARCHES and call.library in (*_OF_THE_SYSTEM, "glob")
    if is_search and not os.path.exists(folder := _searched_folder(call)):
        return _stand_in(call, folder)  # A search finds nothing there, and raises no error.
    try:
        return perform(action)
    except FileNotFoundError as error:
        frames = traceback.walk_tb(error.__traceback__)
        is_from_program = any(program.OWN_MODULE in frame.f_globals for frame, _ in frames)
        # With its data, the program would have the file, and wouldn't reach its `except`.
        is_skipped = any(map(_is_downloaded, _paths(call)))
        if is_from_program or (handlers.would_catch(FileNotFoundError) and not is_skipped):
            raise
        return _stand_in(call, error.filename or _paths(call)[0])


def _searched_folder(call: Call) -> str:
    """Returns the part of a search's path that comes before any wildcard."""
    parts = Path(call.kwargs.get("root_dir") or "", *_paths(call)[: 1 + call.is_method]).parts
    is_pattern = call.name.endswith("glob")
    fixed = itertools.takewhile(
        lambda one: not set(one) & set("*?["), parts[:-1] if is_pattern else parts
    )
    return os.path.join(os.curdir, *fixed)


def leave_folder(path: Any) -> None:
    """Makes the folder that a skipped download would have filled. What it holds is unknown."""
    if isinstance(path, str | os.PathLike) and not is_unknown(path):
        folder = os.path.abspath(path)
        if not os.path.exists(folder):
            _downloaded.add(folder)
            with contextlib.suppress(OSError):
                os.makedirs(folder)


def _paths(call: Call) -> list[Any]:
    return [one for one in call.operands if isinstance(one, str | os.PathLike)]


def _is_downloaded(path: Any) -> bool:
    return any(Path(os.path.abspath(path)).is_relative_to(one) for one in tuple(_downloaded))


def _stand_in(call: Call, path: Any) -> Unknown:
    notes.report(StoodIn("file", os.path.normpath(os.fsdecode(path))))
    made = data()
    made._may_be_model = call.library in _MAY_HOLD_A_MODEL
    if marks.is_layer(type(call.owner)):
        marks.perturb(call.owner)
    elif call.is_method and not isinstance(call.owner, os.PathLike):
        LEDGER.replace(call.owner, made)
    return made
