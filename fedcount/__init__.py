"""What a federated computation holds and sends, before you run it."""

import importlib as _importlib

__version__ = "0.4.0"

__all__ = [
    "Comparison",
    "FedcountError",
    "Inventory",
    "Meter",
    "Payload",
    "Run",
    "Tensor",
    "Transfer",
    "__version__",
    "aggregated_scalar_count",
    "compare",
    "count_tensors_in_type",
    "describe",
    "load",
    "map_reduce_form",
    "parameter_count_from_model",
    "payload",
    "read",
    "record",
    "rehearse",
    "save_computation",
    "sweep",
]

# Each name loads on first use, so that a command pays only for what it runs.
_HOMES = {
    "Comparison": "_comparing.comparison",
    "FedcountError": "_core.errors",
    "Inventory": "_core.inventory",
    "Meter": "_meter",
    "Payload": "_core.payload",
    "Run": "_core.run",
    "Tensor": "_core.tensor",
    "Transfer": "_core.payload",
    "aggregated_scalar_count": "_api",
    "compare": "_api",
    "count_tensors_in_type": "_signatures.counting",
    "describe": "_api",
    "load": "_api",
    "map_reduce_form": "_api",
    "parameter_count_from_model": "_api",
    "payload": "_api",
    "read": "_api",
    "record": "_api",
    "rehearse": "_api",
    "save_computation": "_api",
    "sweep": "_sweeps.sweeping",
}

TYPE_CHECKING = False  # Importing it from `typing` would take longer than all the rest.
if TYPE_CHECKING:
    from fedcount._api import (
        aggregated_scalar_count,
        compare,
        describe,
        load,
        map_reduce_form,
        parameter_count_from_model,
        payload,
        read,
        record,
        rehearse,
        save_computation,
    )
    from fedcount._comparing.comparison import Comparison
    from fedcount._core.errors import FedcountError
    from fedcount._core.inventory import Inventory
    from fedcount._core.payload import Payload, Transfer
    from fedcount._core.run import Run
    from fedcount._core.tensor import Tensor
    from fedcount._meter import Meter
    from fedcount._signatures.counting import count_tensors_in_type
    from fedcount._sweeps.sweeping import sweep
else:

    def __getattr__(name: str) -> object:
        if name == "testing":
            return _importlib.import_module("fedcount.testing")
        if name not in _HOMES:
            raise AttributeError(f"module 'fedcount' has no attribute {name!r}")
        value = getattr(_importlib.import_module(f"fedcount.{_HOMES[name]}"), name)
        globals()[name] = value
        return value

    def __dir__() -> list[str]:
        return sorted([*__all__, "testing"])
