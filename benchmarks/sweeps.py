"""A sweep of eight settings without data, beside one rehearsal, process for process."""

from pathlib import Path

from benchmarks import measure

_APP = Path(__file__).parents[1] / "examples" / "flower_pytorch"


def main() -> None:
    eight = "hidden=8,16,24,32,48,64,96,128"
    commands = {
        "`fedcount rehearse`": [measure.FEDCOUNT, "rehearse", _APP, "--no-data"],
        "`fedcount sweep`": [measure.FEDCOUNT, "sweep", _APP, "--no-data", "--vary", eight],
    }
    results = measure.processes(*commands.values(), repeats=3)
    measure.table(
        "Eight settings of examples/flower_pytorch, without data",
        ["process", "time", "of one rehearsal's"],
        (
            [name, measure.time_text(time), f"{time / results[0][0]:.1f}×"]
            for name, (time, _) in zip(commands, results, strict=True)
        ),
    )
