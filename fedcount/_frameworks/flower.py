"""Flower's arrays, records and messages. They count as they do in a rehearsal."""

import dataclasses
import weakref
from collections.abc import Iterator
from typing import Any

from fedcount._core.errors import WrongKindError
from fedcount._core.sources import Source
from fedcount._core.tensor import Tensor, changed
from fedcount._frameworks import flower_messages, nests
from fedcount._frameworks.adapter import Adapter
from fedcount._signatures.walk import Branch, Leaf

_RECORDS = ("ArrayRecord", "MetricRecord", "ConfigRecord")
_HOLDERS = ("Array", "Parameters", "RecordDict", "Message", *_RECORDS)
_APPS = ("ServerApp", "ClientApp")

# A leaf can't say that it is secure, so these paths are marked once the walk is done.
_SECURE: weakref.WeakKeyDictionary[nests.Nest, set[str]] = weakref.WeakKeyDictionary()


def _class_name(value: object) -> str | None:
    """Returns the name of the class of Flower's that a value has. Its module varies by release."""
    bases = type(value).__mro__
    names = (base.__name__ for base in bases if str(base.__module__).startswith("flwr."))
    return next((name for name in names if name in (*_HOLDERS, *_APPS)), None)


def _claim(value: object) -> Source | None:
    name = _class_name(value)
    if name in _APPS:
        raise WrongKindError(
            f"a {name} holds no tensors; to count what it sends, give its folder to `rehearse`"
        )
    return nests.holder(value) if name else None


def _expand(value: Any, nest: nests.Nest) -> Leaf | Branch | None:
    name = _class_name(value)
    if name not in _HOLDERS:
        return None
    if name == "Array":
        return _leaf(flower_messages.array_tensor("", value.data, value.dtype))
    tensors = list(_tensors(value, name))
    prefix = f"{nest.path}/" if nest.path else ""
    _SECURE.setdefault(nest, set()).update(prefix + t.path for t in tensors if t.secure)
    return Branch((tensor.path, _leaf(tensor)) for tensor in tensors)


def _tensors(value: Any, name: str | None) -> Iterator[Tensor]:
    if name == "Parameters":
        for index, data in enumerate(value.tensors):
            yield flower_messages.array_tensor(str(index), data)
    elif name == "Message":
        for tensor in flower_messages.content_tensors(value):
            yield dataclasses.replace(tensor, path=f"{value.metadata.message_type}/{tensor.path}")
    elif name == "RecordDict":
        yield from flower_messages.records_tensors(value)
    else:
        for key, entry in value.items():
            yield from flower_messages.entry_tensors(key, entry)


def _leaf(tensor: Tensor) -> Leaf:
    return Leaf(tensor.dtype, tensor.shape, tensor.role)


def _revise(tensors: list[Tensor], nest: nests.Nest) -> list[Tensor]:
    secure = _SECURE.get(nest, ())
    return [changed(t, secure=True) if t.path in secure else t for t in tensors]


ADAPTER = Adapter(claim=_claim, expand=_expand, revise=_revise)
