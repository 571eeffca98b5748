"""What the command does to the files that it writes, and with pipes."""

import os
import stat
import threading

import numpy as np
from absl.testing import absltest, parameterized

import fedcount
from tests.support import base, wire


class FilesTest(base.TestCase):
    def setUp(self):
        super().setUp()
        self.round = wire.one_round(wire.tensor(3), wire.tensor(3))
        self.write("round.pb", self.round)
        np.savez("w.npz", np.arange(9.0))

    @parameterized.parameters(
        ("payload round.pb --save", "model.h5", b"\x89HDF\r\n\x1a\n"),
        ("payload round.pb --save", "frozen.pb", wire.constant_graph([2])),
        ("payload round.pb --save", "base.json", b'{"schema": 1, "kind": "payload"}'),
        ("compare round.pb round.pb --output", "notes.svg", b"notes"),
        ("hist w.npz --output", "model.png", b"PK\x03\x04"),
    )
    def test_another_kind_of_file_is_never_replaced(self, command, name, content):
        file = self.write(name, content)
        self.assert_refused(f"{name}: exists, and is not .* left as it is", *command.split(), name)
        with self.assertRaisesRegex(fedcount.FedcountError, "left as it is"):
            fedcount.save_computation("round.pb", name)
        self.assertEqual(file.read_bytes(), content)

    @parameterized.parameters(b"", wire.one_round(wire.tensor(), wire.tensor()))
    def test_its_own_kind_is_replaced_and_keeps_its_mode(self, content):
        file = self.write("saved.pb", content)
        file.chmod(0o640)
        self.output("payload", "round.pb", "--save", file)
        self.assertEqual(
            (file.read_bytes(), stat.S_IMODE(file.stat().st_mode)), (self.round, 0o640)
        )

    @parameterized.parameters("chart.png", "chart.svg")
    def test_a_chart_replaces_a_chart(self, name):
        self.output("hist", "w.npz", "--output", name)
        first = (self.folder / name).read_bytes()
        self.output("hist", "w.npz", "--output", name, "--bins", 2)
        self.assertNotEqual((self.folder / name).read_bytes(), first)

    def test_stdout_and_a_folder_are_refused(self):
        self.assert_refused("never to stdout", "payload", "round.pb", "--save", "-")
        self.assert_refused("is a folder", "payload", "round.pb", "--save", ".")
        self.assertEqual(self.listing(), ["round.pb", "w.npz"])

    def piped(self, data):
        os.mkfifo("pipe")
        writer = threading.Thread(target=self.write, args=("pipe", data), daemon=True)
        writer.start()
        self.addCleanup(writer.join, 5)
        return "pipe"

    def test_a_report_from_a_pipe(self):
        report = self.output("payload", "round.pb", "--json")
        entries = self.json("compare", self.piped(report), "round.pb")["entries"]
        self.assertEqual([entry["up"]["bytes"] for entry in entries], [12, 12])

    def test_a_pipe_whose_command_failed(self):
        self.assert_refused("pipe: nothing came through", "compare", self.piped(""), "round.pb")


if __name__ == "__main__":
    absltest.main()
