"""The tensors of a live type of TFF or federated-language."""

from typing import Any

from fedcount._core import dtypes, limits
from fedcount._core.inventory import Inventory
from fedcount._core.shapes import shape_of
from fedcount._signatures import libraries, walk
from fedcount._signatures.counting import count_tensors_in_type
from fedcount._signatures.walk import Branch, Leaf


def inventory(type_spec: Any) -> Inventory:
    # A type that shares subtrees can be vast; counting it first costs little.
    limits.TENSORS.check(count_tensors_in_type(type_spec)["num_tensors"])
    library = libraries.of_type(type_spec)
    assert library
    return walk.Walk(lambda node: expand(node, library)).inventory(type_spec)


def expand(node: Any, library: libraries.Library) -> Leaf | Branch:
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
