"""What a live object holds as a message, in which numbers, text and bytes count too."""

import functools
import io
import sys
from collections import deque
from collections.abc import Iterator, Set, ValuesView
from typing import Any, NamedTuple, NoReturn

from fedcount._core import dtypes
from fedcount._core.display import Displayed
from fedcount._core.errors import WrongKindError, type_name
from fedcount._core.inventory import Inventory, is_module
from fedcount._core.loaded import is_a
from fedcount._core.sources import Holder, Source
from fedcount._core.tensor import Tensor
from fedcount._frameworks import nests, objects
from fedcount._signatures.walk import LONE_PATH, Branch, Leaf

# A list of numbers has the last of these dtypes that any of its items needs.
_NUMBERS = ((bool, "bool"), (int, "int64"), (float, "float64"), (complex, "complex128"))
_TEXTS = (str, bytes, bytearray, memoryview, io.BytesIO)
# A checkpoint with two models of one shape is worth a warning. In a message both are sent.
_OF_TWINS = "each counts as a model of its own"
_COLLECTIONS = (Set, ValuesView, deque, range)


class Live(NamedTuple):
    """A tensor of a message, with its live array. A number or a text `is_plain`."""

    tensor: Tensor
    array: Any
    is_plain: bool


def listed(message: object) -> tuple[list[Live], list[str]]:
    """Returns all the tensors of `message`, and warnings. It reads no tensor's values.

    Raises:
      WrongKindError: If a part of it has no size that fedcount knows.
    """
    nest = _Message()
    try:
        source = objects.built(message, objects.call_without_trace, nest.holder)
        if not isinstance(source, Source):
            nest.leave_out(source)
        whole = source.inventory()
        found = [Live(t, nest.arrays.get(t.path), t.path in nest.plain) for t in whole]
        return found, [warning for warning in whole.warnings if not warning.endswith(_OF_TWINS)]
    finally:
        vars(nest).clear()  # It is in a cycle, and would hold the tensors until a collection.


def _sent_part(inventory: Inventory) -> Inventory:
    """Returns the tensors that are sent, which of a module are those of its `state_dict()`."""
    return inventory.where(lambda t: t.role != "state") if is_module(inventory) else inventory


class _Message(nests.Nest):
    """A walk that leaves nothing out.

    Attributes:
      arrays: The live object of each tensor, by its path.
      plain: The paths of the numbers, texts and bytes.
    """

    is_message = True

    def __init__(self) -> None:
        super().__init__()
        self.arrays: dict[str, Any] = {}
        self.plain: set[str] = set()

    def holder(self, value: object) -> Holder | None:
        """Returns `value` as a source, or `None` if it is no message, but a type or a function."""
        if isinstance(value, Inventory):
            return Holder(lambda: _sent_part(value), type_name(value))
        if isinstance(value, Displayed):
            self.leave_out(value)
        try:
            root = self._expand(value)
        except WrongKindError:
            return None
        return Holder(lambda: self.inventory(root), type_name(value))

    def leave_out(self, setting: object) -> NoReturn:
        raise WrongKindError(
            f"{self.path or 'the message'} is {type_name(setting)}, whose size as a message is not"
            " known; pass its serialized bytes, or its tensors, numbers or text"
        )

    def _expand(self, value: Any) -> Leaf | Branch:
        node = self._node(value)
        if isinstance(node, Leaf):
            array = value if node.array is None else node.array
            self.arrays.setdefault(self.path or LONE_PATH, array)
        return node

    def _node(self, value: Any) -> Leaf | Branch:
        if isinstance(value, Leaf | Branch):
            return value
        kind: Any = type(value)
        if _has_own_rule(kind) and (node := self._own_node(value)) is not None:
            return node
        for adapter in self._adapters:
            if adapter.sent and (branch := adapter.sent(value, self)) is not None:
                return branch
        try:
            node = super()._expand(value)
        except WrongKindError:
            if nests.is_nest(value) or objects.is_source(value):
                raise
            self.leave_out(value)
        is_dense = isinstance(node, Leaf) and node.array is value and node.shape is not None
        if is_dense and _only_describes_a_tensor(value):
            self.leave_out(value)
        return node

    def _own_node(self, value: Any) -> Leaf | Branch | None:
        """Sizes what `describe` would leave out or refuse."""
        if leaf := _plain_leaf(value):
            self.plain.add(self.path or LONE_PATH)
            return leaf
        if isinstance(value, _COLLECTIONS):
            return Branch([(None, list(value))])
        if is_a(value, "numpy", "ndarray") and value.dtype == object:  # As of layers' weights.
            return Branch([(None, value.tolist())])
        if isinstance(value, Inventory):
            return Branch(
                (t.path, Leaf(t.dtype, t.shape, t.role, size=t.bytes)) for t in _sent_part(value)
            )
        if isinstance(value, io.IOBase):
            self.leave_out(value)
        if isinstance(value, Iterator):
            raise WrongKindError(
                f"{self.path} is an iterator, which counting would use up; make it a list"
            )
        return None


@functools.lru_cache(maxsize=256)
def _has_own_rule(kind: type) -> bool:
    """Whether `_own_node` may size an object of this class. Asking first is faster."""
    plain = (*_TEXTS, *(number for number, _ in _NUMBERS), list, tuple)
    numpys = (getattr(sys.modules.get("numpy"), name, ()) for name in ("generic", "ndarray"))
    return issubclass(kind, (*plain, *numpys, *_COLLECTIONS, Inventory, Iterator))


def _only_describes_a_tensor(value: Any) -> bool:
    """Whether `value` has the shape of one tensor but holds others, as a compressed one does."""
    if _gives_values(value):
        return False
    parts = [part for _, part in nests.fields_of(value) or ()]
    parts += getattr(value, "__dict__", {}).values()
    return any(isinstance(part, bytes) or _gives_values(part) for part in parts)


def _gives_values(value: object) -> bool:
    return any(hasattr(value, name) for name in ("__array__", "__dlpack__", "__jax_array__"))


def _plain_leaf(value: Any) -> Leaf | None:
    """Sizes a number or a text, or a list of either, as Flower's records hold them."""
    is_list = type(value) in (list, tuple) and bool(value)
    items = value if is_list else [value]
    if isinstance(items[0], _TEXTS) and all(isinstance(item, _TEXTS) for item in items):
        return Leaf("uint8", (sum(map(_length, items)),), "state")
    if is_a(value, "numpy", "generic"):
        return Leaf(dtypes.name_of(value.dtype), (), "state")
    needed = None
    for kind in set(map(type, items)):
        at = next((at for at, row in enumerate(_NUMBERS) if issubclass(kind, row[0])), None)
        if at is None:
            return None
        needed = max(at, needed or 0)
    dtype = _NUMBERS[needed or 0][1]
    if dtype == "int64" and not -(1 << 63) <= min(items) <= max(items) < 1 << 64:
        # Such as the ciphertexts of homomorphic encryption.
        return Leaf("uint8", (sum(max(8, (n.bit_length() + 7) // 8) for n in items),), "state")
    return Leaf(dtype, (len(items),) if is_list else (), "state")


def _length(text: Any) -> int:
    if isinstance(text, str):
        return len(text.encode(errors="surrogatepass"))
    with text.getbuffer() if isinstance(text, io.BytesIO) else memoryview(text) as view:
        return view.nbytes
