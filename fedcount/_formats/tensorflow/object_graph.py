"""The graph of Python objects that a TF2 checkpoint or SavedModel was saved from."""

import dataclasses
import re
from collections.abc import Iterable
from typing import Any

from fedcount._core import limits
from fedcount._core.errors import damaged
from fedcount._core.tensor import Tensor

# A key is PATH/.ATTRIBUTES/VARIABLE_VALUE. A slot's PATH is WEIGHT/.OPTIMIZER_SLOT/OPTIMIZER/NAME.
ATTRIBUTES = "/.ATTRIBUTES/"
VALUE = "VARIABLE_VALUE"
SLOT = "/.OPTIMIZER_SLOT/"


@dataclasses.dataclass(eq=False, slots=True)
class Object:
    children: dict[str, "Object"] = dataclasses.field(default_factory=dict)
    has_slots: bool = False
    saved_class: str = ""
    metadata: str = ""  # The JSON of a Keras 2 layer.
    name: str = ""
    trainable: bool | None = None
    tensor: Tensor | None = None

    def items(self, list_name: str) -> list["Object"]:
        held = self.children.get(list_name)
        return list(held.children.values()) if held else []


class Graph:
    def __init__(self, is_saved_model: bool = False) -> None:
        self.is_saved_model = is_saved_model
        self.objects = [Object()]
        self._by_key: dict[str, Object] = {}
        self._slots: dict[tuple[Object, Object, str], Object] = {}

    @classmethod
    def from_keys(cls, keys: Iterable[str]) -> "Graph":
        graph = cls()
        for key in keys:
            path = key.partition(ATTRIBUTES)[0]
            if SLOT in path:
                graph._at(path.partition(SLOT)[2].rpartition("/")[0]).has_slots = True
            else:
                graph._at(path)
        return graph

    @classmethod
    def from_checkpoint(cls, proto: Any) -> "Graph":
        graph = cls()
        for found, node in graph._link(proto.nodes):
            for attribute in node.attributes:
                graph._by_key[attribute.checkpoint_key] = found
                if attribute.name == VALUE:
                    found.name = attribute.full_name
        return graph

    @classmethod
    def from_saved_model(cls, proto: Any, keras_metadata: dict[int, str]) -> "Graph":
        graph = cls(is_saved_model=True)
        for number, (found, node) in enumerate(graph._link(proto.nodes)):
            if node.HasField("variable"):
                found.name, found.trainable = (node.variable.name, node.variable.trainable)
            else:
                found.saved_class = node.user_object.identifier
                found.metadata = keras_metadata.get(number, node.user_object.metadata)
        return graph

    def object_of(self, key: str) -> Object:
        if key in self._by_key:
            return self._by_key[key]
        weight, is_slot, slot = key.partition(ATTRIBUTES)[0].partition(SLOT)
        if not is_slot:
            return self._at(weight)
        optimizer, _, name = slot.rpartition("/")
        return self._slots.get((self._at(optimizer), self._at(weight), name)) or Object()

    def _at(self, path: str) -> Object:
        found = self.objects[0]
        for part in path.split("/") if path else ():
            name = (
                re.sub(r"\.([.S])", lambda m: "." if m[1] == "." else "/", part)
                if "." in part
                else part
            )
            if name not in found.children:
                self.objects.append(Object())
                limits.TYPE_PARTS.check(len(self.objects))
                found.children[name] = self.objects[-1]
            found = found.children[name]
        return found

    def _link(self, nodes: Any) -> list[tuple[Object, Any]]:
        limits.TYPE_PARTS.check(len(nodes))
        pairs = [(Object(), node) for node in nodes]
        by_id = dict(enumerate(found for found, _ in pairs))
        self.objects = list(by_id.values()) or self.objects
        try:
            for found, node in pairs:
                for child in node.children[:]:
                    found.children[child.local_name] = by_id[child.node_id]
                for slot in node.slot_variables[:]:
                    found.has_slots = True
                    weight = by_id[slot.original_variable_node_id]
                    self._slots[found, weight, slot.slot_name] = by_id[slot.slot_variable_node_id]
        except KeyError:
            raise damaged("the object graph refers to an object that it lacks") from None
        return pairs
