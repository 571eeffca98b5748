"""Writes small Flower apps."""

import textwrap

_PROJECT = """\
[project]
name = "trial"
version = "1.0.0"

[tool.flwr.app]
publisher = "fedcount"

[tool.flwr.app.components]
serverapp = "app:server"
clientapp = "app:client"
"""
_IMPORTS = """\
import os, sys, time
import numpy as np
from flwr.app import Array, ArrayRecord, ConfigRecord, Message, MetricRecord, RecordDict
from flwr.clientapp import ClientApp
from flwr.serverapp import ServerApp
from flwr.serverapp.strategy import FedAvg
server, client = ServerApp(), ClientApp()
def ask(grid, kind, size=0, nodes=None, **options):
    content = RecordDict({"arrays": ArrayRecord([np.ones(size, "float32")])})
    return [Message(content, node, kind, **options) for node in nodes or grid.get_node_ids()]
def answer(message, *arrays):
    content = {"arrays": ArrayRecord(list(arrays)), "metrics": MetricRecord({"num-examples": 1})}
    return Message(RecordDict(content), reply_to=message)
"""
# The older API, with `Client` and `strategy` still to be defined.
LEGACY = """
from flwr.client import NumPyClient
from flwr.server import ServerAppComponents, ServerConfig
from flwr.server.strategy import FedAvg
config = ServerConfig(num_rounds=3)
server = ServerApp(server_fn=lambda _: ServerAppComponents(strategy=strategy, config=config))
client = ClientApp(lambda context: Client().to_client())
"""


def write(case, *code, project=""):
    """Returns the app's folder. The code follows `_IMPORTS` in app.py."""
    case.write("trial/pyproject.toml", _PROJECT + textwrap.dedent(project))
    return case.write("trial/app.py", _IMPORTS + "".join(map(textwrap.dedent, code))).parent


def line_of(app, text):
    lines = (app / "app.py").read_text().splitlines()
    return 1 + next(at for at, line in enumerate(lines) if text in line)
