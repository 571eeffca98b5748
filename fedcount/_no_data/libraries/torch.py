"""PyTorch, with torchvision, timm, Accelerate and Opacus."""

import functools
import importlib
import re
import sys
from typing import Any
from unittest import mock

from fedcount._core.loaded import is_a
from fedcount._no_data import (
    callbacks,
    control,
    guessed_sizes,
    marks,
    parties,
    placeholders,
    running,
    skipping,
)
from fedcount._no_data.guesses import GUESSES
from fedcount._no_data.ledger import LEDGER, Source
from fedcount._no_data.libraries import torch_functions as functions
from fedcount._no_data.libraries import torch_memory
from fedcount._no_data.libraries import torch_training as training
from fedcount._no_data.libraries.torch_functions import is_model, is_tensor
from fedcount._no_data.library_call import Call, call_as_program, perform
from fedcount._no_data.library_hooks import Action, Library
from fedcount._no_data.made_up import Int, Made, Number
from fedcount._no_data.names import listing
from fedcount._no_data.unknown import (
    Unknown,
    as_unknown,
    data,
    is_unknown,
    make_unknown,
    named,
    unknown,
)

_GPU = re.compile(r"(cuda|mps)(:\d+)?")
_CONVERSIONS = ("to", "half", "float", "bfloat16", "double")
# These leave the shapes of a model that they are handed, as its own forward pass does.
_KEEP_MODELS = listing(
    ("torch.nn.Module", "load_state_dict state_dict train eval zero_grad requires_grad_ generate"),
    ("torch.nn.Module", "parameters named_parameters log log_dict"),
    ("torch", "save"),
    ("torch.onnx", "export"),
    ("torch.jit", "trace"),
    ("torch.func torch.nn.utils.stateless", "functional_call"),
    ("torch.optim.swa_utils", "update_bn"),
)
# What a library may ask of a tensor without seeing its values.
_ACCESSORS = ("__get__", "__set__", "__hash__", "__len__", "data_ptr", "untyped_storage")


def placeholder_tensor() -> Any:
    return sys.modules["torch"].ones(placeholders.shape(GUESSES.length))


def rule(call: Call) -> Action | None:
    if "torch" not in sys.modules:
        return None
    for find in (_of_building, _of_devices, _of_training):
        if (action := find(call)) is not None:
            return action
    if call.unknowns:
        return _with_unknowns(call)
    if call.name == "load_state_dict" and GUESSES.sizes:
        _settle_guesses(call)
    if call.library == "torch" and call.name in ("from_numpy", "as_tensor"):
        return functools.partial(torch_memory.sharing, call)
    return _with_marks(call) if call.marked and not guessed_sizes.makes_weights(call) else None


def _of_building(call: Call) -> Action | None:
    if call.module.startswith("torchvision.models") and call.owner is None:
        return functools.partial(_without_torchvision_weights, call)
    if call.library == "timm" and call.kwargs.get("pretrained"):
        settings = call.kwargs | {"pretrained": False}
        return lambda: marks.mark(call_as_program(call.function, *call.args, **settings))
    if call.origin == "torch.DataLoader" and LEDGER.has_marks and not call.unknowns:
        # The program's dataset may hold no data itself, and read it from a global.
        length = control.converted_by_program(call.argument(0, "dataset"), "len")
        return functools.partial(_unknown_loader, call) if isinstance(length, Made) else None
    if (call.library, call.name) == ("torch", "compile") and call.args:
        # It wraps a model in a way that renames its weights, but compiles only on a real call.
        return call.run if is_model(call.args[0]) else lambda: call.args[0]
    return None


def _unknown_loader(call: Call) -> Unknown:
    callbacks.run_handed(call)
    return data()


def _of_devices(call: Call) -> Action | None:
    """Keeps everything on the CPU, and converts a model's dtype."""
    name = call.name
    if name == "cuda" and (is_tensor(call.owner) or is_model(call.owner)):
        return lambda: call.owner
    if call.module.startswith("torch.cuda") and name in ("set_device", "synchronize"):
        return lambda: None
    if call.library != "torch" and not is_model(call.owner):
        return None
    args, kwargs = call.args, call.kwargs
    if name in ("to", "device") or "device" in kwargs:
        args, kwargs = marks.mapped(_cpu, (args, kwargs))
    if name == "device" and call.unknowns:
        return lambda: call.function("cpu")
    if isinstance(kwargs.get("device"), Unknown):
        kwargs = kwargs | {"device": "cpu"}
    if is_model(call.owner) and name in _CONVERSIONS and not is_unknown(call.owner):
        args, kwargs = marks.mapped(_any_dtype, (args, kwargs))
        return functools.partial(converted, call.owner, name, *args, **kwargs)
    if args is not call.args or kwargs is not call.kwargs:
        return functools.partial(call_as_program, call.function, *args, **kwargs)
    return None


