"""Counts a file against `torch.load`, process for process, and a module against torchinfo."""

import compileall
import functools
import sys
import tempfile
from pathlib import Path

import torch
import torchinfo
import transformers

import fedcount
from benchmarks import measure

_TENSORS = 200
_LOAD = """
import sys, torch
weights = torch.load(sys.argv[1], mmap=True, weights_only=True)
print(sum(tensor.numel() for tensor in weights.values()))
"""


def files() -> None:
    # An install does this. An editable one doesn't, and Python may be told not to.
    compileall.compile_dir(Path(fedcount.__file__).parent, quiet=1)
    rows = []
    with tempfile.TemporaryDirectory() as folder:
        for width in (70, 700):
            layers = (torch.nn.Linear(width, 2 * width) for _ in range(_TENSORS // 2))
            path = Path(folder, "model.pt")
            torch.save(torch.nn.Sequential(*layers).state_dict(), path)
            commands = {
                "`torch.load(mmap=True)`": [sys.executable, "-c", _LOAD, path],
                "`fedcount count`": [measure.FEDCOUNT, "count", path],
                "`fedcount count --json`": [measure.FEDCOUNT, "count", path, "--json"],
            }
            results = measure.processes(*commands.values(), repeats=5)
            peer_time, peer_memory = results[0]
            rows += [
                [
                    f"{name}, {path.stat().st_size / 1e6:.0f} MB",
                    measure.time_text(time),
                    f"{peer_time / time:.0f}×",
                    f"{memory / 1e6:.0f} MB",
                    f"{peer_memory / memory:.1f}×",
                ]
                for name, (time, memory) in zip(commands, results, strict=True)
            ]
    measure.table(
        f"Counting a PyTorch file of {_TENSORS} tensors",
        ["process", "time", "faster", "peak memory", "less"],
        rows,
    )


def modules() -> None:
    with torch.device("meta"):
        models = {
            "Linear(100, 10)": torch.nn.Linear(100, 10),
            "ResNet-50": transformers.ResNetModel(transformers.ResNetConfig()),
            "distilgpt2": transformers.GPT2LMHeadModel(transformers.GPT2Config(n_layer=6)),
            "BERT base": transformers.BertModel(transformers.BertConfig()),
        }
    rows = []
    for name, model in models.items():
        # With no input, torchinfo runs no forward pass either. Neither lays out its table.
        theirs, ours = measure.seconds(
            functools.partial(torchinfo.summary, model, verbose=0),
            functools.partial(fedcount.describe, model),
        )
        rows.append([name, *map(measure.time_text, (theirs, ours)), f"{theirs / ours:.1f}×"])
    measure.table(
        "Counting a PyTorch module", ["model", "`torchinfo.summary`", "`describe`", "faster"], rows
    )


def main() -> None:
    files()
    modules()
