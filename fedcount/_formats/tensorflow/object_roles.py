"""Roles in a TF2 checkpoint or SavedModel, from its graph of Python objects.

A key is only the shortest path to a variable, which may well lead through the optimizer.
So roles go by what each object is, and by what can be reached without passing it.
"""

import collections
import re
from collections.abc import Collection, Iterator, Sequence

from fedcount._core import dtypes, text
from fedcount._core.iterables import reach
from fedcount._core.tensor import Role, Tensor
from fedcount._formats.tensorflow.object_graph import ATTRIBUTES, SLOT, VALUE, Graph, Object
from fedcount._roles import graph_roles
from fedcount._signatures import walk

_OPTIMIZER_CLASSES = frozenset(["optimizer", "experimentalOptimizer"])
_METRIC_CLASSES = frozenset(["_tf_keras_metric"])
_METRIC_LISTS = frozenset(["metrics", "_metrics", "_compile_metrics"])
_METRIC_VARIABLES = frozenset(
    """
    total count true_positives false_positives true_negatives false_negatives total_cm
    total_confusion_matrix accumulator squared_sum sum total_mse num_samples
    intermediate_weights _reduction_sum
    """.split()
)
_SEED = re.compile(r"(.*/)?(seed_generator_state|StateVar|_state_var|seed_generator/state)(_\d+)?")
_RECURRENT_STATE = re.compile(r"(.*/)?(rnn_state(_\d+)?|_?states/\d+)")
_REPLICA = re.compile(r"(.+)/replica_\d+")
_UNNAMED = re.compile(r"(.*/)?[Vv]ariable(_\d+)?|")
_PROGRAM_WEIGHTS = "global_model_weights"


def with_roles(tensors: Sequence[Tensor], graph: Graph) -> tuple[list[Tensor], list[str]]:
    """Returns the tensors with their roles, and real names for their keys; and warnings."""
    holders = [graph.object_of(tensor.path) for tensor in tensors]
    for holder, tensor in zip(holders, tensors, strict=True):
        holder.tensor = tensor
    keys = [tensor.path.removesuffix(ATTRIBUTES + VALUE) for tensor in tensors]
    warnings = []
    if any(_PROGRAM_WEIGHTS in key.split("/") for key in keys):
        verdicts = list(map(_in_program_state, keys))
    elif {"_value", "__call__"} <= graph.objects[0].children.keys():
        verdicts = [("model", walk.flag_in(key)) for key in keys]
        if any(flag is None for _, flag in verdicts):
            warnings.append(
                f"TFF program state with no {_PROGRAM_WEIGHTS}: nothing marks the model,"
                " so every tensor counts as model"
            )
    else:
        finder = _RoleFinder(graph)
        verdicts = [finder.verdict(*pair) for pair in zip(holders, tensors, strict=True)]
        verdicts = list(_by_real_names(holders, verdicts))
    uses = collections.Counter(
        holder.name
        for holder, (role, _) in zip(holders, verdicts, strict=True)
        if role != "duplicate"
    )
    result = []
    for tensor, holder, key, (role, flag) in zip(tensors, holders, keys, verdicts, strict=True):
        is_real = (
            role != "duplicate" and uses[holder.name] == 1 and not _UNNAMED.fullmatch(holder.name)
        )
        path = holder.name if is_real else key or tensor.path
        result.append(Tensor(path, tensor.shape, tensor.dtype, role=role, trainable=flag))
    return result, warnings


def _by_real_names(
    holders: Sequence[Object], verdicts: Sequence[tuple[Role, bool | None]]
) -> Iterator[tuple[Role, bool | None]]:
    """Yields each tensor's role and trainable flag, corrected by the rules for TF1's names.

    A TF1 model that was loaded into TF2, or a moving average, has only its names.
    """
    named = [Tensor(h.name, h.tensor.shape, h.tensor.dtype) for h in holders if h.tensor]
    names = {tensor.path for tensor in named}
    by_tf1 = graph_roles.with_roles(named, graph_roles.Evidence())
    for holder, tensor, (role, flag) in zip(holders, by_tf1, verdicts, strict=True):
        replica = _REPLICA.fullmatch(holder.name)
        if role == "model" and replica and replica[1] in names:
            yield "duplicate", flag and False
        elif role == "model" and not flag and tensor.role == "optimizer":
            yield "optimizer", flag
        elif role == "model" and (
            holder.name == "global_step" or (flag is False and _is_of_a_metric(tensor))
        ):
            yield "state", flag and False
        else:
            yield role, flag


def _is_of_a_metric(tensor: Tensor) -> bool:
    """Whether a variable is a metric's, by its name.

    Keras 2's `export` lists a metric's variables with the weights, under bare names.
    """
    return (
        re.sub(r"_\d+$", "", tensor.path) in _METRIC_VARIABLES
        and dtypes.kind(tensor.dtype) == "float"
    )


def _in_program_state(key: str) -> tuple[Role, bool | None]:
    names = key.split("/")
    if _PROGRAM_WEIGHTS in names:
        return "model", walk.flag_in(key)
    return "optimizer" if "finalizer" in names else "state", False


