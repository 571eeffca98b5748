"""What is left of PyTorch's forward pass, backward pass and step when the data is unknown.

The program's own `forward` runs on unknowns, so whatever it keeps is seen. Each layer that it
calls is skipped, and is remembered for the next backward pass. A weight is sure of a gradient only
if the loss was computed from it by operations that are known to pass one on. Any other weight that
met the data gets a gradient that may be None.
"""

import sys
from collections.abc import Iterator
from typing import Any

from fedcount._core.loaded import is_a
from fedcount._no_data import calls, marks, parties, program, skipping
from fedcount._no_data.guesses import GUESSES
from fedcount._no_data.ledger import LEDGER, Source
from fedcount._no_data.libraries.torch_functions import (
    forward_of,
    is_forward,
    is_model,
    is_stock,
    is_tensor,
)
from fedcount._no_data.library_call import Call, call_as_program, perform
from fedcount._no_data.names import listing
from fedcount._no_data.unknown import Unknown, is_unknown, make_unknown, named, unknown

# A larger tensor gets made-up values once in a turn, and not in each step.
_CHEAP_ELEMENTS = 100_000
_PASSES_GRADIENTS = listing(
    ("torch torch.Tensor", "view view_as reshape flatten unflatten squeeze unsqueeze permute t"),
    ("torch torch.Tensor", "transpose contiguous clone to cpu cuda float double half cat stack"),
    ("torch torch.Tensor", "add sub mul div neg pow square sqrt exp log abs clamp matmul mm bmm"),
    ("torch torch.Tensor", "sum mean norm std var relu sigmoid tanh softmax log_softmax einsum"),
    ("torch torch.Tensor", "expand repeat chunk split masked_fill"),
    ("torch.nn.functional", "linear conv1d conv2d conv3d embedding batch_norm layer_norm pad"),
    ("torch.nn.functional", "relu leaky_relu elu gelu silu sigmoid tanh softplus softmax"),
    ("torch.nn.functional", "log_softmax dropout dropout2d normalize cosine_similarity"),
    ("torch.nn.functional", "max_pool1d max_pool2d avg_pool1d avg_pool2d adaptive_avg_pool2d"),
    ("torch.nn.functional", "cross_entropy nll_loss mse_loss l1_loss smooth_l1_loss kl_div"),
    ("torch.nn.functional", "binary_cross_entropy binary_cross_entropy_with_logits"),
    ("torch.amp.GradScaler torch.cuda.amp.GradScaler", "scale"),
)


def forward(call: Call) -> Any:
    """Returns a model's output for inputs of which some are unknown."""
    model, method = call.owner, forward_of(call)
    function, has_hooks = getattr(method, "__func__", method), call.name != "forward"
    _run_hooks([model._forward_pre_hooks] if has_hooks else [], model)
    if program.is_own(function):
        skipped_with(list(model._parameters.values()))
        output = call_as_program(method, *call.args, **call.kwargs)
    elif function is sys.modules["torch"].nn.Sequential.forward and len(call.args) == 1:
        output = call.args[0]
        for layer in model:
            output = call_as_program(layer, output)
    else:
        output = skipping.skip(call)
        _run_own_parts(model)
    _run_hooks([model._forward_hooks, model._backward_hooks] if has_hooks else [], model)
    return output


def _run_own_parts(model: Any) -> None:
    """Runs the program's layers and hooks inside a library's model, for what they keep."""
    for layer in model.children():
        if program.is_own(getattr(layer.forward, "__func__", layer.forward)):
            call_as_program(layer, *calls.spread(unknown("data")))
        else:
            _run_hooks(
                [layer._forward_pre_hooks, layer._forward_hooks, layer._backward_hooks], layer
            )
            _run_own_parts(layer)


def _run_hooks(tables: list[Any], layer: Any) -> None:
    for hook in [hook for table in tables for hook in table.values()]:
        if program.runs_own_code(hook):
            call_as_program(hook, layer, *calls.spread(unknown("data")))


def _met() -> dict[int, Any]:
    """Returns the trainable weights that have met the data in this turn, by their ids."""
    found: dict[int, Any] = parties.current().memo.setdefault(("met the data",), {})
    return found


def skipped_with(thing: Any) -> None:
    """Remembers the weights that met the data, for the next `backward`."""
    if isinstance(thing, list | tuple | dict):
        for one in filter(is_tensor, thing.values() if isinstance(thing, dict) else thing):
            skipped_with(one)
    elif is_tensor(thing):
        _met().update({id(one): one for one in leaves(thing)})
    elif is_model(thing) and "_modules" in vars(thing):
        state = [*thing.parameters(), *thing.buffers()]
        # The first batch gives a lazy layer or an observer its shape, and a metric its state.
        is_own_keeper = (
            not state
            and not is_stock(thing.forward)
            and not program.is_own(getattr(thing.forward, "__func__", None))
        )
        if is_own_keeper or any(is_lazy(tensor) or not tensor.numel() for tensor in state):
            make_unknown(thing)
        else:
            _met().update({id(one): one for one in thing.parameters() if one.requires_grad})
            for table in (one for one in thing.modules() if vars(one).get("sparse") is True):
                parties.current().is_first_time("sparse", getattr(table, "weight", None))
            marks.mark(list(thing.buffers()) if thing.training else [])


