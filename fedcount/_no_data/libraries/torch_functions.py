"""Which of PyTorch's functions are sized by their operands' shapes, and what a skipped one gives.

PyTorch answers that itself: a function that runs on the meta device, where tensors have no
values, can't need any. The table has those that the meta device can't run, and the most usual.
"""

import functools
import inspect
import sys
import warnings
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from fedcount._core.loaded import is_a
from fedcount._no_data import marks, program
from fedcount._no_data.library_call import Call
from fedcount._no_data.made_up import Number, plain
from fedcount._no_data.names import ANY, Table, listing
from fedcount._no_data.outcomes import Gives
from fedcount._no_data.unknown import Unknown, kind_of

_BOTH = "torch torch.Tensor"
_ARITHMETIC = "add sub mul div true_divide pow clamp clip lerp addcmul addcdiv"
_IN_PLACE = " ".join(f"{name}_" for name in _ARITHMETIC.split())

# The positions of the arguments whose values have no say in the result's shapes and dtypes.
SAFE = Table[Sequence[int]](
    ((), "torch.Tensor", "item tolist numpy cpu detach clone contiguous requires_grad_ type"),
    ((), "torch.Tensor", "float double half bfloat16 int long bool zero_ dequantize int_repr"),
    ((), "torch.Tensor", "q_scale q_zero_point register_hook retain_grad share_memory_"),
    (ANY, "torch.Tensor", f"{_IN_PLACE} copy_ fill_ masked_fill_ normal_ uniform_ bernoulli_"),
    (ANY, _BOTH, f"{_ARITHMETIC} masked_fill equal allclose isclose"),
    ((0,), "torch.Tensor", "to type_as new_tensor backward quantile nanquantile"),
    ((), "torch.Tensor", "norm median count_nonzero histc"),
    ((1,), "torch.Tensor", "new_full"),
    ((1, 2), "torch.Tensor", "scatter_ index_fill_"),
    ((0,), "torch", "tensor as_tensor from_numpy clone norm median count_nonzero histc"),
    ((0,), "torch", "svd_lowrank pca_lowrank"),
    ((0, 1), "torch", "quantile nanquantile normal linspace full_like searchsorted bucketize"),
    ((1,), "torch", "full"),
    ((0, 1, 2), "torch", "quantize_per_tensor"),
    (ANY, "torch.autograd", "grad backward"),
    ((0,), "torch.autograd", "Variable"),
    ((0,), "torch.nn", "Parameter ParameterList ParameterDict ModuleList ModuleDict DataParallel"),
    (ANY, "torch.nn", "Sequential"),
    (ANY, "torch.nn.init", "constant_ normal_ uniform_ zeros_ ones_ trunc_normal_ orthogonal_"),
    (ANY, "torch.nn.init", "xavier_normal_ xavier_uniform_ kaiming_normal_ kaiming_uniform_"),
    (ANY, "torch.nn.utils", "parameters_to_vector vector_to_parameters clip_grad_norm_"),
    (ANY, "torch.nn.utils", "clip_grad_value_"),
    ((0,), "torch.nn.utils torch.nn.utils.parametrizations", "weight_norm spectral_norm"),
    (ANY, "torch.nn.utils.prune", "l1_unstructured random_unstructured ln_structured remove"),
    (ANY, "torch.nn.utils.prune", "global_unstructured custom_from_mask"),
    ((0,), "torch.nn.Module", "load_state_dict"),
    ((0,), "torch.optim.swa_utils", "AveragedModel"),
    (ANY, "torch.distributions", "Normal Laplace Uniform Bernoulli Categorical Dirichlet"),
    ((), "torch.distributions.Distribution", "sample rsample"),
    ((0,), "torch.distributions.Distribution", "log_prob"),
    (ANY, "torch.utils.data", "TensorDataset"),
    ((0,), "einops", "rearrange reduce repeat"),
)
# Some functions take bare numbers as a shape, and a tensor as values.
_TAKES_A_TENSOR = listing(("torch", "Tensor FloatTensor DoubleTensor LongTensor"))
_VALUE_KEYWORDS = frozenset(
    """input other out alpha value min max mean std q p weight fill_value scale zero_point max_norm
    grad_outputs inputs outputs generator""".split()
)
_OF_SHAPE = listing(
    ("torch.Tensor", "size dim ndimension numel nelement element_size stride is_contiguous"),
    ("torch.Tensor", "is_floating_point is_complex new_zeros new_ones new_empty new_full"),
    ("torch.Tensor", "new_tensor"),
    ("torch", "numel is_tensor is_floating_point is_complex"),
    ("torch", "zeros_like ones_like empty_like full_like rand_like randn_like"),
)
_TAKES_A_SHAPE = listing(
    ("torch", "zeros ones empty full eye rand randn reshape"),
    ("torch.Tensor", "view reshape new_zeros new_ones"),
)
_LOSSES = """cross_entropy nll_loss mse_loss l1_loss smooth_l1_loss huber_loss kl_div
    binary_cross_entropy binary_cross_entropy_with_logits"""
