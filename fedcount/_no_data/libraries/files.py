"""Carries marks through bytes and files, and keeps the app from sleeping and downloading.

Marked values are really encoded, so that they can be decoded again. The size of the encoding is
known only in a format that doesn't look at values. A library that is to save them under a path
saves them in memory, and leaves an empty file.
"""

import contextlib
import functools
import io
import math
import os
import re
import time
from typing import Any, NoReturn

from fedcount._no_data import marks, skipping
from fedcount._no_data.skipping import Action, Call, Library, perform
from fedcount._no_data.state import STATE, NeedsDataError, Source
from fedcount._no_data.unknown import (
    Bool,
    Int,
    Number,
    Text,
    Unknown,
    as_unknown,
    is_unknown,
    unknown,
)

_SAVES = re.compile(
    r"save.*|dump(_.*)?|export|(im)?write(?!r$).*|to_(csv|json|pickle|parquet)|tofile"
)
_LOADS = re.compile(r"load.*|read_(?!bytes|text).*|fromfile|unpack.*")
_OPENS = re.compile(r"open|read_(bytes|text)|getsize|stat|\w*File")
_MOVES = frozenset("copy copy2 copyfile move rename replace".split())
_CARRIES = frozenset("encode decode hex frombuffer tobytes bytes".split())
_CODECS = frozenset("zlib gzip bz2 lzma zipfile json msgpack yaml csv joblib".split())
# In these, the length follows the shapes and the dtypes.
_FIXED = frozenset(
    "pickle io base64 binascii struct hashlib hmac cryptography Crypto safetensors".split()
)
_DOWNLOADS = re.compile(r"urlopen|urlretrieve|get_file|snapshot_download|hf_hub_download")
_MOST_SAVED_ELEMENTS = 50_000_000
_NOT_RUN = object()
_READS_OUT_OF_SIGHT = re.compile(r"subprocess\.(?!Popen).*|os\.popen|tarfile\.add|zipfile\.write")
# The seconds by which a file's time may lag behind the clock.
_TICK_OF_FILES = 0.02


def rule(call: Call) -> Action | None:
    if call.function is time.sleep:
        return lambda: None
    if _DOWNLOADS.fullmatch(call.name) or call.module in ("requests.api", "gdown.download"):
        return functools.partial(refuse_download, f"{call.module}.{call.name}")
    if not STATE.has_marks:
        return None
    if call.library == "time" and STATE.party.client is not None:  # Skipped work takes no time.
        return lambda: marks.mark(call.run(), wholes=call.name.endswith("ns"))
    may_read = "first marked file" in STATE.kept and not call.unknowns
    if may_read and _READS_OUT_OF_SIGHT.fullmatch(f"{call.library}.{call.name}"):
        return functools.partial(_out_of_sight, call)
    if call.name in _MOVES and call.library in ("os", "posix", "shutil", "pathlib"):
        paths = [
            os.path.abspath(one) for one in call.operands if isinstance(one, str | os.PathLike)
        ]
        STATE.contents.update({one: _stored(paths[0]) for one in paths[1:2]})
    is_codec = call.library in _CODECS or call.library in _FIXED or _path(call) is not None
    has_file = any(map(_is_file, call.operands))
    is_carried = call.name in _CARRIES and any(
        isinstance(one, bytes | str) or getattr(one, "_sample", None) is not None
        for one in call.marked
    )
    if is_codec or has_file or is_carried:
        return functools.partial(_coded, call, call.function)
    return None


def _skipped(call: Call) -> Any:
    """Does a method of an unknown that is bytes or a file, or that saves it."""
    if isinstance(call.function, Unknown):
        sample = getattr(call.owner, "_sample", None)
        if (_is_file(sample) or call.name in _CARRIES) and hasattr(sample, call.name):
            return _coded(call, getattr(sample, call.name))
        if _SAVES.fullmatch(call.name) and (path := _path(call)):
            _saved(path, unknown("data"))
    return None


def refuse_download(what: str) -> NoReturn:
    raise NeedsDataError(f"{what} would download")


def _is_file(value: Any) -> bool:
    return isinstance(value, io.IOBase) or type(value).__name__ == "_TemporaryFileWrapper"


