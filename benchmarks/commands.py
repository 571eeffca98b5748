"""Whole process against whole process: a checkpoint's listing, and the command's start."""

import compileall
import sys
import tempfile
from pathlib import Path

import tensorflow as tf

import fedcount
from benchmarks import measure

_TENSORS = 200


def checkpoint(prefix: Path, elements: int) -> str:
    weights = [tf.Variable(tf.random.normal([elements])) for _ in range(_TENSORS)]
    return tf.train.Checkpoint(weights=weights).write(str(prefix))


def main() -> None:
    # An install does this. An editable one doesn't, and Python may be told not to.
    compileall.compile_dir(Path(fedcount.__file__).parent, quiet=1)
    with tempfile.TemporaryDirectory() as folder:
        small, large = (checkpoint(Path(folder, str(n)), n) for n in (5000, 500_000))
        listing = f"import tensorflow as tf; print(tf.train.list_variables({small!r}))"
        names = [
            "TensorFlow's `list_variables`, 4 MB",
            "`fedcount count --json`, 4 MB",
            "`fedcount count --json`, 400 MB",
        ]
        results = measure.processes(
            [sys.executable, "-c", listing],
            [measure.FEDCOUNT, "count", small, "--json"],
            [measure.FEDCOUNT, "count", large, "--json"],
        )
    peer_time, peer_memory = results[0]
    measure.table(
        f"Counting a checkpoint of {_TENSORS} tensors",
        ["process", "time", "faster", "peak memory", "less"],
        (
            [
                name,
                measure.time_text(time),
                f"{peer_time / time:.0f}×",
                f"{memory / 1e6:.0f} MB",
                f"{peer_memory / memory:.0f}×",
            ]
            for name, (time, memory) in zip(names, results, strict=True)
        ),
    )
    starts = {
        "python -c pass": [sys.executable, "-c", "pass"],
        "python -c 'import fedcount'": [sys.executable, "-c", "import fedcount"],
        "python -c 'import click'": [sys.executable, "-c", "import click"],
        "fedcount --version": [measure.FEDCOUNT, "--version"],
        "fedcount count int32 --json": [measure.FEDCOUNT, "count", "int32", "--json"],
        "fedcount count int32": [measure.FEDCOUNT, "count", "int32"],
    }
    times = [time for time, _ in measure.processes(*starts.values(), repeats=21)]
    measure.table(
        "The command's start",
        ["process", "time", "of bare Python's"],
        (
            [f"`{name}`", measure.time_text(time), f"{time / times[0]:.1f}×"]
            for name, time in zip(starts, times, strict=True)
        ),
    )
