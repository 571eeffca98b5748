"""A rehearsal keeps Flower's own rules, and learns the length that Flower was given."""

import json

from absl.testing import absltest, parameterized

import fedcount
from tests.support import base, flower_apps

FEDAVG = """
@server.main()
def main(grid, context):
    FedAvg().start(grid, ArrayRecord([np.ones(2)]), 2)
@client.train()
def train(message, context):
"""


class GridTest(base.TestCase):
    def test_what_flower_drops_refuses_or_lets_expire(self):
        app = flower_apps.write(
            self,
            """
            import json, fedcount
            def refused(messages):
                try:
                    grid.push_messages(messages)
                except ValueError:
                    return True
            @server.main()
            def main(real, context):
                global grid
                grid = fedcount.record(real)
                node = grid.get_node_ids()[0]
                if hasattr(real, "get_nodes"):
                    assert {one.status for one in grid.get_nodes()} == {"online"}
                sent = ask(grid, "train", 1, [node, 77], group_id="1")
                (reply,) = grid.send_and_receive(sent)
                assert refused(sent[:1]) and refused([reply])
                (again,) = grid.pull_messages([sent[0].metadata.message_id])
                assert again.has_error() and not reply.has_error()
                stale = ask(grid, "train", 9, group_id="2", ttl=5)
                for message in stale:
                    message.metadata.created_at -= 6
                assert grid.push_messages(stale) == []
                # A real client doesn't wait for the others, so each of these is in time.
                ids = [grid.push_messages([m])[0] for m in ask(grid, "query", group_id="2", ttl=3)]
                assert not any(grid.pull_messages([one])[0].has_error() for one in ids)
                (late,) = grid.send_and_receive(ask(grid, "query", 0, [node], group_id="3", ttl=1))
                assert late.error.code == 3
                open("seen.json", "w").write(json.dumps(grid.recorded.to_dict()))
            @client.train()
            @client.query()
            def reply(message, context):
                if message.metadata.message_type == "query":
                    time.sleep(1.1)
                return answer(message)
            """,
        )
        run = fedcount.rehearse(app, in_place=True, nodes=3)
        self.assertEqual(list(run.payloads), [(1, 0), (2, 0), (2, 1), (2, 2), (3, 0)])
        self.assertEqual([sent.up.exact for sent in run.payloads.values()], [1, 1, 1, 1, 0])
        self.assertContainsInOrder(
            ["1 message got an error", "names a node", "outlived its TTL"], " ".join(run.warnings)
        )
        report, recorded = run.to_dict(), json.loads((app / "seen.json").read_text())
        self.assertEqual((recorded["clients"], recorded["total"]["down"]["bytes"]), (3, 4))
        self.assertEqual(recorded["messages"], report["messages"])

    @parameterized.parameters(
        ("return Message(message.content, 1, 'train')", "no reply to the one it got"),
        ("context.run_config['a'] = 1; return answer(message)", "changed context.run_config"),
    )
    def test_a_client_whose_reply_flower_would_not_deliver(self, code, message):
        app = flower_apps.write(self, f"{FEDAVG}    {code}")
        self.assert_refused(rf"client \d failed in round 1.*{message}", "rehearse", app)

    def test_the_older_apis_workflow_and_failed_fit(self):
        app = flower_apps.write(
            self,
            """
            from flwr.common import ndarrays_to_parameters
            from flwr.server import LegacyContext, ServerConfig, strategy
            from flwr.server.workflow import DefaultWorkflow
            @server.main()
            def main(grid, context):
                start = strategy.FedAvg(initial_parameters=ndarrays_to_parameters([np.ones(1)]))
                def fit(grid, context):
                    grid.send_and_receive(ask(grid, "train"))
                workflow = DefaultWorkflow(fit, lambda *_: None)
                workflow(grid, LegacyContext(context, ServerConfig(70), start))
            @client.train()
            def train(message, context):
                status = ConfigRecord({"code": 3, "message": "no data"})
                return Message(RecordDict({"fitres.status": status}), reply_to=message)
            """,
        )
        run = fedcount.rehearse(app, stop_after=2)
        self.assertEqual((run.planned_rounds, run.heaviest.up.exact), (70, False))

    def test_a_config_file_that_flower_cannot_read_is_named(self):
        app = flower_apps.write(self)
        self.write("bad.toml", "lr = True")
        self.assert_refused(
            "--run-config: .*bad.toml: not valid TOML: .*line 1.*lower case",
            *("rehearse", app, "--run-config", "bad.toml"),
        )
        project = app / "pyproject.toml"
        project.write_text(project.read_text(), encoding="utf-8-sig")
        self.assert_refused("pyproject.toml: .*starts with a byte-order mark", "rehearse", app)


if __name__ == "__main__":
    absltest.main()
