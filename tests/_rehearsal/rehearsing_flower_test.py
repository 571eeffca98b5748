"""Rehearses real apps. Each costs an import of Flower, so one app often shows several things."""

import json

import numpy as np
from absl.testing import absltest

import fedcount
from fedcount import testing
from tests.support import base, flower_apps


def sizes(run):
    return {key: (sent.down.bytes, sent.up.bytes) for key, sent in run.payloads.items()}


class RehearsingTest(base.TestCase):
    def test_a_strategy_with_configs_and_state(self):
        app = flower_apps.write(
            self,
            """
            @server.main()
            def main(grid, context):
                print("noise")
                start = ArrayRecord([np.ones(context.run_config["model.width"], "int8")])
                FedAvg().start(grid, start, 2)
            @client.train()
            def train(message, context):
                size = message.content["arrays"]["0"].shape
                return answer(message, np.full(size, 2, "int8"))
            @client.evaluate()
            def evaluate(message, context):
                seen = context.state.setdefault("seen", ConfigRecord({"text": ""}))
                seen["text"] += context.node_config["mark"] * context.node_config["partition-id"]
                metrics = MetricRecord({"num-examples": context.node_config["num-partitions"]})
                return Message(RecordDict({"seen": seen, "metrics": metrics}), reply_to=message)
            """,
            project="[tool.flwr.app.config]\nmodel.width = 1",
        )
        before = self.listing()
        ran = self.run_command(
            *("rehearse", app, "--nodes", 3, "--json", "--uplink", "8bit/s"),
            *("--run-config", "model.width=100", "--node-config", "mark='é'"),
        )
        report = json.loads(ran.out)
        self.assertEqual(self.listing(), before)
        self.assertEqual(
            [report[key] for key in ("kind", "rounds", "rehearsed_rounds", "clients")],
            ["run", 2, 2, 3],
        )
        # The mean of int8 is float64, and each message down has the round's number.
        self.assertEqual(report["total"]["down"]["bytes"], 3 * (108 + 3 * 808))
        self.assertEqual(report["heaviest"]["down"]["bytes"], 2 * 808)
        # Client c's text grows by c characters of two bytes in each round.
        self.assertEqual(report["total"]["up"]["bytes"], 6 * (108 + 8) + 2 * 3 * (1 + 2))
        self.assertEqual(report["traffic"]["client_seconds_per_round"]["up"], 108 + 8 + 8)
        self.assertRegex(ran.err, r"int8 widens to float64 in round 1 .* 6\.30 kB")
        self.assertRegex(ran.err, r"again for evaluation, which takes 4\.80 kB")
        self.assertNotIn("noise", ran.err)

    def test_the_older_api_stops_though_its_threads_catch_everything(self):
        app = flower_apps.write(
            self,
            flower_apps.LEGACY,
            """
            strategy = FedAvg(fraction_evaluate=0.0)
            class Client(NumPyClient):
                def get_parameters(self, config):
                    return [np.ones(10, "float32"), np.ones(5, "float32")]
                def fit(self, parameters, config):
                    open("fits", "a").write("x")
                    return [parameters[0] + 1, parameters[1]], 1, {}
            """,
        )
        run = fedcount.rehearse(app, stop_after=2, rounds=50, in_place=True)
        self.assertEqual((app / "fits").read_text(), "xxxx")
        self.assertEqual((run.rounds, run.rehearsed_rounds, run.clients), (50, 2, 2))
        self.assertEqual(run.planned_rounds, 3)
        self.assertEqual(run.to_dict()["total"]["up"]["parameters"], 15 * (1 + 2 * 50))
        (first,) = (sent for (number, _), sent in run.payloads.items() if number == 0)
        self.assertEqual([t.intrinsic for t in first.transfers], ["get_parameters"] * 2)
        self.assertRegex(run.warnings[0], r"unchanged .*\(train/fitres.parameters/1\).* 2\.00 kB")

    def test_a_loop_that_pushes_and_pulls_and_never_numbers_its_rounds(self):
        app = flower_apps.write(
            self,
            """
            @server.main()
            def main(grid, context):
                for _ in range(20):  # It gives late nodes some time, and then goes on.
                    grid.get_node_ids(), time.sleep(30)
                grid.send_and_receive(ask(grid, "query.hello"))
                for size in (10, 20, 30):
                    messages = ask(grid, "train", size)
                    replies = list(grid.pull_messages(grid.push_messages(iter(messages))))
                    assert len(replies) == 2 and len(messages[0].content["arrays"]) == 1
                    grid.push_messages(ask(grid, "evaluate", 1))
            @client.train()
            def train(message, context):
                message.content["arrays"]["0"].data = b"abc"
                del message.content["arrays"]["0"]
                return answer(message, np.ones(3, "int8"))
            @client.query("hello")
            @client.evaluate()
            def other(message, context):
                return answer(message)
            """,
        )
        run = fedcount.rehearse(app, stop_after=2)
        by_round = {0: (0, 8), 1: (44, 19), 2: (84, 19)}
        self.assertEqual(sizes(run), {(n, c): by_round[n] for n in by_round for c in (0, 1)})
        self.assertEqual([t.phase for t in run.payloads[2, 1].transfers], [1, 1, 2, 2])
        self.assertTrue(run.stopped)
        self.assertContainsInOrder(
            ["goes on after 2 rounds", "doesn't number", "float32[20] in round 2", "unknown"],
            " ".join(run.warnings),
        )

    def test_a_strategy_that_is_started_again_and_a_client_that_declines(self):
        app = flower_apps.write(
            self,
            """
            from flwr.app import Error
            @server.main()
            def main(grid, context):
                for _ in range(3):
                    FedAvg(fraction_evaluate=0.0).start(grid, ArrayRecord([np.zeros(1)]), 1)
            @client.train()
            def train(message, context):
                if context.node_config["partition-id"]:
                    return Message(Error(2, "low battery"), reply_to=message)
                return answer(message, np.ones(1))
            """,
        )
        run = fedcount.rehearse(app)
        self.assertEqual(sizes(run), {(n, c): (16, 16 - 16 * c) for n in (1, 2, 3) for c in (0, 1)})
        self.assertRegex(run.warnings[0], "3 messages got an error .* 'low battery'")

    def test_secure_aggregation(self):
        app = flower_apps.write(
            self,
            flower_apps.LEGACY,
            """
            from flwr.client.mod import secaggplus_mod
            from flwr.common import ndarrays_to_parameters
            from flwr.server import LegacyContext
            from flwr.server.workflow import DefaultWorkflow, SecAggPlusWorkflow
            class Client(NumPyClient):
                def fit(self, parameters, config):
                    return parameters, 1, {"age": 40}
            server = ServerApp()
            client = ClientApp(lambda context: Client().to_client(), mods=[secaggplus_mod])
            @server.main()
            def main(grid, context):
                start = ndarrays_to_parameters([np.ones([4, 5], "float32")])
                strategy = FedAvg(fraction_evaluate=0.0, initial_parameters=start)
                secure = SecAggPlusWorkflow(3, 2, modulus_range=2**28)
                DefaultWorkflow(secure)(grid, LegacyContext(context, ServerConfig(1), strategy))
            """,
        )
        run = fedcount.rehearse(app, nodes=3)
        sent = run.payloads[1, 2]
        self.assertEqual(sent.phases, 4)
        self.assertEqual(
            [(t.shape, t.dtype, t.bits, t.secure) for t in sent.up.where(role="model")],
            [((1,), "int64", 28, True), ((4, 5), "int64", 28, True)],
        )
        secure = {t.path.split("/")[2] for t in sent.up if t.secure}
        self.assertEqual(secure, {"pk1", "pk2", "ctxts", "masked_params", "shares"})
        self.assertRegex(
            run.warnings[0], "/age, .*/num_examples go up in the clear, which takes 48 B"
        )
        with self.assertWarns(UserWarning):
            testing.assert_payload(run, secure=True, exclude=["*/age", "*/num_examples"])

    def test_the_same_answer_twice(self):
        app = flower_apps.write(
            self,
            """
            import random
            @server.main()
            def main(grid, context):
                for number in range(1, 6):
                    nodes = np.random.default_rng().choice(grid.get_node_ids(), 3, replace=False)
                    size = random.randrange(99) + hash("salted") % 99
                    messages = ask(grid, "train", size, nodes.tolist(), group_id=str(number))
                    grid.send_and_receive(messages)
            @client.train()
            def train(message, context):
                return answer(message, np.ones(np.random.randint(999)))
            """,
        )
        first, second = (
            fedcount.rehearse(app, nodes=nine, node_config={"n": nine}) for nine in (9, np.int64(9))
        )
        self.assertEqual(first, second)
        self.assertGreater(len(set(sizes(first).values())), 10)

    def test_wire_bytes_and_record_agree_with_flower(self):
        app = flower_apps.write(
            self,
            """
            import json, fedcount
            from flwr.serverapp import Grid
            get_all_nested_objects = next(
                module.get_all_nested_objects for name, module in list(sys.modules.items())
                if name.startswith("flwr.") and "get_all_nested_objects" in vars(module)
            )
            def wire(messages):
                parts = (part for m in messages for part in get_all_nested_objects(m).values())
                return sum(len(part.deflate()) for part in parts)
            @server.main()
            def main(grid, context):
                grid = fedcount.record(grid)
                assert isinstance(grid, Grid) and grid.run.run_id == context.run_id
                down = ask(grid, "train", 3_000_000, group_id="1")
                up = grid.send_and_receive(down)
                later = ask(grid, "train", 5, group_id="2")
                ids = grid.push_messages(later)
                early = grid.recorded.to_dict()
                up += grid.pull_messages(ids)
                seen = [wire(down + later), wire(up), early, grid.recorded.to_dict()]
                open("seen.json", "w").write(json.dumps(seen))
            @client.train()
            def train(message, context):
                return answer(message, np.arange(1000), np.arange(1000))
            """,
        )
        report = fedcount.rehearse(app, in_place=True).to_dict()
        down, up, early, recorded = json.loads((app / "seen.json").read_text())
        total = report["total"]
        self.assertEqual((total["down"]["wire_bytes"], total["up"]["wire_bytes"]), (down, up))
        self.assertLess(up, 0.6 * total["up"]["bytes"])
        self.assertEqual(
            (early["total"]["up"]["exact"], early["total"]["down"]["exact"]), (False, True)
        )
        # `record` counts a message before the grid fills in its ids.
        self.assertAlmostEqual(recorded["total"]["down"]["wire_bytes"], down, delta=20)
        self.assertEqual(recorded["total"]["up"], total["up"])
        self.assertEqual(recorded["messages"], report["messages"])

    def test_messages_are_not_kept(self):
        app = flower_apps.write(
            self,
            """
            import gc, tracemalloc
            @server.main()
            def main(grid, context):
                tracemalloc.start()
                gc.disable()
                FedAvg(fraction_evaluate=0.0).start(grid, ArrayRecord([np.ones(125_000)]), 40)
                open("held", "w").write(str(tracemalloc.get_traced_memory()[1]))
            @client.train()
            def train(message, context):
                return answer(message, np.random.random(125_000))
            """,
        )
        self.assertEqual(fedcount.rehearse(app, in_place=True).rounds, 40)
        # Four messages of 1 MB in each round are 160 MB.
        self.assertLess(int((app / "held").read_text()), 30_000_000)

    def test_a_library_in_the_apps_folder_still_gets_its_bytecode(self):
        app = flower_apps.write(
            self,
            """
            sys.dont_write_bytecode = False
            sys.path.append(os.path.abspath(".venv/lib/site-packages"))
            import library, own
            @server.main()
            def main(grid, context):
                pass
            """,
        )
        self.write("trial/.venv/lib/site-packages/library.py", "")
        self.write("trial/own.py", "")
        self.assert_refused("ended before its first round", "rehearse", app)
        self.assertEqual([file.name.split(".")[0] for file in app.rglob("*.pyc")], ["library"])


if __name__ == "__main__":
    absltest.main()
