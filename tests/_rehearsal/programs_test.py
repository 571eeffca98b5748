"""What is refused, and what is suggested, before any program runs."""

import json
import sys

from absl.testing import absltest, parameterized

import fedcount
from fedcount._rehearsal import failures
from tests.support import base

SIMULATION = "import flwr as fl\nopen('ran', 'w')\nfl.simulation.start_simulation()"
SERVER = "from flwr.server import start_server\nstart_server(strategy=F(min_available_clients=5))"
CLIENT = """import flwr
parser.add_argument("--gpu-index")
parser.add_argument("-p", "--partition-id", default=0)
parser.add_argument("--data", required=True)
parser.add_argument("--grid")
flwr.client.start_client()
"""
NOTEBOOK = json.dumps({"cells": [{"cell_type": "code", "source": ["!ls\n", SIMULATION]}]})
APP = "[tool.flwr.app.components]\nserverapp = 'a:b'\nclientapp = 'a:c'"


class ProgramsTest(base.TestCase):
    @parameterized.named_parameters(
        ("script", {"main.py": SIMULATION}, "fedcount rehearse main.py"),
        ("notebook", {"a b.ipynb": NOTEBOOK}, "fedcount rehearse 'a b.ipynb'"),
        ("app_below", {"src/app/pyproject.toml": APP}, "fedcount rehearse src/app"),
        (
            "server",
            {"server.py": SERVER, "client.py": CLIENT, "pyproject.toml": "[project]"},
            "fedcount rehearse server.py --client 'client.py --partition-id {i} --data data'"
            " --nodes 5",
        ),
        (
            "arguments_in_a_module",
            {
                "server.py": SERVER,
                "client.py": "import flwr\nfrom options import GIVEN\nflwr.client.start_client()",
                "options.py": "parser.add_argument('--partition', default=0)",
            },
            "fedcount rehearse server.py --client 'client.py --partition {i}' --nodes 5",
        ),
        (
            "clients_that_start_themselves",
            {"server.py": SERVER, "all.py": "Process(target=lambda: flwr.client.start_client())"},
            "fedcount rehearse server.py --client all.py",
        ),
        (
            "sys_argv_and_numbered_clients",
            {
                "server.py": "import flwr\nflwr.server.start_server(':' + sys.argv[1])",
                "client1.py": "import flwr\nflwr.client.start_client()  # sys.argv[1]",
                "client2.py": "import flwr\nsize = int(sys.argv[1])\nflwr.client.start_client()",
            },
            "fedcount rehearse server.py --client client1.py --client 'client2.py 2' -- 8080",
        ),
        (
            "entries_in_a_package",
            {
                "parts/__init__.py": "from .a import Hub\nfrom .b import Site",
                "parts/a.py": "import flwr\ndef Hub(): flwr.server.start_server()",
                "parts/b.py": "import flwr\ndef Site(): flwr.client.start_client()",
                "hub.py": "import parts\nparts.Hub()",
                "site_main.py": "import parts\nparts.Site()",
            },
            "fedcount rehearse hub.py --client site_main.py --nodes 2",
        ),
        (
            "meter",
            {"src/loop.py": "from fedcount import Meter\nprint(Meter())", "a.py": "ui.Meter()"},
            "cd src && fedcount rehearse loop.py",
        ),
        (
            "relative_imports",
            {"study/main.py": f"from . import net\n{SIMULATION}"},
            "fedcount rehearse study.main",
        ),
        (
            "package_below",
            {"code/study/main.py": f"import study.net\np.add_argument('config')\n{SIMULATION}"},
            "cd code && fedcount rehearse study.main -- config",
        ),
    )
    def test_a_folder_that_is_no_app_gets_its_command(self, files, command):
        others = {".venv/x.py": SIMULATION, "broken.py": "flwr start_server(", "words.py": "# flwr"}
        for name, content in (files | others).items():
            self.write(name, content)
        ran = self.run_command("rehearse", ".")
        self.assertEqual(ran.code, 2)
        self.assertEndsWith(ran.err, f"; try `{command}`\n")
        self.assertNotIn("ran", self.listing())

    @parameterized.parameters(
        (["empty"], "no Flower app.*a target is a script"),
        (["gone.py"], "gone.py: there is no such file"),
        (["gone.main"], "no such folder, file or module"),
        (["bad.ipynb"], "no notebook, as it is not valid JSON"),
        (["main.py", "--run-config", "a=1"], "give a script its own arguments"),
        (["app", "--", "-x"], "are for a script"),
        (["main.py", "--client", "gone.py"], "--client: gone.py: there is no such script"),
        (["main.py", "--client", "'main.py"], "--client: can't read .* no closing quotation"),
        (
            ["main.py", *["--client", "main.py"] * 2, "--nodes", 3],
            "given 2 times, and --nodes is 3",
        ),
        (["main.py", "--client", "main.py", "--nodes", 1000], "at most 400"),
        (["main.py", "--stub", "cuml"], "only without data"),
        (["main.py", "--python", "empty"], "--python: empty is no program"),
        (["main.py", "--model", "gone.npz"], "gone.npz"),
    )
    def test_refused(self, arguments, message):
        self.write("main.py", SIMULATION), self.write("bad.ipynb", "{")
        self.write("app/pyproject.toml", APP), self.write("empty/notes.txt", "")
        self.assert_refused(message, "rehearse", *arguments)

    def test_a_refusal_that_quotes_an_argument_is_stored_without_it(self):
        self.write("main.py", SIMULATION)
        with self.assertRaisesRegex(fedcount.FedcountError, "s3cr3t") as raised:
            fedcount.rehearse("main.py", client="main.py --key s3cr3t 'open")
        self.assertIn("--key <--key>", failures.storable(raised.exception))

    def test_an_interpreter_that_is_too_old_or_has_no_flower(self):
        self.write("main.py", SIMULATION)
        old = self.write(
            "old",
            f"#!{sys.executable}\nimport sys\nsys.version_info = (3, 8, 10)\nexec(sys.argv[2])",
        )
        old.chmod(0o755)
        self.assert_refused(r"Python 3\.8 is too old", "rehearse", "main.py", "--python", old)
        with self.assertRaisesRegex(fedcount.FedcountError, "pip install flwr.*--python"):
            fedcount.rehearse("main.py", python=sys.executable)


if __name__ == "__main__":
    absltest.main()
