"""Output that doesn't arrive whole is exit 2, and a shell's wildcards work on Windows."""

import os
import shlex

from absl.testing import absltest, parameterized

from fedcount._cli import wildcards
from tests.support import base, wire

_FULL = ("exec >/dev/full", "No space left")
_LOSSES = [
    ("ulimit -f 1; exec >out", "File too large"),
    ("exec >&-", "it is closed"),
    *([_FULL] if os.path.exists("/dev/full") else []),
]


class StreamsTest(base.TestCase):
    def setUp(self):
        super().setUp()
        many = wire.struct_type([wire.tensor(size) for size in range(99)])
        self.write("round.pb", wire.one_round(many, many))

    def in_shell(self, before, command, unbuffered="1"):
        script = f"{before}; exec {shlex.join(base.COMMAND)} {command}"
        environment = {"PYTHONUNBUFFERED": unbuffered, "PYTHONDONTWRITEBYTECODE": "1"}
        return self.spawn("sh", "-c", script, env=base.ENVIRONMENT | environment)

    @parameterized.product(loss=_LOSSES, unbuffered=["1", ""])
    def test_a_lost_report(self, loss, unbuffered):
        ran = self.in_shell(loss[0], "payload round.pb --json", unbuffered)
        self.assertEqual(ran.code, 2)
        self.assertRegex(ran.err, f"^error: stdout: the output is lost .*{loss[1]}.*\n$")

    @parameterized.parameters("--version", "count --help", "check")
    def test_any_lost_output(self, command):
        self.write("fedcount.toml", '[[budget]]\nsource = "round.pb"\nmax_up = 1')
        self.assertEqual(self.in_shell("exec >&-", command).code, 2)

    def test_with_nowhere_to_say_so(self):
        self.assertEqual(self.in_shell("ulimit -f 0; exec >out 2>err", "count int8").code, 2)

    def test_stderr_may_be_closed(self):
        ran = self.in_shell("exec 2>&-", "count round.pb --json")
        self.assertEqual((ran.code, ran.out), (0, self.output("count", "round.pb", "--json")))

    def test_wildcards(self):
        self.write("a[1].pb", "")
        self.assertEqual(
            wildcards.expanded(["*.pb", "a[1].*", "--include", "*.pb", "int8[?]*"]),
            ["a[1].pb", "round.pb", "a[1].pb", "--include", "*.pb", "int8[?]*"],
        )


if __name__ == "__main__":
    absltest.main()
