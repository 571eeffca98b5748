"""Roles by PyTorch's names and habits, for live objects and files alike.

A module says what each of its tensors is. A `state_dict` and a checkpoint don't, so these
rules judge the tensors that are undecided: role "model", and `trainable` unknown.
"""

import math
import re
from collections.abc import Collection, Hashable, Iterable, Mapping, Sequence

from fedcount._core import dtypes
from fedcount._core.errors import some
from fedcount._core.tensor import Role, Shape, Tensor, changed

_BUFFERS = frozenset(
    [
        *("running_mean", "running_var", "num_batches_tracked"),
        *("position_ids", "token_type_ids", "inv_freq", "cos_cached", "sin_cached"),
        *("masked_bias", "attn_mask", "causal_mask", "final_logits_bias"),
        *("relative_position_index", "relative_coords_table", "n_averaged", "_extra_state"),
    ]
)
# Bare arrays are taken for a state_dict if one of them has such a name.
_STATE_DICT_KEY = re.compile(
    r"(?:(?:^|[./])(?:weight(?:_\w+)?|running_mean|running_var|num_batches_tracked)"
    r"|\.(?:bias|masked_bias|inv_freq|position_ids|\w+_orig))$"
)
_BUFFER_KEY = re.compile(
    # A quantization's observers, and what the parametrizations of torch.nn.utils keep.
    r"(?:^|\.)(?:(?:activation_post_process|weight_fake_quant)\."
    r"|parametrizations\.\w+\.\d+\.(?:_u|_v|base|mask)$)"
)
# Pruning and spectral norm keep these beside the weight, which they rename X_orig.
_BESIDE_ORIGINAL = ("_mask", "_u", "_v")
_QUANTIZER = ("scale", "zero_point")
# Keys of a state_dict whose values are nests of their own.
_NESTED_KEY = re.compile(r"[./](?:_packed_|_all_weight_values\.|_extra_state/)[^/]*")
_PACKED_PART = re.compile(r"(?:_packed_params|CONSTANTS\.c\d+)/")

# What the optimizers of torch.optim keep for each weight, but for names as plain as `sum`.
_SLOTS = frozenset(
    [
        *("exp_avg", "exp_avg_sq", "max_exp_avg_sq", "exp_inf", "momentum_buffer", "square_avg"),
        *("acc_delta", "grad_avg", "row_var", "col_var", "step_size", "ax"),
    ]
)
_PLAIN_SLOTS = ({"step", "sum"}, {"step", "variance"})
_AVERAGE = re.compile(r"(?i)(?:^|[^a-z])(?:ema|swa)(?:[^a-z]|$)|averaged")
_LIGHTNING_STATE = re.compile(
    r"(?:^|/)(?:callbacks|loops|lr_schedulers|(?:datamodule_)?hyper_parameters)/"
)
# Of two tied tensors, the one whose role comes first here is the original.
_PRECEDENCE = ("model", "buffer", "optimizer", "state", "duplicate")
_PACKED_DTYPES = {"quint4x2": "uint4", "quint2x4": "uint2"}

SUBCLASS = (
    "a subclass of Tensor keeps its values in a form of its own; it is counted at the shape"
    " and dtype that it declares"
)
NO_STATE_YET = (
    "the optimizer holds no state: most make theirs in the first step(), so count it after one"
)


def with_buffers(arrays: Sequence[Tensor]) -> list[Tensor]:
    """Marks the buffers among arrays of any library, if they have the names of a `state_dict`."""
    is_state_dict = any(_STATE_DICT_KEY.search(array.path) for array in arrays)
    return _with_buffers(arrays) if is_state_dict else list(arrays)


def _with_buffers(tensors: Sequence[Tensor]) -> list[Tensor]:
    paths = {tensor.path for tensor in tensors}
    return [
        _with_role(tensor, "buffer")
        if _is_undecided(tensor) and _is_buffer(tensor, paths)
        else tensor
        for tensor in tensors
    ]