_GIVES = Table(
    (Gives.REDUCTION, _BOTH, "sum prod max min"),
    (Gives.FLOAT_REDUCTION, _BOTH, "mean std var norm median"),
    (Gives.FLOAT_REDUCTION, "torch.linalg", "norm vector_norm"),
    (Gives.FLOAT, "torch.nn.functional", _LOSSES),
    (Gives.FLOAT, "torch.nn.utils", "clip_grad_norm_"),
    (Gives.TRUTH, _BOTH, "any all"),
    (Gives.COUNT, _BOTH, "numel nelement dim argmax argmin count_nonzero"),
    (Gives.SIZE, "torch.Tensor", "size"),
    (Gives.CONVERSION, "torch.Tensor", "to cpu cuda detach clone contiguous numpy type type_as"),
    (Gives.CONVERSION, "torch.Tensor", "float double half bfloat16 int long bool"),
    (Gives.CONVERSION, "torch", "tensor as_tensor from_numpy clone"),
    (Gives.ELEMENTWISE, _BOTH, "abs sqrt square exp log pow clamp neg add sub mul div"),
    (Gives.TRANSPOSED, _BOTH, "t"),
    (Gives.RESHAPED, _BOTH, "reshape view"),
    (Gives.PRODUCT, _BOTH, "matmul mm"),
    (Gives.SELECTION, _BOTH, "unique nonzero bincount masked_select"),
)
# The modules whose functions have no effect but on their tensors, and so may be tried twice.
_PURE_MODULES = ("torch.functional", "torch.nn.functional", "torch._tensor")
_FORWARDS = ("__call__", "forward", "_wrapped_call_impl", "_call_impl")
_answers: dict[tuple[Any, str], bool] = {}


def is_tensor(value: Any) -> bool:
    return is_a(value, "torch", "Tensor")


def is_model(value: Any) -> bool:
    return is_a(value, "torch.nn", "Module")


def is_forward(call: Call) -> bool:
    """Whether the call is a model's forward pass."""
    return call.name in _FORWARDS and is_model(call.owner)


def forward_of(call: Call) -> Any:
    """Returns the method that a forward pass runs, which `super().forward` names itself."""
    return call.function if call.name == "forward" else call.owner.forward


def is_stock(forward: Any) -> bool:
    """Whether a layer's `forward` is that of one of PyTorch's own classes."""
    return str(getattr(forward, "__module__", "")).startswith("torch.nn.modules.")


def is_sized_by_shapes(call: Call) -> bool:
    if "torch" not in sys.modules:
        return False
    if is_forward(call):
        return all(_is_plain_layer(one) for one in call.owner.modules())
    if _TAKES_A_TENSOR.has(call):
        return len(call.args) == 1 and kind_of(call.args[0]) != "number"
    if call.has_marks_only_at(SAFE.get(call), _VALUE_KEYWORDS):
        return True
    if not _is_operator(call):
        return False
    operands = marks.mapped(_outline, (call.owner, call.args, call.kwargs))
    key = call.name if is_tensor(call.owner) else call.function, repr(operands)
    if key not in _answers:
        _answers[key] = _runs_without_values(call)
    return _answers[key]


