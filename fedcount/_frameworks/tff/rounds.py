"""A live process or computation, and an aggregator factory."""

import dataclasses
from typing import Any

from fedcount._core.inventory import Inventory
from fedcount._core.payload import Payload
from fedcount._core.sources import Factory, Round
from fedcount._frameworks.tff import aggregators, map_reduce
from fedcount._signatures import libraries, live_types


class LiveRound(Round):
    def __init__(self, process_or_computation: Any, warnings: tuple[str, ...] = ()) -> None:
        self._source = process_or_computation
        self._computation: Any = libraries.computation_of(process_or_computation)
        self.warnings = warnings

    def inventory(self) -> Inventory:
        return live_types.inventory(self._computation.type_signature)

    def sent(self) -> Payload:
        from fedcount._computations import transfers

        sent = transfers.payload_of(libraries.proto_of(self._computation))
        return dataclasses.replace(sent, warnings=(*self.warnings, *sent.warnings))

    def serialized(self) -> bytes:
        return bytes(libraries.proto_of(self._computation).SerializeToString(deterministic=True))

    def map_reduce_form(self) -> Any:
        if not libraries.is_computation_of_tff(self._computation):
            return super().map_reduce_form()
        return map_reduce.compile_form(self._source)


class LiveFactory(Factory):
    def __init__(self, factory: Any) -> None:
        self._factory = factory

    def aggregating(self, value_type: Any, warnings: tuple[str, ...]) -> Round:
        return LiveRound(aggregators.create(self._factory, value_type), warnings)
