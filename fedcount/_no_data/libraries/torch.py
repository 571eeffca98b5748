"""PyTorch, with torchvision, timm, Lightning, Accelerate and Opacus."""

import functools
import importlib
import inspect
import re
import sys
import weakref
from collections.abc import Iterator
from typing import Any, cast
from unittest import mock

from fedcount._core.loaded import is_a
from fedcount._no_data import calls, control, marks, running, skipping
from fedcount._no_data.skipping import Action, Call, Library, call_from_app, perform
from fedcount._no_data.state import STATE, Source
from fedcount._no_data.unknown import Int, Number, Unknown, change, is_unknown, unknown

_GPU = re.compile(r"(cuda|mps)(:\d+)?")
_CONVERSIONS = ("to", "half", "float", "bfloat16", "double")
_READS_VALUES = frozenset(
    "item tolist numpy nonzero masked_select __bool__ __int__ __index__".split()
)
_KEEPS = re.compile(r"\w\.\S+( \+?= |\.(append|extend|add|update)\()|register_buffer")
# A larger tensor gets made-up values once in a turn, and not in each step.
_CHEAP_ELEMENTS = 100_000


def is_model(value: Any) -> bool:
    return is_a(value, "torch.nn", "Module")


def _is_tensor(value: Any) -> bool:
    return is_a(value, "torch", "Tensor")


def is_trainer(call: Call) -> bool:
    name = call.function.__qualname__.removesuffix(".__init__") if call.name != "__call__" else ""
    return name.endswith(("Trainer", "TrainingArguments"))


def placeholder_tensor() -> Any:
    return sys.modules["torch"].ones(STATE.placeholder_shape())


def rule(call: Call) -> Action | None:
    name, library = call.name, call.library
    if "torch" not in sys.modules:
        return None
    if call.module.startswith("torchvision.models") and call.owner is None:
        return functools.partial(_without_torchvision_weights, call)
    if library == "timm" and call.kwargs.get("pretrained"):
        return lambda: marks.mark(
            call_from_app(call.function, *call.args, **call.kwargs | {"pretrained": False})
        )
    if library == "torch" and name == "compile" and call.args:
        # It wraps a model in a way that renames its weights, but compiles only on a real call.
        return call.run if is_model(call.args[0]) else lambda: call.args[0]
    if library in ("lightning", "pytorch_lightning") and is_trainer(call):
        STATE.meet_data()  # It may load its data itself, and its settings may ask for a GPU.
        return functools.partial(skipping.skip, call)
    if name in ("step", "wrapper") and is_a(call.owner, "torch.optim", "Optimizer"):
        return functools.partial(_step, call.owner, *call.args, **call.kwargs)
    if name == "step" and "lr_scheduler" in call.module and (call.marked or STATE.party.loops):
        return functools.partial(_schedule, call)
    if name == "cuda" and call.owner is not None:
        return lambda: call.owner
    if call.module.startswith("torch.cuda") and name in ("set_device", "synchronize"):
        return lambda: None
    is_setting = is_model(call.owner) or name == "requires_grad_"
    if is_setting and any(map(control.is_flag, call.args)):
        return lambda: call_from_app(call.function, *map(control.as_flag, call.args), **call.kwargs)
    if call.unknowns:
        return _with_unknowns(call)
    if library == "torch" or is_model(call.owner):
        args, kwargs = (
            marks.mapped(_cpu, (call.args, call.kwargs))
            if name in ("to", "device") or "device" in call.kwargs
            else (call.args, call.kwargs)
        )
        if is_model(call.owner) and name in _CONVERSIONS:
            return functools.partial(converted, call.owner, name, *args, **kwargs)
        if args is not call.args or kwargs is not call.kwargs:
            return functools.partial(call_from_app, call.function, *args, **kwargs)
    if name == "load_state_dict" and STATE.kept.get("has guessed"):
        _settle_guesses(call)
    if library == "torch" and name in ("from_numpy", "as_tensor"):
        return functools.partial(_sharing_memory, call)
    return _with_marks(call) if call.marked and not skipping.gives_shape(call) else None


def _with_marks(call: Call) -> Action | None:
    has_count = any(isinstance(one, Int) for one in call.arguments)
    if call.name == "backward" and _is_tensor(call.owner):
        return lambda: marks.mark([call.run(), [one.grad for one in _leaves(call.owner)]])[0]
    if _is_of_optimizers(call):
        is_schedule = "lr_scheduler" in call.module and any(
            isinstance(one, Number) for one in call.marked
        )
        return functools.partial(skipping.skip, call) if is_schedule else call.run
    if call.library != "torch" and any(map(is_model, call.operands)) and call.name != "__call__":
        return functools.partial(skipping.skip if has_count else _watched, call)
    if is_model(call.owner) and call.name not in ("__call__", "forward", "load_state_dict"):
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
        return _backward
    if call.library == "opacus" and call.name.startswith("make_private"):
        return functools.partial(_make_private, call)
    if (call.library, call.name) == ("torch", "grad"):
        inputs = call.argument(1, "inputs")
        if not marks.holds_unknown(inputs):
            return lambda: tuple(map(marks.noise_like, [inputs] if _is_tensor(inputs) else inputs))
    return None