def after_skip(call: Call, outcome: Unknown) -> None:
    """Gives the outcome the weights that are sure to get a gradient from it."""
    torch = sys.modules.get("torch")
    if call.module == "torch.optim.lr_scheduler":
        named(outcome, "torch.LRScheduler()")
    if torch is None or not torch.is_grad_enabled():
        return
    is_layer = is_forward(call) and is_stock(forward_of(call))
    is_method = f"torch.Tensor.{call.name}" in _PASSES_GRADIENTS.by_name and not call.library
    if is_layer or is_method or _PASSES_GRADIENTS.has(call):
        given = list(marks.leaves(call.operands))
        weights = [leaf for one in given if is_tensor(one) for leaf in leaves(one)]
        weights += call.owner.parameters() if is_layer else []
        earlier = (one._weights for one in given if isinstance(one, Unknown))
        outcome._weights = frozenset(map(id, weights)).union(*earlier)


def leaves(tensor: Any) -> Iterator[Any]:
    """Yields the trainable tensors that a tensor was computed from."""
    yield from [tensor] if tensor.is_leaf and tensor.requires_grad else ()
    waiting, seen = [tensor.grad_fn], {None}
    while waiting:
        if (node := waiting.pop()) not in seen:
            seen.add(node)
            waiting += [below for below, _ in node.next_functions]
            yield from [node.variable] if hasattr(node, "variable") else ()


def backward(loss: Any = None) -> None:
    """Leaves gradients, which the program's own code or its optimizer may go on to read."""
    memo, sure = parties.current().memo, getattr(loss, "_weights", ())
    weights = [one for one in _met().values() if one.requires_grad]
    for weight in affordable(weights):
        had_one = weight.grad is not None and not LEDGER.may_be_none.get(weight.grad)
        gradient = memo.get(("gradient", id(weight)))
        if gradient is None or (gradient.shape, gradient.dtype) != (weight.shape, weight.dtype):
            gradient = memo["gradient", id(weight)] = marks.noise_like(weight.detach())
            marks.perturb(weight)
        weight.grad = gradient
        if ("sparse", id(weight)) in memo:  # It has a row for each index in the batch.
            make_unknown(gradient)
        LEDGER.may_be_none.set(gradient, not had_one and id(weight) not in sure)
        for hook in filter(program.runs_own_code, (weight._backward_hooks or {}).values()):
            hook(gradient)
    marks.mark(weights)


def gradients(call: Call, inputs: Any) -> tuple[Any, ...]:
    """Does `torch.autograd.grad`, which may give None for an unused weight if it is allowed to."""
    weights = [inputs] if is_tensor(inputs) else list(inputs)
    sure = getattr(call.argument(0, "outputs"), "_weights", ())
    found = tuple(map(marks.noise_like, weights))
    for weight, gradient in zip(weights, found, strict=True):
        is_unsure = call.argument(6, "allow_unused") and id(weight) not in sure
        LEDGER.may_be_none.set(gradient, is_unsure)
    return found


def marked_backward(call: Call) -> None:
    """Does `backward` of a real loss. Skipped work may have been added to that."""
    if call.owner.requires_grad:
        call.run()
        marks.mark([one.grad for one in leaves(call.owner)])
    backward()


def step(optimizer: Any, *args: Any, **kwargs: Any) -> Any:
    """Does an optimizer's step, but only once a turn where the data was skipped.

    One step gives an optimizer its state. More, on made-up gradients, would only take time.
    """
    weights = [one for group in optimizer.param_groups for one in group["params"]]
    is_skipped = bool(_met())
    if is_skipped and not (args or kwargs or parties.current().is_first_time("step", optimizer)):
        return None
    is_sparse = any(is_unknown(one.grad) for one in weights)
    outcome = None if is_sparse else perform(optimizer.step, *args, **kwargs)
    gradients = [one.grad for one in weights]
    if is_skipped or marks.source_in(weights, gradients):
        marks.mark([weights, *optimizer.state.values()], wholes=False)
    # Only a weight with a gradient has a state, and with a closure the loss decides what is kept.
    may_lack_some = optimizer.state and any(map(LEDGER.may_be_none.get, gradients))
    if may_lack_some or is_sparse or ((args or kwargs) and _met()):
        make_unknown(optimizer.state, Source.VALUES)
    return outcome


def schedule(call: Call) -> None:
    """Steps a scheduler as often as the data decides, or by a metric."""
    given = [GUESSES.number() if marks.source_of(one) else one for one in call.arguments]
    perform(call.function, *given)
    mark_rates(call.owner.optimizer)
    marks.mark(vars(call.owner).get("_last_lr"))


def mark_rates(optimizer: Any) -> None:
    for group in optimizer.param_groups:
        group["lr"] = marks.mark(group["lr"])


def perturb(thing: Any) -> bool | None:
    if is_model(thing):
        weights = [one for one in thing.parameters() if one.requires_grad]
        if any(map(is_lazy, weights)):
            make_unknown(thing)
        else:
            marks.perturb(affordable(weights))
    elif not is_tensor(thing):
        return None
    elif thing.is_floating_point() and not thing.is_sparse and 0 not in thing.stride():
        is_cheap = thing.numel() < _CHEAP_ELEMENTS
        if is_cheap or parties.current().is_first_time("perturb", thing):
            thing.data.add_(marks.noise_like(thing.detach()))
    return True


def affordable(weights: list[Any]) -> list[Any]:
    """Returns the weights whose memory may be touched. Of a huge model, those are the small."""
    is_huge = sum(one.numel() for one in weights) > marks.MOST_ELEMENTS
    return [one for one in weights if not is_huge or one.numel() < 10 * _CHEAP_ELEMENTS]


def is_lazy(tensor: Any) -> bool:
    return is_a(tensor, "torch.nn.parameter", "UninitializedTensorMixin")
