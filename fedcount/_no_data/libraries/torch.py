"""PyTorch, with torchvision, timm, Lightning, Accelerate and Opacus."""

import functools
import importlib
import re
import sys
from collections.abc import Callable
from typing import Any
from unittest import mock

from fedcount._core.loaded import is_a
from fedcount._no_data import layers, skipping, weights
from fedcount._no_data.skipping import Action, Call
from fedcount._no_data.unknown import holds_unknown, is_unknown, unknown
from fedcount._no_data.world import WORLD

_GPU = re.compile(r"(cuda|mps)(:\d+)?")
_CONVERSIONS = ("to", "half", "float", "bfloat16")
_PREPARES = ("prepare", "setup", "setup_dataloaders")


def rule(call: Call) -> Action | None:
    name, library = call.name, call.library
    if "torch" not in sys.modules:
        return None
    if call.module.startswith("torchvision.models") and call.owner is None:
        return functools.partial(_without_torchvision_weights, call)
    if library == "timm" and call.kwargs.get("pretrained"):
        return functools.partial(call.run, pretrained=False)
    if library == "torch" and name == "compile" and call.args:
        # It wraps a model in a way that renames its weights, but compiles only on a real call.
        return call.run if weights.is_torch_model(call.args[0]) else lambda: call.args[0]
    if name == "load_state_dict" and WORLD.has_guessed and not call.unknowns:
        return functools.partial(_loaded_over_a_guess, call)
    if library in ("lightning", "pytorch_lightning") and is_trainer(call):
        WORLD.meet_data()
        return lambda: skipping.skip(call)
    if name in ("step", "wrapper") and is_a(call.owner, "torch.optim", "Optimizer"):
        return functools.partial(weights.step, call.function, *call.args, **call.kwargs)
    if not call.unknowns:
        return _on_the_cpu(call)
    if library in ("accelerate", "lightning", "lightning_fabric"):
        if name == "backward":
            return weights.backward
        if name in _PREPARES:
            return lambda: call.args if len(call.args) > 1 else call.args[0]
        return lambda: unknown("result")
    if library == "opacus" and name.startswith("make_private"):
        return functools.partial(_make_private, call)
    if (library, name) == ("torch", "grad"):
        return functools.partial(_torch_gradients, call)
    return _on_the_cpu(call)


def _on_the_cpu(call: Call) -> Callable[[], Any] | None:
    if call.name == "cuda" and call.owner is not None:
        return lambda: call.owner
    if call.module.startswith("torch.cuda") and call.name in ("set_device", "synchronize"):
        return lambda: None
    if not (call.name in (*_CONVERSIONS, "device") or "device" in call.kwargs):
        return None
    if call.unknowns or not (call.library == "torch" or weights.is_torch_model(call.owner)):
        return None
    args = [_cpu(argument) for argument in call.args]
    kwargs = {key: _cpu(value) for key, value in call.kwargs.items()}
    if weights.is_torch_model(call.owner) and call.name in _CONVERSIONS:
        return functools.partial(converted, call.owner, call.name, *args, **kwargs)
    return functools.partial(call.function, *args, **kwargs)


def _cpu(value: Any) -> Any:
    return "cpu" if isinstance(value, str) and _GPU.fullmatch(value) else value


def converted(model: Any, method: str, /, *args: Any, **kwargs: Any) -> Any:
    """Converts a model's dtype. The weights of a huge one stay memory that was never touched."""
    torch = sys.modules["torch"]
    if weights.is_torch_model(model):
        for parameter in model.parameters():
            if getattr(parameter, "fedcount_untouched", False):
                dtype = getattr(parameter.new_empty(0), method)(*args, **kwargs).dtype
                if dtype != parameter.dtype:
                    parameter.data = torch.empty(parameter.shape, dtype=dtype)
    return getattr(sys.modules["torch"].nn.Module, method)(model, *args, **kwargs)


def _loaded_over_a_guess(call: Call) -> Any:
    """PyTorch loads no weights of another shape, so those that the app loads settle a guess."""
    given = call.argument(0, "state_dict")
    own = call.owner.state_dict(keep_vars=True) if weights.is_torch_model(call.owner) else {}
    for name, tensor in own.items():
        if name in given and weights.is_array(tensor) and tensor.shape != given[name].shape:
            tensor.data = tensor.new_empty(given[name].shape)
    return call.run()


def _without_torchvision_weights(call: Call) -> Any:
    # Asking for weights also chooses the architecture, so `weights=None` would be another model.
    api, torch = importlib.import_module("torchvision.models._api"), sys.modules["torch"]
    with (
        mock.patch.object(api.WeightsEnum, "get_state_dict", lambda *_, **__: {}),
        mock.patch.object(torch.nn.Module, "load_state_dict", lambda *_, **__: None),
    ):
        return layers.built_to_a_guess(call) if call.unknowns else call.run()


def is_trainer(call: Call) -> bool:
    name = call.function.__qualname__.removesuffix(".__init__") if call.name != "__call__" else ""
    return name.endswith(("Trainer", "TrainingArguments"))


def _torch_gradients(call: Call) -> Any:
    inputs = call.argument(1, "inputs")
    if holds_unknown(inputs):
        return unknown("result")
    return tuple(map(weights.noise_like, [inputs] if weights.is_array(inputs) else inputs))


def _make_private(call: Call) -> Any:
    """Opacus wraps the model, which puts `_module.` before its names."""
    WORLD.change(call.owner)
    module, ghost = call.kwargs["module"], call.kwargs.get("grad_sample_mode") == "ghost"
    if not is_unknown(module) and call.kwargs.get("wrap_model", True):
        module = sys.modules["opacus"].GradSampleModule(module)
    rest = [unknown("result"), unknown("data")] if ghost else [unknown("data")]
    return module, unknown("result"), *rest
