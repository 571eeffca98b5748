"""Moves real weights as the skipped training would have: same shapes, other values.

Without this every world would send the same values, and a size that rests on them, such as
that of the changes above a threshold or of compressed bytes, would pass for known.
"""

import functools
import gc
import math
import sys
from typing import Any

import numpy as np

from fedcount._core.loaded import is_a
from fedcount._no_data.unknown import is_apps
from fedcount._no_data.world import WORLD

# Noise repeats after this many elements. A prime, so that no two rows of a matrix are alike.
_PERIOD = 65_521
# A larger model is moved once for a message, and not in each step.
_CHEAP_ELEMENTS = 1_000_000
# Beyond this, a model's memory is left untouched, as it may not fit.
MOST_ELEMENTS = 500_000_000


def is_torch_model(value: Any) -> bool:
    return is_a(value, "torch.nn", "Module")


def is_keras_model(value: Any) -> bool:
    return hasattr(type(value), "trainable_weights") and hasattr(type(value), "get_weights")


def is_layer(kind: type) -> bool:
    """Whether it is a class of layers or models, in any framework."""
    return any(base.__name__ in ("Module", "Layer") for base in kind.__mro__)


def is_array(value: Any) -> bool:
    """Whether it is an array, a tensor or a variable of any framework."""
    kind = type(value)
    numeric = hasattr(kind, "__matmul__") or isinstance(value, np.generic)
    return numeric and hasattr(kind, "shape") and hasattr(kind, "dtype")


def is_floating(value: Any) -> bool:
    return is_array(value) and "float" in str(value.dtype)


def is_floating_scalar(value: Any) -> bool:
    return is_floating(value) and not value.shape


def is_mask(value: Any) -> bool:
    return is_array(value) and "bool" in str(value.dtype)


def noise(shape: Any) -> Any:
    """In a poor world, zeros but for one tiny element. In a rich one, all sizes up to a hundred."""
    size, start = math.prod(shape), int(WORLD.noise.integers(_PERIOD))
    if WORLD.rich:
        drawn = np.resize(_drawn()[start : start + min(size, _PERIOD)], size)
        drawn[:2] = (100, -90)[:size]
    else:
        drawn = np.zeros(size, "float32")
        drawn[:1] = 1e-6
    return drawn.reshape(tuple(shape))


@functools.cache
def _drawn() -> Any:
    drawn = WORLD.noise.uniform(-1, 1, 2 * _PERIOD).astype("float32")
    return np.copysign(10 ** (2 - 5 * drawn**2), drawn)


def noise_like(array: Any) -> Any:
    values = noise(array.shape)
    if not is_floating(array):
        values = np.ceil(np.abs(values))
    if is_a(array, "torch", "Tensor"):
        return sys.modules["torch"].as_tensor(values).to(array.dtype)
    if isinstance(array, np.ndarray | np.generic):
        return np.asarray(values).astype(array.dtype)
    return array * 0 + values.astype(getattr(array.dtype, "name", array.dtype))


def placeholder_tensor() -> Any:
    return sys.modules["torch"].ones(WORLD.placeholder_shape(many=False))


def mask_like(array: Any) -> Any:
    """Where an array passes an unknown threshold: nowhere in a poor world, everywhere in a rich."""
    nowhere = array > math.inf
    return ~nowhere if WORLD.rich else nowhere


def is_all_or_nothing(mask: Any) -> bool:
    """Made-up values may fail a test in every world, or pass it, where real ones wouldn't."""
    if not is_mask(mask) or len(mask.shape) == 0:
        return False
    values = np.asarray(mask)
    return bool(values.all() or not values.any())


def perturbed(array: Any) -> Any:
    return array + noise_like(array)


