"""A budget whose source is a Flower app."""

import json
import sys

import numpy as np
from absl.testing import absltest

from tests.support import base, flower_apps

APP = """
@server.main()
def main(grid, context):
    for number in range(1, 100):
        size = context.run_config["size"]
        grid.send_and_receive(ask(grid, "train", size, group_id=str(number)))
@client.train()
def train(message, context):
    with open(os.environ["TALLY"], "a") as tally:
        tally.write(".")
    config = context.node_config
    return answer(message, np.ones(config["partition-id"] + config["more"], "int8"))
"""
BUDGET = """
[[tool.fedcount.budget]]
app = "."
nodes = 3
run_config = {size = 250}
node_config = "node.toml"
stop_after = 2
rounds = 200
in_place = true
"""
SCRIPT = """
import sys
import flwr, numpy as np
class Client(flwr.client.NumPyClient):
    def fit(self, parameters, config):
        return parameters, 1, {}
start = flwr.common.ndarrays_to_parameters([np.ones(int(open("width").read()), "float32")])
for rounds in (1, int(sys.argv[1])):
    flwr.simulation.start_simulation(
        client_fn=lambda context: Client().to_client(),
        num_clients=3,
        config=flwr.server.ServerConfig(rounds),
        strategy=flwr.server.strategy.FedAvg(fraction_evaluate=0, initial_parameters=start),
    )
"""


class AppsTest(base.TestCase):
    def test_budgets_of_one_app_share_its_rehearsal(self):
        config = "[tool.flwr.app.config]\nsize = 1\n"
        budgets = f'{BUDGET}max_up = 11\nmax_down = 1000\n{BUDGET}max_total = "0.6 MB"'
        app = flower_apps.write(self, APP, project=config + budgets)
        environment = base.ENVIRONMENT | {"TALLY": str(self.folder / "tally")}
        self.write("trial/node.toml", "more = 1")
        self.write("trial/below/file", "")
        ran = self.spawn(*base.COMMAND, "check", "--json", cwd=app / "below", env=environment)
        self.assertEqual(ran.code, 1, ran.err)
        limits = [limit for budget in json.loads(ran.out)["budgets"] for limit in budget["limits"]]
        self.assertEqual(
            [(limit["figure"], limit["passed"]) for limit in limits],
            [(1000, True), (3 + 8, True), (200 * (3 * 1000 + 1 + 2 + 3 + 3 * 8), False)],
        )
        self.assertLen((self.folder / "tally").read_text(), 3 * 2)

    def test_a_budget_follows_the_length_and_the_first_sign_of_a_heavier_round(self):
        app = flower_apps.write(
            self,
            """
            @server.main()
            def main(grid, context):
                start = ArrayRecord([np.ones(1000, "int8")])
                FedAvg(fraction_evaluate=0.0).start(grid, start, num_rounds=1000)
            @client.train()
            def train(message, context):
                return answer(message, np.full(1000, 2, "int8"))
            """,
            project="""
            [[tool.fedcount.budget]]
            app = "."
            stop_after = 1
            max_down = "2 kB"
            [[tool.fedcount.budget]]
            app = "."
            stop_after = 2
            baseline = "run.json"
            max_growth = "0%"
            """,
        )
        ran = self.run_command("check", app / "pyproject.toml", "--update", "--json")
        first, second = json.loads(ran.out)["budgets"]
        # The mean of int8 is float64, and each message has one number beside the array.
        self.assertEqual((first["limits"][0]["figure"], first["passed"]), (8008, False))
        total = 2 * (1008 + 999 * 8008 + 1000 * 1008)
        self.assertEqual((second["limits"][2]["figure"], second["passed"]), (total, True))
        stored = json.loads((app / "run.json").read_text())
        self.assertEqual((stored["rounds"], stored["planned_rounds"]), (1000, 1000))

    def test_a_script_runs_beside_its_budget(self):
        self.write("study/width", "25")
        np.savez(self.folder / "study/model.npz", kernel=np.ones(25, "float32"))
        self.write("study/main.py", SCRIPT)
        self.write(
            "study/fedcount.toml",
            f"[[budget]]\napp = 'main'\nargs = [40]\nrun = 2\npython = '{sys.executable}'\n"
            "model = 'model.npz'\nstop_after = 2\ninclude = '*.parameters/*'\nmax_total = 1",
        )
        ran = self.run_command("check", "study/fedcount.toml", "--json")
        self.assertEqual(ran.code, 1, ran.err)
        (budget,) = json.loads(ran.out)["budgets"]
        self.assertEqual(budget["limits"][0]["figure"], 40 * 3 * (100 + 100))
        self.assertIn("(kernel)", budget["limits"][0]["message"])
        self.assertEqual(budget["run"]["clients_from"], "program")

    def test_a_hung_app_is_ended(self):
        budget = '[[tool.fedcount.budget]]\napp = "."\nmax_up = 1\ntimeout = 0.3'
        app = flower_apps.write(self, "time.sleep(200)", project=budget)
        self.assert_refused("still running after", "check", app / "pyproject.toml")


if __name__ == "__main__":
    absltest.main()
