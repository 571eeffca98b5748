"""The frameworks. A new one is a module beside this one, and a row here."""

import importlib
import sys
from typing import NamedTuple

from fedcount._frameworks.adapter import Adapter


class Framework(NamedTuple):
    """A framework's adapter `module`, which is imported once one of its `libraries` is loaded."""

    module: str
    libraries: tuple[str, ...]


# The first to claim an object has it. A Keras model is also a module of its backend.
FRAMEWORKS = (
    Framework("tff", ("tensorflow_federated", "federated_language")),
    Framework("keras", ("keras", "tf_keras")),
    Framework("torch", ("torch",)),
    Framework("jax", ("jax",)),
    Framework("mlx", ("mlx.core",)),
    Framework("tensorflow", ("tensorflow",)),
    Framework("tf1", ("tensorflow",)),
    Framework("flower", ("flwr",)),
)


def loaded() -> list[Adapter]:
    return [
        importlib.import_module(f"fedcount._frameworks.{framework.module}").ADAPTER
        for framework in FRAMEWORKS
        if any(map(sys.modules.get, framework.libraries))
    ]