def _is_plain_layer(layer: Any) -> bool:
    """Whether its output is sized by its input's shape, or marks follow how it is computed."""
    return is_stock(layer.forward) or program.is_own(
        getattr(layer.forward, "__func__", layer.forward)
    )


def _is_operator(call: Call) -> bool:
    return call.library == "torch" and (
        inspect.isbuiltin(call.function) or call.module in _PURE_MODULES
    )


def _runs_without_values(call: Call) -> bool:
    """Whether the call gives tensors on the meta device, with a tensor for each marked number.

    A few functions, such as `Tensor.new`, take a number in another sense than a tensor. So the
    shapes must also be those that the numbers themselves give.
    """
    shapes = _shapes_on_meta(call, _without_values)
    if shapes is None or not any(isinstance(one, Number | np.generic) for one in call.marked):
        return shapes is not None
    return shapes == _shapes_on_meta(
        call, lambda x: _without_values(x) if is_tensor(x) else plain(x)
    )


def _shapes_on_meta(call: Call, convert: Callable[[Any], Any]) -> list[Any] | None:
    """Returns the shapes of the call's results, or None unless all are plain meta tensors."""
    torch = sys.modules["torch"]
    try:
        owner, args, kwargs = marks.mapped(convert, (call.owner, call.args, call.kwargs))
        function = getattr(owner, call.name) if is_tensor(owner) else call.function
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            results = list(marks.leaves(function(*args, **kwargs)))
    except Exception:
        return None
    is_plain = all(is_tensor(x) and x.is_meta and x.layout == torch.strided for x in results)
    return [one.shape for one in results] if is_plain else None


def _without_values(value: Any) -> Any:
    torch = sys.modules["torch"]
    if not is_tensor(value) and not marks.source_in(value):
        return value
    tensor = torch.as_tensor(plain(value))
    if tensor.layout != torch.strided:
        raise TypeError("the values of a sparse tensor decide its size")
    return torch.empty_strided(tensor.shape, tensor.stride(), dtype=tensor.dtype, device="meta")


def _outline(value: Any) -> Any:
    """Returns all of an operand that the answer on the meta device can rest on."""
    if marks.is_array(value):
        return (
            value.shape,
            value.dtype,
            getattr(value, "layout", None),
            bool(marks.source_of(value)),
        )
    return type(value) if marks.source_of(value) else value


def reads_no_values(call: Call) -> bool:
    return _OF_SHAPE.has(call)


def takes_a_shape(call: Call) -> bool:
    return _TAKES_A_SHAPE.has(call)


def gives(call: Call) -> Gives | None:
    if isinstance(call.function, Unknown):
        found = _GIVES.by_name.get(f"torch.Tensor.{call.name}")
        is_tensors = call.owner is not None and call.owner._kind in ("data", "array", "mask")
        is_tensors &= not hasattr(np.ndarray, call.name)  # NumPy's module knows more of those.
        return found or (Gives.ARRAY if is_tensors and _is_of_aten(call.name) else None)
    if is_forward(call) and is_stock(forward_of(call)):
        is_loss = getattr(call.owner, "reduction", None) in ("mean", "sum", "batchmean")
        return Gives.FLOAT if is_loss else Gives.ARRAY
    if call.library != "torch":
        return None
    found = _GIVES.get(call)
    is_reduced = call.kwargs.get("reduction") != "none" and call.kwargs.get("reduce") is not False
    if found is not None and (found is not Gives.FLOAT or is_reduced):
        return found
    is_functional = call.module == "torch.nn.functional" or _TAKES_A_TENSOR.has(call)
    return Gives.ARRAY if is_functional or (_is_operator(call) and _is_of_aten(call.name)) else None


@functools.cache
def _is_of_aten(name: str) -> bool:
    """Whether PyTorch has an operator of this name, all of whose forms give tensors."""
    torch = sys.modules.get("torch")
    schemas = torch._C._jit_get_schemas_for_operator(f"aten::{name}") if torch and name else []
    on_tensors = [one for one in schemas if any("Tensor" in str(x.type) for x in one.arguments)]
    results = [str(result.type) for one in on_tensors for result in one.returns]
    return bool(results) and all("Tensor" in result for result in results)
