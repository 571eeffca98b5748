"""Plain containers of things with a shape and a dtype, and of the frameworks' own objects."""

import dataclasses
import datetime
import enum
import inspect
import sys
from collections import deque
from collections.abc import Hashable, Iterable, Iterator, Mapping, Set
from pathlib import PurePath
from typing import Any

from fedcount._core import dtypes, paths
from fedcount._core.errors import FedcountError, WrongKindError, type_name
from fedcount._core.inventory import Inventory, with_origin
from fedcount._core.loaded import is_a
from fedcount._core.shapes import shape_of
from fedcount._core.sources import Holder
from fedcount._core.tensor import Tensor
from fedcount._frameworks import table
from fedcount._roles import packing, pytorch, sharding
from fedcount._roles.packing.weights import Evidence
from fedcount._signatures import walk
from fedcount._signatures.walk import Branch, Leaf

Fields = Iterable[tuple[str | None, Any]]
_PLAIN = (
    *(int, float, complex, str, bytes, range, type, enum.Enum, PurePath),
    *(datetime.date, datetime.time, datetime.timedelta),
)
_PLAIN_IN_LIBRARIES = (("numpy", "dtype"), ("torch", "dtype"), ("torch", "device"))
# No run has more options than this, so a larger object is something else.
_MOST_SETTINGS = 10_000


def holder(value: object) -> Holder:
    return Holder(lambda: Nest().inventory(value), type_name(value))


def is_array(value: object) -> bool:
    return not isinstance(value, type) and hasattr(value, "shape") and hasattr(value, "dtype")


def is_nest(value: object) -> bool:
    return is_array(value) or fields_of(value) is not None


def fields_of(value: Any) -> Fields | None:
    """Returns the items of a plain container, with any names."""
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
    if is_a(value, "argparse", "Namespace"):  # A checkpoint often holds its run's options.
        return list(vars(value).items())
    if hasattr(type(value), "__attrs_attrs__"):
        return ((f.name, getattr(value, f.name, None)) for f in value.__attrs_attrs__)
    return None


def _is_setting(value: object) -> bool:
    """Whether `value` is sure to hold no tensor, as an epoch, a date or a run's options are."""
    pending = [value]
    for item in pending:
        if item is None or isinstance(item, _PLAIN) or inspect.isroutine(item):
            continue
        if any(is_a(item, *kind) for kind in _PLAIN_IN_LIBRARIES):
            continue
        if is_array(item) or callable(item) or len(pending) > _MOST_SETTINGS:
            return False
        if (fields := fields_of(item)) is not None:
            pending += [part for _, part in fields]
        elif isinstance(item, Set | deque):
            pending += item
        elif attributes := getattr(item, "__dict__", None):
            pending += attributes.values()
        else:
            return False
    return True


def leaf_of(array: Any) -> Leaf:
    # A sparse array counts what it stores in this. Its shape is the dense array's.
    is_sparse = hasattr(array, "nnz")
    shape = None if is_sparse else shape_of(array.shape)
    return walk.in_memory(dtypes.name_of(array.dtype), shape)._replace(array=array)


