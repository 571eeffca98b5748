"""`count_tensors_in_type`."""

from collections import OrderedDict
from collections.abc import Callable, Iterator
from operator import index
from typing import Any

from fedcount._core.errors import WrongKindError, type_name
from fedcount._core.loaded import is_a
from fedcount._signatures import libraries

# An open class keeps its content in an attribute that is a third quicker to read than its
# public accessor. A release that drops the attribute is read through the accessor.
_OPEN_TENSOR, _OPEN_STRUCT, _TENSOR, _OTHER = "open tensor", "open struct", "tensor", "other"
# The kind of each class met so far, as `isinstance` on these abstract classes is slow.
_KINDS: dict[type, str] = {}


def count_tensors_in_type(
    type_spec: Any, tensor_filter: Callable[[Any], object] | None = None
) -> OrderedDict[str, int]:
    """Counts the tensors in a type of TFF or federated-language.

        >>> type_spec = tff.to_type([(np.int32, [2, 2]), (np.int32, [None, 1])])
        >>> dict(fedcount.count_tensors_in_type(type_spec))
        {'num_tensors': 2, 'parameters': 4, 'num_unspecified_tensors': 1}

    It replaces TFF's private function of the same name, and counts as that did: a
    sequence as one of its elements, and a function as its parameter and its result.

    Args:
      type_spec: The type. For a computation, pass its `type_signature`.
      tensor_filter: Says whether to count a `TensorType`. It is called once for each
        occurrence, from left to right.

    Returns:
      `num_tensors`; `parameters`, the elements of those whose shape is fully known;
      and `num_unspecified_tensors`, the number of the others.
    """
    kinds = _KINDS
    tensors = parameters = unspecified = 0
    # Types are interned, so a repeated subtree is one object, and is counted once.
    known: dict[int, tuple[int, int, int]] = {}
    stack: list[tuple[Iterator[Any], int, int, int, int]] = []
    is_struct = kinds.get(type(type_spec)) is _OPEN_STRUCT
    siblings: Iterator[Any] = iter(type_spec._element_array if is_struct else (type_spec,))
    while True:
        for node in siblings:
            try:
                kind = kinds[type(node)]
            except KeyError:
                kind = _learn(node)
            if kind is _OPEN_TENSOR or kind is _TENSOR:
                if tensor_filter is None or tensor_filter(node):
                    tensors += 1
                    size = 1
                    try:
                        for dimension in node._shape if kind is _OPEN_TENSOR else node.shape:
                            size *= index(dimension)  # A NumPy integer could overflow.
                        parameters += size
                    # The shape or a dimension is None, or an older TFF's shape has no rank.
                    except (TypeError, ValueError):
                        unspecified += 1
            elif (key := id(node)) in known:
                more_tensors, more_parameters, more_unspecified = known[key]
                tensors += more_tensors
                parameters += more_parameters
                unspecified += more_unspecified
            else:
                stack.append((siblings, key, tensors, parameters, unspecified))
                siblings = iter(node._element_array) if kind is _OPEN_STRUCT else node.children()
                break
        else:
            if not stack:
                return counts(tensors, parameters, unspecified)
            siblings, key, had_tensors, had_parameters, had_unspecified = stack.pop()
            if tensor_filter is None:
                known[key] = (
                    tensors - had_tensors,
                    parameters - had_parameters,
                    unspecified - had_unspecified,
                )


def _learn(node: object) -> str:
    library = libraries.of_type(node)
    if library is None:
        raise _not_a_type(node)
    kind = _OTHER
    if isinstance(node, library.types.TensorType):
        kind = _OPEN_TENSOR if hasattr(node, "_shape") else _TENSOR
    elif hasattr(type(node), "_element_array"):
        kind = _OPEN_STRUCT
    _KINDS[type(node)] = kind
    return kind


def counts(tensors: int, parameters: int, unspecified: int) -> OrderedDict[str, int]:
    result: OrderedDict[str, int] = OrderedDict()
    result["num_tensors"] = tensors
    result["parameters"] = parameters
    result["num_unspecified_tensors"] = unspecified
    return result


def _not_a_type(value: object) -> WrongKindError:
    is_process = is_a(value, libraries.TFF, "templates.IterativeProcess")
    if is_process or hasattr(value, "type_signature"):
        signature = "next.type_signature" if is_process else "type_signature"
        advice = (
            "for the server's state and what a client starts with, use"
            f" `fedcount.payload(it).held`; its `{signature}` counts any state twice, as"
            " parameter and as result"
        )
    else:
        advice = (
            "for a computation, pass its `type_signature`; for type text, a model or"
            " arrays, use `fedcount.describe`"
        )
    return WrongKindError(
        f"type_spec must be a type of TFF or federated-language, not {type_name(value)}; {advice}"
    )
