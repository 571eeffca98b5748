"""Where a program can't go on, the message has the next command, and that command works."""

import json
import re
import sys
import textwrap

from absl.testing import absltest, parameterized

import fedcount
from fedcount._rehearsal import failures
from tests.support import base, flower_apps, flower_scripts

SENDS = "\nimport fedcount\nfedcount.Meter().up(bytes(SIZE), round=1, client=1)\n"
PARSER = "import argparse\nparser = argparse.ArgumentParser()\n"
GUARDED = """
import os, sys
def load():
    if not os.path.isdir("rows"):
        sys.exit("download the rows first")
    return os.listdir("rows")
rows = load()
SIZE = 3
"""
GLOBBED = """
import glob
def find():
    return glob.glob("images/*.png")
def first(paths):
    return paths[0]
first(find())
SIZE = 3
"""


class AdviceTest(flower_scripts.TestCase):
    def next_command(self, *arguments, limit=""):
        script = f'{limit}\n"$0" -m fedcount rehearse "$@"'
        if limit:
            ran = self.spawn("sh", "-c", script, sys.executable, *arguments)
        else:
            ran = self.run_command("rehearse", *arguments)
        self.assertRegex(ran.err, "try `")
        return re.search(r"try `([^`]*)`", ran.err)[1]

    def total_up(self, command):
        """Runs a command as a user would paste it."""
        command = command.replace(
            "fedcount rehearse", f"{sys.executable} -m fedcount rehearse --json"
        )
        command = command.replace("PYTHONPATH=", "PYTHONPATH=$PYTHONPATH:")
        ran = self.spawn("sh", "-c", command)
        self.assertEqual(ran.code, 0, ran.err)
        return json.loads(ran.out)["total"]["up"]["bytes"]

    @parameterized.named_parameters(
        (
            "own_package_in_src",
            {"main.py": "from study.sizes import SIZE" + SENDS, "src/study/sizes.py": "SIZE = 3"},
            ["--stop-after", 2],
            "PYTHONPATH=src.* fedcount rehearse main.py --stop-after 2",
        ),
        (
            "value_from_the_readme",
            {
                "main.py": PARSER
                + "parser.add_argument('--name')\nparser.add_argument('--size', required=True)\n"
                + "SIZE = int(parser.parse_args().size)"
                + SENDS,
                "README.md": "Run it:\n\n    python main.py --size=3 --name $USER\n",
            },
            ["--", "--name", "a b"],
            "fedcount rehearse main.py -- --name 'a b' --size 3",
        ),
        (
            "no_default",
            {
                "main.py": PARSER
                + "parser.add_argument('--note')\n"
                + "parser.add_argument('--size', type=int, choices=[3, 4])\n"
                + "SIZE = parser.parse_args().size + 0"
                + SENDS
            },
            [],
            "fedcount rehearse main.py -- --size 3",
        ),
        ("guard", {"main.py": GUARDED + SENDS}, [], ".* main.py --no-data --loader main:load"),
        ("empty_glob", {"main.py": GLOBBED + SENDS}, [], ".* --no-data --loader main:find"),
        (
            "guard_around_the_run",
            {"main.py": "import os\nSIZE = 3\nif not os.path.isdir('rows'): exit()" + SENDS},
            ["--no-data"],
            ".* --no-data --loader os.path:isdir",
        ),
    )
    def test_the_next_command_gives_a_figure(self, files, arguments, expected):
        for name, text in files.items():
            self.write(name, text)
        command = self.next_command("main.py", *arguments)
        self.assertRegex(command, f"^{expected}$")
        self.assertEqual(self.total_up(command), 3)

    def test_a_stale_pyproject_hides_no_script(self):
        app = flower_apps.write(self)
        (app / "app.py").unlink()
        self.script("simulate()", "trial/main.py")
        self.assertEqual(self.next_command("trial"), "cd trial && fedcount rehearse main.py")

    def test_the_limit_on_open_files(self):
        self.python = flower_scripts.environment("1.5")
        self.script("serve(fed_avg(), 1)"), self.script("connect(Echo())", "client.py")
        arguments = "main.py", "--client", "client.py", "--python", self.python, "--nodes"
        command = self.next_command(*arguments, 30, limit="ulimit -n 40")
        self.assertIn("--nodes 4 ", command)
        self.assertGreater(self.total_up(f"ulimit -n 40; {command}"), 4 * 40)
        self.assertGreater(self.total_up(f"ulimit -Sn 24; {command} --nodes 12"), 12 * 40)

    def test_a_keyword_that_another_library_dropped(self):
        self.write("requirements.txt", "click==7.1\n")
        self.write("main.py", "import click\nclick.confirm('', gone=1)" + SENDS)
        self.assert_refused(
            "release of click that the script was written for.*try `python3 -m venv .* install -r"
            " requirements.txt && fedcount rehearse main.py --python .venv-rehearsal`",
            *("rehearse", "main.py"),
        )

    def test_a_timeout_advises_nothing_that_was_given(self):
        self.write("main.py", "while True: pass" + SENDS)
        ran = self.run_command("rehearse", "main.py", "--stop-after", 1, "--timeout", 0.2)
        self.assertIn("; raise --timeout, or shorten the rehearsal with --no-data; ", ran.err)
        self.assertIn("`fedcount rehearse main.py --stop-after 1 --timeout 60`", ran.err)

    def test_what_may_be_stored_has_no_argument(self):
        self.python = flower_scripts.environment("1.5")
        self.script("serve(fed_avg())")
        self.script("raise ValueError(f'bad key {sys.argv[1][6:]} in {sys.argv[2]}')", "client.py")
        with self.assertRaisesRegex(fedcount.FedcountError, "s3cr3t-0") as raised:
            self.rehearse("main.py", client="client.py --key=s3cr3t-{i} 12", nodes=2)
        self.assertRegex(
            failures.storable(raised.exception), r"^client 0 failed.*key <--key> in 12$"
        )


class CommandsTest(base.TestCase):
    @parameterized.named_parameters(
        ("no_config_name", "config_name=None", ["large", "small"]),
        ("absent_config", "config_name='base'", ["large", "small"]),
        ("default", "config_name='small'", []),
    )
    def test_hydra_is_told_a_config(self, keyword, expected):
        main = f"""
        import hydra, fedcount
        @hydra.main(config_path="conf", {keyword})
        def main(config): fedcount.Meter()
        main()
        """
        self.write("main.py", textwrap.dedent(main))
        self.write("conf/small.yaml", ""), self.write("conf/large.yaml", "")
        arguments = f" -- --config-name {expected[0]}" if expected else ""
        self.assert_refused(f"try `fedcount rehearse main.py{arguments}`", "rehearse", ".")


if __name__ == "__main__":
    absltest.main()
