"""Scripts on Flower 1.5 and 1.9, in environments that have no fedcount, and on Flower 1.22."""

import json

from absl.testing import absltest, parameterized

from tests.support import flower_scripts
from tests.support.flower_scripts import environment, sizes


class SimulationTest(flower_scripts.TestCase):
    python = environment("1.5")

    def test_arguments_and_the_end_of_the_script(self):
        script = self.script(
            """
            assert __name__ == "__main__" and "click" not in sys.modules
            simulate(clients=int(sys.argv[1]), rounds=3, strategy=fed_avg(size=int(sys.argv[2])))
            open("history", "w")
            """
        )
        run = self.rehearse(script, args=[3, "7"], in_place=True)
        self.assertEqual(sizes(run, "up"), {(r, c): 7 for r in (1, 2, 3) for c in range(3)})
        self.assertEqual((self.listing(), run.planned_rounds), (["main.py"], 3))
        self.assertRegex("\n".join(run.warnings), r"ends with its run at main.py:\d+.*--run 2")

    def test_no_warning_of_the_end_where_nothing_follows(self):
        start = "def main():\n  simulate(\n    rounds=1)\n"
        for rest, warns in (("if True:\n  main()", False), ("for _ in 'ab':\n  main()", True)):
            warnings = self.rehearse(self.script(start + rest)).warnings
            self.assertEqual("ends with its run" in "".join(warnings), warns)

    def test_a_later_run_gets_the_history_of_the_earlier_and_is_stopped(self):
        script = self.script(
            """
            strategy = fed_avg(evaluate_fn=lambda *_: (0.0, {}))
            earlier = simulate(rounds=4, strategy=strategy)
            simulate(clients=3, rounds=50, strategy=fed_avg(size=len(earlier.losses_centralized)))
            """
        )
        run = self.rehearse(script, run=2, stop_after=1, rounds=50)
        self.assertEqual((run.rehearsed_rounds, run.clients), (1, 3))
        self.assertEqual(run.to_dict()["total"]["down"]["parameters"], 50 * 3 * 5)

    def test_each_call_gets_fresh_state_as_under_ray(self):
        script = self.script(
            """
            CALLS, turns = [], 0
            class Growing(fl.client.NumPyClient):
                made = 0
                def __init__(self):
                    self.calls = 0
                def fit(self, parameters, config, seen=[]):
                    global turns
                    CALLS.append(1), seen.append(1)
                    turns, self.calls, Growing.made = turns + 1, self.calls + 1, Growing.made + 1
                    counts = len(CALLS), len(seen), turns, self.calls, self.made
                    return [zeros(count) for count in counts], 1, {}
            def main():
                clients = [Growing(), Growing()]
                strategy = fed_avg(Ignoring, on_fit_config_fn=lambda _: {"seen": "x" * len(CALLS)})
                simulate(lambda cid: clients[int(cid)], strategy=strategy)
            main()
            """
        )
        run = self.rehearse(script)
        self.assertEqual(set(sizes(run, "up").values()), {5})
        self.assertEqual(run.heaviest.down.bytes, 40)

    def test_own_server_manager_and_client_ids(self):
        script = self.script(
            """
            class Odd(fl.server.SimpleClientManager):
                def sample(self, num_clients, min_num_clients=None, criterion=None):
                    return [self.clients["b"]]
            class TwoSteps(fl.server.Server):
                def fit(self, num_rounds, timeout):
                    self.parameters = self._get_initial_parameters(timeout)
                    for step in range(num_rounds):
                        self.fit_round(step + 1, timeout), self.fit_round(step + 1, timeout)
            server = TwoSteps(client_manager=Odd(), strategy=fed_avg())
            simulate(clients=None, clients_ids=["a", "b", "c"], server=server, strategy=None)
            """
        )
        run = self.rehearse(script)
        self.assertEqual((run.clients, sizes(run, "down")), (3, {(1, 1): 20, (2, 1): 20}))

    def test_rounds_whose_clients_differ_are_told_apart(self):
        script = self.script(
            """
            class InTurn(FedAvg):
                def configure_fit(self, server_round, parameters, client_manager):
                    client = client_manager.all()[str(server_round)]
                    return [(client, fl.common.FitIns(parameters, {}))]
            simulate(clients=4, rounds=3, strategy=fed_avg(InTurn))
            """
        )
        self.assertEqual(list(self.rehearse(script).payloads), [(1, 1), (2, 2), (3, 3)])

    def test_objects_that_only_an_old_simulation_can_pass(self):
        script = self.script(
            """
            import collections
            class Client(fl.client.NumPyClient):
                def fit(self, parameters, config):
                    extra = {"mask": np.ones((3, 2), "int8"), "pair": (1, [2.0, 3.0]), "no": None}
                    extra |= {"raw": bytearray(5), "rates": collections.UserList([0.5, 1.0])}
                    return parameters, 1, {**extra, "tree": object()}
            simulate(lambda cid: Client(), rounds=1)
            """
        )
        run = self.rehearse(script)
        found = {t.path.partition("metrics/")[2]: t.bytes for t in run.heaviest.up}
        del found[""]
        expected = {"mask": 6, "pair/0": 8, "pair/1": 16, "raw": 5, "rates": 16, "tree": None}
        self.assertEqual(found, expected)
        self.assertIsNone(run.to_dict()["total"]["up"]["wire_bytes"])

    def test_what_a_client_that_reports_a_failure_would_send_is_unknown(self):
        run = self.rehearse(self.script("simulate(lambda cid: fl.client.NumPyClient())"))
        self.assertEqual((run.heaviest.down.exact, run.heaviest.up.exact), (True, False))

    def test_ray_is_never_needed(self):
        script = self.script(
            """
            import ray
            from flwr.simulation.app import start_simulation
            from flwr.simulation.ray_transport.utils import enable_tf_gpu_growth
            ray.init(num_cpus=2)
            size = ray.get(ray.put(6))
            def client_fn(cid):
                assert ray.get_runtime_context().get_assigned_resources() == {"CPU": 3}
                assert len(ray.worker.get_resource_ids()["CPU"]) == 3
                return Echo()
            given = {"strategy": fed_avg(size=size), "client_resources": {"num_cpus": 3}}
            start_simulation(client_fn=client_fn, num_clients=2, **given)
            """
        )
        self.assertEqual(sizes(self.rehearse(script), "up"), {(1, 0): 6, (1, 1): 6})

    @parameterized.named_parameters(
        ("no_run", "", (), "ended without starting a run"),
        ("exit", "sys.exit()", (), "ended without starting a run"),
        ("too_few_runs", "simulate()", ("--run", 3), "ended after 1 run, so there is no --run 3"),
        ("other_nodes", "simulate()", ("--nodes", 5), "asks for 2 clients, not 5"),
        ("a_client", "simulate()", ("--client", "main.py"), "makes its own clients"),
        (
            "arguments",
            "import argparse; argparse.ArgumentParser().parse_args()",
            ("--", "--typo"),
            r"(?s)arguments after --.*unrecognized arguments: --typo",
        ),
        (
            "waits",
            "simulate(strategy=fed_avg(min_available_clients=9))",
            (),
            "waits for 9 nodes.* has 2; .*its own arguments",
        ),
        (
            "samples_nobody",
            "simulate(strategy=fed_avg(min_fit_clients=3))",
            (),
            "waits for 3 nodes",
        ),
        (
            "client_raises_and_is_caught",
            "try: simulate(lambda cid: [Echo()][int(cid)])\nexcept BaseException: pass",
            (),
            r"client 1 failed in round 1 at main.py:\d+ .*IndexError",
        ),
        (
            "work_for_ray",
            "import ray\n@ray.remote\ndef size(): return 3\nsimulate(clients=size.remote())",
            (),
            "uses ray.remote, and a rehearsal has no Ray",
        ),
        ("newer_name", "fl.client.ClientApp", (), "install the release of Flower .*--python"),
        ("older_keyword", "FedAvg(fraction_eval=1)", (), "written for flwr 0.x.*fraction_evaluate"),
        ("missing_data", "np.load('train.npy')", (), "train.npy.*rehearse with --no-data"),
        ("newer_module", "import flwr.app", (), "install the release of Flower .*--python"),
    )
    def test_failure(self, code, arguments, message):
        self.assert_fails(message, self.script(code), *arguments)

    def test_a_release_that_is_too_old(self):
        self.write("new.py", "import flwr\nflwr.simulation.run_simulation(flwr.server.ServerApp())")
        self.assert_fails(r"flwr 1\.5\.0 is too old: `run_simulation` .* 1\.8 or later", "new.py")
        components = "[tool.flwr.app.components]\nserverapp = 'a:b'\nclientapp = 'a:c'"
        self.write("app/pyproject.toml", components)
        self.assert_fails(r"flwr 1\.5\.0 is too old: an app's folder .* 1\.22 or later", "app")