def _path(call: Call) -> Any:
    """Returns the path that the call reads or writes, if it does."""
    name = call.name
    if not any(kind.fullmatch(name) for kind in (_SAVES, _LOADS, _OPENS)) or name == "loads":
        return None
    named = [value for key, value in call.kwargs.items() if re.search(r"^f$|file|path|dir", key)]
    # What `json.dump` and its like take first is the thing to write.
    given = () if name.startswith("write") else call.args[name == "dump" and call.owner is None : 2]
    paths = (one for one in (call.owner, *given, *named) if isinstance(one, str | os.PathLike))
    return None if any(map(_is_file, call.operands)) else next(paths, None)


def _stored(path: str) -> Any:
    """Returns a file's mark. One that was written out of sight may be made from any marked file."""
    since = STATE.kept.get("first marked file", math.inf) - _TICK_OF_FILES
    if path not in STATE.contents and os.path.isfile(path) and os.path.getctime(path) >= since:
        return unknown("many", Source.VALUES)
    return STATE.contents.get(path)


def _out_of_sight(call: Call) -> Unknown:
    """Runs a program or fills an archive, either of which may read any marked file."""
    call.run()
    made = unknown("data", Source.VALUES)
    for file in filter(_is_file, [*call.arguments, getattr(call.owner, "fileobj", None)]):
        _written(file, unknown("many", made), is_whole=False)
    STATE.change(call.owner or made, made)
    return made


def _coded(call: Call, function: Any) -> Any:
    """Does a call that encodes, decodes, saves or loads."""
    path, saves = _path(call), _SAVES.fullmatch(call.name) or call.name == "print"
    key = os.path.abspath(path) if path else ""
    mode = call.argument(int(call.owner is None), "mode", "") if call.name == "open" else ""
    if saves or "w" in str(mode):
        STATE.contents[key] = None
        if key.startswith(os.getcwd() + os.sep):  # A skipped download may have made its folder.
            perform(os.makedirs, os.path.dirname(key), exist_ok=True)
    stored = _stored(key)
    found = list(marks.found_in([stored, call.operands], fields=True))
    if not found:
        result, files = call.run(), list(filter(_is_file, call.operands))
        if files and (hasattr(result, "close") or call.library == "csv"):
            STATE.behind.set(result, files)  # As a compressor writes to its file.
        return result
    if (saves or call.name == "dumps") and any(type(one) in (Int, Bool) for one in found):
        STATE.kept["saved a count"] = True
    return _save(call, function, found) if saves else _convert(call, function, found, stored)


def _save(call: Call, function: Any, found: list[Any]) -> Any:
    path, buffer, made = _path(call), io.BytesIO(), unknown("many", *found, Source.VALUES)
    elements = sum(math.prod(one.shape) for one in found if marks.is_array(one))
    is_affordable = not path or (call.owner is None and elements < _MOST_SAVED_ELEMENTS)
    result = _with_real_values(call, function, found, buffer) if is_affordable else _NOT_RUN
    made._sample = buffer.getvalue() or None
    if path:
        _saved(path, made, is_folder=call.name == "save_pretrained")
    source = marks.source_in(*found)
    for file in filter(_is_file, [getattr(call.owner, "_sample", call.owner), *call.arguments]):
        mark = source if _is_fixed(call, found) else unknown("many", made)
        _written(file, mark, is_whole=result is not _NOT_RUN)
    if not path and not _is_file(call.owner) and STATE.behind.get(call.owner):
        _written(call.owner, made, is_whole=False)
    return None if result is _NOT_RUN else result