def _watched(call: Call) -> Any:
    """Runs another library on a marked model. If it reads values, they may decide its shapes."""
    models, reads = list(filter(is_model, call.operands)), list[str]()
    base: Any = getattr(sys.modules["torch"].overrides, "TorchFunctionMode", None)

    class Watch(base):  # type: ignore[misc]
        def __torch_function__(
            self, function: Any, _: Any, args: Any = (), kwargs: Any = None
        ) -> Any:
            reads.extend({getattr(function, "__name__", "")} & _READS_VALUES)
            return function(*args, **(kwargs or {}))

    with Watch():
        result = running.attempt(call.function, *call.args, **call.kwargs)
    for model in models if reads else ():
        for layer in model.modules():
            change(layer, Source.VALUES)
    return (
        unknown("result", Source.VALUES) if reads else marks.mark([result, models], wholes=False)[0]
    )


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
    """PyTorch loads no weights of another shape, so those that the app loads settle a guess."""
    given = call.argument(0, "state_dict")
    own = call.owner.state_dict(keep_vars=True) if is_model(call.owner) else {}
    for name, tensor in own.items():
        if name in given and _is_tensor(tensor) and tensor.shape != given[name].shape:
            tensor.data = tensor.new_empty(given[name].shape)


def _without_torchvision_weights(call: Call) -> Any:
    # Asking for weights also chooses the architecture, so `weights=None` would be another model.
    api, torch = importlib.import_module("torchvision.models._api"), sys.modules["torch"]
    with (
        mock.patch.object(api.WeightsEnum, "get_state_dict", lambda *_, **__: {}),
        mock.patch.object(torch.nn.Module, "load_state_dict", lambda *_, **__: None),
    ):
        model = skipping.built_to_a_guess(call) if call.marked else call.run()
    return marks.mark(model) if is_model(model) else model


def _make_private(call: Call) -> Any:
    """Opacus wraps the model, which puts `_module.` before its names."""
    change(call.owner)
    module, ghost = call.kwargs["module"], call.kwargs.get("grad_sample_mode") == "ghost"
    if not is_unknown(module) and call.kwargs.get("wrap_model", True):
        module = sys.modules["opacus"].GradSampleModule(module)
    return module, unknown("result"), *([unknown("result")] if ghost else []), unknown("data")


def _skipped(call: Call) -> None:
    if call.name == "backward":
        _backward()
    for optimizer in (one for one in call.arguments if is_a(one, "torch.optim", "Optimizer")):
        _mark_rates(optimizer)
        if call.name == "step":  # As a GradScaler steps it.
            _step(optimizer)
    # The parts of a forward pass that keep something, such as an activation, still run.
    for layer in call.owner.modules() if call.name == "__call__" and is_model(call.owner) else ():
        forward, kind = getattr(layer.forward, "__func__", layer.forward), cast(Any, type(layer))
        if marks.is_apps(forward) and _keeps_something(forward, kind):
            call_from_app(layer.forward, *calls.spread(unknown("data")))
        for hooks in (layer._forward_pre_hooks, layer._forward_hooks, layer._backward_hooks):
            for hook in list(hooks.values()):
                if marks.is_apps(getattr(hook, "func", hook)):
                    call_from_app(hook, layer, *calls.spread(unknown("data")))


@functools.cache
def _keeps_something(forward: Any, layer: Any) -> bool:
    """Whether a `forward` does, or a function or a method of the app that this leads to."""
    functions = [forward]
    for function in functions:
        for name in function.__code__.co_names:
            named = function.__globals__.get(name), getattr(layer, name, None)
            own = (one for one in named if inspect.isfunction(one) and marks.is_apps(one))
            functions += [one for one in own if one not in functions]
    return any(_KEEPS.search(inspect.getsource(one)) for one in functions)


def _skipped_with(thing: Any) -> None:
    """Remembers the weights that met the data, for the next `backward`."""
    met = STATE.party.kept.setdefault("in forward", {})
    if isinstance(thing, list | tuple | dict):
        for one in filter(_is_tensor, thing.values() if isinstance(thing, dict) else thing):
            _skipped_with(one)
    elif _is_tensor(thing):
        met.update({id(one): one for one in _leaves(thing)})
    elif is_model(thing):
        state = [*thing.parameters(), *thing.buffers()]
        # The first batch gives a lazy layer or an observer its shape, and a metric its state.
        is_own_keeper = not state and not type(thing).__module__.startswith("torch.nn")
        if is_own_keeper or any(_is_lazy(tensor) or not tensor.numel() for tensor in state):
            change(thing)
        else:
            met.update({id(one): one for one in thing.parameters() if one.requires_grad})
            marks.perturb([one for one in thing.buffers() if thing.training and one.dim() < 2])


