"""Scripts on the newest Flower, with Hydra and PyTorch."""

import numpy as np
import torch
from absl.testing import absltest
from flwr.common import FitIns, Parameters

import fedcount
from fedcount._rehearsal.flower import instructions
from tests.support import flower_apps, flower_scripts
from tests.support.flower_scripts import sizes

PROGRAM = """
from flwr.client import NumPyClient
from flwr.server.strategy import FedAvg
class Client(NumPyClient):
    def get_properties(self, config):
        return {"name": "site"}
    def get_parameters(self, config):
        return [np.ones((3, 2), "float32"), np.ones(2, "float32")]
    def fit(self, parameters, config):
        return parameters, 5, {"loss": 0.5, "note": "é"}
    def evaluate(self, parameters, config):
        return 0.5, 5, {"done": True}
class Asking(FedAvg):
    def configure_fit(self, server_round, parameters, client_manager):
        from flwr.common import GetPropertiesIns
        for client in client_manager.all().values():
            client.get_properties(GetPropertiesIns({"key": 1}), None, server_round)
        return super().configure_fit(server_round, parameters, client_manager)
strategy = Asking(on_fit_config_fn=lambda number: {"round": number, "lr": 0.1})
"""


def rows(run):
    """Which client is asked for the first weights is a matter of chance."""
    return {
        (number, client if number else None): [
            (one.direction, one.intrinsic, one.phase, list(one.tensors)) for one in sent.transfers
        ]
        for (number, client), sent in run.payloads.items()
    }


class ScriptsTest(flower_scripts.TestCase):
    def test_a_program_sends_the_same_however_it_is_started(self):
        app = flower_apps.write(self, flower_apps.LEGACY, PROGRAM)
        expected = rows(fedcount.rehearse(app, nodes=2))
        self.assertLen(expected, 1 + 3 * 2)
        starts = {
            "old.py": "simulate(lambda context: Client().to_client(), 2, 3, strategy=strategy)",
            "new.py": flower_apps.LEGACY
            + "from flwr.simulation import SimulationIoConnection\n"
            + "fl.simulation.run_simulation(server, client, num_supernodes=2)",
            "server.py": "serve(strategy, 3)",
        }
        connect = "fl.client.start_client(server_address='', client=Client().to_client())"
        self.script(PROGRAM + connect, "client.py")
        for name, start in starts.items():
            with self.subTest(name):
                imports = "from flwr.client import ClientApp\nfrom flwr.server import ServerApp\n"
                script = self.script(imports + PROGRAM + start, name)
                clients = ["client.py"] * 2 if name == "server.py" else ()
                self.assertEqual(rows(self.rehearse(script, client=clients)), expected)

    def test_a_module_with_hydra_and_pytorch(self):
        self.write("study/__init__.py", "")
        self.write(
            "study/conf/base.yaml", "width: 4\nnet: {_target_: study.net.Net, width: '${width}'}"
        )
        self.write(
            "study/net.py",
            "import torch\nclass Net(torch.nn.Linear):\n"
            "    def __init__(self, width): super().__init__(width, 3)",
        )
        self.script(
            """
            import hydra
            import torch
            from . import net
            class Client(fl.client.NumPyClient):
                def __init__(self, model):
                    self.model = model
                def fit(self, parameters, config):
                    return [value.numpy() for value in self.model.state_dict().values()], 1, {}
            @hydra.main(config_path="conf", config_name="base", version_base=None)
            def main(config):
                make = lambda context: Client(hydra.utils.instantiate(config.net)).to_client()
                simulate(make, rounds=1)
            main()
            """,
            "study/main.py",
        )
        np.savez("model.npz", weight=np.ones((3, 6)), bias=np.ones(3))
        before = self.listing()
        for data in (False, True):
            run = self.rehearse("study.main", args="width=6", data=data, model="model.npz")
            self.assertEqual(sizes(run, "up"), {(1, 0): 21, (1, 1): 21})
            arrays = run.heaviest.up.where(role="model")
            self.assertEqual([tensor.label for tensor in arrays], ["weight", "bias"])
            self.assertEqual(self.listing(), before)  # Hydra makes outputs/.

    def test_a_module_that_an_old_simulation_passes_counts_as_its_state_dict(self):
        ins = FitIns(Parameters([], "numpy.ndarray"), {"a": torch.nn.Linear(5, 2)})
        sent = instructions.measured(ins, "fit", "ins", has_values=True, is_object=True)
        self.assertEqual([one.bytes for one in sent.tensors if "config/a/" in one.path], [40, 8])
        self.assertIsNone(sent.wire_bytes)

    def test_first_weights_that_went_through_hydra(self):
        script = self.script(
            """
            import hydra
            first = ndarrays_to_parameters([zeros(3)])
            config = {"_target_": "__main__.fed_avg"}
            simulate(strategy=hydra.utils.instantiate(config, initial_parameters=first))
            """
        )
        down = self.rehearse(script).payloads[1, 0].down
        self.assertEqual([(t.path, t.bytes) for t in down], [("train/fitins.parameters/0", 12)])

    def test_an_import_that_this_release_has_dropped(self):
        script = self.script("from flwr.client.typing import ClientFn")
        self.assert_fails(
            r"at main.py:\d+ .*flwr.client.typing.*release of Flower.*--python", script
        )

    @absltest.skipUnless(flower_scripts.CASES, "FEDCOUNT_CASES names no folder")
    def test_cases(self):
        self.assert_cases_hold((1, 42))


if __name__ == "__main__":
    absltest.main()