def revised(
    tensors: Sequence[Tensor], ties: Sequence[Hashable], state_dicts: Collection[str]
) -> tuple[list[Tensor], list[str]]:
    """Applies every rule, and returns the tensors in their order, with warnings.

    Tensors with equal `ties` are one, unless that is `None`. `state_dicts` are the paths of the
    dicts that a module's `state_dict()` is known to have made.
    """
    result = list(tensors)
    warnings: list[str] = []
    if any(_is_undecided(tensor) or "/" in tensor.path for tensor in result):
        groups: dict[str, list[int]] = {}
        for at, tensor in enumerate(result):
            groups.setdefault(_split(tensor.path)[0], []).append(at)
        result = [_with_role(t, "state") if _is_state(t) else t for t in result]
        _mark_slots(result, {key: groups[key] for key in groups if key not in state_dicts})
        models = {
            holder: members
            for holder, members in groups.items()
            if any(_shows_a_model(result[at], holder in state_dicts) for at in members)
        }
        warnings += _mark_loose(result, groups, models) + _mark_averages(result, models, ties)
        result = _with_buffers(result)
        _drop_stray_flags(result, groups)
    mark_duplicates(result, ties)
    return result, warnings


def is_optimizer_state(mapping: Mapping[object, object]) -> bool:
    return "param_groups" in mapping and "state" in mapping


