"""Writes small Flower scripts, which run on every release, and rehearses them."""

import json
import os
import shutil
import textwrap
from pathlib import Path

import fedcount
from tests.support import base

CASES = os.environ.get("FEDCOUNT_CASES")

_IMPORTS = """\
import os, sys, time
import flwr as fl
import numpy as np
from flwr.common import ndarrays_to_parameters, parameters_to_ndarrays
from flwr.server import ServerConfig
from flwr.server.strategy import FedAvg
def zeros(size):
    return np.zeros(size, "float32")
def fed_avg(kind=FedAvg, size=10, **options):
    first = ndarrays_to_parameters([zeros(size)])
    return kind(**{"fraction_evaluate": 0.0, "initial_parameters": first, **options})
class Ignoring(FedAvg):
    def aggregate_fit(self, server_round, results, failures):
        assert not failures
        return None, {}
class Echo(fl.client.NumPyClient):
    def fit(self, parameters, config):
        return parameters, 1, {}
def simulate(client_fn=lambda cid: Echo(), clients=2, rounds=2, **options):
    options.setdefault("strategy", fed_avg())
    return fl.simulation.start_simulation(
        client_fn=client_fn, num_clients=clients, config=ServerConfig(num_rounds=rounds), **options
    )
def serve(strategy, rounds=2):
    config = ServerConfig(num_rounds=rounds)
    return fl.server.start_server(server_address="127.0.0.1:1", config=config, strategy=strategy)
def connect(client):
    fl.client.start_numpy_client(server_address="127.0.0.1:1", client=client)
"""


def environment(release):
    """Returns the folder that `make test-flower-oldest` builds."""
    return base.ROOT / ".venvs" / f"flower-{release}"


def source(code):
    return _IMPORTS + textwrap.dedent(code)


def sizes(run, direction):
    """Returns the elements of the arrays, by round and client."""
    return {key: getattr(sent, direction).parameters for key, sent in run.payloads.items()}


class TestCase(base.TestCase):
    python = None

    def script(self, code, name="main.py"):
        self.write(name, source(code))
        return name

    def rehearse(self, target, **options):
        return fedcount.rehearse(target, python=self.python, timeout=200, **options)

    def assert_fails(self, pattern, *arguments):
        python = ("--python", self.python) if self.python else ()
        self.assert_refused(pattern, "rehearse", "--timeout", 200, *python, *arguments)

    def assert_cases_hold(self, release):
        """Rehearses the reference scripts that this release can run, with data and without."""
        cases = json.loads(Path(CASES, "scripts", "expected.json").read_text())
        fitting = {
            name: case
            for name, case in cases.items()
            if tuple(map(int, case["oldest_flwr"].split("."))) <= release
        }
        self.assertNotEmpty(fitting)
        for name, case in fitting.items():
            os.chdir(shutil.copytree(Path(CASES, "scripts", name), self.folder / name))
            before = self.listing()
            options = {key: case[key] for key in ("args", "client", "run") if key in case}
            options["nodes"] = case["clients"] if "client" in case else None
            for data in (True, False):
                with self.subTest(name, data=data):
                    loaders = [case["loader"]] if "loader" in case and not data else []
                    run = self.rehearse(case["target"], data=data, loaders=loaders, **options)
                    # Up to 1.6, the number of examples decides whether an average widens.
                    self._assert_is(case, run, must_be_exact=data or release > (1, 6))
                    self.assertEqual(self.listing(), before)

    def _assert_is(self, case, run, must_be_exact):
        total = run.to_dict()["total"]
        self.assertEqual((run.clients, run.rounds), (case["clients"], case["rounds"]))
        for direction, figures in total.items():
            self.assertEqual(figures["parameters"], case[direction])
            self.assertTrue(figures["exact"] or not must_be_exact)
            self.assertEqual(figures["bytes"], case.get(f"{direction}_bytes", figures["bytes"]))
            if run.data and "socket" in case:
                real = case["socket"][direction]
                self.assertAlmostEqual(figures["wire_bytes"], real, delta=real / 100)
