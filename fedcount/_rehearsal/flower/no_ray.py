"""Stands in for Ray, whether or not it is installed, so that nothing can start it.

Flower and many scripts import Ray, and set it up. Work that a script itself hands to Ray would
give made-up results, so that raises.
"""

import importlib.machinery
import importlib.util
import math
import sys
import types
from typing import Any

_assigned = {"CPU": 1.0}


def assign(client_resources: Any) -> None:
    """Sets the CPUs and GPUs that Ray reports to a client. Many size a data loader by them."""
    given = client_resources or {}
    shares = {"CPU": given.get("num_cpus", 1), "GPU": given.get("num_gpus", 0)}
    _assigned.clear()
    _assigned.update({name: float(share) for name, share in shares.items() if share})


def install() -> None:
    for name in [name for name in sys.modules if name.partition(".")[0] == "ray"]:
        del sys.modules[name]
    sys.meta_path.insert(0, _Finder())


class _Part(type):
    """Stands in for any name of Ray's. It is a class, so that it can follow `except`."""

    def __getattr__(cls, name: str) -> Any:
        return _part(cls.__name__, name)

    def __call__(cls, *args: Any, **kwargs: Any) -> Any:
        raise RuntimeError(f"the program itself uses {cls.__name__}, and a rehearsal has no Ray")


def _part(parent: str, name: str) -> Any:
    if name in _HARMLESS and parent in ("ray", "ray.worker"):
        return _HARMLESS[name]
    if name.startswith("_"):
        raise AttributeError(name)
    return _Part(f"{parent}.{name}", (Exception,), {})


def _remote(definition: Any = None, /, **options: Any) -> Any:
    if definition is None:
        return _remote
    definition.remote = definition.options = _Part("ray.remote", (), {})
    return definition


_HARMLESS = {
    "__version__": "0",
    "init": lambda *args, **kwargs: None,
    "shutdown": lambda *args, **kwargs: None,
    "is_initialized": lambda: False,
    "get_gpu_ids": list,
    "cluster_resources": dict,
    "available_resources": dict,
    "get_runtime_context": lambda: types.SimpleNamespace(get_assigned_resources=_assigned.copy),
    "get_resource_ids": lambda: {
        name: list(enumerate([1.0] * math.ceil(share))) for name, share in _assigned.items()
    },
    "put": lambda value: value,
    "get": lambda value, **options: value,
    "remote": _remote,
}


class _Finder:
    def find_spec(self, name: str, path: Any = None, target: Any = None) -> Any:
        if name.partition(".")[0] != "ray":
            return None
        loader: Any = self
        return importlib.machinery.ModuleSpec(name, loader, is_package=True)

    def create_module(self, spec: importlib.machinery.ModuleSpec) -> None:
        return None

    def exec_module(self, module: types.ModuleType) -> None:
        vars(module)["__getattr__"] = lambda name: _part(module.__name__, name)
