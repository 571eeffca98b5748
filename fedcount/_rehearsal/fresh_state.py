"""Gives each call of a function a fresh copy of its state, as sending it to a worker does.

Ray sends a simulation's clients with cloudpickle. That copies what a nested function closes over,
and the globals and class attributes that code of `__main__` uses. So a client keeps nothing from
one call to the next in those, and the server never sees what it changed. Here the variables are
set to copies for the length of the call, and then set back.
"""

import contextlib
import copy
import dis
import functools
import gc
import sys
import types
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

# An array this large is a dataset. Ray doesn't copy those either.
_SHARED_BYTES = 16_000_000
_UNSET = object()


class _Variable(NamedTuple):
    """A cell's contents, a function's defaults, a global or a class attribute."""

    owner: Any
    name: str

    def get(self) -> Any:
        if isinstance(self.owner, types.CellType | types.FunctionType):
            with contextlib.suppress(ValueError):  # A cell may be empty.
                return getattr(self.owner, self.name)
            return _UNSET
        return vars(self.owner).get(self.name, _UNSET)

    def set(self, value: Any) -> None:
        if value is self.get():
            return
        if value is _UNSET:
            delattr(self.owner, self.name)
        else:
            setattr(self.owner, self.name, value)


class FreshState:
    """A function's state, to copy for each call. `on_copy` gets the memo of `copy.deepcopy`."""

    def __init__(self, function: Any, on_copy: Callable[[dict[int, Any]], None] | None) -> None:
        self._holder = types.SimpleNamespace(function=function)
        self._on_copy = on_copy
        self._variables = {(id(self._holder), "function"): _Variable(self._holder, "function")}
        self._shared: dict[int, Any] = {id(_UNSET): _UNSET}
        self._find_state(function)

    @contextlib.contextmanager
    def copied(self) -> Iterator[Any]:
        """Yields the function. No two calls may overlap."""
        originals = [(variable, variable.get()) for variable in self._variables.values()]
        memo = dict(self._shared)
        copies = [_copied(value, memo) for _, value in originals]
        if self._on_copy:
            self._on_copy(memo)
        for (variable, _), value in zip(originals, copies, strict=True):
            variable.set(value)
        try:
            yield self._holder.function
        finally:
            for variable, value in originals:
                variable.set(value)

    def _find_state(self, function: Any) -> None:
        seen, pending = {id(function): function}, [function]
        while pending:
            value = pending.pop()
            if isinstance(value, types.FunctionType | type):
                variables = list(_variables_of(value))
                self._variables |= {(id(v.owner), v.name): v for v in variables if _is_state(v)}
                inside = [variable.get() for variable in variables]
                inside += value.__bases__ if isinstance(value, type) else ()
            elif _is_shared(value):
                self._shared[id(value)], inside = value, []
            else:
                inside = [type(value), *gc.get_referents(value)]
            for part in inside:
                if type(part) not in (int, float, str) and id(part) not in seen:
                    seen[id(part)] = part
                    pending.append(part)


def _variables_of(code: types.FunctionType | type) -> Iterator[_Variable]:
    """Yields those that travel with it. What a worker can import by its name has none."""
    main = sys.modules["__main__"]
    if code.__module__ != "__main__" and "<" not in code.__qualname__:
        return
    if isinstance(code, type):
        yield from (_Variable(code, name) for name in vars(code))
        return
    yield from (_Variable(cell, "cell_contents") for cell in code.__closure__ or ())
    yield from (_Variable(code, name) for name in ("__defaults__", "__kwdefaults__"))
    if code.__globals__ is vars(main):
        yield from (_Variable(main, name) for name in _globals_in(code.__code__))


def _is_state(variable: _Variable) -> bool:
    """Whether a variable is the program's, and not Python's own as `__dict__` is."""
    return isinstance(variable.owner, types.FunctionType) or not (
        variable.name.startswith("_") and variable.name.endswith("_")
    )


@functools.cache
def _globals_in(code: types.CodeType) -> frozenset[str]:
    steps = dis.get_instructions(code)
    names = frozenset(step.argval for step in steps if step.opname.endswith(("_GLOBAL", "_NAME")))
    inner = (one for one in code.co_consts if isinstance(one, types.CodeType))
    return names.union(*map(_globals_in, inner))


def _is_shared(value: object) -> bool:
    kind = type(value)
    if kind.__module__.partition(".")[0] in ("numpy", "torch") and hasattr(kind, "nbytes"):
        with contextlib.suppress(RuntimeError):  # A sparse tensor doesn't say.
            return bool(value.nbytes >= _SHARED_BYTES)  # type: ignore[attr-defined]
    return issubclass(kind, types.ModuleType | types.FrameType)


def _copied(value: Any, memo: dict[int, Any]) -> Any:
    """Returns a deep copy, or the value itself if it can't be copied, as a lock can't."""
    known = len(memo)
    try:
        return copy.deepcopy(value, memo)
    except Exception:
        for key in list(memo)[known:]:
            del memo[key]
        return value
