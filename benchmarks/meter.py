"""A call of a `Meter` beside `describe`, its memory, and a long run of many clients."""

import functools
import gc
import sys
import tracemalloc

import torch
import transformers

import fedcount
from benchmarks import measure

# 3,400 clients, with 100 in each round. An upload has a length of its own for each of 8 tensors.
_LONG_RUN = """
import random, sys
import numpy as np
import fedcount

rounds, is_metered = int(sys.argv[1]), sys.argv[2] == "metered"
sizes = [288, 32, 18_432, 64, 1_179_648, 128, 7_936, 62]
model = {f"layer{at}": np.zeros(size, "float32") for at, size in enumerate(sizes)}
chance, meter, by_hand = random.Random(0), fedcount.Meter(), 0
for number in range(rounds):
    for client in chance.sample(range(3400), 100):
        update = {key: array[: 1 + chance.randrange(array.size)] for key, array in model.items()}
        by_hand += sum(array.nbytes for array in update.values())
        if is_metered:
            meter.down(model, round=number, client=client)
            meter.up(update, round=number, client=client)
    if is_metered:
        assert meter.recorded.total.up.bytes == by_hand
str(meter.recorded), meter.recorded.series()
"""


def times() -> None:
    with torch.device("meta"):
        model = transformers.ResNetModel(transformers.ResNetConfig())
    state, meter = model.state_dict(), fedcount.Meter()
    send = functools.partial(meter.up, round=1, client=1)
    real = {key: torch.empty_like(tensor, device="cpu") for key, tensor in state.items()}
    calls = {
        "`describe(state_dict)`": functools.partial(fedcount.describe, real),
        "`meter.up(state_dict)`": functools.partial(send, real),
        "`meter.up(state_dict, bits=8)`": functools.partial(send, real, bits=8),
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


def long_run(lengths: tuple[int, ...] = (150, 1500)) -> None:
    rows = []
    for rounds in lengths:
        commands = ([sys.executable, "-c", _LONG_RUN, rounds, how] for how in ("metered", "plain"))
        (time, peak), (plain, _) = measure.processes(*commands, repeats=1)
        times = measure.time_text(time), f"{time / plain:.1f}×"
        rows.append([f"{rounds:,}", *times, f"{peak / 1e6:.0f} MB"])
    measure.table(
        "100 of 3,400 clients in each round, with sizes that vary, and the total read each round",
        ["rounds", "time", "of a loop that adds up `nbytes`", "peak memory"],
        rows,
    )


def main() -> None:
    times()
    memory()
    long_run()