def stored_as(dtype: str, shape: tuple[int, ...]) -> tuple[str, Shape, int | None]:
    """Returns a tensor's dtype and shape, and its bytes where those two don't give them.

    PyTorch packs three dtypes. It gives a whole byte to a value of any other, such as `uint4`.
    """
    if dtype == "float4_e2m1fn_x2":
        return "float4_e2m1fn", (*shape[:-1], 2 * shape[-1]) if shape else (2,), None
    if packed := _PACKED_DTYPES.get(dtype):  # Each row starts a new byte.
        row = math.prod(shape[-1:]) * (dtypes.BITS[packed] or 0)
        return packed, shape, math.prod(shape[:-1]) * ((row + 7) // 8)
    return dtype, shape, math.prod(shape) if dtype in dtypes.NARROW else None


def role_of_constant(dtype: str, shape: Shape) -> Role:
    """Returns the role of a constant in a frozen TorchScript module.

    Freezing turns a TorchScript module's weights into constants of its code.
    """
    is_weight = dtypes.kind(dtype) == "float" or dtype.startswith("q")
    return "model" if is_weight and shape != () else "state"


def is_of_a_layer(tensor: Tensor) -> bool:
    return "." in tensor.path.rpartition("/")[2] and tensor.role == "model"


def _is_undecided(tensor: Tensor) -> bool:
    return tensor.role == "model" and tensor.trainable is None


def _with_role(tensor: Tensor, role: Role) -> Tensor:
    return changed(tensor, role=role, trainable=tensor.trainable and False)


def _split(path: str) -> tuple[str, str]:
    """Returns the path of the dict that holds a tensor, and its key there."""
    nested = _NESTED_KEY.search(f"/{path}")
    cut = path.rfind("/", 0, nested.start() if nested else None)
    return path[: max(cut, 0)], path[cut + 1 :]


def _is_buffer(tensor: Tensor, paths: Collection[str]) -> bool:
    key = _split(tensor.path)[1].partition("/")[0]
    layer, _, name = key.rpartition(".")
    if name in _BUFFERS or _BUFFER_KEY.search(key):
        return True
    if name in _QUANTIZER:
        return all(tensor.path.removesuffix(name) + other in paths for other in _QUANTIZER)
    if name.endswith(_BESIDE_ORIGINAL) and f"{tensor.path.rpartition('_')[0]}_orig" in paths:
        return True
    if name == "bias" and layer.endswith(("attn", "attention")):
        return len(tensor.shape or ()) == 4  # A causal mask.
    # Indices and masks have no gradient. Narrower integers may be quantized weights.
    return bool(layer) and name not in ("weight", "bias") and tensor.dtype in ("bool", "int64")


def _is_state(tensor: Tensor) -> bool:
    if tensor.dtype == "uint8":
        return _is_undecided(tensor) and "rng_state" in tensor.path
    # A quantized convolution packs its strides and padding with its weights.
    return tensor.dtype == "int16" and bool(_PACKED_PART.search(tensor.path))


def _mark_slots(tensors: list[Tensor], groups: dict[str, list[int]]) -> None:
    """Finds an optimizer's state that was taken out of its `state_dict`."""
    for holder, members in groups.items():
        keys = {_split(tensors[at].path)[1] for at in members}
        if holder and (keys & _SLOTS or keys in _PLAIN_SLOTS) and not any(map(_is_weight, keys)):
            _mark(tensors, members, "optimizer")


def _is_weight(key: str) -> bool:
    return "." in key or key in ("weight", "bias") or key.startswith(("weight_", "in_proj_"))


def _mark(tensors: list[Tensor], members: Iterable[int], role: Role) -> None:
    for at in members:
        if _is_undecided(tensors[at]):
            tensors[at] = _with_role(tensors[at], role)


def _mark_loose(
    tensors: list[Tensor], groups: dict[str, list[int]], models: Collection[str]
) -> list[str]:
    """Gives roles to the tensors beside a checkpoint's models, and returns any warnings."""
    has_optimizer = any(tensor.role == "optimizer" for tensor in tensors)
    if not models and not has_optimizer:
        return []
    kept, dropped = [], []
    for holder in [holder for holder in groups if holder not in models]:
        loose = [at for at in groups[holder] if _is_undecided(tensors[at])]
        floats = [at for at in loose if _may_be_a_weight(tensors[at])]
        has_matrix = any(len(tensors[at].shape or ()) > 1 for at in floats)
        if models and has_matrix and _AVERAGE.search(holder):
            _mark(tensors, loose, "optimizer")
        elif holder and (has_matrix or (floats and not models)):
            # Weights under names of the user's own, in a dict or a list to themselves.
            kept += loose if models else []
        else:
            _mark(tensors, set(loose).difference(floats), "state")
            if models and has_matrix and not has_optimizer:
                kept += floats
            elif models:
                _mark(tensors, floats, "state")
                dropped += floats
    return [
        f"counted as {role}, which is a guess, as no module or state_dict holds it:"
        f" {some([tensors[at].path for at in guessed])}"
        for role, guessed in (("state", dropped), ("parameters", kept))
        if guessed
    ]


def _may_be_a_weight(tensor: Tensor) -> bool:
    is_float = dtypes.kind(tensor.dtype) not in ("int", "bool")
    return is_float and tensor.shape != () and not _LIGHTNING_STATE.search(tensor.path)


def _shows_a_model(tensor: Tensor, is_in_state_dict: bool) -> bool:
    return (
        tensor.role == "model"
        and tensor.shape != ()
        and (is_in_state_dict or _is_weight(_split(tensor.path)[1]))
        and not _LIGHTNING_STATE.search(tensor.path)
    )


def _mark_averages(
    tensors: list[Tensor], models: dict[str, list[int]], ties: Sequence[Hashable]
) -> list[str]:
    """Finds models of the same shapes. One that is named as an average is the optimizer's."""
    twins: dict[Hashable, list[str]] = {}
    for holder, members in models.items():
        shapes = (tensors[at].shape for at in members if tensors[at].role != "state")
        twins.setdefault(tuple(shape for shape in shapes if shape != ()), []).append(holder)
    warnings = []
    for holders in twins.values():
        plain = [holder for holder in holders if not _AVERAGE.search(holder)] or holders
        for holder in set(holders).difference(plain):
            for at in models[holder]:
                if tensors[at].role != "state":
                    tensors[at] = _with_role(tensors[at], "optimizer")
        if len({ties[models[holder][0]] or holder for holder in plain}) > 1:
            names = some([holder or "the top level" for holder in plain], 3)
            warnings.append(f"{names} have the same shapes, and each counts as a model of its own")
    return warnings


def _drop_stray_flags(tensors: list[Tensor], groups: dict[str, list[int]]) -> None:
    """Clears the trainable flags of a `state_dict` in which only a few tensors have one.

    A lazy weight, and a quantized layer's bias, stay Parameters in a `state_dict`.
    """
    for members in groups.values():
        held = [tensors[at] for at in members]
        if any(map(_is_undecided, held)) and any(map(_is_lazy_or_quantized, held)):
            for at in members:
                tensors[at] = changed(tensors[at], trainable=None)


def _is_lazy_or_quantized(tensor: Tensor) -> bool:
    return tensor.shape is None or tensor.dtype.startswith("q") or "_packed_" in tensor.path


def mark_duplicates(tensors: list[Tensor], ties: Sequence[Hashable]) -> None:
    tied: dict[Hashable, list[int]] = {}
    for at, tie in enumerate(ties):
        if tie is not None and tensors[at].elements != 0:
            tied.setdefault(tie, []).append(at)
    for members in tied.values():
        if len(members) > 1:
            members.sort(
                key=lambda at: (_PRECEDENCE.index(tensors[at].role), not tensors[at].trainable)
            )
            for at in members[1:]:
                tensors[at] = _with_role(tensors[at], "duplicate")
