"""A budget whose source is a Flower app."""

import json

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


if __name__ == "__main__":
    absltest.main()
