"""Carries marks through bytes and files.

Marked values are really encoded, so that they can be decoded again. The size of the encoding is
known only in a format that doesn't look at values. A library that is to save them under a path
saves them in memory, and leaves an empty file.
"""

import contextlib
import copy
import functools
import io
import math
import os
import re
import time
from typing import Any

from fedcount._no_data import guessed_sizes, marks, parties, program, skipping
from fedcount._no_data.ledger import LEDGER, Source
from fedcount._no_data.library_call import Call, perform
from fedcount._no_data.library_hooks import Action, Library
from fedcount._no_data.made_up import Bool, Float, Int, Text, plain
from fedcount._no_data.names import listing
from fedcount._no_data.unknown import Unknown, as_unknown, is_unknown, kind_of, unknown

_SAVES = re.compile(
    r"save.*|dump(_.*)?|export|(im)?write(?!r$).*|to_(csv|json|pickle|parquet)|tofile"
)
_LOADS = re.compile(r"load.*|read_(?!bytes|text).*|fromfile|unpack.*")
_OPENS = re.compile(r"open|read_(bytes|text)|getsize|stat|\w*File")
_MOVES = frozenset("copy copy2 copyfile move rename replace".split())
_CARRIES = frozenset("encode decode hex frombuffer tobytes bytes".split())
_CODECS = frozenset(
    """zlib gzip bz2 lzma zipfile json msgpack yaml csv joblib pickle io base64 binascii struct
    hashlib hmac blake2 cryptography Crypto safetensors""".split()
)
# In these, the length follows the shapes and the dtypes. A pickle is checked by `_is_fixed`.
_FIXED = listing(
    ("base64", "b64encode b64decode urlsafe_b64encode urlsafe_b64decode b32encode b16encode"),
    ("binascii", "hexlify unhexlify b2a_base64 crc32"),
    ("struct struct.Struct", "pack unpack unpack_from"),
    ("hashlib", "md5 sha1 sha256 sha512 blake2b"),
    ("hmac", "new digest"),
    ("_hashlib.HASH _hashlib.HMAC hmac.HMAC _blake2.blake2b", "update digest hexdigest"),
    ("io", "BytesIO"),
    ("io.IOBase", "read write getvalue getbuffer seek tell flush close"),
    ("cryptography.fernet.Fernet", "encrypt decrypt"),
    ("cryptography.hazmat.primitives.ciphers.aead.AESGCM", "encrypt decrypt"),
    ("safetensors.numpy safetensors.torch", "save load"),
    ("numpy", "save savez load frombuffer"),
    ("numpy.ndarray", "tobytes"),
    ("torch", "load"),
    ("builtins", "bytes"),
    ("builtins.bytes", "hex decode"),
    ("builtins.str", "encode"),
)
_MOST_SAVED_ELEMENTS = 50_000_000
_NOT_RUN = object()
# The seconds by which a file's time may lag behind the clock.
_TICK_OF_FILES = 0.02


class Files:
    """The marks of files, by their paths.

    Attributes:
      has_saved_a_count: Whether a marked whole number was encoded, which may come back plain.
    """

    def __init__(self) -> None:
        self.has_saved_a_count = False
        # An unknown, or None for a file that the program is seen to write with no mark.
        self._marks: dict[str, Any] = {}
        self._first_marked_at = math.inf

    def has_marked(self) -> bool:
        return self._first_marked_at < math.inf

    def record(self, path: Any, mark: Any) -> None:
        self._marks[os.path.abspath(path)] = mark
        if mark is not None:
            self._first_marked_at = min(self._first_marked_at, time.time())

    def forget_all(self) -> None:
        """Takes each file that is written from now on, or was since a marked one, for unknown."""
        self._marks.clear()
        self._first_marked_at = min(self._first_marked_at, time.time())

    def mark_of(self, path: Any) -> Any:
        """Returns a file's mark. One that was written out of sight may hold any marked value."""
        path, since = os.path.abspath(path), self._first_marked_at - _TICK_OF_FILES
        if path not in self._marks and os.path.isfile(path) and os.path.getctime(path) >= since:
            return unknown("many", Source.VALUES)
        return self._marks.get(path)


FILES = Files()


def rule(call: Call) -> Action | None:
    if not LEDGER.has_marks:
        return None
    if call.name in _MOVES and call.library in ("os", "posix", "shutil", "pathlib"):
        paths = [one for one in call.operands if isinstance(one, str | os.PathLike)]
        if len(paths) > 1:
            FILES.record(paths[1], FILES.mark_of(paths[0]))
    is_codec = call.library in _CODECS or _path(call) is not None
    has_file = any(map(is_file, call.operands))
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
        if (is_file(sample) or call.name in _CARRIES) and hasattr(sample, call.name):
            return _coded(call, getattr(sample, call.name))
        if _SAVES.fullmatch(call.name) and (path := _path(call)):
            _saved(path, unknown("data"))
    return None


def is_file(value: Any) -> bool:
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
    return None if any(map(is_file, call.operands)) else next(paths, None)


