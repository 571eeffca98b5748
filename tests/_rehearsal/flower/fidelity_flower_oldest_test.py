"""A rehearsal counts what the installed Flower would send, and fails where that would."""

from absl.testing import absltest, parameterized

from tests.support import flower_scripts
from tests.support.flower_scripts import environment, sizes

OWN_ROUNDS = """
class Own(fl.server.Server):
    def fit_round(self, server_round, timeout):
        further = {} if fl.__version__.startswith("1.5.") else {"group_id": 0}
        for proxy in self._client_manager.all().values():
            proxy.fit(fl.common.FitIns(self.parameters, {}), timeout=None, **further)
own = Own(client_manager=fl.server.SimpleClientManager(), strategy=fed_avg())
"""


class FidelityTest(flower_scripts.TestCase):
    def on(self, release):
        self.python = None if release == "1.22" else environment(release)

    @parameterized.parameters(("1.9", [4, 1, 1]), ("1.22", [1, 1, 1]))
    def test_a_simulations_cid_is_the_releases(self, release, expected):
        self.on(release)
        script = """
        class ByName(Ignoring):
            def configure_fit(self, server_round, parameters, client_manager):
                def ins(size):
                    return fl.common.FitIns(ndarrays_to_parameters([zeros(size)]), {})
                proxies = client_manager.all().values()
                return [(one, ins(4 if int(one.cid) == 0 else 1)) for one in proxies]
        def client_fn(cid):
            assert cid in "012"
            return Echo()
        simulate(client_fn, 3, 1, strategy=fed_avg(ByName))
        """
        self.assertEqual(list(sizes(self.rehearse(self.script(script)), "down").values()), expected)

    @parameterized.parameters(("1.5", r"ipv4:127\.0\.0\.1:\d+"), ("1.9", "[0-9a-f]{32}"))
    def test_a_servers_cid_is_the_releases(self, release, pattern):
        self.on(release)
        server = """
        class Telling(FedAvg):
            def configure_fit(self, server_round, parameters, client_manager):
                raise ValueError(*client_manager.all())
        serve(fed_avg(Telling))
        """
        client = self.script("connect(Echo())", "client.py")
        self.assert_fails(f"ValueError: {pattern}\n", self.script(server), "--client", client)

    @parameterized.named_parameters(
        ("keyword", "1.5", "simulate(num_rounds=50)", r"'num_rounds'.*flwr 0\.x.*ServerConfig"),
        ("newer_keyword", "1.5", "fl.client.start_client(client_fn=Echo)", "argument 'client_fn'"),
        (
            "own_keyword",
            "1.5",
            "class Own(FedAvg):\n  def evaluate(self, n, p): pass\nsimulate(strategy=fed_avg(Own))",
            "Flower passes parameters by that name",
        ),
        ("clients_ids", "1.22", "simulate(clients_ids=['a', 'b'])", "takes no clients_ids"),
        (
            "numpy_metric",
            "1.9",
            "Echo.fit = lambda _, weights, __: (weights, 1, {'x': np.float32(1)})\nsimulate()",
            "client . failed in round 1.*numpy.float32",
        ),
        (
            "list_in_a_config",
            "1.22",
            "simulate(strategy=fed_avg(on_fit_config_fn=lambda _: {'x': [1]}))",
            "server failed.*TypeError",
        ),
    )
    def test_what_flower_refuses(self, release, code, message):
        self.on(release)
        self.assert_fails(message, self.script(code))

    @parameterized.named_parameters(
        ("servers", "grpc_max_message_length=400", "", 100, "to a client.* is 400 .*the server$"),
        ("clients", "", "grpc_max_message_length=900", 10, "from a client.* is 900 .*the client$"),
    )
    def test_a_message_over_the_cap(self, of_server, of_client, size, message):
        self.on("1.5")
        server = f"fl.server.start_server(strategy=fed_avg(size={size}), {of_server})"
        client = f"""
        Echo.fit = lambda *_: ([zeros(250)], 1, {{}})
        fl.client.start_numpy_client(server_address="", client=Echo(), {of_client})
        """
        arguments = "--client", self.script(client, "client.py"), "--nodes", 2
        self.assert_fails(message, self.script(server), *arguments)

    def test_the_default_cap_is_the_releases(self):
        self.on("1.5")
        server = "fl.common.GRPC_MAX_MESSAGE_LENGTH //= 2**20\nserve(fed_avg(size=200))"
        arguments = "--client", self.script("connect(Echo())", "client.py"), "--nodes", 2
        self.assert_fails("grpc_max_message_length is 512 ", self.script(server), *arguments)

    def test_an_old_simulation_passes_any_object(self):
        self.on("1.5")
        script = """
        class Client(fl.client.Client):
            def fit(self, ins):
                ok = fl.common.Status(fl.common.Code.OK, "")
                return fl.common.FitRes(ok, ins.parameters, 1, {}), [zeros(3)], ins.extra
        class Own(fl.server.Server):
            def fit_round(self, server_round, timeout):
                ins = fl.common.FitIns(self.parameters, {})
                ins.extra = zeros(5)
                (proxy,) = self._client_manager.all().values()
                assert len(proxy.fit(ins, None)) == 3
        own = Own(client_manager=fl.server.SimpleClientManager(), strategy=fed_avg())
        simulate(lambda cid: Client(), 1, 1, server=own)
        """
        sent = self.rehearse(self.script(script)).heaviest
        self.assertEqual((sent.down.bytes, sent.up.parameters), (4 * (10 + 5), 10 + 3 + 5))

    @parameterized.parameters("1.5", "1.22")
    def test_rounds_are_the_servers(self, release):
        self.on(release)
        run = self.rehearse(self.script(OWN_ROUNDS + "simulate(rounds=4, server=own)"), rounds=4)
        self.assertEqual((run.rounds, run.rehearsed_rounds, run.total.down.bytes), (4, 4, 4 * 80))
        self.assertEqual({number for number, _ in run.payloads}, {1, 2, 3, 4})

    def test_a_round_in_which_no_client_is_picked_is_a_round(self):
        self.on("1.5")
        script = """
        class Skipping(FedAvg):
            def configure_fit(self, server_round, **given):
                return super().configure_fit(server_round, **given) if server_round % 2 == 0 else []
        simulate(rounds=5, strategy=fed_avg(Skipping, evaluate_fn=lambda n, *_: (n / 2, {})))
        """
        run = self.rehearse(self.script(script))
        self.assertEqual(({number for number, _ in run.payloads}, run.rounds), ({2, 4}, 5))
        self.assertEqual([row["scores"]["loss"] for row in run.series()], [n / 2 for n in range(6)])
        self.assertFalse(self.rehearse("main.py", stop_after=2, rounds=5).total.up.exact)


if __name__ == "__main__":
    absltest.main()
