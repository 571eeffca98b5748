"""The distribution of a model's weights, in memory that doesn't grow with the file."""

import dataclasses
import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from fedcount._analysis import percentiles
from fedcount._analysis.percentiles import Floats
from fedcount._core import dtypes, limits, paths
from fedcount._core.errors import FedcountError, damaged, some
from fedcount._core.inventory import SCHEMA
from fedcount._core.tensor import Tensor
from fedcount._formats.stored import Contents, Piece, Progress

_BATCH = 1 << 17
_Weight = tuple[Tensor, Callable[[], Iterator[Piece]]]


@dataclasses.dataclass(frozen=True)
class Histogram:
    edges: list[float]
    counts: list[int]
    percentiles: list[float]
    tensors: int
    elements: int
    below: int
    above: int
    nan: int
    infinite: int
    warnings: list[str]

    def to_dict(self) -> dict[str, Any]:
        return {"schema": SCHEMA, "kind": "histogram", **dataclasses.asdict(self)}


class _Values:
    """Reads the weights again for each pass, as finite float64."""

    def __init__(self, held: list[_Weight], progress: Progress) -> None:
        self._held = held
        self._progress = progress
        self._passes = itertools.count(1)
        self.elements = sum(tensor.elements or 0 for tensor, _ in held)
        self.nan = self.infinite = 0

    def __call__(self) -> Iterator[Floats]:
        self.nan = self.infinite = 0
        advance = self._progress(f"Reading the weights, pass {next(self._passes)}", self.elements)
        for batch in self._batches():
            is_finite = np.isfinite(batch)
            nan = int(np.isnan(batch).sum())
            self.nan += nan
            self.infinite += batch.size - int(is_finite.sum()) - nan
            yield batch if is_finite.all() else batch[is_finite]
            advance(batch.size)

    def _batches(self) -> Iterator[Floats]:
        waiting, size = [], 0
        for tensor, pieces in self._held:
            read = 0
            for chunk in (chunk for piece in pieces() for chunk in piece.chunks):
                read += chunk.size
                for start in range(0, chunk.size, _BATCH):
                    with np.errstate(all="ignore"):
                        waiting.append(chunk[start : start + _BATCH].astype(np.float64))
                    size += waiting[-1].size
                    if size >= _BATCH:
                        yield np.concatenate(waiting)
                        waiting, size = [], 0
            if read != tensor.elements:
                raise damaged(
                    f"{tensor.path} has {tensor.elements:,} elements, but {read:,} values"
                )
        if waiting:
            yield np.concatenate(waiting)


def of_weights(
    contents: Contents,
    *,
    bins: int,
    between: Sequence[float],
    include: Sequence[str],
    exclude: Sequence[str],
    progress: Progress,
) -> Histogram:
    """Returns the histogram of a file's weights.

    It equals `np.histogram(values, bins, np.percentile(values, between))` in float64.
    """
    limits.BINS.check(bins)
    held, warnings = _weights(contents, include, exclude)
    values = _Values(held, progress)
    bounds = percentiles.percentiles(values, between)
    if bounds is None:
        raise FedcountError(
            f"no finite value to draw: {values.nan:,} are NaN and {values.infinite:,} infinite"
        )
    span = (bounds[0], bounds[1])
    counts, below, above = np.zeros(bins, np.int64), 0, 0
    try:
        with np.errstate(all="raise", under="ignore"):
            edges = np.histogram_bin_edges(np.empty(0), bins, span)
            for batch in values():
                counts += np.histogram(batch, bins, span)[0]
                below += int((batch < edges[0]).sum())
                above += int((batch > edges[-1]).sum())
    except FedcountError:
        raise
    except (ValueError, IndexError, FloatingPointError):
        raise FedcountError(
            f"the range from {span[0]} to {span[1]} can't be cut into {bins} bins"
        ) from None
    if values.nan or values.infinite:
        warnings.append(f"{values.nan:,} NaN and {values.infinite:,} infinite values are not drawn")
    return Histogram(
        edges.tolist(),
        counts.tolist(),
        list(between),
        len(held),
        values.elements,
        below,
        above,
        values.nan,
        values.infinite,
        warnings,
    )


def _weights(
    contents: Contents, include: Sequence[str], exclude: Sequence[str]
) -> tuple[list[_Weight], list[str]]:
    inventory, is_selected = contents.inventory(), paths.selector(include, exclude)
    model = inventory.where(role="model")
    held, left_out = [], []
    for tensor, item in zip(inventory, contents.stored, strict=True):
        if tensor.role == "model" and is_selected(tensor) and tensor.path != paths.UNREAD:
            if item.pieces and dtypes.kind(tensor.dtype) in ("float", "int"):
                held.append((tensor, item.pieces))
            else:
                left_out.append(tensor.path)
    warnings = [*contents.warnings, *paths.unmatched([*include, *exclude], model)]
    if left_out:
        warnings.append(f"the file holds no real numbers for {some(left_out)}")
    if not held:
        raise FedcountError("; ".join(["there are no weights to draw", *warnings]))
    integers = [tensor.path for tensor, _ in held if dtypes.kind(tensor.dtype) == "int"]
    if 0 < len(integers) < len(held):
        warnings.append(
            f"integers are drawn with the floats: {some(integers)}; --exclude leaves them out"
        )
    return held, warnings
