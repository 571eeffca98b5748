"""The formats against each other, whole process against whole process."""

import compileall
import tempfile
from pathlib import Path

import numpy as np

import fedcount
from benchmarks import measure
from tests.support import wire
from tests.support.wire import field


def write_all(folder: Path, tensors: int, elements: int) -> dict[str, Path]:
    # Shapes vary, as a reader may parse equal headers once.
    arrays = {f"layers.{n}.weight": np.ones(elements + n % 1000, "f4") for n in range(tensors)}
    paths = {name: folder / f"m.{name}" for name in ("safetensors", "npz", "onnx")}
    entries = {name: ("F32", [a.size], a.tobytes()) for name, a in arrays.items()}
    paths["safetensors"].write_bytes(wire.safetensors(entries))
    np.savez(paths["npz"], **arrays)
    graph = b"".join(
        field(5, field(1, a.size) + field(2, 1) + field(8, name) + field(9, a.tobytes()))
        for name, a in arrays.items()
    )
    paths["onnx"].write_bytes(field(1, 10) + field(7, graph) + field(8, field(2, 21)))
    expected = sum(array.size for array in arrays.values())
    assert all(fedcount.read(path).parameters == expected for path in paths.values())
    return paths


def main() -> None:
    compileall.compile_dir(Path(fedcount.__file__).parent, quiet=1)
    rows = []
    for tensors, elements in ((10, 1000), (10, 5_000_000), (10_000, 1)):
        with tempfile.TemporaryDirectory() as folder:
            paths = write_all(Path(folder), tensors, elements)
            commands = ([measure.FEDCOUNT, "count", path, "--json"] for path in paths.values())
            results = measure.processes(*commands, repeats=11)
            rows += [
                [
                    name,
                    f"{tensors:,}",
                    f"{path.stat().st_size / 1e6:.2f} MB",
                    measure.time_text(time),
                    f"{time / results[0][0]:.2f}×",
                    f"{memory / 1e6:.0f} MB",
                ]
                for (name, path), (time, memory) in zip(paths.items(), results, strict=True)
            ]
    measure.table(
        "`fedcount count --json`, by format",
        ["format", "tensors", "file", "time", "of safetensors'", "peak memory"],
        rows,
    )
