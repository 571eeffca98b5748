"""MLX."""

from collections.abc import Sequence

from fedcount._no_data.library_call import Call
from fedcount._no_data.library_hooks import Library
from fedcount._no_data.names import ANY, Table
from fedcount._no_data.outcomes import Gives

_SAFE = Table[Sequence[int]](
    ((), "mlx.core.array", "item tolist astype reshape flatten squeeze transpose sum mean max min"),
    ((0,), "mlx.core", "array reshape flatten sum mean max min argsort argmax concatenate stack"),
    (ANY, "mlx.core", "eval abs sqrt square exp log add subtract multiply divide maximum minimum"),
    (ANY, "mlx.core", "clip where matmul"),
    (ANY, "mlx.utils", "tree_flatten tree_unflatten tree_map"),
    ((0,), "mlx.nn.Module", "parameters trainable_parameters update load_weights train eval"),
    (ANY, "mlx.optimizers.Optimizer", "update apply_gradients"),
    ((0,), "mlx.nn", "value_and_grad"),
)
_GIVES = Table(
    (Gives.REDUCTION, "mlx.core", "sum max min"),
    (Gives.FLOAT_REDUCTION, "mlx.core", "mean"),
    (Gives.CONVERSION, "mlx.core", "array"),
)
# The modules of the layers, the optimizers and the functions that `value_and_grad` makes.
_TRAINING = ("mlx.nn.utils", "mlx.optimizers", "mlx.core")


def _keeps_models(call: Call) -> bool:
    is_forward = call.name == "__call__" and call.library == "mlx"
    return is_forward or call.module.startswith(_TRAINING)


LIBRARY = Library(
    is_sized_by_shapes=lambda call: call.has_marks_only_at(_SAFE.get(call), frozenset()),
    gives=_GIVES.get,
    keeps_models=_keeps_models,
)
