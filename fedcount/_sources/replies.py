"""Makes a `Source` of what another interpreter says that it has built."""

import dataclasses
import pickle
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from fedcount._core import dtypes
from fedcount._core.errors import FedcountError, WrongKindError
from fedcount._core.inventory import Inventory
from fedcount._core.payload import Payload
from fedcount._core.sources import Factory, Holder, Round, Source, of_value
from fedcount._frameworks import keras, nests, standalone
from fedcount._frameworks.tff import aggregators, models
from fedcount._signatures import walk
from fedcount._signatures.walk import Branch, Leaf
from fedcount._sources import references
from fedcount._sources.interpreters import Child, Interpreter, Reply


def build(
    text: str, folder: Path, python: Interpreter, keywords: Mapping[str, Any]
) -> Source | str | Path:
    """Builds a reference in `python`. Type text and a path come back as they are."""
    where, name, home = references.locate(text, folder)
    child = python.child(home)
    kind, *facts = checked(child.ask("build", where, name, _pickled(keywords)))
    match kind:
        case "computation":
            return _BuiltRound(facts[0])
        case "factory":
            return _BuiltFactory(child, *facts)
        case "model":
            return Holder(lambda: keras.of_listing(facts[1]), facts[0])
        case "weights":
            weights = [_as_node(part, set()) for part in facts[1]]
            return Holder(lambda: models.of_initial_weights(weights), facts[0])
        case "type":
            types = walk.Walk(lambda node: node)
            return Holder(
                lambda: types.inventory(_as_node(facts[1], set())), facts[0], type=facts[1]
            )
        case "nest":
            return Holder(lambda: nests.Nest().inventory(_as_node(facts[1], set())), facts[0])
        case "tensors":
            return Holder(lambda: facts[1], facts[0])
        case "value":
            return of_value(facts[0])
        case "path":
            return Path(facts[0])
        case _:
            return str(facts[0])


def checked(reply: Reply) -> Reply:
    """Returns a reply, or raises the error that it tells of."""
    kind, *facts = reply
    if kind == "raised":
        raise references.raised(*facts)
    if kind == "no name":
        raise references.no_such_name(*facts)
    if kind == "refused":
        raise facts[0]
    if kind == "unknown":
        raise WrongKindError(
            f"can't read {facts[0]} in a Python before 3.10; name a process, a computation with"
            " types, an aggregator factory, a type, a model of TFF or Keras, a nest of arrays, or"
            " a function that builds one"
        )
    return reply


def _pickled(keywords: Mapping[str, Any]) -> bytes:
    # NumPy's scalars become Python's, as one release of NumPy can't unpickle another's.
    plain = {k: v.item() if getattr(v, "shape", None) == () else v for k, v in keywords.items()}
    try:
        return pickle.dumps(plain, standalone.PICKLE_PROTOCOL)
    except (pickle.PicklingError, AttributeError, TypeError) as error:
        raise FedcountError(f"a setting can't be sent to another interpreter: {error}") from None


def _as_node(outline: tuple[Any, ...], variables: set[int]) -> Leaf | Branch:
    """Returns an outline as a tree that is made as it is walked. `variables` are those met."""
    kind, *parts = outline
    match kind:
        case "tensor":
            return Leaf(dtypes.name_of(parts[0]), parts[1])
        case "variable":
            dtype, shape, trainable, identity = parts
            if identity in variables:
                return Leaf(dtypes.name_of(dtype), shape, "duplicate", False)
            variables.add(identity)
            return Leaf(dtypes.name_of(dtype), shape, trainable=trainable)
        case "struct":
            return walk.struct((name, _as_node(part, variables)) for name, part in parts[0])
        case "placed":
            return walk.placed(_as_node(parts[0], variables), parts[1])
        case "sequence":
            return walk.sequence(_as_node(parts[0], variables))
        case _:
            parameter = parts[0] and _as_node(parts[0], variables)
            return walk.function(parameter, _as_node(parts[1], variables))


class _BuiltRound(Round):
    def __init__(self, data: bytes, warnings: tuple[str, ...] = ()) -> None:
        self._data, self.warnings = data, warnings

    def inventory(self) -> Inventory:
        from fedcount._computations import transfers

        return transfers.signature_of(self._data)

    def sent(self) -> Payload:
        from fedcount._computations import transfers

        sent = transfers.payload_of(self._data)
        return dataclasses.replace(sent, warnings=(*self.warnings, *sent.warnings))

    def serialized(self) -> bytes:
        return self._data


class _BuiltFactory(Factory):
    """A factory that stays in the child, which knows it by `number`."""

    def __init__(self, child: Child, kind: str, number: int) -> None:
        self._child, self._kind, self._number = child, kind, number

    def aggregating(self, value_type: Any, warnings: tuple[str, ...]) -> Round:
        kind, *facts = self._child.ask(
            "aggregate", self._number, aggregators.outline_of(value_type)
        )
        if kind == "raised":
            _, line, message = facts
            raise aggregators.refusal(self._kind, message, line)
        return _BuiltRound(facts[0], warnings)
