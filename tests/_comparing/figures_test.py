"""Declared widths, means, bits per parameter, and the options that adjust every entry."""

import csv
import dataclasses
import io
import sys

import numpy as np
from absl.testing import absltest

import fedcount
from tests.support import base, wire


def uploads(*messages, **options):
    """Each message is what one client sends in the only round."""
    meter = fedcount.Meter()
    for client, message in enumerate(messages):
        meter.up({"w": message}, round=1, client=client, **options)
    return meter.recorded


def row(compared, columns):
    """Returns the cells of the last row, without its name."""
    lines = [line for line in compared.to_markdown(columns=columns).split("\n") if "|" in line]
    return lines[-1].strip("| ").split(" | ")[1:]


class WidthsTest(base.TestCase):
    def test_a_declared_width_is_what_is_sent(self):
        weights = np.ones(250_000, "float32")
        runs = {"full": uploads(weights), "sign": uploads(weights, bits=1)}
        compared = fedcount.compare(runs, uplink="1Mbit/s")
        self.assertEqual(
            row(compared, "up,ratio,time,run,run_ratio,up_mean,bits_per_parameter"),
            ["31.25 kB", "0.03×", "250 ms", "31.25 kB", "0.03×", "31.25 kB", "1.00"],
        )
        self.assertRegex(str(compared), r"float32\[250000\] at 1 bit +-968,750")
        self.assertRegex(compared.to_latex(), r"(?m)^\\multicolumn.*packed bytes")
        self.assertIn("31.25 kB", [text.get_text() for text in compared.plot().axes[0].texts])
        entry = compared.to_dict()["entries"][1]
        self.assert_holds(entry["headline"], {"up": 31_250, "ratio": {"run": 1 / 32}})
        self.assertEqual(entry["traffic"]["client_seconds_per_round"]["up"], 0.25)
        _, record = csv.DictReader(io.StringIO(compared.to_csv()))
        keys = "up_bytes", "up_seconds", "run_packed_ratio", "basis"
        self.assertEqual(
            [record[key] for key in keys], ["1000000", "0.25", "0.03125", "packed_bytes"]
        )

    def test_a_secure_sum_is_packed_only_on_request(self):
        self.write("a", wire.one_round(wire.tensor(10), wire.tensor(100)))
        self.write("b", wire.one_round(wire.tensor(10), wire.tensor(100, dtype=wire.INT32), 8))
        command = "compare", "a", "b", "--columns=up,time", "--uplink=100B/s"
        self.assertRegex(self.output(*command), "b +400 B +4.00 s")
        self.assertRegex(self.output(*command, "--packed"), "b +100 B +1.00 s\n\nSizes are packed")

    def test_bits_per_parameter_are_of_the_baselines_model(self):
        weights = np.ones(1000, "float32")
        top = np.where(np.arange(1000) < 10, weights, 0)
        compared = fedcount.compare({"full": uploads(weights), "top": uploads(top, sparse=True)})
        # 10 values and 10 indices, of 32 bits each.
        self.assertEqual(
            [e["bits_per_parameter"] for e in compared.to_dict()["entries"]], [32, 0.64]
        )
        self.assertIn(
            "1,000 parameters of full", compared.to_markdown(columns="bits_per_parameter")
        )


class ParametersTest(base.TestCase):
    def test_integers_that_are_summed_are_no_indices(self):
        tensors = fedcount.describe("<counts=int32[10],sums=float32[10]>")
        rounds = {
            name: fedcount.Payload((fedcount.Transfer("up", f"federated_{name}", 1, tensors),))
            for name in ("sum", "aggregate")
        }
        self.assertRegex(
            fedcount.compare(rounds).to_markdown(columns="up_parameters"),
            r"sum \| 20 \|\n\| aggregate \| ≥ 10 ",
        )


class MeansTest(base.TestCase):
    def test_a_mean_is_shown_where_it_differs_from_the_heaviest(self):
        uniform = uploads(np.ones(800, "int8"), np.ones(800, "int8"))
        mixed = uploads(np.ones(800, "int8"), np.ones(100, "int8"))
        self.assertNotIn("mean", str(fedcount.compare({"a": uniform, "b": uniform})))
        compared = fedcount.compare({"a": uniform, "b": mixed})
        self.assertRegex(str(compared), r"down +up +mean up +both.*\n.*\n.*\nb +0 B +800 B +450 B")
        self.assertEqual(compared.to_dict()["entries"][1]["headline"]["up_mean"], 450)


class OptionsTest(base.TestCase):
    def setUp(self):
        super().setUp()
        self.write("known", wire.one_round(wire.tensor(10), wire.tensor(100)))
        self.write("open", wire.one_round(wire.tensor(10), wire.tensor(-1)))

    def test_a_glob_needs_to_match_in_only_one_entry(self):
        flags = "--assume=update=50", "--bits=update=2", "--include=update"
        options = {"assume": {"update": 50}, "bits": {"update": 2}, "include": "update"}
        compared = fedcount.compare({"known": "known", "open": "open"}, **options)
        self.assertEqual(row(compared, "down,up,ratio"), ["0 B", "13 B", "0.52×"])
        self.assertRegex(compared.to_latex(), r"(?m)^\\multicolumn.* assumed widths of update")
        self.assertRegex(compared.to_latex(), r"(?m)^\\multicolumn.* open rest on assumed sizes")
        self.assertEqual(self.json("compare", "known", "open", *flags), compared.to_dict())
        self.assert_refused(
            "--bits: the glob 'w' matches no", "compare", "known", "open", "--bits=w=1"
        )

    def test_models_take_the_options_too(self):
        models = {"a": "<w=float32[100],b=int8[9]>", "b": "<v=float32[100]>"}
        compared = fedcount.compare(models, bits={"v": 4}, exclude="b")
        self.assertEqual(row(compared, "bytes,bytes_ratio"), ["50 B", "0.12×"])

    def test_a_model_labels_the_changes(self):
        runs = {"a": uploads([np.ones(4)]), "b": uploads([np.ones(4)], bits=8)}
        (change,) = fedcount.compare(runs, model="<kernel=float64[4]>").changes
        self.assertEqual(change.after.label, "kernel")

    def test_another_interpreter_builds_each_reference(self):
        self.write("nets.py", "import numpy\ndef net():\n    return {'w': numpy.ones(7)}\n")
        compared = fedcount.compare({"a": "int8[1]", "b": "nets.py:net"}, python=sys.executable)
        self.assertEqual(row(compared, "bytes"), ["56 B"])
        self.assert_refused("no-python", "compare", "int8", "nets.py:net", "--python=no-python")

    def test_what_the_server_and_a_client_hold(self):
        held = fedcount.describe("<state=float32[30]@SERVER,data={float32[?]}@CLIENTS>")
        sent = fedcount.payload("known")
        rounds = {"a": uploads(np.ones(1)), "b": dataclasses.replace(sent, held=held)}
        compared = fedcount.compare(rounds)
        self.assertEqual(row(compared, "server_holds,client_holds"), ["120 B", "?"])
        self.assertIn("| a | ? |", compared.to_markdown(columns="server_holds"))


class SweepTest(base.TestCase):
    def test_a_sweep_is_plotted_against_its_setting(self):
        swept = fedcount.sweep(lambda size: uploads(np.ones(size, "int8")), {"size": [2, 5]})
        lines = swept.plot().axes[0].lines
        self.assertIn([[2, 2], [5, 5]], [line.get_xydata().tolist() for line in lines])


if __name__ == "__main__":
    absltest.main()
