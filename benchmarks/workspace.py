"""What a dataset of 50,000 files in the app's folder adds to each run without data."""

import json
import sys
import tempfile
from pathlib import Path

from benchmarks import measure

_FILES = 50_000
_LAYOUTS = {
    "none": None,
    "in `data/`": "data/{number}.png",
    "in 500 folders": "data/{group}/{number}.png",
    "beside the code": "{number}.png",
}
_WAYS = {"overlay, where Linux grants one": ["overlay", "landlock"], "copy": ["landlock"]}
_RUN = """
import json, os, sys
from fedcount._rehearsal import workspace
with workspace.created(sys.argv[1]) as space:
    if os.fork() == 0:
        workspace.enter(space, json.loads(sys.argv[2]))
        os._exit(0)
    assert os.wait()[1] == 0
"""


def _row(name: str, pattern: str | None) -> list[str]:
    with tempfile.TemporaryDirectory() as folder:
        for number in range(_FILES if pattern else 0):
            path = Path(folder, str(pattern).format(number=number, group=number % 500))
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(b"pixels")
        commands = [[sys.executable, "-c", _RUN, folder, json.dumps(way)] for way in _WAYS.values()]
        results = measure.processes(*commands, repeats=3)
    return [name, *(measure.time_text(time) for time, _ in results)]


def main() -> None:
    measure.table(
        "Starting Python, and making and removing one run's workspace",
        [f"{_FILES:,} files", *_WAYS],
        (_row(*layout) for layout in _LAYOUTS.items()),
    )