def _any_dtype(value: Any) -> Any:
    """Returns a dtype for an unknown that a model is converted to, which may be one."""
    torch = sys.modules["torch"]
    return GUESSES.by_dtype(torch.float16, torch.float64) if is_unknown(value) else value


def _of_training(call: Call) -> Action | None:
    name, owner = call.name, call.owner
    if name in ("step", "wrapper") and is_a(owner, "torch.optim", "Optimizer"):
        return functools.partial(training.step, owner, *call.args, **call.kwargs)
    if (
        name == "step"
        and "lr_scheduler" in call.module
        and (call.marked or parties.current().loops)
    ):
        return functools.partial(training.schedule, call)
    if name == "state_dict" and is_a(owner, "torch.optim", "Optimizer") and is_unknown(owner.state):
        return lambda: unknown("result", as_unknown(owner.state))
    if functions.is_forward(call) and not is_unknown(owner):
        is_opaque = call.marked and not functions.is_sized_by_shapes(call)
        return functools.partial(training.forward, call) if call.unknowns or is_opaque else None
    is_setting = is_model(owner) or name == "requires_grad_"
    if is_setting and any(map(control.is_flag, call.args)):
        return lambda: call_as_program(
            call.function, *map(control.as_flag, call.args), **call.kwargs
        )
    return None


def _with_marks(call: Call) -> Action | None:
    has_count = any(isinstance(one, Int) for one in call.arguments)
    if call.name == "backward" and is_tensor(call.owner):
        return functools.partial(training.marked_backward, call)
    if _is_of_optimizers(call):
        is_schedule = "lr_scheduler" in call.module and any(
            isinstance(one, Number) for one in call.marked
        )
        return functools.partial(skipping.skip, call) if is_schedule else call.run
    if call.library != "torch" and any(map(is_model, call.operands)) and call.name != "__call__":
        return functools.partial(skipping.skip if has_count else _watched, call)
    if is_model(call.owner) and call.name != "load_state_dict" and not functions.is_forward(call):
        # Its names and its settings aren't made up, though it may copy what it is given.
        return lambda: (call.run(), marks.mark(call.owner, marks.source_in(call.arguments)))[0]
    return None


def _is_of_optimizers(call: Call) -> bool:
    kind, base = call.function, sys.modules["torch"].optim.Optimizer
    makes_one = isinstance(kind, type) and issubclass(kind, base)
    return makes_one or (call.module.startswith("torch.optim") and not is_model(call.owner))


def _with_unknowns(call: Call) -> Action | None:
    if call.library in ("accelerate", "lightning", "lightning_fabric") and call.name != "backward":
        if call.name in ("prepare", "setup", "setup_dataloaders"):
            return lambda: call.args if len(call.args) > 1 else call.args[0]
        return lambda: unknown("result")
    if call.library == "accelerate":
        return functools.partial(training.backward, call.argument(0, "loss"))
    if call.library == "opacus" and call.name.startswith("make_private"):
        return functools.partial(_make_private, call)
    if (call.library, call.name) == ("torch", "grad"):
        inputs = call.argument(1, "inputs")
        if not marks.holds_unknown(inputs):
            return functools.partial(training.gradients, call, inputs)
    return None


def _watched(call: Call) -> Any:
    """Runs another library on a marked model. If it reads values, they may decide its shapes."""
    models, reads = list(filter(is_model, call.operands)), list[Any]()
    base: Any = getattr(sys.modules["torch"].overrides, "TorchFunctionMode", None)

    class Watch(base):  # type: ignore[misc]
        def __torch_function__(
            self, function: Any, _: Any, args: Any = (), kwargs: Any = None
        ) -> Any:
            if not reads and _may_read_values(function, args, kwargs or {}):
                reads.append(function)
            return function(*args, **(kwargs or {}))

    with Watch():
        result = running.attempt(call.function, *call.args, **call.kwargs)
    for model in models if reads else ():
        for layer in model.modules():
            make_unknown(layer, Source.VALUES)
    return (
        unknown("result", Source.VALUES) if reads else marks.mark([result, models], wholes=False)[0]
    )


def _may_read_values(function: Any, args: Any, kwargs: dict[str, Any]) -> bool:
    """Whether an operation inside a library may turn marked values into a size or a decision."""
    name = getattr(function, "__name__", "")
    if name in _ACCESSORS:
        return False
    is_method = bool(args) and is_tensor(args[0]) and getattr(type(args[0]), name, None) is function
    call = (
        Call(getattr(args[0], name), args[1:], kwargs)
        if is_method
        else Call(function, args, kwargs)
    )
    if not call.marked or functions.reads_no_values(call) or name == "__setitem__":
        return False
    return name in (
        "item",
        "tolist",
        "numpy",
        "equal",
        "allclose",
    ) or not functions.is_sized_by_shapes(call)


