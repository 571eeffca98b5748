"""Rehearses small clients with their data and without, to hold the one to the other.

A case is a function of `(x, y)` that returns the records of a reply. One named `known_...` must be
predicted without data, and one named `unknown_...` must not be. What is said of an unknown
tensor's dimensions, and its lower bound, must hold with the data.
"""

import re
import shutil
import tempfile
from pathlib import Path

import fedcount

CASES = Path(__file__).parent.parent / "_no_data" / "sizes"

_PROJECT = """\
[project]
name = "cases"
version = "1.0.0"

[tool.flwr.app]
publisher = "fedcount"

[tool.flwr.app.components]
serverapp = "app:server"
clientapp = "app:client"
"""
_APP = """
import os
os.environ["KERAS_BACKEND"] = "jax"
import cases
import numpy as np
from flwr.app import Message, RecordDict
from flwr.clientapp import ClientApp
from flwr.serverapp import ServerApp
server, client = ServerApp(), ClientApp()
names = [name for name in vars(cases) if name.startswith(("known_", "unknown_"))]
def load():
    random = np.random.default_rng(0)
    return random.normal(size=(40, 8)).astype("float32"), np.arange(40) % 5
def serve(case):
    client.query(case.__name__)(lambda ask, _: Message(RecordDict(case(*load())), reply_to=ask))
for name in names:
    serve(getattr(cases, name))
@server.main()
def main(grid, context):
    [node] = grid.get_node_ids()
    for name in names:
        grid.send_and_receive([Message(RecordDict(), node, f"query.{name}", group_id="1")])
"""


def sizes(transfer):
    return sorted((tensor.path, tensor.shape, tensor.bytes) for tensor in transfer.tensors)


def all_sizes(run):
    return {
        (*place, transfer.intrinsic, transfer.direction): sizes(transfer)
        for place, payload in run.payloads.items()
        for transfer in payload.transfers
    }


def case_names(source):
    return re.findall(r"^def ((?:un)?known_\w+)", source, re.MULTILINE)


def _rehearse(source, **options):
    with tempfile.TemporaryDirectory() as folder:
        for name, text in (("pyproject.toml", _PROJECT), ("app.py", _APP), ("cases.py", source)):
            Path(folder, name).write_text(text)
        shutil.copy(CASES / "replies.py", folder)
        return fedcount.rehearse(folder, nodes=1, **options)


def rehearse_without_data(source):
    return _rehearse(source, data=False, loaders=["app:load"])


def rehearse_both_ways(source):
    """Returns the run of the cases in `source` without data, and their run with it."""
    return rehearse_without_data(source), _rehearse(source)


def fault(name, without, real):
    """Returns what is wrong with a case's reply without data, or None."""
    if not without.complete:
        return f"the run is not complete: {without.warnings}"
    found, right = reply(without, name), reply(real, name)
    if name.startswith("known_"):
        holds = sizes(found) == sizes(right)
    else:
        counted = {size for size in sizes(found) if size[2] is not None}
        real = {tensor.path: tensor for tensor in right.tensors}
        holds = not found.tensors.exact and counted <= set(sizes(right))
        holds &= all(_fits(one, real.get(one.path)) for one in found.tensors if one.shape)
        holds &= found.tensors.bytes <= right.tensors.bytes
    return None if holds else f"without data {sizes(found)}, and with data {sizes(right)}"


def _fits(outline, tensor):
    if tensor is None or len(tensor.shape) != len(outline.shape):
        return False
    return all(size in (None, real) for size, real in zip(outline.shape, tensor.shape, strict=True))


def reply(run, name):
    transfers = run.payloads[1, 0].transfers
    [found] = (t for t in transfers if (t.intrinsic, t.direction) == (f"query.{name}", "up"))
    return found