class ServerTest(flower_scripts.TestCase):
    python = environment("1.5")

    def test_clients_keep_their_state_and_share_nothing(self):
        self.write("options.py", "import sys\nWIDTH, TURNS = int(sys.argv[1]), []")
        client = self.script(
            """
            import options
            time.sleep(300)
            class Client(fl.client.NumPyClient):
                def fit(self, parameters, config):
                    options.TURNS.append(1)
                    return [zeros(100 * options.WIDTH + len(options.TURNS))], 1, {}
            connect(Client())
            """,
            "client.py",
        )
        server = self.script("serve(fed_avg(Ignoring, size=1000))")
        run = self.rehearse(server, client=f"python {client} {{i}}", nodes=3)
        expected = {(r, c): 100 * c + r for r in (1, 2) for c in range(3)}
        self.assertEqual(sizes(run, "up"), expected)
        # The npy data and its header, protobuf's four fields, and the framing.
        down = (4000 + 128) + (3 + 3 + 3 + 15) + 14
        self.assertEqual(run.to_dict()["total"]["down"]["wire_bytes"], 6 * down)

    def test_a_client_of_its_own_for_each_and_a_second_run(self):
        self.script("connect(Echo()), connect(Echo())", "echo.py")
        self.script(
            """
            class Small(fl.client.NumPyClient):
                def fit(self, parameters, config):
                    return [zeros(1)], 1, {}
            connect(Small()), connect(Small())
            """,
            "sites/small.py",
        )
        server = self.script("serve(fed_avg(Ignoring)), serve(fed_avg(Ignoring, size=7), 1)")
        run = self.rehearse(server, client=["echo.py", "sites.small"], run=2)
        self.assertEqual(sizes(run, "up"), {(1, 0): 7, (1, 1): 1})

    @parameterized.parameters("threading.Thread", "multiprocessing.get_context('spawn').Process")
    def test_a_script_that_starts_its_own_server_and_clients(self, worker):
        script = self.script(
            f"""
            import multiprocessing, threading
            server = {worker}(target=serve, args=[fed_avg()])
            server.start()
            for _ in range(3):
                time.sleep(5)
                {worker}(target=connect, args=[Echo()]).start()
            server.join()
            open("history", "w")
            """
        )
        run = self.rehearse(script, in_place=True)
        self.assertEqual(sizes(run, "up"), {(r, c): 10 for r in (1, 2) for c in range(3)})
        self.assertEqual(self.listing(), ["main.py"])

    @parameterized.named_parameters(
        ("ends", "", r"client 0 \(`client.py 0`\) ended without connecting"),
        ("hangs", "while True: time.sleep(1)", "client 0 .* idle for .* without connecting"),
        (
            "raises_before",
            "1 / (1 - int(sys.argv[1])), connect(Echo())",
            r"client 1 \(`client.py 1`\) failed at client.py:\d+ .*ZeroDivisionError",
        ),
        (
            "raises_in_a_round",
            "Echo.fit = lambda *_: {}['x']\nconnect(Echo())",
            r"client \d .*failed in round 1 at client.py:\d+ .*KeyError",
        ),
        (
            "crashes",
            "Echo.fit = lambda *_: os._exit(3)\nconnect(Echo())",
            r"client \d .*failed in round 1: its process ended",
        ),
        (
            "sends_what_grpc_refuses",
            "Echo.fit = lambda _, weights, __: (weights, 1, {'x': [1]})\nconnect(Echo())",
            r"client \d .*failed in round 1.*Accepted types",
        ),
    )
    def test_a_client_that_fails(self, code, message):
        client, server = self.script(code, "client.py"), self.script("serve(fed_avg())")
        self.assert_fails(message, server, "--client", f"{client} {{i}}", "--nodes", 2)

    def test_the_scripts_own_clients_fail_to_connect(self):
        script = self.script("print('no such file', flush=True)\nserve(fed_avg())")
        self.assert_fails(r"(?s)own clients ended .*no such file", script)

    def test_what_is_missing_is_named(self):
        client = "flwr.client.start_numpy_client(server_address='', client=sys.argv[1])"
        self.write("client.py", f"import flwr, sys\n{client}")
        self.write("server.py", "import flwr\nflwr.server.start_server()")
        self.write("run.py", "import os, flwr\nos.system('python server.py &')")
        command = r"try `fedcount rehearse server.py --client 'client.py \{i\}' --nodes 2 --python "
        self.assert_fails(f"no client connects to it.*{command}", "server.py")
        self.assert_fails(f"starts a client, and no server.*{command}", "client.py", "--", "0")
        self.assert_fails(f"runs server.py in a new interpreter.*{command}", "run.py")
        client = self.script("connect(Echo())", "echo.py")
        server = self.script("serve(fed_avg(min_available_clients=4))")
        self.assert_fails("waits for 4 nodes.* has 1; .*--nodes", server, "--client", client)


