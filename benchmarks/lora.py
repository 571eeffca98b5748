"""LoRA on 7 billion weights, rehearsed without data, beside importing the app's libraries."""

import functools
import subprocess
import sys
from pathlib import Path

from benchmarks import measure

_PROJECT = Path(__file__).parents[1] / "examples" / "flower_lora" / "pyproject.toml"


def main() -> None:
    imports = "import flwr, peft, torch, transformers"
    commands = {
        f"`{imports}`": [sys.executable, "-c", imports],
        "`fedcount check`": [measure.FEDCOUNT, "check", _PROJECT],
    }
    results = measure.processes(*commands.values(), repeats=3)
    rows = []
    for (name, command), (time, _) in zip(commands.items(), results, strict=True):
        run = functools.partial(subprocess.run, command, check=True, capture_output=True)
        peak = measure.peak_of_descendants(run)
        ratio = time / results[0][0]
        rows.append([name, measure.time_text(time), f"{ratio:.1f}×", f"{peak / 1e6:.0f} MB"])
    measure.table(
        "LoRA on 7 billion weights, without data",
        ["process", "time", "of the imports'", "peak memory of all processes"],
        rows,
    )
