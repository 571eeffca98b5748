"""An app that can't go on is an error that says why, and leaves no process behind."""

import os
import signal
import subprocess
import sys
import time
from pathlib import Path
from unittest import mock

from absl.testing import absltest, parameterized

from tests.support import base, flower_apps

FEDAVG = """
@server.main()
def main(grid, context):
    FedAvg().start(grid, ArrayRecord([np.ones(2)]), 2)
"""
LINGERING = """
import subprocess
def linger():
    sleeper = [sys.executable, "-c", "import time; time.sleep(200)"]
    pids = [subprocess.Popen(sleeper, start_new_session=apart).pid for apart in (False, True)]
    open("draft", "w").write(" ".join(map(str, [os.getpid(), *pids])))
    os.rename("draft", "pids")
    time.sleep(200)
linger()
"""


def is_running(pid):
    state = subprocess.run(["ps", "-o", "stat=", "-p", pid], capture_output=True, check=False)
    return state.stdout.strip()[:1] not in (b"", b"Z")


def soon(condition):
    deadline = time.monotonic() + 100
    while not condition() and time.monotonic() < deadline:
        time.sleep(0.05)
    return condition()


class FailuresTest(base.TestCase):
    def test_a_client_that_raises(self):
        app = flower_apps.write(
            self,
            flower_apps.LEGACY,
            """
            strategy = FedAvg()
            class Client(NumPyClient):
                def get_parameters(self, config):
                    return [np.ones(6)]
                def fit(self, parameters, config):
                    print("last \\x1b]0;words")
                    return [np.reshape(parameters[0], [4])], 1, {}
            """,
        )
        line = flower_apps.line_of(app, "np.reshape")
        self.assert_refused(
            rf"(?s)client \d failed in round 1 at app.py:{line} .*ValueError: cannot reshape"
            r".*\n  last \\x1b]0;words\n$",
            *("rehearse", app),
        )

    @parameterized.named_parameters(
        ("import", "import flwr_datasets_", r"app.py:\d+ .*'flwr_datasets_'; install the app's"),
        ("gone_module", "import flwr.gone", "install the release of Flower that the app"),
        ("gone_name", "from flwr.common import Gone", "install the release of Flower that the app"),
        ("no_app", "client = 3", "names app:client as the ClientApp, but it is int"),
        (
            "server",
            "@server.main()\ndef main(grid, context): 1 / 0",
            r"ServerApp failed at app.py:\d+ .*ZeroDivisionError",
        ),
        (
            "server_samples_too_many",
            "@server.main()\ndef main(grid, context): np.random.choice(2, 5, replace=False)",
            r"ServerApp failed at app.py:\d+ .*ValueError.* has 2 nodes, .*--nodes",
        ),
        (
            "crash",
            FEDAVG + "@client.train()\ndef train(message, context): os._exit(0)",
            "process ended with exit code 0 in round 1",
        ),
        (
            "no_reply",
            FEDAVG + "@client.train()\ndef train(message, context): pass",
            "answered 'train' with NoneType",
        ),
        (
            "strategy_waits",
            FEDAVG.replace("FedAvg()", "FedAvg(min_available_nodes=5)"),
            "waits for 5 nodes .* has 2; .*--nodes",
        ),
        (
            "strategy_waits_in_a_thread",
            "import threading\n@server.main()\ndef main(grid, context):\n"
            "    start = FedAvg(min_available_nodes=5).start\n"
            "    thread = threading.Thread(target=start, args=[grid, ArrayRecord([np.ones(2)])])\n"
            "    thread.start(), thread.join()",
            "waits for 5 nodes.* has 2; .*--nodes",
        ),
        (
            "older_strategy_waits",
            flower_apps.LEGACY
            + "from flwr.common import Parameters\n"
            + "strategy = FedAvg(min_available_clients=7, initial_parameters=Parameters([], ''))",
            "waits for 7 nodes.*--nodes",
        ),
        (
            "older_strategy_samples_nobody",
            flower_apps.LEGACY
            + "from flwr.common import Parameters\n"
            + "strategy = FedAvg(min_fit_clients=6, initial_parameters=Parameters([], ''))",
            "waits for 6 nodes.*--nodes",
        ),
        (
            "loop_waits",
            "@server.main()\ndef main(grid, context):\n"
            "    while len(grid.get_node_ids()) < 3: time.sleep(600)",
            r"waits for more nodes at app.py:\d+.*--nodes",
        ),
    )
    def test_failure(self, code, message):
        self.assert_refused(message, "rehearse", flower_apps.write(self, code), "--timeout", 200)

    @parameterized.parameters(
        ("--run-config", "rank=3", "has no 'rank'; did you mean 'ranks'"),
        ("--run-config", "ranks=2 ranks = 3", "can't read 'ranks=2 ranks = 3'"),
        ("--node-config", "name=unquoted", "--node-config: can't read 'name=unquoted'"),
    )
    def test_bad_config(self, option, text, message):
        app = flower_apps.write(self, project="[tool.flwr.app.config]\nranks = 1")
        self.assert_refused(message, "rehearse", app, option, text)

    def test_a_release_that_differs_is_named(self):
        self.write("newer/flwr/__init__.py", "__version__ = '2.7.0'")
        with mock.patch.object(sys, "path", [str(self.folder / "newer"), *sys.path]):
            self.assert_refused(
                r"can't work with flwr 2\.7\.0 .* tested with flwr 1\.22 to 1\.\d+",
                *("rehearse", flower_apps.write(self)),
            )

    def test_timeout(self):
        app = flower_apps.write(self, "time.sleep(200)")
        self.assert_refused("still running after .*--timeout", "rehearse", app, "--timeout", 0.3)

    @parameterized.parameters((signal.SIGINT, 130), (signal.SIGTERM, 143), (signal.SIGKILL, -9))
    def test_a_signal_ends_the_app_and_all_that_it_started(self, number, status):
        app = flower_apps.write(self, LINGERING)
        # A background job ignores SIGINT, and so would its child, unless it has a handler.
        before = signal.signal(signal.SIGINT, signal.default_int_handler)
        self.addCleanup(signal.signal, signal.SIGINT, before)
        words = [*base.COMMAND, "rehearse", app, "--in-place"]
        with subprocess.Popen(words, env=base.ENVIRONMENT) as command:
            has_started = soon((app / "pids").exists)
            command.send_signal(number)
        self.assertEqual((has_started, command.returncode), (True, status))
        pids = (app / "pids").read_text().split()
        if not Path("/proc/self/task").exists():  # Only Linux tells of one that left the group.
            os.kill(int(pids.pop()), signal.SIGKILL)
        self.assertTrue(soon(lambda: not any(map(is_running, pids))))


if __name__ == "__main__":
    absltest.main()
