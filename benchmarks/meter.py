"""A call of a `Meter` beside `describe`, and its memory as equal messages go on."""

import functools
import gc
import tracemalloc

import torch
import transformers

import fedcount
from benchmarks import measure


def times() -> None:
    with torch.device("meta"):
        model = transformers.ResNetModel(transformers.ResNetConfig())
    state, meter = model.state_dict(), fedcount.Meter()
    send = functools.partial(meter.up, round=1, client=1)
    calls = {
        "`describe(state_dict)`": functools.partial(fedcount.describe, state),
        "`meter.up(state_dict)`": functools.partial(send, state),
        "`meter.up(state_dict, bits=8)`": functools.partial(send, state, bits=8),
        "`meter.up(module)`": functools.partial(send, model),
    }
    results = measure.seconds(*calls.values())
    measure.table(
        f"A Meter on ResNet-50, of {len(state)} tensors",
        ["call", "time", "of `describe`'s"],
        (
            [name, measure.time_text(time), f"{time / results[0]:.2f}×"]
            for name, time in zip(calls, results, strict=True)
        ),
    )


def memory() -> None:
    state, rows = torch.nn.Linear(100, 10).state_dict(), []
    for rounds in (10, 1000):
        tracemalloc.start()
        meter = fedcount.Meter()
        for number in range(rounds):
            for client in range(10):
                meter.up(state, round=number, client=client)
        gc.collect()
        held = tracemalloc.get_traced_memory()[0]
        del meter
        gc.collect()
        rows.append(
            [f"{rounds * 10:,}", f"{(held - tracemalloc.get_traced_memory()[0]) / 1e3:.1f} kB"]
        )
        tracemalloc.stop()
    measure.table("A Meter's memory, with 10 clients", ["equal messages", "memory"], rows)


def main() -> None:
    times()
    memory()
