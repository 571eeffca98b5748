"""The tensors of a module that was saved whole, under the keys of its `state_dict`."""

import re
from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple

from fedcount._core.tensor import Role
from fedcount._formats.pytorch import tensors
from fedcount._formats.pytorch.pickles import Call, Name

_SCRIPT_CLASS = re.compile(
    r"^class (\w+)\(Module\):\n  __parameters__ = \[(.*)\]\n(?:  __buffers__ = \[(.*)\]\n)?",
    re.MULTILINE,
)
# A quantized convolution's state is a tuple: ten settings, then these, then `training`.
_CONVOLUTION_TENSORS = slice(10, 12)
_CONVOLUTION_STATE_LENGTH = 15


class Member(NamedTuple):
    """A tensor, or packed weights. No `role` marks an attribute that is no part of the model."""

    key: str
    value: Any
    role: Role | None
    trainable: bool = False


class ScriptClass(NamedTuple):
    parameters: frozenset[str]
    buffers: frozenset[str]


class _Layer(NamedTuple):
    members: list[Member]
    children: list[tuple[str, Any]]


def script_classes(module: str, code: str) -> Iterator[tuple[Name, ScriptClass]]:
    """Yields each class in TorchScript's code, with the names of its parameters and buffers.

    The code is read as text, and never run.
    """
    for name, *lists in _SCRIPT_CLASS.findall(code):
        names = (frozenset(quoted.split('"')[1::2]) for quoted in lists)
        yield Name(module, name), ScriptClass(*names)


def packed_state(call: Call) -> Any:
    """Returns what a quantized layer's packed weights hold, or `None` for any other object."""
    match call.callee, call.state:
        case Name("torch", "ScriptObject"), ((_, [weight], _, _), str(kind)) if (
            "Embedding" in kind[:99]
        ):
            return weight
        case Name("torch", "ScriptObject"), (state, str()):
            return state
        case Name(module), state if module.startswith("__torch__.torch.classes."):
            return state
    return None


