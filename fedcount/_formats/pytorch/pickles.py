"""Reads a pickle as data. What it would import is a `Name`, and what it would call a `Call`.

`pickletools` decodes the opcodes' arguments. `pickle.Unpickler` would be quicker, but even with
stand-ins for every name, a few bytes can make it ask for gigabytes or hash for years.
"""

import dataclasses
import io
import itertools
import pickletools
import warnings
from collections.abc import Callable, Iterator
from typing import IO, Any, NamedTuple

from fedcount._core import limits
from fedcount._core.errors import FedcountError, damaged

_CONSTANTS = {"NONE": None, "NEWTRUE": True, "NEWFALSE": False, "EMPTY_TUPLE": ()}
_LITERALS = frozenset(
    "BININT BININT1 BININT2 FLOAT BINFLOAT STRING BINSTRING SHORT_BINSTRING UNICODE BINUNICODE"
    " SHORT_BINUNICODE BINUNICODE8 BINBYTES SHORT_BINBYTES BINBYTES8 BYTEARRAY8".split()
)
# A name is searched each time that it is used, so it is cut to more than any real one needs.
_NAME_LENGTH = 512
_OPCODES = {opcode.code.encode("latin-1"): opcode for opcode in pickletools.opcodes}
# How `pickletools` marks an argument that may be long: how many bytes its length takes.
_LENGTH_BYTES = {
    pickletools.TAKEN_FROM_ARGUMENT4: 4,
    pickletools.TAKEN_FROM_ARGUMENT4U: 4,
    pickletools.TAKEN_FROM_ARGUMENT8U: 8,
}
# A longer argument is an array's values or a long text. It is passed over, and becomes `_LONG`.
_LONG_BYTES = 1 << 16
_LONG = "..."
_TUPLE_LENGTHS = {"TUPLE1": 1, "TUPLE2": 2, "TUPLE3": 3}


@dataclasses.dataclass(frozen=True, slots=True)
class Name:
    """A class, a function or a constant."""

    module: str
    name: str


@dataclasses.dataclass(eq=False, repr=False, slots=True)
class Call:
    """An object that was never made, with all that would have been put into it."""

    callee: Name
    arguments: tuple[Any, ...]
    state: Any = None
    items: list[Any] | None = None
    entries: dict[Any, Any] | None = None


@dataclasses.dataclass(eq=False, repr=False, slots=True)
class Key:
    """A dict's key that is neither text nor an integer, and so may be costly to hash."""

    value: Any


class Loaded(NamedTuple):
    value: Any
    steps: int


_UNNAMED = Name("", "")


def load(stream: IO[bytes], persistent: Callable[[Any], object]) -> Loaded:
    """Reads one pickle, in memory that doesn't grow with its long values.

    `persistent` gives the value of a persistent id. A set becomes a list.
    """
    machine = _Machine(persistent)
    try:
        with warnings.catch_warnings():
            # pickletools warns of a bad escape in a name.
            warnings.simplefilter("ignore")
            for name, argument in _instructions(stream):
                machine.steps += 1
                if machine.steps > limits.PICKLE_STEPS.most:
                    raise limits.PICKLE_STEPS.error()
                machine.step(name, argument)
        return Loaded(machine.stack.pop(), machine.steps)
    except FedcountError:
        raise
    except LookupError:
        raise damaged("the pickle uses a value that it hasn't made") from None
    except (ValueError, OverflowError) as error:
        raise damaged(f"the pickle can't be read ({str(error)[:100]})") from None


def _instructions(stream: IO[bytes]) -> Iterator[tuple[str, Any]]:
    """Yields a pickle's opcodes, each with its argument.

    `pickletools.genops` does too, but would read an argument of any length.
    """
    start, end = stream.tell(), stream.seek(0, io.SEEK_END)
    stream.seek(start)
    for count in itertools.count():
        code = stream.read(1)
        if (opcode := _OPCODES.get(code)) is None:
            raise ValueError(f"the opcode {code!r} is unknown" if code else "it has no end")
        kind, argument = opcode.arg, None
        if kind and kind.n in _LENGTH_BYTES:
            argument = _sized(stream, kind.reader, _LENGTH_BYTES[kind.n], end)
        elif kind and kind.n == pickletools.UP_TO_NEWLINE:
            argument = kind.reader(_Lines(stream))  # type: ignore[arg-type]
        elif kind:
            argument = kind.reader(stream)
        if code == b"." or not count % 256:
            limits.PICKLE_BYTES.check(stream.tell())
        yield opcode.name, argument
        if code == b".":
            return


def _sized(stream: IO[bytes], reader: Callable[[Any], Any], length_bytes: int, end: int) -> Any:
    """Reads an argument that starts with its length."""
    prefix = stream.read(length_bytes)
    length = int.from_bytes(prefix, "little")
    if length <= _LONG_BYTES:
        return reader(io.BytesIO(prefix + stream.read(length)))
    if stream.tell() + length > end:
        raise ValueError("a value runs past the end")
    limits.PICKLE_BYTES.check(stream.seek(length, io.SEEK_CUR))
    return _LONG


class _Lines(NamedTuple):
    """A stream in which a long line reads as `_LONG`."""

    stream: IO[bytes]

    def readline(self) -> bytes:
        line = self.stream.readline(_LONG_BYTES)
        if len(line) < _LONG_BYTES:
            return line
        while line and not line.endswith(b"\n"):
            limits.PICKLE_BYTES.check(self.stream.tell())
            line = self.stream.readline(_LONG_BYTES)
        return f"{_LONG!r}\n".encode()


