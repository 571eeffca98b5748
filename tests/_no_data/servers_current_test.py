"""Servers that act on what their clients report, each held to its rehearsals with data."""

import os
from unittest import mock

from absl.testing import absltest, parameterized

import fedcount
from tests.support import base, flower_apps

# Client 1 has the widest model. SEED varies the data.
_CLIENTS = """
import random
def load(client):
    chance = np.random.default_rng([client, int(os.environ.get("SEED", 0))])
    return chance.normal(size=(chance.integers(5, 90), 4)) * chance.choice([0.01, 1, 100])
@client.train()
def train(message, context):
    x = load(context.node_config["partition-id"])
    w = message.content["arrays"].to_numpy_ndarrays()[0]
    w -= x.std()
    reply = answer(message, w)
    reply.content["metrics"] = MetricRecord({"loss": float(x.std()), "num-examples": len(x)})
    return reply
def exchange(grid, number, size=4, nodes=None):
    messages = ask(grid, "train", size, nodes, group_id=str(number)) if nodes != [] else []
    return {one.metadata.src_node_id: one.content for one in grid.send_and_receive(messages)}
def losses(grid, number):
    return {node: one["metrics"]["loss"] for node, one in exchange(grid, number).items()}
@server.main()
def main(grid, context):
"""
_FIXED = {
    "loss_sets_a_rate": """
        rate = 0.1 if sum(losses(grid, 1).values()) > 3 else 0.01
        messages = ask(grid, "train", 4, group_id="2")
        for message in messages:
            message.content["config"] = ConfigRecord({"rate": rate})
        grid.send_and_receive(messages)
    """,
    "median_of_the_nearest": """
        sent = [one["arrays"].to_numpy_ndarrays()[0] for one in exchange(grid, 1).values()]
        scores = [sum(np.linalg.norm(a - b) for b in sent) for a in sent]
        best = np.median([sent[at] for at in np.argsort(scores)[:2]], axis=0)
        exchange(grid, 2, len(best))
    """,
    "mean_of_those_that_pass": """
        w = np.ones(4, "float32")
        for one in exchange(grid, 1).values():
            if one["metrics"]["loss"] < 10:
                w += one["arrays"].to_numpy_ndarrays()[0]
        exchange(grid, 2, len(w))
    """,
    "drawn_at_random": """
        for number in (1, 2):
            exchange(grid, number, nodes=random.sample(list(grid.get_node_ids()), 2))
    """,
    "flowers_robust_strategies": """
        from flwr.serverapp.strategy import FedMedian, Krum
        for kind in (FedMedian, Krum):
            kind(fraction_evaluate=0.0).start(grid, ArrayRecord([np.ones(4, "float32")]), 2)
    """,
}
_VARYING = {
    "only_those_above_the_mean": """
        found = losses(grid, 1)
        mean = np.mean(list(found.values()))
        exchange(grid, 2, nodes=[node for node in found if found[node] > mean])
    """,
    "a_mask_of_clients": """
        found = losses(grid, 1)
        nodes = np.array(list(found))[np.array(list(found.values())) < 1e9]
        exchange(grid, 2, nodes=[int(node) for node in nodes])
    """,
    "the_worst_gets_its_own_width": """
        found = losses(grid, 1)
        widths = dict(zip(found, (4, 40, 4)))
        worst = max(found, key=found.get)
        exchange(grid, 2, widths[worst], [worst])
    """,
    "drawn_by_loss": """
        found = losses(grid, 1)
        shares = np.array(list(found.values()))
        drawn = np.random.choice(list(found), 3, p=shares / shares.sum())
        exchange(grid, 2, nodes=list(set(drawn.tolist())))
    """,
    "a_number_of_clients": """
        count = 1 + int(max(losses(grid, 1).values()) > 50)
        exchange(grid, 2, nodes=list(grid.get_node_ids())[:count])
    """,
    "a_number_of_rounds": """
        for number in range(2, 3 + int(max(losses(grid, 1).values()) > 50)):
            exchange(grid, number)
    """,
    "until_it_converges": """
        number = 1
        while number < 4 and max(losses(grid, number).values()) > 50:
            number += 1
    """,
    "a_client_is_dropped_for_good": """
        nodes = set(grid.get_node_ids())
        found = losses(grid, 1)
        nodes -= {node for node in found if found[node] > 50}
        exchange(grid, 2, nodes=sorted(nodes))
    """,
    "a_sparse_broadcast": """
        replies = grid.send_and_receive(ask(grid, "train", 4, group_id="1"))
        arrays, _ = FedAvg().aggregate_train(1, replies)
        exchange(grid, 2, np.count_nonzero(arrays.to_numpy_ndarrays()[0] < 0))
    """,
}