class Modules:
    def __init__(self, classes: Mapping[Name, ScriptClass], charge: Callable[[int], None]) -> None:
        self._classes = classes
        self._charge = charge
        self._layers: dict[Call, _Layer] = {}

    def is_module(self, value: Any) -> bool:
        return isinstance(value, Call) and (
            value.callee in self._classes
            or _attributes(value) is not None
            or _is_packed_conv(value)
            or _is_compiled(value)
        )

    def members(self, root: Call) -> Iterator[Member]:
        """Lists what `state_dict()` would, and then the buffers that aren't persistent."""
        unsent = []
        inside: set[int] = set()
        listed: set[int] = set()
        pending: list[tuple[str | None, Call]] = [("", root)]
        while pending:
            prefix, module = pending.pop()
            if prefix is None:
                inside.remove(id(module))
                continue
            inside.add(id(module))
            pending.append((None, module))
            layer = self._layers.get(module) or self._layers.setdefault(module, self._layer(module))
            # Each key is a new text as long as the prefix.
            self._charge((1 + len(layer.members) + len(layer.children)) * (1 + len(prefix) // 256))
            for member in layer.members:
                self._charge(len(member.key) // 256)
                named = Member(prefix + member.key, *member[1:])
                if member.role == "state":
                    unsent.append(named)
                else:
                    if member.role:
                        listed.add(id(member.value))
                    yield named
            for name, child in reversed(layer.children):
                self._charge(len(name) // 256)
                if not isinstance(child, Call) or not (
                    child in self._layers or self.is_module(child)
                ):
                    yield Member(prefix + name, child, "model")
                elif id(child) not in inside:
                    pending.append((f"{prefix}{name}.", child))
        for member in unsent:
            if id(member.value) not in listed:
                listed.add(id(member.value))
                yield member

    def _layer(self, module: Call) -> _Layer:
        if _is_compiled(module):
            return _Layer([], [("_orig_mod", module.arguments[0])])
        if _is_packed_conv(module):
            pairs = zip(("weight", "bias"), module.state[_CONVOLUTION_TENSORS], strict=True)
            return _Layer([*(Member(*pair, "model") for pair in pairs), *_quantizer()], [])
        attributes = _attributes(module)
        if attributes is None:
            attributes = self._named(module.state)
            layer = self._scripted(attributes, self._classes[module.callee])
        else:
            attributes = self._named(attributes)
            layer = self._eager(attributes)
        if "quantized" in module.callee.module and isinstance(attributes.get("scale"), float):
            layer.members.extend(_quantizer())
        return layer

    def _named(self, mapping: Any) -> dict[str, Any]:
        pairs = tensors.entries(mapping) or {}
        self._charge(len(pairs))
        return {k: v for k, v in pairs.items() if isinstance(k, str) and v is not None}

    def _eager(self, attributes: dict[str, Any]) -> _Layer:
        parameters, buffers, children = (
            self._named(attributes.pop(key, None))
            for key in ("_parameters", "_buffers", "_modules")
        )
        listed = attributes.pop("_non_persistent_buffers_set", None)
        if isinstance(listed, Call) and listed.arguments:
            listed = listed.arguments[0]
        listed = listed if isinstance(listed, list) else []
        self._charge(len(listed))
        unsent = {name for name in listed if isinstance(name, str)}
        if scales := list(_scales_of(parameters.get("weight"))):
            attributes.pop("quant_state", None)  # The weight's own, a second time.
        members = [
            *(_parameter(*pair) for pair in parameters.items()),
            *(Member(k, v, "state" if k in unsent else "buffer") for k, v in buffers.items()),
            *scales,
            *(_attribute(k, v) for k, v in attributes.items() if tensors.may_hold_one(v)),
        ]
        return _Layer(members, list(children.items()))

    def _scripted(self, attributes: dict[str, Any], declared: ScriptClass) -> _Layer:
        layer = _Layer([], [])
        for name, value in attributes.items():
            if name in declared.parameters:
                layer.members.append(_parameter(name, value))
            elif name in declared.buffers:
                layer.members.append(Member(name, value, "buffer"))
            elif self.is_module(value):
                layer.children.append((name, value))
            elif tensors.may_hold_one(value):
                layer.members.append(_attribute(name, value))
        return layer


def _attributes(call: Call) -> dict[Any, Any] | None:
    # torch.fx hands a module's attributes to a function that makes it.
    for state in (call.state, *call.arguments[:1]):
        if isinstance(state, dict) and "_parameters" in state and "_modules" in state:
            return state
    return None


def _is_compiled(call: Call) -> bool:
    return call.callee.name == "OptimizedModule" and bool(call.arguments)


def _is_packed_conv(call: Call) -> bool:
    return (
        isinstance(call.state, tuple)
        and len(call.state) == _CONVOLUTION_STATE_LENGTH
        and "quantized" in call.callee.module
    )


def _parameter(name: str, value: Any) -> Member:
    found = tensors.saved(value)
    return Member(name, value, "model", found is not None and found.requires_grad)


def _scales_of(weight: Any) -> Iterator[Member]:
    """Returns the scales inside a weight of bitsandbytes, under their keys in a `state_dict`."""
    found = tensors.saved(weight)
    attributes = (found and found.attributes) or {}
    held = {"SCB": attributes.get("SCB")}
    state = attributes.get("quant_state")
    for prefix in ("weight.", "weight.nested_"):
        if isinstance(state, Call) and isinstance(state.state, dict):
            held[f"{prefix}absmax"] = state.state.get("absmax")
            held[f"{prefix}quant_map"] = state.state.get("code")
            state = state.state.get("state2")
    return (Member(key, value, "buffer") for key, value in held.items() if value is not None)


def _attribute(name: str, value: Any) -> Member:
    is_packed = isinstance(value, Call) and packed_state(value) is not None
    return Member(name, value, "model" if is_packed else None)


def _quantizer() -> list[Member]:
    """Returns a quantized layer's scale and zero point.

    A quantized layer keeps these as plain numbers, and sends them as tensors.
    """
    return [
        Member("scale", tensors.Saved("float32", (), None), "buffer"),
        Member("zero_point", tensors.Saved("int64", (), None), "buffer"),
    ]
