"""Keeps a program from reporting to its experiment trackers, by each one's own switch.

A switch in the environment also reaches subprocesses. But the program may set it back, and an
argument such as `wandb.init(mode="online")` outranks it. So both of those are overruled.
"""

import inspect
import os
import types
from collections.abc import Callable
from pathlib import Path
from typing import Any, NoReturn

from fedcount._core.errors import FedcountError
from fedcount._rehearsal.workspace import replacing

SWITCHES = {
    "WANDB_MODE": "disabled",
    "WANDB_ERROR_REPORTING": "false",
    "MLFLOW_ALLOW_FILE_STORE": "true",
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "COMET_AUTO_LOG_DISABLE": "1",
    "COMET_ERROR_TRACKING_ENABLE": "0",
    "NEPTUNE_MODE": "debug",
    "CLEARML_OFFLINE_MODE": "1",
}
# These name what only the user's own server has.
_DROPPED = ("MLFLOW_EXPERIMENT_ID", "MLFLOW_RUN_ID")
# Is called in a function's place, with that function and its arguments.
_Instead = Callable[..., Any]


def silence(folder: str) -> None:
    """Turns each tracker off, from now on. MLflow has no such switch, and reports to `folder`."""
    store = Path(folder).as_uri()
    _pin(SWITCHES | {"MLFLOW_TRACKING_URI": store, "MLFLOW_REGISTRY_URI": store})
    for name in _DROPPED:
        os.environ.pop(name, None)
    overrides = _overrides(store)

    def overrule(module: types.ModuleType) -> list[replacing.Replacement]:
        rows = overrides.get(module.__name__, {}).items()
        return [one for name, instead in rows for one in replacing.attribute(module, name, instead)]

    replacing.in_modules(overrides, overrule)


def _overrides(store: str) -> dict[str, dict[str, _Instead]]:
    """Returns, by module, what is called in the place of its functions."""
    debugging = _with(mode="debug")
    return {
        "wandb.sdk.wandb_init": {"init": _with(mode="disabled")},
        "wandb.sdk.wandb_sweep": {"sweep": _refuse},
        "wandb.wandb_agent": {"agent": _refuse},
        "mlflow.tracking._tracking_service.utils": {
            "set_tracking_uri": _with(uri=store),
            "_resolve_tracking_uri": _with(tracking_uri=store),
        },
        "mlflow.tracking._model_registry.utils": {
            "_resolve_registry_uri": _with(registry_uri=store)
        },
        "mlflow.store.tracking.file_store": {
            "FileStore.create_experiment": _with(artifact_location=None)
        },
        "neptune.metadata_containers.run": {"Run.__init__": debugging},
        "neptune.metadata_containers.model": {"Model.__init__": debugging},
        "neptune.metadata_containers.model_version": {"ModelVersion.__init__": debugging},
        "neptune.metadata_containers.project": {"Project.__init__": debugging},
        "neptune_scale.api.run": {"Run.__init__": _with(mode="disabled")},
        "clearml.task": {"Task.set_offline": _with(offline_mode=True)},
        # Even offline, it would tell its makers of each run.
        "clearml.utilities.check_updates": {
            "CheckPackageUpdates.check_new_package_available": lambda *args, **kwargs: None
        },
    }


def _pin(variables: dict[str, str]) -> None:
    """Sets these variables of the environment, and keeps the program from setting them anew."""
    os.environ.update(variables)
    kind: Any = type(os.environ)
    set_item = kind.__setitem__
    kind.__setitem__ = lambda self, key, value: set_item(self, key, variables.get(key, value))


def _with(**arguments: Any) -> _Instead:
    """Returns what calls a function with these arguments in place of the program's."""

    def instead(function: Any, /, *args: Any, **kwargs: Any) -> Any:
        bound = inspect.signature(function).bind(*args, **kwargs)
        known = bound.signature.parameters
        bound.arguments.update({name: arguments[name] for name in arguments if name in known})
        return function(*bound.args, **bound.kwargs)

    return instead


def _refuse(function: Any, /, *args: Any, **kwargs: Any) -> NoReturn:
    name = f"{function.__module__.partition('.')[0]}.{function.__name__}"
    raise FedcountError(
        f"{name} works only with the tracker's server, to which a rehearsal reports nothing;"
        " rehearse one setting without it, or let the program report with --in-place"
    )