def perturb(thing: Any, depth: int = 0) -> None:
    """Moves, in place, the weights in an array, a model, an optimizer or a nest of them."""
    if isinstance(thing, np.ndarray):
        if thing.flags.writeable and thing.dtype.kind in "fiub":
            thing += noise_like(thing)
    elif is_a(thing, "torch", "Tensor"):
        if not thing.is_sparse and not thing.is_quantized:
            thing.data.add_(noise_like(thing))
    elif is_torch_model(thing):
        _move_all(thing, _torch_weights(thing))
    elif is_keras_model(thing):
        if thing.built:
            _move_all(thing, [weight for weight in thing.weights if is_floating(weight)])
        else:
            # The skipped call would have built it, as wide as the data.
            WORLD.change(thing)
    elif is_a(thing, "flax.nnx", "Module"):
        nnx, tree = sys.modules["flax.nnx"], sys.modules["jax"].tree_util
        nnx.update(thing, tree.tree_map(perturbed, nnx.state(thing, nnx.Param)))
    elif is_array(thing) and hasattr(thing, "assign_add"):
        thing.assign_add(noise_like(np.asarray(thing.numpy())))
    elif isinstance(thing, list | tuple | dict) and depth < 3:
        for part in thing.values() if isinstance(thing, dict) else thing:
            perturb(part, depth + 1)


def take_part(thing: Any) -> None:
    """Remembers a PyTorch model or parameter that met the data, for the next `backward`."""
    if is_torch_model(thing):
        if id(thing) not in WORLD.in_forward:
            WORLD.in_forward[id(thing)] = thing
            state = [*thing.parameters(), *thing.buffers()]
            # The first batch gives a lazy layer or an observer its shape, and a metric its state.
            is_own_keeper = not state and not type(thing).__module__.startswith("torch.nn")
            if is_own_keeper or any(_is_lazy(tensor) or not tensor.numel() for tensor in state):
                WORLD.change(thing)
            elif thing.training:
                counters = [one for one in state if not one.shape and "int" in str(one.dtype)]
                perturb([one for one in _small(state) + counters if not _is_parameter(one)])
    elif is_a(thing, "torch", "Tensor") and thing.requires_grad and thing.is_leaf:
        WORLD.in_forward[id(thing)] = thing


def backward() -> None:
    """Leaves gradients, which the app's own code or its optimizer may go on to read."""
    for thing in list(WORLD.in_forward.values()):
        trained = _torch_weights(thing) if is_torch_model(thing) else [thing]
        for parameter in trained:
            if id(parameter) not in WORLD.gradients or parameter.numel() < _PERIOD:
                WORLD.gradients[id(parameter)] = noise_like(parameter)
            parameter.grad = WORLD.gradients[id(parameter)]
            for hook in filter(is_apps, (parameter._backward_hooks or {}).values()):
                hook(parameter.grad)
        _move_all(thing, trained)


def step(real_step: Any, *args: Any, **kwargs: Any) -> Any:
    """One step gives an optimizer its state. More, on made-up gradients, would only take time."""
    if WORLD.gradients and not args and not kwargs and not _first_time("step", real_step.__self__):
        return None
    outcome = real_step(*args, **kwargs)
    for state in getattr(getattr(real_step, "__self__", None), "state", {}).values():
        if isinstance(state, dict) and "step" in state:
            state["step"] += WORLD.length
    return outcome


def forget() -> None:
    was_large = any(action == "move" for action, _ in WORLD.done)
    for table in (WORLD.in_forward, WORLD.gradients, WORLD.done):
        table.clear()
    # A model's parts refer to each other, so its memory would wait for the collector.
    if was_large:
        gc.collect()


def _first_time(action: str, thing: Any) -> bool:
    first = (action, id(thing)) not in WORLD.done
    WORLD.done[action, id(thing)] = thing
    return first


def _move_all(owner: Any, arrays: list[Any]) -> None:
    cheap = sum(math.prod(array.shape) for array in arrays) < _CHEAP_ELEMENTS
    if cheap or _first_time("move", owner):
        perturb(arrays)


def _torch_weights(model: Any) -> list[Any]:
    parameters = list(model.parameters())
    if any(map(_is_lazy, parameters)):
        WORLD.change(model)
        return []
    return _small([parameter for parameter in parameters if parameter.requires_grad])


def _small(tensors: list[Any]) -> list[Any]:
    if sum(tensor.numel() for tensor in tensors) > MOST_ELEMENTS:
        tensors = [tensor for tensor in tensors if tensor.numel() < _CHEAP_ELEMENTS]
    return [tensor for tensor in tensors if tensor.is_floating_point()]


def _is_lazy(tensor: Any) -> bool:
    return is_a(tensor, "torch.nn.parameter", "UninitializedTensorMixin")


def _is_parameter(tensor: Any) -> bool:
    return is_a(tensor, "torch.nn", "Parameter")
