"""Time and memory for each tensor, as the number of tensors grows."""

import functools
import tempfile
import tracemalloc
from collections.abc import Callable
from pathlib import Path

import numpy as np
import tensorflow as tf
import tensorflow_federated as tff

import fedcount
from benchmarks import measure

_SIZES = (1000, 10_000, 100_000)


def type_text(count: int, folder: Path) -> Callable[[], object]:
    text = f"<{','.join(f'layer{at}=float32[{at + 1},3]' for at in range(count))}>"
    return functools.partial(fedcount.describe, text)


def payload(count: int, folder: Path) -> Callable[[], object]:
    weights = tff.StructType([tff.TensorType(np.float32, [at + 1]) for at in range(count // 2)])
    echo = tff.federated_computation(
        lambda model: tff.federated_sum(tff.federated_broadcast(model)),
        tff.FederatedType(weights, tff.SERVER),
    )
    fedcount.save_computation(echo, folder / "round.pb")
    return functools.partial(fedcount.payload, folder / "round.pb")


def checkpoint(count: int, folder: Path) -> Callable[[], object]:
    names = [f"layer{at}/kernel" for at in range(count)]
    prefix, values = str(folder / "model"), [tf.ones([2, 3])] * count
    tf.raw_ops.SaveV2(
        prefix=prefix, tensor_names=names, shape_and_slices=[""] * count, tensors=values
    )
    return functools.partial(fedcount.read, prefix)


def cell(make: Callable[[int, Path], Callable[[], object]], count: int) -> str:
    with tempfile.TemporaryDirectory() as folder:
        run = make(count, Path(folder))
        (seconds,) = measure.seconds(run, repeats=5)
        tracemalloc.start()
        run()
        _, peak = tracemalloc.get_traced_memory()
        tracemalloc.stop()
    return f"{seconds / count * 1e6:.1f} µs, {peak / count:,.0f} B"


def main() -> None:
    measure.table(
        "Time and memory for each tensor",
        ["source", *(f"{count:,} tensors" for count in _SIZES)],
        (
            [make.__name__.replace("_", " "), *(cell(make, count) for count in _SIZES)]
            for make in (type_text, payload, checkpoint)
        ),
    )