def _coded(call: Call, function: Any) -> Any:
    """Does a call that encodes, decodes, saves or loads."""
    path, saves = _path(call), _SAVES.fullmatch(call.name) or call.name == "print"
    key = os.path.abspath(path) if path else ""
    mode = call.argument(int(call.owner is None), "mode", "") if call.name == "open" else ""
    if key and (saves or "w" in str(mode)):
        FILES.record(key, None)
        if key.startswith(os.getcwd() + os.sep):  # A skipped download may have made its folder.
            perform(os.makedirs, os.path.dirname(key), exist_ok=True)
    stored = FILES.mark_of(key) if key else None
    found = list(marks.found_in([stored, call.operands], fields=True))
    if not found:
        result, files = call.run(), list(filter(is_file, call.operands))
        if files and (hasattr(result, "close") or call.library == "csv"):
            LEDGER.possible_aliases.set(result, files)  # As a compressor writes to its file.
        return result
    if (saves or call.name == "dumps") and any(type(one) in (Int, Bool) for one in found):
        FILES.has_saved_a_count = True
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
    for file in filter(is_file, [getattr(call.owner, "_sample", call.owner), *call.arguments]):
        mark = source if _is_fixed(call, found) else unknown("many", made)
        written(file, mark, is_whole=result is not _NOT_RUN)
    if not path and not is_file(call.owner) and LEDGER.possible_aliases.get(call.owner):
        written(call.owner, made, is_whole=False)
    return None if result is _NOT_RUN else result


def _convert(call: Call, function: Any, found: list[Any], stored: Any) -> Any:
    """Runs a call that encodes or decodes on real values, and marks its result.

    `stored` is the unknown that stands for the file at the call's path, if there is one.
    """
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
    is_known = type(result) in (bytes, str) and isinstance(
        LEDGER.contents.get(hash(result)), Source
    )
    if is_known or (_is_fixed(call, found) and (not isinstance(result, str) or result.isascii())):
        source = marks.source_in(*found)
        LEDGER.contents.update({hash(result): source} if isinstance(result, str) else {})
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
        return as_unknown(value)._sample if is_unknown(value) else _with_plain_floats(call, value)

    try:
        keywords = {key: real(value) for key, value in call.kwargs.items()}
        return perform(function, *map(real, call.args), **keywords)
    except Exception:
        if given or path:
            return _NOT_RUN
        raise


def _is_pickling(call: Call) -> bool:
    return call.library == "pickle" or (call.library, call.name) == ("torch", "save")


def _with_plain_floats(call: Call, value: Any) -> Any:
    """Returns a value with plain numbers in its nests, and in the objects of a pickle."""
    value = marks.plain_nest(value)
    found = marks.found_in(value, fields=True) if _is_pickling(call) and not is_file(value) else ()
    plains = {id(one): plain(one) for one in found if type(one) in (Float, Bool)}
    return copy.deepcopy(value, plains) if plains else value


def _loaded(call: Call, result: Any) -> Any:
    """Marks what was decoded. Its whole numbers stay plain only if none can have been marked."""
    is_typed = call.library in ("pickle", "torch", "numpy", "joblib")
    has_counts = FILES.has_saved_a_count or any(isinstance(x, Text) for x in call.args)
    wholes = bool(has_counts) or not is_typed

    def marked(value: Any) -> Any:
        has_fields = program.is_own(type(value)) and hasattr(value, "__dict__")
        if (
            has_fields
            and not marks.is_model(value)
            and parties.current().is_first_time("load", value)
        ):
            vars(value).update(marks.mapped(marked, vars(value)))
        return value if isinstance(value, str) else marks.mark(value, Source.VALUES, wholes)

    return marks.mapped(marked, result)


def _unread(call: Call, made: Unknown) -> Unknown:
    if marks.is_layer(type(call.owner)):
        marks.perturb(call.owner)
    elif call.owner is not None and not isinstance(call.owner, type | os.PathLike | Unknown):
        LEDGER.replace(call.owner, made)
    return unknown("data", made)


def _is_fixed(call: Call, found: list[Any]) -> bool:
    """Whether the length of what the call makes follows only shapes and dtypes."""
    if any(is_unknown(one) or guessed_sizes.has_guess(one) for one in found) or _path(call):
        return False
    if _is_pickling(call):
        # A pickle gives a larger whole number more bytes, every float nine, and a bool one.
        return Int not in map(type, found)
    if isinstance(call.function, Unknown):
        return False
    has_count = call.name == "bytes" and kind_of(call.argument(0, "source")) == "number"
    has_count |= call.name == "read" and bool(marks.source_in(call.arguments))
    return _FIXED.has(call) and not has_count


def written(file: Any, mark: Any, is_whole: bool) -> None:
    """Marks an open file, those that it writes to, and their paths."""
    earlier = as_unknown(file)
    if isinstance(mark, Source):
        marks.mark(file, mark)
    else:
        mark._sample = file if is_whole and (earlier is None or earlier._sample) else None
        LEDGER.stand_ins.set(file, mark)
    if isinstance(name := getattr(file, "name", None), str) and os.path.isfile(name):
        FILES.record(name, stored := unknown("many", mark))
        stored._sample = name if is_whole else None
        file.flush()
    for below in LEDGER.possible_aliases.get(file) or ():
        written(below, unknown("many", mark), is_whole)


def _saved(path: Any, made: Unknown, is_folder: bool = False) -> None:
    # NumPy adds its suffix to a name that lacks it.
    for name in [os.path.abspath(path) + suffix for suffix in ("", ".npy", ".npz")]:
        FILES.record(name, made)
        with contextlib.suppress(OSError):
            if is_folder:
                os.makedirs(path, exist_ok=True)
            else:
                open(name, "xb").close()


LIBRARY = Library(
    rule,
    keeps_models=lambda call: call.library in _CODECS,
    skipped=_skipped,
    read_only=tuple(_CODECS - {"pickle", "joblib"}),
)