def _convert(call: Call, function: Any, found: list[Any], stored: Any) -> Any:
    """`stored` is the unknown that stands for the file at the call's path, if there is one."""
    made, content = unknown("many", *found, Source.VALUES), getattr(stored, "_sample", None)
    buffer = io.BytesIO(content) if isinstance(content, bytes) and content else None
    if buffer and call.name == "open":
        result: Any = buffer
    elif stored is None or content is not None:
        result = _with_real_values(call, function, [x for x in found if x is not stored], buffer)
    else:
        result = _NOT_RUN
    if result is _NOT_RUN:
        is_plain = stored is None and not isinstance(call.function, Unknown)
        return skipping.skip(call) if is_plain else _unread(call, made)
    if _LOADS.fullmatch(call.name):
        return _loaded(call, result)
    # What was encoded to a known length has it again once it is decoded.
    is_known = type(result) in (bytes, str) and isinstance(STATE.contents.get(hash(result)), Source)
    if is_known or (_is_fixed(call, found) and (not isinstance(result, str) or result.isascii())):
        source = marks.source_in(*found)
        STATE.contents.update({hash(result): source} if isinstance(result, str) else {})
        return marks.mark([result, call.owner], source, wholes=False)[0]
    made._sample = result
    return marks.mark(result) if result is None or isinstance(result, int) else made


def _with_real_values(call: Call, function: Any, found: list[Any], buffer: Any) -> Any:
    """Runs the call with `buffer` for its path, and the real bytes behind each unknown operand."""
    path, given = _path(call), [one for one in map(as_unknown, call.operands) if one is not None]
    if len(given) != sum(map(is_unknown, found)) or any(one._sample is None for one in given):
        return _NOT_RUN

    def real(value: Any) -> Any:
        if value is path and buffer:
            return buffer
        return as_unknown(value)._sample if is_unknown(value) else marks.plain_nest(value)

    try:
        keywords = {key: real(value) for key, value in call.kwargs.items()}
        return perform(function, *map(real, call.args), **keywords)
    except Exception:
        if given or path:
            return _NOT_RUN
        raise


def _loaded(call: Call, result: Any) -> Any:
    """Marks what was decoded. Its whole numbers stay plain only if none can have been marked."""
    is_typed = call.library in ("pickle", "torch", "numpy", "joblib")
    has_counts = STATE.kept.get("saved a count") or any(isinstance(x, Text) for x in call.args)
    wholes = bool(has_counts) or not is_typed
    return marks.mapped(
        lambda one: one if isinstance(one, str) else marks.mark(one, Source.VALUES, wholes), result
    )


def _unread(call: Call, made: Unknown) -> Unknown:
    if marks.is_layer(type(call.owner)):
        marks.perturb(call.owner)
    elif call.owner is not None and not isinstance(call.owner, type | os.PathLike | Unknown):
        STATE.change(call.owner, made)
    return unknown("data", made)


def _is_fixed(call: Call, found: list[Any]) -> bool:
    """Whether the length of what the call makes follows only shapes and dtypes."""
    if any(map(is_unknown, found)) or _path(call):
        return False
    if call.library == "pickle" or (call.library, call.name) == ("torch", "save"):
        # A pickle gives a larger whole number more bytes.
        left = marks.found_in(marks.plain_nest(call.arguments), fields=True)
        return not any(type(one) is Int for one in found) and not any(
            isinstance(one, Number) for one in left
        )
    is_raw = call.library == "numpy" and call.name in ("save", "savez", "load")
    return call.library in _FIXED or call.name in _CARRIES or is_raw or call.name == "load"


def _written(file: Any, mark: Any, is_whole: bool) -> None:
    """Marks an open file, those that it writes to, and their paths."""
    earlier = as_unknown(file)
    if isinstance(mark, Source):
        marks.mark(file, mark)
    else:
        mark._sample = file if is_whole and (earlier is None or earlier._sample) else None
        STATE.changed.set(file, mark)
    if isinstance(name := getattr(file, "name", None), str) and os.path.isfile(name):
        STATE.kept.setdefault("first marked file", time.time())
        STATE.contents[os.path.abspath(name)] = stored = unknown("many", mark)
        stored._sample = name if is_whole else None
        file.flush()
    for below in STATE.behind.get(file) or ():
        _written(below, unknown("many", mark), is_whole)


def _saved(path: Any, made: Unknown, is_folder: bool = False) -> None:
    STATE.kept.setdefault("first marked file", time.time())
    # NumPy adds its suffix to a name that lacks it.
    for name in [os.path.abspath(path) + suffix for suffix in ("", ".npy", ".npz")]:
        STATE.contents[name] = made
        with contextlib.suppress(OSError):
            if is_folder:
                os.makedirs(path, exist_ok=True)
            else:
                open(name, "xb").close()


LIBRARY = Library(rule, _skipped)
