"""What keeping the user's files as they are adds to a rehearsal with data, and to its reading."""

import json
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

from benchmarks import measure

_FILES, _FILE_BYTES, _LARGE_BYTES = 50_000, 3_072, 400_000_000
_REPEATS = 5
_LAYOUTS = {
    "none": None,
    "in `data/`": "data/{number}.bin",
    "in 500 folders": "data/{group}/{number}.bin",
    "beside the code": "{number}.bin",
}
# What each may ask of the kernel. The first is the peer, which runs in the real folders.
_WAYS = {"`--in-place`": None, "overlay": ["overlay"], "Landlock": ["landlock"], "Python alone": []}
_REHEARSE = """
import json, sys, fedcount
from fedcount._rehearsal import workspace
kernel_help = json.loads(sys.argv[1])
workspace.KERNEL_HELP = kernel_help or ()
run = fedcount.rehearse(sys.argv[2], args=sys.argv[3:], in_place=kernel_help is None)
assert not kernel_help or run.to_dict()["protection"] == "kernel"
print(run.series()[-1]["scores"]["seconds"])
"""
_PROGRAM = """
import os, sys, time, fedcount, numpy as np
os.chdir(os.path.dirname(__file__))
reading, start = sys.argv[1], time.perf_counter()
if reading == "large":
    np.fromfile("large.bin", "uint8")
for folder, _, names in os.walk("data") if reading in ("bytes", "arrays") else ():
    for path in (os.path.join(folder, name) for name in names):
        with open(path, "rb") as file:
            pixels = file.read()
        if reading == "arrays":
            image = np.frombuffer(pixels, "uint8").reshape(32, 32, 3) / 255
            (image - image.mean((0, 1))) / (image.std((0, 1)) + 1)
seconds, meter = time.perf_counter() - start, fedcount.Meter()
meter.up(np.zeros(1), client=0, round=1)
meter.score(round=1, seconds=seconds)
"""


def _project(folder: str, pattern: str | None) -> Path:
    for number in range(_FILES if pattern else 0):
        path = Path(folder, str(pattern).format(number=number, group=number % 500))
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(bytes(_FILE_BYTES))
    Path(folder, "loop.py").write_text(_PROGRAM)
    return Path(folder, "loop.py")


def _commands(script: Path, reading: str) -> list[list[str]]:
    ways = map(json.dumps, _WAYS.values())
    return [[sys.executable, "-c", _REHEARSE, way, str(script), reading] for way in ways]


def _added_time(name: str, pattern: str | None) -> list[str]:
    with tempfile.TemporaryDirectory() as folder:
        commands = _commands(_project(folder, pattern), "nothing")
        peer, *others = (time for time, _ in measure.processes(*commands, repeats=_REPEATS))
    return [name, measure.time_text(peer), *(f"{time - peer:+.2f} s" for time in others)]


def _reading_time(name: str, script: Path, reading: str) -> list[str]:
    commands = _commands(script, reading)
    rounds = [[float(subprocess.check_output(one)) for one in commands] for _ in range(_REPEATS)]
    peer, *others = map(statistics.median, zip(*rounds, strict=True))
    return [name, measure.time_text(peer), *(f"{time / peer:.2f}×" for time in others)]


def main() -> None:
    measure.table(
        "A rehearsal with data, and what each workspace adds to it",
        [f"{_FILES:,} files", *_WAYS],
        (_added_time(*layout) for layout in _LAYOUTS.items()),
    )
    readings = {
        f"one file of {_LARGE_BYTES // 10**6:,} MB": "large",
        f"{_FILES:,} small images, normalized": "arrays",
        "the same, only opened and read": "bytes",
    }
    with tempfile.TemporaryDirectory() as folder:
        script = _project(folder, _LAYOUTS["in 500 folders"])
        Path(folder, "large.bin").write_bytes(bytes(_LARGE_BYTES))
        measure.table(
            "The time that the program takes to read its dataset",
            ["dataset", *_WAYS],
            (_reading_time(name, script, reading) for name, reading in readings.items()),
        )