class Nest:
    """One walk. Each loaded framework is asked about each object before the plain rules are.

    A child may also be a `Leaf` or a `Branch`, which is taken as it is.

    Attributes:
      warnings: For a framework to add to.
      missing: For a framework to add why the nest holds only a part of its model.
      is_model: For a framework to set, where it knows the nest for a model's weights.
      is_module: Likewise, where the nest is all of a PyTorch module or of its `state_dict`.
      state_dicts: For a framework to add the path of each of those to, wherever it lies.
      quantizers: For a framework to add a quantizer's settings to, by the path of the layer or
        the model that has them.
    """

    is_message = False  # Whether it is what a program sends, and so needn't be a whole model.

    def __init__(self) -> None:
        self.warnings: list[str] = []
        self.missing: list[str] = []
        self.is_model = self.is_module = False
        self.state_dicts: set[str] = set()
        self.quantizers: dict[str, dict[str, Any]] = {}
        self._walk = walk.Walk(self._expand)
        self._adapters = table.loaded()
        self._met: set[int] = set()
        self._seen: dict[Hashable, object] = {}
        self._kept: list[object] = []
        self._entered: set[int] = set()
        self._left_out: dict[str, str] = {}

    @property
    def path(self) -> str:
        """The path of the object being expanded."""
        return self._walk.path

    def inventory(self, root: object) -> Inventory:
        tensors = self._walk.tensors(root)
        if self._left_out and not tensors:
            raise _no_tensor(*next(iter(self._left_out.items())))
        if self._left_out:
            self.warnings.append(walk.left_out(list(self._left_out)))
        for at, adapter in enumerate(self._adapters):
            if adapter.revise and at in self._met:
                tensors = adapter.revise(tensors, self)
        if not self._met:  # Bare arrays, which count as they do in an npz.
            tensors = self.unpacked(pytorch.with_buffers(tensors))
        if self.missing:
            tensors.append(paths.unread_beside(tensors))
            causes = dict.fromkeys(self.missing)
            self.warnings += [f"{cause}, so the total is a lower bound" for cause in causes]
        inventory = Inventory(tensors, warnings=[*self._walk.warnings(tensors), *self.warnings])
        return with_origin(inventory, "model" if self.is_model else "values", self.is_module)

    @property
    def ties(self) -> list[Hashable]:
        """The `tie` of each tensor's leaf, in their order."""
        return self._walk.ties

    def unpacked(self, tensors: list[Tensor]) -> list[Tensor]:
        """Counts packed and sharded weights as they were before, or else warns of them."""
        tensors, of_shards = sharding.without_empty_shares(tensors)
        if not self.is_message and (cause := sharding.why_experts_are_missing(tensors)):
            self.missing.append(cause)
        evidence = Evidence(
            self._values,
            self._settings,
            is_state_dict=self.is_module,
            is_message=self.is_message,
            has_bitsandbytes="bitsandbytes" in sys.modules,
        )
        tensors, of_packing = packing.counted(tensors, evidence)
        self.warnings += of_shards + of_packing
        return tensors

    def _values(self, path: str) -> list[int] | None:
        try:
            values = self._walk.arrays[path].tolist()
        except (KeyError, AttributeError, RuntimeError):  # A tensor on the meta device has none.
            return None
        return values if isinstance(values, list) else None

    def _settings(self, layer: str) -> dict[str, Any]:
        """Returns a layer's quantizer settings, or else those of the nearest model around it."""
        while layer and layer not in self.quantizers:
            layer = layer[: max(layer.rfind("."), layer.rfind("/"), 0)]
        return self.quantizers.get(layer, {})

    def keep(self, owner: object) -> None:
        """Keeps an object alive for the walk, so that no other takes its identity."""
        self._kept.append(owner)

    def once(self, leaf: Leaf, owner: object, key: Hashable = None) -> Leaf:
        """Returns `leaf` the first time that `key` is met, and after that a duplicate.

        The key is by default the identity of `owner`, which is kept alive so that it stays so.
        """
        key = id(owner) if key is None else key
        if key in self._seen:
            return leaf._replace(role="duplicate", trainable=leaf.trainable and False)
        self._seen[key] = owner
        return leaf

    def leave_out(self, setting: object) -> Branch:
        """Passes over a setting that lies beside tensors, such as an epoch or a rate."""
        self._left_out[self.path] = type_name(setting)
        return Branch(())

    def branch(self, container: object, fields: Fields) -> Branch:
        """Returns the node for a container's `fields`. Raises if it is inside itself."""
        if id(container) in self._entered:
            raise FedcountError(f"{self.path}: the nest contains itself")
        return walk.struct(self._within(container, fields))

    def _within(self, container: object, fields: Fields) -> Iterator[tuple[str | None, Any]]:
        self._entered.add(id(container))
        yield from fields
        self._entered.remove(id(container))

    def _expand(self, value: Any) -> Leaf | Branch:
        if isinstance(value, Leaf | Branch):
            return value
        for at, adapter in enumerate(self._adapters):
            if adapter.expand and (node := adapter.expand(value, self)) is not None:
                self._met.add(at)
                return node
        if value is None:
            return Branch(())
        if is_array(value):
            return leaf_of(value)
        if (fields := fields_of(value)) is not None:
            return self.branch(value, fields)
        if _is_setting(value):
            return self.leave_out(value)
        raise _no_tensor(self.path, type_name(value))


def _no_tensor(path: str, kind: str) -> WrongKindError:
    return WrongKindError(f"{path} is {kind}, which has no shape and dtype")
