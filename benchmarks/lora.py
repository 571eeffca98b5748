"""LoRA on 7 billion weights, rehearsed without data, beside importing the app's libraries."""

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
    measure.table(
        "LoRA on 7 billion weights, without data",
        ["process", "time", "of the imports'", "peak memory of one process"],
        (
            [name, measure.time_text(time), f"{time / results[0][0]:.1f}×", f"{peak / 1e6:.0f} MB"]
            for name, (time, peak) in zip(commands, results, strict=True)
        ),
    )
