"""Sweeps of Flower programs, and the fork server that starts their rehearsals."""

import sys

import psutil
from absl.testing import absltest

import fedcount
from tests.support import base, flower_apps

_CONFIG = "[tool.flwr.app.config]\nsize = 1\nextra = 0\nmodel.name = 'a'"
# Its sizes rest on seeds, the hash seed, a global, and what `multiprocessing` allows.
_APP = """
import multiprocessing, random
multiprocessing.set_start_method("spawn")
calls, drawn = [], random.randrange(50) + np.random.randint(50) + hash("text") % 50
@server.main()
def main(grid, context):
    config = context.run_config
    if config["size"] == 13:
        raise ValueError("unlucky")
    calls.append(1)
    size = config["size"] + config["extra"] + len(config["model.name"])
    grid.send_and_receive(ask(grid, "train", size + 1000 * len(calls) + drawn))
@client.train()
def train(message, context):
    return answer(message, np.ones(random.randrange(1, 50)))
"""
_SCRIPT = """
import sys
import flwr, numpy as np
class Client(flwr.client.NumPyClient):
    def get_parameters(self, config):
        return [np.ones(3, "int8")]
    def fit(self, parameters, config):
        return [np.ones(int(sys.argv[1].removeprefix("size=")), "int8")], 1, {}
flwr.simulation.start_simulation(
    client_fn=lambda context: Client().to_client(),
    num_clients=2,
    strategy=flwr.server.strategy.FedAvg(fraction_evaluate=0),
)
"""


class ProgramsTest(base.TestCase):
    def test_each_setting_gives_what_rehearse_gives(self):
        app = flower_apps.write(self, _APP, project=_CONFIG)
        before = set(psutil.Process().children(recursive=True))
        vary = {"size": [5, 13, 7], "model.name": ["big"]}
        swept = fedcount.sweep(app, vary, run_config="extra=2 size=99", nodes=3)
        self.assertEqual(set(psutil.Process().children(recursive=True)), before)
        alone = fedcount.rehearse(app, run_config="extra=2 size=7 model.name='big'", nodes=3)
        first, last = swept.entries.values()
        self.assertEqual(last.to_dict(), alone.to_dict())
        self.assertEqual(last.heaviest.down.bytes - first.heaviest.down.bytes, 2 * 4)
        self.assertRegex(swept.errors["size=13, model.name=big"], r"(?s)unlucky")

    def test_a_script_from_a_main_module_with_no_guard(self):
        self.write("main.py", _SCRIPT)
        caller = """import fedcount, psutil
print("started")
swept = fedcount.sweep("main.py", {"n": range(1, 9)}, args=["size={n}"], max_up="1 kB")
sizes = {name: run.heaviest.up.parameters for name, run in swept.entries.items()}
print(sizes["n=8"], psutil.Process().children(recursive=True))
"""
        ran = self.spawn(sys.executable, self.write("caller.py", caller))
        self.assertEqual(ran.out, "started\n8 []\n", ran.err)

    def test_a_key_that_nothing_uses(self):
        app, script = flower_apps.write(self, _APP, project=_CONFIG), self.write("main.py", _SCRIPT)
        self.assert_refused("has no 'sise'; did you mean 'size'", "sweep", app, "--vary=sise=1,2")
        self.assert_refused(r"write \{n\} where", "sweep", script, "--vary=n=1,2", "--", "{m}")
        self.assert_refused("no such folder", "sweep", "absent", "--vary=n=1,2")
        self.assert_refused("has --nodes", "sweep", app, "--vary=size=1,2", "--clients=2")


if __name__ == "__main__":
    absltest.main()
