"""Shows a guard each change that any code is about to make to a file, by Linux's seccomp.

An overlay or Landlock keeps the files safe, but refuses in silence, and a program that goes on
after that may send something else. So each system call that could change a file waits until the
guard, in another process, has seen it. Calls that only read don't wait.
"""

import contextlib
import ctypes
import os
import platform
import socket
import struct
from collections.abc import Iterator
from typing import NamedTuple

from fedcount._rehearsal.workspace import libc, python_calls
from fedcount._rehearsal.workspace.folder import Change


class _Path(NamedTuple):
    """The positions of a path and of its folder's descriptor among a call's arguments."""

    change: Change
    position: int | None
    folder_position: int | None = None


class _Call(NamedTuple):
    """A system call, by its numbers on x86-64 and on 64-bit Arm.

    Attributes:
      open_flags: The position of the flags of a call that opens a file.
      at_flags: That of the flags which may say not to follow a link.
    """

    numbers: tuple[int, int | None]
    paths: list[_Path]
    open_flags: int | None = None
    at_flags: int | None = None


_EDIT, _MAKE, _REMOVE, _REPLACE = Change.EDIT, Change.MAKE, Change.REMOVE, Change.REPLACE
_CALLS = {
    "open": _Call((2, None), [_Path(_EDIT, 0)], open_flags=1),
    "openat": _Call((257, 56), [_Path(_EDIT, 1, 0)], open_flags=2),
    "creat": _Call((85, None), [_Path(Change.OVERWRITE, 0)]),
    "truncate": _Call((76, 45), [_Path(_EDIT, 0)]),
    "chdir": _Call((80, 49), [_Path(Change.ENTER, 0)]),
    "mkdir": _Call((83, None), [_Path(_MAKE, 0)]),
    "mkdirat": _Call((258, 34), [_Path(_MAKE, 1, 0)]),
    "mknod": _Call((133, None), [_Path(_MAKE, 0)]),
    "mknodat": _Call((259, 33), [_Path(_MAKE, 1, 0)]),
    "symlink": _Call((88, None), [_Path(_MAKE, 1)]),
    "symlinkat": _Call((266, 36), [_Path(_MAKE, 2, 1)]),
    "link": _Call((86, None), [_Path(_EDIT, 0), _Path(_MAKE, 1)]),
    "linkat": _Call((265, 37), [_Path(_EDIT, 1, 0), _Path(_MAKE, 3, 2)]),
    "unlink": _Call((87, None), [_Path(_REMOVE, 0)]),
    "unlinkat": _Call((263, 35), [_Path(_REMOVE, 1, 0)]),
    "rmdir": _Call((84, None), [_Path(Change.ENTER, 0), _Path(_REMOVE, 0)]),
    "rename": _Call((82, None), [_Path(_REMOVE, 0), _Path(_REPLACE, 1)]),
    "renameat": _Call((264, 38), [_Path(_REMOVE, 1, 0), _Path(_REPLACE, 3, 2)]),
    "renameat2": _Call((316, 276), [_Path(_REMOVE, 1, 0), _Path(_REPLACE, 3, 2)]),
    "chmod": _Call((90, None), [_Path(_EDIT, 0)]),
    "fchmod": _Call((91, 52), [_Path(_EDIT, None, 0)]),
    "fchmodat": _Call((268, 53), [_Path(_EDIT, 1, 0)]),
    "fchmodat2": _Call((452, 452), [_Path(_EDIT, 1, 0)], at_flags=3),
    "chown": _Call((92, None), [_Path(_EDIT, 0)]),
    "lchown": _Call((94, None), [_Path(_REMOVE, 0)]),
    "fchown": _Call((93, 55), [_Path(_EDIT, None, 0)]),
    "fchownat": _Call((260, 54), [_Path(_EDIT, 1, 0)], at_flags=4),
    "utime": _Call((132, None), [_Path(_EDIT, 0)]),
    "utimes": _Call((235, None), [_Path(_EDIT, 0)]),
    "utimensat": _Call((280, 88), [_Path(_EDIT, 1, 0)], at_flags=3),
    "setxattr": _Call((188, 5), [_Path(_EDIT, 0)]),
    "lsetxattr": _Call((189, 6), [_Path(_REMOVE, 0)]),
    "fsetxattr": _Call((190, 7), [_Path(_EDIT, None, 0)]),
    "removexattr": _Call((197, 14), [_Path(_EDIT, 0)]),
    "lremovexattr": _Call((198, 15), [_Path(_REMOVE, 0)]),
    "fremovexattr": _Call((199, 16), [_Path(_EDIT, None, 0)]),
}


class _Machine(NamedTuple):
    column: int
    architecture: int
    seccomp: int


_MACHINES = {"x86_64": _Machine(0, 0xC000003E, 317), "aarch64": _Machine(1, 0xC00000B7, 277)}

