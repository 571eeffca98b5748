"""The one module that knows how TFF and federated-language differ.

TFF's main branch has no types or computations of its own: it is federated-language with TFF's
processes. Neither library is ever imported here. An object of one proves that it is loaded.
"""

import dataclasses
import functools
import sys
from collections.abc import Callable, Iterable, Iterator
from types import ModuleType
from typing import Any

from fedcount._core.errors import WrongKindError
from fedcount._core.loaded import is_a

TFF = "tensorflow_federated"
LANGUAGE = "federated_language"
_TFF_STRUCTURE = f"{TFF}.python.common_libs.structure"


@dataclasses.dataclass(frozen=True, slots=True)
class Library:
    types: Any  # The namespace of TensorType, StructType and the rest.
    computation: Any
    fields: Callable[[Any], Iterable[tuple[str | None, Any]]]
    proto: Callable[[Any], Any]


@functools.cache
def _library(module: ModuleType) -> Library:
    if module.__name__ == LANGUAGE:
        return Library(
            types=module,
            computation=module.framework.Computation,
            fields=lambda struct: struct.items(),
            proto=lambda computation: computation.to_proto(),
        )
    return Library(
        types=module.types,
        computation=module.Computation,
        fields=sys.modules[_TFF_STRUCTURE].iter_elements,
        # What `serialize_computation` returns, less its copy of every TensorFlow graph.
        proto=module.framework.ConcreteComputation.get_proto,
    )


def _loaded() -> Iterator[Library]:
    for name in (LANGUAGE, TFF):
        if (module := sys.modules.get(name)) and (name == LANGUAGE or hasattr(module, "types")):
            yield _library(module)


def language_of_tff() -> Any:
    """Returns the module that has the loaded TFF's types and intrinsics."""
    return sys.modules[TFF if hasattr(sys.modules[TFF], "types") else LANGUAGE]


def is_computation_of_tff(value: object) -> bool:
    """Whether TFF is loaded, and `value` is a computation that it can compile."""
    return bool(sys.modules.get(TFF)) and isinstance(value, _library(language_of_tff()).computation)


def of_type(value: object) -> Library | None:
    """Returns the library whose type `value` is, if it is a type."""
    return next((lib for lib in _loaded() if isinstance(value, lib.types.Type)), None)


def computation_of(value: object) -> Any | None:
    """Returns a computation itself, and the `next` of a process."""
    if is_a(value, TFF, "templates.IterativeProcess"):
        value = value.next  # type: ignore[attr-defined]
    if any(isinstance(value, library.computation) for library in _loaded()):
        return value
    if type(value).__name__ == "PolymorphicComputation":
        raise WrongKindError(
            "this computation has no type yet; give its decorator the types of its arguments"
        )
    return None


def proto_of(computation: Any) -> Any:
    library = next(lib for lib in _loaded() if isinstance(computation, lib.computation))
    return library.proto(computation)


def struct_fields(value: object) -> Iterable[tuple[str | None, Any]] | None:
    """Returns the fields of a `Struct` of values, as TFF's computations return them."""
    for name in (f"{LANGUAGE}.common_libs.structure", _TFF_STRUCTURE):
        if is_a(value, name, "Struct"):
            return list(sys.modules[name].iter_elements(value))
    return None