# The older API's strategy has the clients' last losses as `self.losses`.
_LEGACY = """
from flwr.client import NumPyClient
from flwr.common import FitIns, ndarrays_to_parameters
from flwr.server.criterion import Criterion
from flwr.server.strategy import FedAvg
def load():
    return np.ones((30, 4))
class Client(NumPyClient):
    def fit(self, parameters, config):
        return parameters, len(load()), {"loss": float(load().std())}
class Choosing(FedAvg, Criterion):
    losses = {}
    def aggregate_fit(self, number, results, failures):
        self.losses = {proxy.cid: result.metrics["loss"] for proxy, result in results}
        return super().aggregate_fit(number, results, failures)
    def select(self, proxy):
        return self.losses.get(proxy.cid, 0) < 1e9
    def configure_fit(self, server_round, parameters, client_manager):
        chosen = everyone = list(client_manager.all().values())
        if self.losses:
            count = 1 + int(max(self.losses.values()) < 1e9)
            CHOICE
        return [(proxy, FitIns(parameters, {})) for proxy in chosen]
strategy = Choosing(fraction_evaluate=0.0, initial_parameters=ndarrays_to_parameters([np.ones(4)]))
"""


class ServersTest(base.TestCase):
    def totals(self, code):
        """Returns the totals without data, and those with two datasets."""
        body = "".join(f"{line[4:]}\n" for line in code.splitlines())
        app = flower_apps.write(self, _CLIENTS + body)
        runs = [fedcount.rehearse(app, nodes=3, data=False, loaders=["app:load"])]
        for seed in "01":
            with mock.patch.dict(os.environ, SEED=seed):
                runs.append(fedcount.rehearse(app, nodes=3))
        self.assertTrue(runs[0].complete, runs[0].warnings)
        self.warnings = " ".join(runs[0].warnings)
        return [(run.to_dict()["total"]["down"], run.to_dict()["total"]["up"]) for run in runs]

    @parameterized.named_parameters(_FIXED.items())
    def test_exact(self, code):
        without, *real = (
            [(way["bytes"], way["exact"]) for way in one] for one in self.totals(code)
        )
        self.assertEqual(real, [without] * 2, self.warnings)

    @parameterized.named_parameters(_VARYING.items())
    def test_a_lower_bound_with_its_line(self, code):
        without, *real = self.totals(code)
        self.assertFalse(without[0]["exact"])
        for way in (0, 1):
            self.assertLessEqual(without[way]["bytes"], min(one[way]["bytes"] for one in real))
        self.assertRegex(self.warnings, r"app\.py:\d+ \(`.*`\) makes the size of train/")

    @parameterized.parameters(
        "chosen = everyone[:count]",
        "chosen = client_manager.sample(count)",
        "chosen = client_manager.sample(3, criterion=self)",
        "self.min_fit_clients = count",
        "return [(proxy, FitIns(parameters, {})) for proxy in everyone][:count]",
        "[one.fit(FitIns(parameters, {}), None, 2) for one in everyone[:count]]",
    )
    def test_clients_that_an_older_strategy_chooses_by_their_losses(self, choice):
        app = flower_apps.write(self, _LEGACY.replace("CHOICE", choice), flower_apps.LEGACY)
        run = fedcount.rehearse(app, nodes=3, data=False, loaders=["app:load"])
        down = run.to_dict()["total"]["down"]
        self.assertEqual(down["exact"], False)
        self.assertGreaterEqual(down["bytes"], 3 * 32)
        self.assertNotIn("fedcount itself", " ".join(run.warnings))


if __name__ == "__main__":
    absltest.main()
