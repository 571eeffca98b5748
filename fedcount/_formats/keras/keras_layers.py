"""What a Keras config says of its layers, and what Keras's own layers hold."""

import dataclasses
import functools
import itertools
import re
from typing import Any

from fedcount._core import dtypes
from fedcount._core.errors import some
from fedcount._core.iterables import grouped, reach
from fedcount._core.tensor import Tensor
from fedcount._formats.keras import quantization

_LINEAR = ("kernel", "bias")
_RECURRENT = ("kernel", "recurrent_kernel", "bias")
# A pattern of class names: its variables, in the order that Keras saves them.
_VARIABLES = {
    r"Dense|EinsumDense|(Depthwise)?Conv\dD(Transpose)?|LocallyConnected\dD": _LINEAR,
    r"SeparableConv\dD": ("depthwise_kernel", "pointwise_kernel", "bias"),
    r"(Conv|CuDNN)?(LSTM|GRU|SimpleRNN)(\dD)?(Cell)?": _RECURRENT,
    r"(Sync)?BatchNormalization(V\d)?": ("gamma", "beta", "moving_mean", "moving_variance"),
    r"(Layer|Group)Normalization": ("gamma", "beta"),
    r"Normalization": ("mean", "variance", "count"),
    r"SpectralNormalization": ("kernel", "vector_u"),
    r"Embedding": ("embeddings",),
    r"PReLU": ("alpha",),
    r"RMSNormalization|(Additive)?Attention": ("scale",),
}
# These hold other layers, which all follow their flag unless they have a config too.
_COMPOSITE = re.compile(
    r"Functional|Sequential|Model|Bidirectional|TimeDistributed|RNN|StackedRNNCells"
    r"|MultiHeadAttention|Group(ed)?QueryAttention"
)
_OPTIONAL = {"gamma": "scale", "beta": "center", "bias": "use_bias"}
_STATISTICS = re.compile(r"(moving|renorm|running)_.*|.*_running_(mean|std)|vector_u|sn_u")


@dataclasses.dataclass(eq=False)
class Layer:
    class_name: str
    config: dict[str, Any]
    trainable: bool
    children: dict[str, list["Layer"]] = dataclasses.field(default_factory=dict)

    @property
    def name(self) -> str:
        return str(self.config.get("name", ""))

    @functools.cached_property
    def is_known(self) -> bool:
        return bool(_COMPOSITE.fullmatch(self.class_name) or variables_of(self.class_name))

    @functools.cached_property
    def inside(self) -> dict[str, list["Layer"]]:
        """Every layer at any depth in this one, by name."""
        _, *inner = reach([self], lambda layer: itertools.chain(*layer.children.values()))
        return grouped(inner, lambda layer: layer.name)

    @functools.cached_property
    def positions(self) -> dict[str, int]:
        """Where each of a model's own layers comes in it, by name."""
        return {layer.name: at for at, layer in enumerate(self.children.get("layers", []))}

    @functools.cached_property
    def flags_inside(self) -> set[bool]:
        leaves = (one for same in self.inside.values() for one in same if not one.children)
        return {layer.trainable for layer in leaves if layer.class_name != "InputLayer"}

    def variables(self, count: int) -> tuple[str, ...] | None:
        """Names this layer's own `count` variables, if they are the usual ones."""
        usual = variables_of(self.class_name)
        names = tuple(n for n in usual if self.config.get(_OPTIONAL.get(n, ""), True))
        if self.class_name == "SpectralNormalization":  # Some releases save no kernel.
            names = names[-count:]
        if self.config.get("renorm"):
            names += ("moving_stddev", "renorm_mean", "renorm_stddev")
        return names if len(names) == count else None

    def flag(self, variable: str, tensor: Tensor) -> bool | None:
        if not self.trainable or dtypes.kind(tensor.dtype) not in ("float", "complex"):
            return False
        if self.class_name == "Normalization" or _STATISTICS.fullmatch(variable):
            return False
        # LoRA trains other variables than the ones that it saves.
        return None if self.config.get("lora_rank") else True

    def flags(self, variables: list[tuple[str, Tensor]], keys: list[str]) -> list[bool | None]:
        """Returns whether each of `variables` is trainable. The file holds them under `keys`."""
        usual = [self.flag(*variable) for variable in variables]
        is_quantized = any(quantization.is_a_kernel(tensor) for _, tensor in variables)
        if not is_quantized and not quantization.mode_of(self.config):
            return usual
        known = quantization.flags(self.class_name, self.config, keys)
        return [flag and (known[at] if known else None) for at, flag in enumerate(usual)]


@functools.lru_cache(maxsize=1024)
def variables_of(class_name: str) -> tuple[str, ...]:
    return next(
        (names for pattern, names in _VARIABLES.items() if re.fullmatch(pattern, class_name)), ()
    )


@functools.lru_cache(maxsize=1024)
def may_hold_shared_variable(snake_case: str) -> bool:
    """Says whether a class of layer may hold, as its own, a variable of another layer."""
    name = snake_case.replace("_", "")
    is_keras = any(re.fullmatch(pattern, name, re.IGNORECASE) for pattern in _VARIABLES)
    return not is_keras or name == "spectralnormalization"


def parse(config: Any, keras_version: str) -> Layer | None:
    """Reads a model's config. Each layer's `trainable` has freezing from above applied."""
    root = _layer(config, True)
    # In Keras 3, a layer that is thawed inside a frozen one trains. In Keras 2 it doesn't.
    inherits = not keras_version.startswith("3")
    pending = [root] if root else []
    for parent in pending:
        above = parent.trainable if inherits or parent is root else pending[0].trainable
        for key, value in parent.config.items():
            entries = value if isinstance(value, list) else [value]
            if children := [child for entry in entries if (child := _layer(entry, above, key))]:
                parent.children[key] = children
                pending += children
    return root


def _layer(entry: Any, above: bool, key: str = "layers") -> Layer | None:
    if not isinstance(entry, dict) or not isinstance(entry.get("class_name"), str):
        return None
    config = entry.get("config")
    if isinstance(config, list):  # An early Sequential is only its layers.
        config = {"layers": config}
    if not isinstance(config, dict) or (key != "layers" and "trainable" not in config):
        return None
    class_name = entry["class_name"].rpartition(">")[2]
    return Layer(class_name, config, above and config.get("trainable", True) is not False)


def assumed(custom: set[str]) -> list[str]:
    if not custom:
        return []
    return [
        f"the weights of the custom layer {some(sorted(custom))} follow its trainable flag;"
        " the file wouldn't show one that the layer itself keeps frozen"
    ]
