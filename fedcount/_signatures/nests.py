"""Live types, and nests of types and of things with a shape and a dtype."""

import dataclasses
import operator
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from fedcount._core import dtypes, limits
from fedcount._core.errors import FedcountError, WrongKindError, kind_of
from fedcount._core.inventory import Inventory
from fedcount._core.tensor import Shape
from fedcount._signatures import libraries, walk
from fedcount._signatures.counting import count_tensors_in_type
from fedcount._signatures.walk import Branch, Leaf

# Their shape is that of the dense tensor, which they don't hold.
_SPARSE = frozenset(["SparseTensor", "SparseTensorSpec", "IndexedSlices", "IndexedSlicesSpec"])


def inventory(nest: object) -> Inventory:
    if libraries.of_type(nest):
        # A type that shares subtrees can be vast; counting it first costs little.
        limits.TENSORS.check(count_tensors_in_type(nest)["num_tensors"])
    return _Nest().walk.inventory(nest)


def is_array(value: object) -> bool:
    return not isinstance(value, type) and hasattr(value, "shape") and hasattr(value, "dtype")


def is_container(value: object) -> bool:
    return _fields(value) is not None


def shape_of(shape: Any) -> Shape:
    if shape is None or getattr(shape, "rank", 0) is None:
        return None
    sizes = shape.as_list() if hasattr(shape, "as_list") else shape
    return tuple(map(_dimension, sizes))


def _dimension(size: Any) -> int | None:
    try:
        number = operator.index(size)
    except (TypeError, ValueError):  # None, or one of JAX's symbolic dimensions.
        return None
    return number if number >= 0 else None


class _Nest:
    def __init__(self) -> None:
        self.walk = walk.Walk(self._expand)
        self._variables: dict[int, object] = {}
        self._entered: set[int] = set()

    def _expand(self, value: Any) -> Leaf | Branch:
        if library := libraries.of_type(value):
            return _expand_type(value, library)
        if value is None and self.walk.path:
            return Branch(())
        if is_array(value):
            return self._leaf(value)
        fields = _fields(value)
        if fields is None:
            raise WrongKindError(
                f"{self.walk.path} is {kind_of(value)}, which has no shape and dtype"
                if self.walk.path
                else f"can't describe {kind_of(value)}; pass a type, type text, a"
                " computation, a model, a tf.Graph, or a nest of arrays"
            )
        if id(value) in self._entered:
            raise FedcountError(f"{self.walk.path}: the nest contains itself")
        return walk.struct(self._within(value, fields))

    def _within(
        self, container: object, fields: Iterable[tuple[str | None, Any]]
    ) -> Iterator[tuple[str | None, Any]]:
        self._entered.add(id(container))
        yield from fields
        self._entered.remove(id(container))

    def _leaf(self, value: Any) -> Leaf:
        # SciPy's sparse arrays have `nnz`, and JAX's have `nse`.
        is_sparse = (
            type(value).__name__ in _SPARSE or hasattr(value, "nnz") or hasattr(value, "nse")
        )
        shape = None if is_sparse else shape_of(value.shape)
        leaf = Leaf(dtypes.name_of(value.dtype), shape)
        if not hasattr(value, "assign"):
            return leaf
        # Only a variable's identity means a tie: one array may stand for many weights.
        if id(value) in self._variables:
            return leaf._replace(role="duplicate", trainable=False)
        self._variables[id(value)] = value
        return leaf._replace(trainable=getattr(value, "trainable", None))


def _fields(value: Any) -> Iterable[tuple[str | None, Any]] | None:
    if isinstance(value, type):
        return None
    if isinstance(value, Mapping):
        return ((str(key), item) for key, item in value.items())
    if isinstance(value, tuple) and hasattr(value, "_fields"):
        return zip(value._fields, value, strict=True)
    if isinstance(value, list | tuple):
        return ((None, item) for item in value)
    if dataclasses.is_dataclass(value):
        return ((f.name, getattr(value, f.name, None)) for f in dataclasses.fields(value))
    if hasattr(type(value), "__attrs_attrs__"):
        return ((f.name, getattr(value, f.name, None)) for f in value.__attrs_attrs__)
    return libraries.struct_fields(value)


def _expand_type(node: Any, library: libraries.Library) -> Leaf | Branch:
    types = library.types
    if isinstance(node, types.TensorType):
        return Leaf(dtypes.name_of(node.dtype), shape_of(node.shape))
    if isinstance(node, types.StructType):
        return walk.struct(library.fields(node))
    if isinstance(node, types.FederatedType):
        return walk.placed(node.member, node.placement.uri)
    if isinstance(node, types.SequenceType):
        return walk.sequence(node.element)
    if isinstance(node, types.FunctionType):
        return walk.function(node.parameter, node.result)
    if isinstance(node, types.AbstractType):
        return Leaf(node.label, None)
    return Branch(())