class NewerTest(flower_scripts.TestCase):
    python = environment("1.9")

    def notebook(self, *cells):
        found = [{"cell_type": "markdown", "source": "Text."}]
        found += [{"cell_type": "code", "source": cell.splitlines(True)} for cell in cells]
        return self.write("study/tutorial.ipynb", json.dumps({"cells": found}))

    def test_a_context_lasts_from_call_to_call(self):
        script = self.script(
            """
            class Client(fl.client.NumPyClient):
                def fit(self, parameters, config):
                    records = self.context.state.configs_records
                    records[str(len(records))] = fl.common.ConfigsRecord({})
                    return [zeros(len(records))], 1, {}
            simulate(lambda cid: Client().to_client(), strategy=fed_avg(Ignoring))
            """
        )
        expected = {(r, c): r for r in (1, 2) for c in (0, 1)}
        self.assertEqual(sizes(self.rehearse(script), "up"), expected)

    def test_first_weights_that_are_asked_for_under_a_number_start_no_round(self):
        script = self.script(
            """
            class Client(Echo):
                def get_parameters(self, config):
                    return [zeros(3)]
            class Own(fl.server.Server):
                def _get_initial_parameters(self, server_round, timeout):
                    return super()._get_initial_parameters(9, timeout)
            manager, strategy = fl.server.SimpleClientManager(), FedAvg(fraction_evaluate=0)
            simulate(lambda cid: Client(), server=Own(client_manager=manager, strategy=strategy))
            """
        )
        self.assertEqual({number for number, _ in self.rehearse(script).payloads}, {0, 1, 2})

    def test_run_simulation_needs_a_newer_release_only_for_mods(self):
        script = self.script(
            """
            class Client(fl.client.NumPyClient):
                def __init__(self, cid):
                    self.size = int(cid) + 1
                def fit(self, parameters, config):
                    return [zeros(self.size)], 1, {}
            mods = [fl.client.mod.message_size_mod] if sys.argv[1:] else []
            fl.simulation.run_simulation(
                fl.server.ServerApp(config=ServerConfig(num_rounds=2), strategy=fed_avg(Ignoring)),
                fl.client.ClientApp(lambda cid: Client(cid).to_client(), mods),
                num_supernodes=3,
            )
            """
        )
        expected = {(r, c): c + 1 for r in (1, 2) for c in range(3)}
        self.assertEqual(sizes(self.rehearse(script), "up"), expected)
        self.assert_fails(r"1\.9\.0 is too old: `run_simulation` with mods", script, "--", "mods")

    def test_a_notebook(self):
        self.write("study/widths.py", "WIDTH = 8")
        notebook = self.notebook(
            "!touch installed\n%matplotlib inline\n" + flower_scripts.source("import widths"),
            "%%time\ndisplay(1)\nsimulate(strategy=fed_avg(size=widths.WIDTH), rounds=1)",
        )
        self.assertEqual(sizes(self.rehearse(notebook), "up"), {(1, 0): 8, (1, 1): 8})
        self.assertEqual(self.listing(), ["study", "study/tutorial.ipynb", "study/widths.py"])

    def test_an_error_names_the_cell(self):
        notebook = self.notebook("x = 1", "!ls\ny = x / 0")
        self.assert_fails(r"notebook failed at tutorial.ipynb:cell 3:2 \(`y = x / 0`\)", notebook)


class OldNumPyTest(flower_scripts.TestCase):
    def test_without_data_the_average_may_widen(self):
        self.python = environment("1.5")
        code = """
        def load():
            raise OSError("no data here")
        class Weighing(fl.client.NumPyClient):
            def fit(self, parameters, config):
                return [parameters[0] * len(load())], len(load()), {}
        simulate(lambda cid: Weighing(), rounds=2)
        """
        run = self.rehearse(self.script(code), data=False, loaders=["main:load"])
        down = run.to_dict()["total"]["down"]
        self.assertEqual((down["bytes"], down["exact"]), (2 * 2 * 40, False))


@absltest.skipUnless(flower_scripts.CASES, "FEDCOUNT_CASES names no folder")
class CasesTest(flower_scripts.TestCase):
    @parameterized.parameters(5, 9, 22)
    def test_scripts(self, minor):
        self.python = environment(f"1.{minor}") if minor < 22 else None
        self.assert_cases_hold((1, minor))


if __name__ == "__main__":
    absltest.main()