def _cpu(value: Any) -> Any:
    return "cpu" if isinstance(value, str) and _GPU.fullmatch(value) else value


def converted(model: Any, method: str, /, *args: Any, **kwargs: Any) -> Any:
    """Converts a model's dtype. The weights of a huge one stay memory that was never touched."""
    torch, sources = sys.modules["torch"], list(map(marks.source_of, _parts(model) or ()))
    for parameter in model.parameters():
        if getattr(parameter, "fedcount_untouched", False):
            dtype = getattr(parameter.new_empty(0), method)(*args, **kwargs).dtype
            if dtype != parameter.dtype:
                parameter.data = torch.empty(parameter.shape, dtype=dtype)
    perform(getattr(torch.nn.Module, method), model, *args, **kwargs)
    for tensor, source in zip(_parts(model) or (), sources, strict=False):
        marks.mark(tensor, source)
    return model


def _settle_guesses(call: Call) -> None:
    """Gives a model's weights the shapes of those that it is about to load.

    PyTorch loads no weights of another shape, so those that the program loads settle a guess.
    """
    given = call.argument(0, "state_dict")
    own = call.owner.state_dict(keep_vars=True) if is_model(call.owner) else {}
    for name, tensor in own.items():
        if name in given and is_tensor(tensor) and tensor.shape != given[name].shape:
            tensor.data = tensor.new_empty(given[name].shape)


def _without_torchvision_weights(call: Call) -> Any:
    # Asking for weights also chooses the architecture, so `weights=None` would be another model.
    api, torch = importlib.import_module("torchvision.models._api"), sys.modules["torch"]
    with (
        mock.patch.object(api.WeightsEnum, "get_state_dict", lambda *_, **__: {}),
        mock.patch.object(torch.nn.Module, "load_state_dict", lambda *_, **__: None),
    ):
        model = guessed_sizes.layer_to_a_guess(call) if call.marked else call.run()
    return marks.mark(model) if is_model(model) else model


def _make_private(call: Call) -> Any:
    """Does Opacus's `make_private`, with unknowns for all but the model.

    Opacus wraps the model, which puts `_module.` before its names.
    """
    LEDGER.replace(call.owner, named(unknown("result"), "opacus.PrivacyEngine()"))
    module, ghost = call.kwargs["module"], call.kwargs.get("grad_sample_mode") == "ghost"
    if not is_unknown(module) and call.kwargs.get("wrap_model", True):
        module = sys.modules["opacus"].GradSampleModule(module)
    return module, unknown("result"), *([unknown("result")] if ghost else []), unknown("data")


def _keeps_models(call: Call) -> bool:
    return functions.is_forward(call) or _KEEP_MODELS.has(call)


def _skipped(call: Call) -> None:
    if call.name == "backward":
        training.backward(call.operands[0] if call.operands else None)
    for optimizer in (one for one in call.arguments if is_a(one, "torch.optim", "Optimizer")):
        training.mark_rates(optimizer)
        marks.mark([group["params"] for group in optimizer.param_groups])
        if call.name == "step":  # As a GradScaler steps it.
            training.step(optimizer)


def _parts(value: Any) -> Any:
    """Returns a model's tensors, and its layers whose shapes are unknown."""
    if not is_model(value) or "_modules" not in vars(value):
        return None
    found = []
    for layer in value.modules():
        own = [*layer._parameters.values(), *layer._buffers.values(), *vars(layer).values()]
        found += [one for one in own if isinstance(one, sys.modules["torch"].Tensor)]
        found += [layer] if layer is not value and layer._parameters and is_unknown(layer) else []
    return found


def _store(owner: Any, name: str, value: Any) -> bool | None:
    if is_tensor(owner) and control.is_flag(value):
        setattr(owner, name, control.as_flag(value))
    elif not isinstance(value, Unknown):
        return None
    elif is_tensor(owner) and name == "grad":
        owner.grad = marks.noise_like(owner.detach())
        marks.perturb(owner)
    elif is_tensor(owner) and name == "data":
        owner.grad, owner.data = None, placeholder_tensor()
    elif is_model(owner) and name in vars(owner).get("_buffers", ()):
        setattr(owner, name, placeholder_tensor())
    else:
        return None
    return True


LIBRARY = Library(
    rule,
    is_sized_by_shapes=functions.is_sized_by_shapes,
    reads_no_values=functions.reads_no_values,
    takes_a_shape=functions.takes_a_shape,
    gives=functions.gives,
    keeps_models=_keeps_models,
    skipped=_skipped,
    after_skip=training.after_skip,
    skipped_with=training.skipped_with,
    parts=_parts,
    memory=torch_memory.owner_of,
    perturb=training.perturb,
    store=_store,
    read_only=("torch", "torchmetrics", "einops"),
    numbers=("opacus.PrivacyEngine().get_epsilon()", "torch.LRScheduler().get_last_lr()[]"),
)
