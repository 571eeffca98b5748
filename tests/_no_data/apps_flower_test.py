"""Whole apps without their data: what the server does, what is stood in for, and being stuck."""

from absl.testing import absltest

import fedcount
from tests.support import base, flower_apps, without_data

_LOAD = """
def load():
    return np.random.default_rng(0).normal(size=(30, 4))
"""
_FEDAVG = """
@server.main()
def main(grid, context):
    FedAvg(fraction_evaluate=0.0).start(grid, ArrayRecord([np.ones(4, "float32")]), 2)
"""


def exactness(run):
    total = run.to_dict()["total"]
    return total["down"]["exact"], total["up"]["exact"]


class AppsTest(base.TestCase):
    def rehearse(self, *code, loaders=("app:load",)):
        self.app = flower_apps.write(self, _LOAD, *code)
        return fedcount.rehearse(self.app, data=False, loaders=loaders)

    def test_data_libraries_and_trackers_need_no_install_and_nothing_is_saved(self):
        run = self.rehearse(
            _FEDAVG,
            """
            import json, pathlib, torchvision, wandb
            import tensorflow_datasets as tfds
            import torchvision.transforms.v2 as transforms
            from datasets import load_dataset
            from flwr_datasets.partitioner import Partitioner
            from keras.datasets import mnist
            class Mine(Partitioner):
                def __init__(self):
                    super().__init__(3)
            @client.train()
            def train(message, context):
                (x, y), _ = mnist.load_data()
                images = torchvision.datasets.MNIST(".", transform=transforms.ToImage())
                wandb.log({"rows": len(tfds.load("a")) + len(load_dataset("b")), "of": Mine()})
                time.sleep(600)
                pathlib.Path("results").mkdir(exist_ok=True)
                with open("results/widths.json", "w") as file:
                    json.dump([4], file)
                weights = np.ones(json.loads(pathlib.Path("results/widths.json").read_text()), "f4")
                np.save("results/model", weights)
                pathlib.Path("pyproject.toml").unlink(missing_ok=True)
                for image, label in images:
                    weights -= image
                return answer(message, weights)
            """,
            loaders=(),
        )
        up = run.to_dict()["total"]["up"]
        self.assertEqual((up["bytes"], up["exact"], up["wire_bytes"]), (4 * (16 + 8), True, None))
        self.assertEqual(self.listing(), ["trial", "trial/app.py", "trial/pyproject.toml"])
        self.assertRegex(" ".join(run.warnings), "without data.*training changes no shape")
        self.assertNotIn("unchanged", " ".join(run.warnings))

    def test_chosen_columns_are_known_until_the_table_may_have_changed(self):
        run = self.rehearse("""
            @server.main()
            def main(grid, context):
                grid.send_and_receive(ask(grid, "query", group_id="1"))
            @client.query()
            def query(message, context):
                tables = {name: load()[["a", "b"]] for name in ("kept", "grown", "cut")}
                tables["grown"]["c"] = 1
                tables["cut"].dropna(axis=1, inplace=True)
                content = {
                    name: MetricRecord({key: table[key].mean() for key in table.columns})
                    for name, table in tables.items()
                }
                content["rows"] = ArrayRecord([tables["kept"].to_numpy()])
                return Message(RecordDict(content), reply_to=message)
            """)
        tensors = {t.path: t for t in run.payloads[1, 0].transfers[1].tensors}
        known = {"query/kept/a": 8, "query/kept/b": 8}
        unknown = dict.fromkeys(["query/grown/*", "query/cut/*", "query/rows/0"])
        self.assertEqual({path: t.bytes for path, t in tensors.items()}, known | unknown)
        self.assertEqual(tensors["query/rows/0"].dtype, "unknown")

    def test_a_server_that_stops_on_a_metric_sends_an_unknown_amount_after_that(self):
        run = self.rehearse("""
            @server.main()
            def main(grid, context):
                for number in "123":
                    replies = grid.send_and_receive(ask(grid, "train", 5, group_id=number))
                    _, means = FedAvg().aggregate_train(int(number), replies)
                    if 500 < means["loss"] < 501:
                        break
            @client.train()
            def train(message, context):
                reply = answer(message, np.ones(3, "float32"))
                reply.content["metrics"]["loss"] = load().mean()
                return reply
        """)
        self.assertEqual(exactness(run), (False, False))
        self.assertEqual(run.to_dict()["total"]["down"]["bytes"], 2 * 20)

    def test_a_share_that_goes_by_a_clients_number_of_examples_is_unknown(self):
        run = self.rehearse("""
            @server.main()
            def main(grid, context):
                replies = grid.send_and_receive(ask(grid, "train", group_id="1"))
                counts = np.array([reply.content["metrics"]["rows"] for reply in replies])
                share = int(100 * counts[0] / counts.sum())
                grid.send_and_receive(ask(grid, "train", share, group_id="2"))
            @client.train()
            def train(message, context):
                content = RecordDict({"metrics": MetricRecord({"rows": len(load())})})
                return Message(content, reply_to=message)
        """)
        self.assertEqual(exactness(run), (False, True))

    def test_an_app_whose_data_is_not_recognised_is_told_of_loaders(self):
        client = "client.train()(lambda message, context: answer(message, load()))\n"
        run = self.rehearse(_FEDAVG, client, loaders=())
        self.assertRegex(" ".join(run.warnings), "none of its work was skipped.*--loader")

    def test_an_unknown_array_stays_unknown_through_the_strategy_and_back(self):
        run = self.rehearse(
            _FEDAVG,
            """
            @client.train()
            def train(message, context):
                [received] = message.content["arrays"].to_numpy_ndarrays()
                first = message.content["config"]["server-round"] == 1
                return answer(message, load() if first else received.ravel()[:1])
            """,
        )
        known = [[t.tensors.exact for t in run.payloads[number, 0].transfers] for number in (1, 2)]
        self.assertEqual(known, [[True, False], [False, False]])

    def test_a_strategy_that_weighs_by_unknown_counts_gives_the_dtypes_that_it_would(self):
        run = self.rehearse(
            """
            from flwr.client import NumPyClient
            from flwr.common import ndarrays_to_parameters, parameters_to_ndarrays
            from flwr.server.strategy import FedAvg
            from flwr.server.strategy.aggregate import aggregate
            class Client(NumPyClient):
                def get_parameters(self, config):
                    return [np.ones(4, "float32")]
                def fit(self, parameters, config):
                    return self.get_parameters({}) * 3, len(load()), {"accuracy": load().mean()}
            class Weighing(FedAvg):
                def aggregate_fit(self, number, results, failures):
                    counts = [result.num_examples for _, result in results]
                    sent = [parameters_to_ndarrays(result.parameters) for _, result in results]
                    pairs = list(zip(sent, counts))
                    plain = sum(arrays[0] * count for arrays, count in pairs) / sum(counts)
                    wide = sum(arrays[0] * count for arrays, count in pairs) / np.sum(counts)
                    mean = np.average([arrays[0] for arrays, _ in pairs], axis=0, weights=counts)
                    return ndarrays_to_parameters([plain, wide, mean, *aggregate(pairs)]), {}
            strategy = Weighing(fraction_evaluate=0.0)
            """,
            flower_apps.LEGACY,
        )
        real = fedcount.rehearse(self.app)
        self.assertCountEqual(
            without_data.all_sizes(run).values(), without_data.all_sizes(real).values()
        )

    def test_an_app_that_cannot_go_on_gives_lower_bounds_and_its_line(self):
        run = self.rehearse(
            _FEDAVG,
            """
            @client.train()
            def train(message, context):
                return answer(message, np.ones(4).resize(len(load())))
            """,
        )
        self.assertEqual(exactness(run), (False, False))
        line = flower_apps.line_of(self.app, "resize")
        self.assertRegex(" ".join(run.warnings), f"app.py:{line}.*--loader.*with data")

    def test_a_fallback_that_only_the_missing_data_leads_to_is_not_exact(self):
        run = self.rehearse(
            _FEDAVG,
            """
            from urllib.request import build_opener
            @client.train()
            def train(message, context):
                try:
                    rows = np.load(build_opener().open("file:///rows.npy"))
                except Exception:
                    rows = np.ones(4)
                return answer(message, rows)
            """,
            loaders=(),
        )
        self.assertEqual(exactness(run), (False, False))
        self.assertRegex(" ".join(run.warnings), "rows.npy would download")

    def test_an_error_that_no_data_was_near_is_the_apps_own(self):
        app = flower_apps.write(self, _FEDAVG, "client.train()(lambda message, context: {}[7])\n")
        self.assert_refused("KeyError: 7", "rehearse", app, "--no-data")

    def test_an_error_that_the_app_raises_whatever_its_data_is_its_own(self):
        client = """
            @client.train()
            def train(message, context):
                load()
                raise ValueError("not written yet")
        """
        with self.assertRaisesRegex(fedcount.FedcountError, "not written yet"):
            self.rehearse(_FEDAVG, client)

    def test_a_loader_must_name_something(self):
        app = flower_apps.write(self, _LOAD, _FEDAVG)
        self.assert_refused("MODULE:FUNCTION", "rehearse", app, "--no-data", "--loader", "load")
        self.assert_refused(
            "app:lod names nothing", "rehearse", app, "--no-data", "--loader=app:lod"
        )


if __name__ == "__main__":
    absltest.main()