def _leaves(tensor: Any) -> Iterator[Any]:
    """Yields the trainable tensors that a tensor was computed from."""
    yield from [tensor] if tensor.is_leaf and tensor.requires_grad else ()
    waiting, seen = [tensor.grad_fn], {None}
    while waiting:
        if (node := waiting.pop()) not in seen:
            seen.add(node)
            waiting += [below for below, _ in node.next_functions]
            yield from [node.variable] if hasattr(node, "variable") else ()


def _backward() -> None:
    """Leaves gradients, which the app's own code or its optimizer may go on to read."""
    kept = STATE.party.kept
    weights = list(kept.get("in forward", {}).values())
    for weight in _affordable(weights):
        if weight.numel() < _CHEAP_ELEMENTS or ("gradient", id(weight)) not in kept:
            kept["gradient", id(weight)] = marks.noise_like(weight.detach())
        weight.grad = kept["gradient", id(weight)]
        for hook in filter(marks.is_apps, (weight._backward_hooks or {}).values()):
            hook(weight.grad)
    marks.perturb(_affordable(weights))
    marks.mark(weights)


def _step(optimizer: Any, *args: Any, **kwargs: Any) -> Any:
    """One step gives an optimizer its state. More, on made-up gradients, would only take time."""
    weights = [one for group in optimizer.param_groups for one in group["params"]]
    is_skipped = bool(STATE.party.kept.get("in forward"))
    if is_skipped and not args and not kwargs and not STATE.party.once("step", optimizer):
        return None
    outcome = perform(optimizer.step, *args, **kwargs)
    if is_skipped or marks.source_in(weights, [one.grad for one in weights]):
        marks.mark([weights, *optimizer.state.values()], wholes=False)
    return outcome


def _schedule(call: Call) -> None:
    """Steps a scheduler as often as the data decides, or by a metric."""
    given = [STATE.number() if marks.source_of(one) else one for one in call.arguments]
    perform(call.function, *given)
    _mark_rates(call.owner.optimizer)
    marks.mark(vars(call.owner).get("_last_lr"))


def _mark_rates(optimizer: Any) -> None:
    for group in optimizer.param_groups:
        group["lr"] = marks.mark(group["lr"])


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


def _memory(value: Any, owner: Any = None) -> Any:
    if not _is_tensor(value) or _is_lazy(value):
        return None
    try:
        storage = (getattr(value, "untyped_storage", None) or value.storage)()
    except (RuntimeError, NotImplementedError):  # A sparse tensor has none.
        return None
    # A weak reference keeps a storage's address from being used again, but not its memory.
    known = STATE.kept.setdefault("storages", {})
    if storage._cdata not in known or owner is not None:
        if len(known) > STATE.kept.get("most storages", 1000):
            for address in [key for key, (held, _) in list(known.items()) if held.expired()]:
                del known[address]
            STATE.kept["most storages"] = 2 * len(known) + 1000
        held = sys.modules["torch.multiprocessing.reductions"].StorageWeakRef(storage)
        known[storage._cdata] = held, owner
    held, owner = known[storage._cdata]
    return held if owner is None or owner() is None else owner()


def _sharing_memory(call: Call) -> Any:
    tensor, array = running.run(call), call.argument(0, "data")
    if hasattr(array, "ctypes") and _is_tensor(tensor) and tensor.data_ptr() == array.ctypes.data:
        root = marks.memory(array)
        # The tensor holds the array, so this reference lasts as long as it must.
        _memory(tensor, weakref.ref(root) if marks.is_array(root) else lambda: root)
    return tensor


def _perturb(thing: Any) -> bool | None:
    if is_model(thing):
        weights = [one for one in thing.parameters() if one.requires_grad]
        change(thing) if any(map(_is_lazy, weights)) else marks.perturb(_affordable(weights))
    elif not _is_tensor(thing):
        return None
    elif thing.is_floating_point() and not thing.is_sparse and 0 not in thing.stride():
        is_due = thing.numel() < _CHEAP_ELEMENTS or STATE.party.once("perturb", thing)
        if is_due:
            thing.data.add_(marks.noise_like(thing.detach()))
    return True


def _affordable(weights: list[Any]) -> list[Any]:
    is_huge = sum(one.numel() for one in weights) > marks.MOST_ELEMENTS
    return [one for one in weights if not is_huge or one.numel() < 10 * _CHEAP_ELEMENTS]


def _is_lazy(tensor: Any) -> bool:
    return is_a(tensor, "torch.nn.parameter", "UninitializedTensorMixin")


def _store(owner: Any, name: str, value: Any) -> bool | None:
    if _is_tensor(owner) and control.is_flag(value):
        setattr(owner, name, control.as_flag(value))
    elif not isinstance(value, Unknown):
        return None
    elif _is_tensor(owner) and name == "grad":
        owner.grad = marks.noise_like(owner.detach())
        marks.perturb(owner)
    elif _is_tensor(owner) and name == "data":
        owner.grad, owner.data = None, placeholder_tensor()
    elif is_model(owner) and name in vars(owner).get("_buffers", ()):
        setattr(owner, name, placeholder_tensor())
    else:
        return None
    return True


LIBRARY = Library(rule, _skipped, _skipped_with, _parts, _memory, _perturb, _store)
