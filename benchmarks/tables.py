"""A long table beside its JSON, and many budgets on one file beside one."""

import tempfile
from pathlib import Path

from benchmarks import measure
from tests.support import wire

_TENSORS, _BUDGETS = 10_000, 100


def main() -> None:
    weights = {
        f"model.layers.{at}.attention.weight": ("F32", [2, 3], bytes(24)) for at in range(_TENSORS)
    }
    budget = '[[budget]]\nsource = "model.safetensors"\nmax_bytes = "1 MB"\n'
    with tempfile.TemporaryDirectory() as folder:
        model, one, many = (Path(folder, n) for n in ("model.safetensors", "one.toml", "many.toml"))
        model.write_bytes(wire.safetensors(weights))
        one.write_text(budget)
        many.write_text(budget * _BUDGETS)
        count, check = [measure.FEDCOUNT, "count", model], [measure.FEDCOUNT, "check"]
        results = measure.processes(
            [*count, "--json"],
            count,
            ["/usr/bin/env", "COLUMNS=80", *count],
            [*check, one],
            [*check, many],
        )
    json, table, narrow, one_budget, many_budgets = (time for time, _ in results)
    pairs = {
        "The table in a pipe, beside `--json`": (table, json),
        "The table at 80 columns, beside `--json`": (narrow, json),
        f"`check` with {_BUDGETS} budgets on the file, beside one": (many_budgets, one_budget),
    }
    measure.table(
        f"A file of {_TENSORS:,} tensors",
        ["process", "time", "its peer", "ratio"],
        (
            [name, measure.time_text(time), measure.time_text(peer), f"{time / peer:.1f}×"]
            for name, (time, peer) in pairs.items()
        ),
    )
