"""Imports a program's libraries in the fork server, and sees that this changes no rehearsal.

A library that is imported early misses what the program does before its own import. So a fork
exits with `STALE` if it changes a variable of the environment that those libraries read, or puts
a module of its own before one of theirs on `sys.path`.
"""

import contextlib
import gc
import importlib
import importlib.machinery
import importlib.util
import json
import os
import pickle
import random
import re
import sys
import time
from collections.abc import Iterator
from typing import Any

PLAN = "FEDCOUNT_PRELOAD"
STALE = 113
# What their compiled code reads, which Python doesn't see.
_NATIVE = re.compile(r"(OMP|MKL|OPENBLAS|ATEN|TORCH|PYTORCH|CUDA)_.*")

# The variables that the libraries read, and the packages that they loaded. The framework's are
# not among them, as it is imported before the program in any rehearsal.
_read: set[str] = set()
_loaded: set[str] = set()


def exit_when_stale() -> None:
    """Exits with `STALE` if this process later changes what the preloaded libraries rest on."""
    environment, known, last = dict(os.environ), set(sys.path), list(sys.path)

    def audit(event: str, arguments: tuple[Any, ...]) -> None:
        if event in ("os.putenv", "os.unsetenv"):
            key, *value = map(os.fsdecode, arguments)
            is_changed = value != ([environment[key]] if key in environment else [])
            if is_changed and (key in _read or _NATIVE.fullmatch(key)):
                os._exit(STALE)
        elif sys.path != last:
            last[:] = sys.path
            added = [entry for entry in last if isinstance(entry, str) and entry not in known]
            known.update(added)
            specs = (importlib.machinery.PathFinder.find_spec(name, added) for name in _loaded)
            if added and any(spec and spec.origin for spec in specs):
                os._exit(STALE)

    if _loaded:
        sys.addaudithook(audit)


def _preload(plan: dict[str, Any]) -> None:
    """Raises where a fork would differ from a new interpreter, which ends the server."""
    sys.path[:] = plan["path"]
    os.chdir(plan["folder"])
    del os.environ["PYTHONPATH"]
    if plan["PYTHONPATH"] is not None:
        os.environ["PYTHONPATH"] = plan["PYTHONPATH"]
    os.environ.update(plan["settings"])
    from fedcount._rehearsal import child  # noqa: F401

    with _late_bound_sleep():
        for module in plan["framework"]:
            importlib.import_module(module)
        before, generators = set(sys.modules), _state_of_generators()
        with _noting_reads():
            for module in plan["modules"]:
                if importlib.util.find_spec(module.partition(".")[0]):
                    importlib.import_module(module)
    if generators != _state_of_generators():
        raise RuntimeError("a library draws random numbers as it is imported")
    _loaded.update(name for name in sys.modules.keys() - before if "." not in name)
    gc.freeze()  # A collection would copy every page of a fork's memory.


def _state_of_generators() -> bytes:
    import numpy as np

    return pickle.dumps((random.getstate(), np.random.get_state()))


@contextlib.contextmanager
def _late_bound_sleep() -> Iterator[None]:
    """Lets a module that imports `sleep` by name have the one that a rehearsal later puts there."""
    real = time.sleep

    def sleep(seconds: float, /) -> None:
        (real if time.sleep is sleep else time.sleep)(seconds)

    time.sleep = sleep  # type: ignore[assignment]
    yield
    time.sleep = real


@contextlib.contextmanager
def _noting_reads() -> Iterator[None]:
    kind: Any = type(os.environ)
    get = kind.__getitem__

    def noted(self: Any, key: Any) -> Any:
        _read.add(os.fsdecode(key))
        return get(self, key)

    kind.__getitem__ = noted
    yield
    kind.__getitem__ = get


# The server calls nothing. It only imports the modules that it is told to.
if "path" in (_plan := json.loads(os.environ.get(PLAN, "{}"))):
    del os.environ[PLAN]
    try:
        _preload(_plan)
    except BaseException:
        os._exit(STALE)  # The server would pass over an ImportError, and go on half prepared.
