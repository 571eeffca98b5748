"""Labels a run's arrays with the names of a model's weights, message by message."""

import dataclasses
import functools
from collections.abc import Sequence

from fedcount._core.errors import FedcountError, some
from fedcount._core.inventory import Inventory
from fedcount._core.payload import Direction, Payload, Transfer
from fedcount._core.run import Run, rehearsed_spans
from fedcount._core.run_spans import spans_of
from fedcount._labels import weight_labels
from fedcount._labels.weight_order import Weight


def labelled(run: Run, model: Sequence[Weight]) -> Run:
    """Returns `run` with labels. A message that the model doesn't fit keeps its rows as they are.

    Raises:
      FedcountError: If the model fits no message. The error shows where the heaviest differs.
    """
    warnings, fitted = list(run.warnings), []
    misfits: dict[tuple[Direction, str], tuple[int, FedcountError]] = {}

    @functools.cache
    def label(direction: Direction, message_type: str, tensors: Inventory) -> Inventory:
        arrays = tensors.where(role="model")
        if not len(arrays):
            return tensors
        try:
            found = weight_labels.labelled(
                Payload((Transfer(direction, message_type, 1, arrays),)), model
            )
        except FedcountError as error:
            misfits[direction, message_type] = arrays.bytes, error
            return tensors
        fitted.append(found)
        warnings.extend(found.warnings)
        by_path = {tensor.path: tensor for tensor in found.transfers[0].tensors}
        return Inventory(by_path.get(tensor.path, tensor) for tensor in tensors)

    @functools.cache
    def transfers(payload: Payload) -> list[Transfer]:
        return [
            dataclasses.replace(one, tensors=label(one.direction, one.intrinsic, one.tensors))
            for one in payload.transfers
        ]

    spans = spans_of(
        (span.first, span.last, {client: transfers(sent) for client, sent in span.payloads})
        for span in rehearsed_spans(run)
    )
    if misfits and not fitted:
        raise max(misfits.values(), key=lambda misfit: misfit[0])[1]
    if misfits:
        names = [f"{message_type} {direction}" for direction, message_type in misfits]
        warnings.append(f"the model doesn't fit the arrays of {some(names)}, which have no label")
    return dataclasses.replace(run, _rehearsed=spans, warnings=tuple(dict.fromkeys(warnings)))
