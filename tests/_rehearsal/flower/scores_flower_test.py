"""A Flower run with data has the scores of its strategy's own evaluation."""

from absl.testing import absltest

import fedcount
from tests.support import flower_apps, flower_scripts

MESSAGES = """
@client.train()
def train(message, context):
    return answer(message, np.ones(2))
@client.evaluate()
def evaluate(message, context):
    number = message.content["config"]["server-round"]
    metrics = MetricRecord({"num-examples": 1, "accuracy": number / 8, "f1": number / 4})
    return Message(RecordDict({"metrics": metrics}), reply_to=message)
@server.main()
def main(grid, context):
    import fedcount
    grid = fedcount.record(grid)
    on_the_server = lambda number, arrays: MetricRecord({"accuracy": number / 2, "each": [1, 2]})
    for _ in range(2):
        FedAvg().start(grid, ArrayRecord([np.ones(2)]), 2, evaluate_fn=on_the_server)
    assert [row["scores"]["f1"] for row in grid.recorded.series()[1:]] == [0.25, 0.5] * 2
"""
OLDER = """
class Client(NumPyClient):
    def get_parameters(self, config):
        return [np.ones(2)]
    def fit(self, parameters, config):
        return parameters, 1, {}
    def evaluate(self, parameters, config):
        return 3.0, 1, {}
strategy = FedAvg(evaluate_fn=lambda n, *_: (float("nan"), {"accuracy": np.float32(n / 4)}))
"""


def scores(run):
    return {row["round"]: row["scores"] for row in run.series() if row["scores"]}


class ScoresTest(flower_scripts.TestCase):
    def test_strategies_of_messages_and_record(self):
        found = scores(fedcount.rehearse(flower_apps.write(self, MESSAGES)))
        self.assertEqual(found[0], {"accuracy": 0})
        self.assertEqual(found[1], {"accuracy": 0.5, "clients_accuracy": 0.125, "f1": 0.25})
        self.assertEqual(found[4], {"accuracy": 1, "clients_accuracy": 0.25, "f1": 0.5})

    def test_an_app_of_the_older_api_that_is_stopped(self):
        app = flower_apps.write(self, flower_apps.LEGACY, OLDER)
        expected = {n: {"accuracy": n / 4, "clients_loss": 3} for n in (1, 2)}
        self.assertEqual(
            scores(fedcount.rehearse(app, stop_after=2)), {0: {"accuracy": 0}, **expected}
        )

    def test_a_script_has_them_only_with_data(self):
        script = self.script("simulate(strategy=fed_avg(evaluate_fn=lambda n, *_: (n / 2, {})))")
        self.assertEqual(scores(self.rehearse(script)), {n: {"loss": n / 2} for n in range(3)})
        self.assertEqual(scores(self.rehearse(script, data=False)), {})


if __name__ == "__main__":
    absltest.main()