# A filter's instructions and verdicts, and where it finds the parts of a call.
_LOAD, _IF_EQUAL, _IF_ANY_BIT, _RETURN = 0x20, 0x15, 0x45, 0x06
_ALLOW, _NOTIFY = 0x7FFF0000, 0x7FC00000
_NUMBER, _ARCHITECTURE, _ARGUMENTS = 0, 4, 16
_SET_FILTER = 1
_KEEP_SPECULATION, _NEW_LISTENER, _UNINTERRUPTED = 4, 8, 32
_RECEIVE, _ANSWER, _GO_ON = 0xC0502100, 0xC0182101, 1
_NOTIFICATION = struct.Struct("=QIIiIQ6Q")
_WORKING_FOLDER, _NO_FOLLOW = -100, 0x100
_LONGEST_PATH = 4096


def submit(to_guard: socket.socket) -> bool:
    """Installs a seccomp filter, and returns whether `watch` can see the calls.

    The filtered calls of this process and its descendants then wait for `watch`.
    """
    machine = _MACHINES.get(platform.machine())
    if machine is None or struct.calcsize("P") != 8:
        return False
    steps = [struct.pack("HBBI", *step) for step in _filter(machine)]
    code = ctypes.create_string_buffer(b"".join(steps))
    program = struct.pack("HP", len(steps), ctypes.addressof(code))
    flags = _KEEP_SPECULATION | _NEW_LISTENER | _UNINTERRUPTED  # The last needs Linux 5.19.
    try:
        libc.forgo_new_privileges()
        listener = libc.call("syscall", machine.seccomp, _SET_FILTER, flags, program)
    except OSError:
        return False
    socket.send_fds(to_guard, [str(os.getpid()).encode()], [listener])
    os.close(listener)
    return to_guard.recv(1) == b"1"


def watch(from_program: socket.socket, guard: python_calls.Guard) -> None:
    """Calls `guard` before each change by the descendant that calls `submit`, for ever."""
    pid, listeners, *_ = socket.recv_fds(from_program, 32, 1)
    if not listeners:
        return
    try:
        os.close(os.open(f"/proc/{pid.decode()}/mem", os.O_RDONLY))
        from_program.send(b"1")
    except OSError:  # The system forbids tracing.
        from_program.send(b"0")
    column = _MACHINES[platform.machine()].column
    calls = {call.numbers[column]: call for call in _CALLS.values()}
    while True:
        received = ctypes.create_string_buffer(_NOTIFICATION.size)
        with contextlib.suppress(OSError):  # The caller may be gone at any time.
            libc.call("ioctl", listeners[0], _RECEIVE, received)
            identity, thread, _, number, _, _, *arguments = _NOTIFICATION.unpack(received.raw)
            with contextlib.suppress(OSError, OverflowError):
                for place, change in _changes(thread, calls[number], arguments):
                    guard(place, change)
            libc.call("ioctl", listeners[0], _ANSWER, struct.pack("=QqiI", identity, 0, 0, _GO_ON))


def _filter(machine: _Machine) -> Iterator[tuple[int, int, int, int]]:
    """Yields each instruction: its code, the steps to skip if true and if false, its operand."""
    allow, notify = (_RETURN, 0, 0, _ALLOW), (_RETURN, 0, 0, _NOTIFY)
    yield from [(_LOAD, 0, 0, _ARCHITECTURE), (_IF_EQUAL, 1, 0, machine.architecture), allow]
    yield _LOAD, 0, 0, _NUMBER
    for call in _CALLS.values():
        steps = [notify]
        if call.open_flags is not None:
            load_flags = (_LOAD, 0, 0, _ARGUMENTS + 8 * call.open_flags)
            steps = [load_flags, (_IF_ANY_BIT, 0, 1, python_calls.WRITING), notify, allow]
        if (number := call.numbers[machine.column]) is not None:
            yield from [(_IF_EQUAL, 0, len(steps), number), *steps]
    yield allow


def _changes(thread: int, call: _Call, arguments: list[int]) -> Iterator[tuple[str, Change]]:
    for change, position, folder_position in call.paths:
        place = _text_at(thread, arguments[position]) if position is not None else ""
        if not place.startswith("/"):
            folder = _WORKING_FOLDER if folder_position is None else arguments[folder_position]
            folder = ctypes.c_int(folder).value
            link = "cwd" if folder == _WORKING_FOLDER else f"fd/{folder}"
            start = python_calls.open_file(f"/proc/{thread}/{link}")
            if start is None or (not place and link == "cwd"):
                continue
            place = os.path.join(start, place)
        if call.open_flags is not None:
            yield place, python_calls.change_of_opening(arguments[call.open_flags])
        elif call.at_flags is not None and arguments[call.at_flags] & _NO_FOLLOW:
            yield place, _REMOVE
        else:
            yield place, change


def _text_at(thread: int, address: int) -> str:
    if not address:
        return ""
    memory = os.open(f"/proc/{thread}/mem", os.O_RDONLY)
    try:
        return os.fsdecode(os.pread(memory, _LONGEST_PATH, address).partition(b"\0")[0])
    finally:
        os.close(memory)