def _key(value: Any) -> Any:
    return value if type(value) in (str, int) else Key(value)


class _Machine:
    def __init__(self, persistent: Callable[[Any], object]) -> None:
        self.stack: list[Any] = []
        self.steps = 0
        self._marked: list[list[Any]] = []
        self._memo: dict[int, Any] = {}
        self._persistent = persistent

    def step(self, opcode: str, argument: Any) -> None:
        stack = self.stack
        if opcode in _LITERALS:
            stack.append(argument)
            return
        match opcode:
            case "BINPUT" | "LONG_BINPUT" | "PUT":
                if not 0 <= argument < 1 << 32:
                    raise ValueError("a memo's number is out of range")
                self._memo[argument] = stack[-1]
            case "BINGET" | "LONG_BINGET" | "GET":
                stack.append(self._memo[argument])
            case "MEMOIZE":
                self._memo[len(self._memo)] = stack[-1]
            case "MARK":
                self._marked.append(stack)
                self.stack = []
            case "TUPLE1" | "TUPLE2" | "TUPLE3":
                stack.append(tuple(self._pop(_TUPLE_LENGTHS[opcode])))
            case "NONE" | "NEWTRUE" | "NEWFALSE" | "EMPTY_TUPLE":
                stack.append(_CONSTANTS[opcode])
            case "REDUCE" | "NEWOBJ":
                stack.append(self._reduce(*self._pop(2)))
            case "BINPERSID":
                stack.append(self._persistent(stack.pop()))
            case "EMPTY_DICT":
                stack.append({})
            case "EMPTY_LIST" | "EMPTY_SET":
                stack.append([])
            case "SETITEM":
                pair = self._pop(2)
                _set_items(stack[-1], pair)
            case "APPEND":
                item = self._pop(1)
                _append(stack[-1], item)
            case "BUILD":
                state = stack.pop()
                _check_is(Call, stack[-1]).state = state
            case "GLOBAL":
                module, _, name = argument.partition(" ")
                stack.append(_name(module, name))
            case "STACK_GLOBAL":
                stack.append(_name(*(_check_is(str, part) for part in self._pop(2))))
            case "INT" | "LONG" | "LONG1" | "LONG4":
                # No size needs more, and longer ones can be chosen to collide in a dict.
                is_short = argument is not _LONG and argument.bit_length() <= 64
                stack.append(argument if is_short else float("nan"))
            case "NEWOBJ_EX":
                callee, arguments, keywords = self._pop(3)
                stack.append(_call(callee, (arguments, keywords)))
            case "EXT1" | "EXT2" | "EXT4":
                stack.append(_UNNAMED)
            case "DUP":
                stack.append(stack[-1])
            case "POP" if stack:
                stack.pop()
            case "PROTO" | "FRAME" | "STOP" | "READONLY_BUFFER":
                pass
            case "PERSID" | "NEXT_BUFFER":
                raise ValueError(f"torch.save writes no {opcode}")
            case _:
                self.stack = self._marked.pop()
                self._use_marked(opcode, argument, stack)

    def _use_marked(self, opcode: str, argument: Any, values: list[Any]) -> None:
        stack = self.stack
        match opcode:
            case "TUPLE":
                stack.append(tuple(values))
            case "LIST" | "FROZENSET":
                stack.append(values)
            case "DICT":
                stack.append({})
                _set_items(stack[-1], values)
            case "SETITEMS":
                _set_items(stack[-1], values)
            case "APPENDS" | "ADDITEMS":
                _append(stack[-1], values)
            case "INST":
                module, _, name = argument.partition(" ")
                stack.append(Call(_name(module, name), tuple(values)))
            case "OBJ":
                stack.append(_call(values[0], tuple(values[1:])))
            case "POP" | "POP_MARK":
                pass
            case _:
                raise ValueError(f"the opcode {opcode} is unknown")

    def _reduce(self, callee: Any, arguments: Any) -> Call:
        match callee, arguments:
            case Name("collections", "OrderedDict"), (list(pairs),):
                # Python 2 wrote the items as an argument.
                self.steps += len(pairs)
                call = Call(callee, ())
                for pair in pairs:
                    _set_items(call, _check_is(list, pair)[:2])
                return call
        return _call(callee, arguments)

    def _pop(self, count: int) -> list[Any]:
        if len(self.stack) < count:
            raise IndexError
        values = self.stack[-count:]
        del self.stack[-count:]
        return values


def _check_is(kind: type, value: Any) -> Any:
    if type(value) is not kind:
        raise ValueError(f"{type(value).__name__} stands where {kind.__name__} should")
    return value


def _name(module: str, name: str) -> Name:
    return Name(module[:_NAME_LENGTH], name[:_NAME_LENGTH])


def _call(callee: Any, arguments: Any) -> Call:
    if isinstance(callee, Name) and isinstance(arguments, tuple):
        return Call(callee, arguments)
    # The callee is itself a call's result, as a class method or a named tuple's class can be.
    return Call(_UNNAMED, (callee, arguments))


def _set_items(target: Any, values: list[Any]) -> None:
    if isinstance(target, Call):
        target.entries = target.entries or {}
        target = target.entries
    _check_is(dict, target).update(zip(map(_key, values[::2]), values[1::2], strict=True))


def _append(target: Any, values: list[Any]) -> None:
    if isinstance(target, Call):
        target.items = target.items or []
        target = target.items
    _check_is(list, target).extend(values)