def _is_optimizer(found: Object) -> bool:
    if found.has_slots or found.saved_class in _OPTIMIZER_CLASSES:
        return True
    names = found.children.keys()
    if "_iterations" in names or ("iterations" in names and "_learning_rate" in names):
        return True
    if {"current_loss_scale", "good_steps"} <= names:
        return True
    # A training loop's own `iter` and `learning_rate` have a model beside them.
    return (
        "iter" in names
        and not names.isdisjoint(["learning_rate", "decay"])
        and all(
            _holds_no_weights(child)
            for name, child in found.children.items()
            if name != "loss_scale"
        )
    )


def _holds_no_weights(found: Object) -> bool:
    return not found.children and (found.tensor is None or found.tensor.shape == ())


def _is_metric(found: Object) -> bool:
    if found.saved_class in _METRIC_CLASSES:
        return True
    names = [name for name, child in found.children.items() if child.tensor]
    telling = not _METRIC_VARIABLES.isdisjoint(
        set(names) - {"count", "sum", "total", "accumulator"}
    )
    return _METRIC_VARIABLES.issuperset(names) and (telling or {"total", "count"} <= set(names))


def _layer_flags(
    objects: Collection[Object], listed: Collection[Object]
) -> tuple[Collection[Object], Collection[Object]]:
    """Returns the objects in frozen Keras layers, and those in layers that may be frozen.

    This matters where Keras wrote no lists: Keras 2 with `save_traces=False`, and Keras 3
    through `tf.saved_model.save`.
    """
    if all(found in listed for found in objects if found.trainable):
        return (), ()
    frozen, silent = [], []
    for found in objects:
        if found.saved_class.startswith("_tf_keras") or "_inbound_nodes" in found.children:
            flag = text.json_object(found.metadata or "{}", "a layer's metadata").get("trainable")
            if flag is False:
                frozen.append(found)
            elif flag is None and found.saved_class != "_tf_keras_input_layer":
                silent.append(found)

    def inside(layer: Object) -> list[Object]:
        return [child for child in layer.children.values() if child in objects]

    return set(reach(frozen, inside)), set(reach(silent, inside))


class _RoleFinder:
    def __init__(self, graph: Graph) -> None:
        root = graph.objects[0]
        parents = [found for found in graph.objects if found.children or found.has_slots]
        optimizers = set(filter(_is_optimizer, parents))
        metrics = set(filter(_is_metric, parents))
        # Keras 3's optimizer holds the weights that it trains.
        trained = [w for optimizer in optimizers for w in optimizer.items("_trainable_variables")]

        def beside_optimizers(parent: Object) -> list[Object]:
            children = () if parent in optimizers else parent.children.items()
            return [child for name, child in children if name not in _METRIC_LISTS]

        # In order of distance, so that the outermost model comes first.
        outside = dict.fromkeys(reach([root, *trained], beside_optimizers))
        own = reach(optimizers, lambda o: [c for c in o.children.values() if c not in outside])
        self._optimizer = {*own, *(item for o in optimizers for item in o.items("_variables"))}
        self._state = {child for metric in metrics for child in metric.children.values()}
        self._outside = outside
        self._knows_flags = graph.is_saved_model
        self._listed: dict[Object, bool] = {}
        self._duplicates: set[Object] = set()
        for found in outside:
            if {"variables", "trainable_variables"} <= found.children.keys():
                self._read_lists(found)
        self._frozen, self._in_doubt = _layer_flags(outside, self._listed)
        # Normalization's count is a weight, though an integer scalar.
        self._of_layers = {
            child
            for parent in parents
            if {"mean", "variance"} <= parent.children.keys() or "adapt_mean" in parent.children
            for child in parent.children.values()
        }

    def _read_lists(self, model: Object) -> None:
        """Notes which variables a model lists as trainable, and which of them are saved twice.

        The outermost model's lists are right. A variable's own flag ignores freezing.
        """
        trainable = set(model.items("trainable_variables"))
        variables = model.items("variables")
        for variable in variables:
            self._listed.setdefault(variable, variable in trainable)
        names = {variable.name for variable in variables}
        self._duplicates.update(
            copy
            for copy in model.items("_all_variables")
            if copy.name in names and copy not in self._listed
        )

    def verdict(self, holder: Object, tensor: Tensor) -> tuple[Role, bool | None]:
        role = self._role(holder, tensor)
        if not self._knows_flags:
            return role, None
        if role != "model" or holder in self._listed:
            return role, role == "model" and self._listed[holder]
        if holder.trainable is False or holder in self._frozen:
            return role, False
        return role, None if holder in self._in_doubt else holder.trainable

    def _role(self, holder: Object, tensor: Tensor) -> Role:
        path, _, attribute = tensor.path.partition(ATTRIBUTES)
        last = path.rpartition("/")[2]
        if SLOT in path or holder in self._optimizer:
            return "optimizer"
        if holder in self._duplicates:
            return "duplicate"
        if holder in self._state or holder not in self._outside or attribute not in (VALUE, ""):
            return "state"
        names = (holder.name, path)
        if any(map(_SEED.fullmatch, names)):
            return "state"
        if holder not in self._listed and (
            any(map(_RECURRENT_STATE.fullmatch, names))
            # Keras 2's `export` leaves a stateful layer's state only here, with no name.
            or (path.startswith("_all_variables/") and _UNNAMED.fullmatch(holder.name))
        ):
            return "state"
        if tensor.shape == () and holder not in self._listed and holder not in self._of_layers:
            if graph_roles.is_optimizer_scalar(last):
                return "optimizer"
            if graph_roles.is_counter(last) or dtypes.kind(tensor.dtype) in ("int", "bool"):
                return "state"
        return "model"
