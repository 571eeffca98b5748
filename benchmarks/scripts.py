"""What a rehearsal adds to importing Flower, on scripts that hardly train."""

import sys
from pathlib import Path

from benchmarks import measure

EXAMPLES = Path(__file__).parent.with_name("examples") / "flower_scripts"


def main() -> None:
    rehearse = [measure.FEDCOUNT, "rehearse"]
    programs = {
        "a simulation of 10 clients": [*rehearse, EXAMPLES / "simulation.py"],
        "a server with 3 clients": [
            *rehearse,
            *(EXAMPLES / "server.py", "--nodes", 3),
            *("--client", f"'{EXAMPLES / 'client.py'}' --id {{i}}"),
        ],
    }
    importing = [sys.executable, "-c", "import flwr"]
    (floor, _), *found = measure.processes(importing, *programs.values())
    measure.table(
        "Rehearsing a script",
        ["script", "importing Flower", "fedcount", "added", "ratio"],
        [
            [
                name,
                *map(measure.time_text, (floor, seconds)),
                f"{seconds - floor:.2f} s",
                f"{seconds / floor:.2f}×",
            ]
            for name, (seconds, _) in zip(programs, found, strict=True)
        ],
    )
