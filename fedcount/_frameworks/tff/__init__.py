"""The types, computations, processes, factories and models of TFF and federated-language."""

from typing import Any

from fedcount._core.errors import type_name
from fedcount._core.sources import Holder, Source
from fedcount._frameworks import nests, standalone
from fedcount._frameworks.adapter import Adapter
from fedcount._frameworks.tff import models, rounds
from fedcount._signatures import libraries, live_types
from fedcount._signatures.walk import Branch, Leaf


def _claim(value: Any) -> Source | None:
    if libraries.of_type(value):
        return Holder(lambda: live_types.inventory(value), type_name(value), type=value)
    if libraries.computation_of(value) is not None:
        return rounds.LiveRound(value)
    if standalone.is_factory(value):
        return rounds.LiveFactory(value)
    if libraries.struct_fields(value) is not None:
        return nests.holder(value)
    return models.claim(value)


def _expand(value: Any, nest: nests.Nest) -> Leaf | Branch | None:
    if library := libraries.of_type(value):
        return live_types.expand(value, library)
    fields = libraries.struct_fields(value)
    return None if fields is None else nest.branch(value, fields)


ADAPTER = Adapter(claim=_claim, expand=_expand)
