import csv
import io
import os
import signal
import subprocess
import sys

import numpy as np
from absl.testing import absltest, parameterized

import fedcount
from tests.support import base, wire

MODEL = "<trainable=<a=<w=float32[100,30],b=float32[30]>,c=float32[9]>,non_trainable=<float32[2]>>"


class CountTest(base.TestCase):
    def test_table(self):
        self.assertEqual(
            self.output("count", "<kernel=float32[784,10],bias=float32[10]>"),
            """\
name              shape     elements   bytes  share
---------------------------------------------------
kernel            [784,10]     7,840  31,360  99.9%
bias              [10]            10      40   0.1%
---------------------------------------------------
total, 2 tensors               7,850  31,400

7,850 parameters (31.40 kB) in float32
""",
        )

    def test_unknown_sizes_are_marked(self):
        table = self.output("count", "<a=int32[2,2],b=int32[?,1]>")
        self.assertRegex(table, r"b +\[\?,1\] +\? +\? +\?")
        self.assertRegex(table, "total, 2 tensors +≥ 4 +≥ 16")
        self.assertIn('b,"[?,1]",int32,,,32', self.output("count", "<b=int32[?,1]>", "--csv"))

    @parameterized.parameters(
        (["--trainable"], {"trainable/a/w": 3000, "trainable/a/b": 30, "trainable/c": 9}),
        (
            ["--include", "*/a/*", "--include", "non*", "--exclude", "*w"],
            {"trainable/a/b": 30, "non_trainable/0": 2},
        ),
        (["--depth", 1], {"trainable": 3039, "non_trainable": 2}),
        (["--top", 1], {"trainable/a/w": 3000, "(the rest)": 41}),
        (["--depth", 2, "--top", 2], {"trainable/a": 3030, "trainable/c": 9, "(the rest)": 2}),
    )
    def test_options(self, options, expected):
        rows = csv.DictReader(io.StringIO(self.output("count", MODEL, "--csv", *options)))
        self.assertEqual({row["path"]: int(row["elements"]) for row in rows}, expected)

    def test_roles(self):
        wire.checkpoint(self.folder / "c", {"w": np.ones(3, "f4"), "w/Adam": np.ones(3, "f4")})
        self.assertIn(
            "3 parameters (12 B) in float32\noptimizer: 3 elements (12 B)",
            self.output("count", "c"),
        )
        self.assertEqual(
            [row["path"] for row in self.json("count", "c", "--role", "optimizer")["tensors"]],
            ["w/Adam"],
        )
        self.assert_refused("doesn't say which tensors are trainable", "count", "c", "--trainable")

    def test_an_empty_result_warns(self):
        for arguments in (["<>"], [MODEL, "--include", "nothing"]):
            ran = self.run_command("count", *arguments)
            self.assertEqual(ran.code, 0)
            self.assertRegex(ran.err, "warning: .*no tensors")

    @parameterized.parameters("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32")
    def test_type_text_as_people_save_it(self, encoding):
        data = "<\r\n\tвес=float32[2,3]\r\n>\r\n".encode(encoding)
        expected = fedcount.describe("<вес=float32[2,3]>").to_dict()
        self.assertEqual(self.json("count", "-", stdin=data), expected)
        self.assertEqual(self.json("count", self.write("type.txt", data)), expected)
        report = self.write(
            "report.json", self.output("count", "type.txt", "--json").encode(encoding)
        )
        self.assertEqual(self.json("count", report), expected)

    def test_another_encoding_is_named(self):
        self.assert_refused(
            "save the text with the encoding UTF-8", "count", "-", stdin="<é=int8>".encode("cp1252")
        )

    @parameterized.parameters(
        "modle", "model.keras", "T", "float32.npz", "runs/ckpt-7", "nothing.py:model", "w[0].npz"
    )
    def test_a_mistyped_name_is_a_missing_file(self, source):
        self.assert_refused("no such file", "count", source)

    def test_bad_usage(self):
        self.assert_refused("column 9: expected", "count", "float32[")
        self.assert_refused("can't be used together", "count", "int8", "--json", "--csv")
        self.assert_refused("No such command", "tally")

    def test_code_runs_once_and_keeps_stdout_clean(self):
        self.write("code/helper_of_weights.py", "SIZE = 5")
        self.write(
            "code/weights.py",
            "import numpy, helper_of_weights\nprint('loading')\nnumber = 3\n"
            "def make():\n    print('called')\n    return [numpy.zeros(helper_of_weights.SIZE)]\n"
            "def broken():\n    return 1 / 0\ndef leaves():\n    raise SystemExit(0)\n",
        )
        ran = self.run_command("count", "code/weights.py:make", "--csv")
        self.assertEqual(
            (ran.out.split("\n")[1][:15], ran.err), ("0,[5],float64,5", "loading\ncalled\n")
        )
        self.assert_refused(
            "ZeroDivisionError at weights.py, line 8", "count", "code/weights.py:broken"
        )
        self.assert_refused("raised SystemExit", "count", "code/weights.py:leaves")
        self.assert_refused("did you mean 'make'", "count", "code/weights.py:mkae")
        self.assert_refused("can't describe int", "count", "code/weights.py:number")
        self.assertEqual(self.json("count", "numpy:True_")["total"]["bytes"], 1)

    def test_one_sources_code_does_not_change_what_the_next_means(self):
        for folder, size in [("old", 1), ("new", 50)]:
            self.write(f"{folder}/net.py", f"import numpy\nweights = numpy.zeros({size})")
            self.write(
                f"{folder}/train.py",
                "import os, sys, net\nsys.path.pop(0)\nos.chdir(os.path.dirname(__file__))\n"
                "def weights():\n    import net\n    return net.weights",
            )
        sources = ("old/train.py:weights", "new/train.py:weights", "old/net.py:weights")
        entries = self.json("compare", *sources)["entries"]
        self.assertEqual([entry["total"]["elements"] for entry in entries], [1, 50, 1])


class ProcessTest(base.TestCase):
    def start(self, *arguments):
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        # A shell that runs this in the background would have it ignore Ctrl-C.
        self.addCleanup(
            signal.signal, signal.SIGINT, signal.signal(signal.SIGINT, signal.default_int_handler)
        )
        return self.enter_context(
            subprocess.Popen([*base.COMMAND, *arguments], env=base.ENVIRONMENT, **pipes)
        )

    def test_counting_a_checkpoint_imports_nothing_heavy(self):
        wire.checkpoint(self.folder / "c", {"w": np.ones(3, "f4")})
        script = (
            "import sys, fedcount.testing; from fedcount import *; read('c');"
            "print(*{name.partition('.')[0] for name in sys.modules})"
        )
        loaded = self.spawn(sys.executable, "-c", script).out.split()
        self.assertIn("google_crc32c", loaded)
        self.assertNoCommonElements(
            loaded, ["tensorflow", "tensorflow_federated", "h5py", "matplotlib", "numpy", "rich"]
        )

    def test_a_closed_pipe_ends_quietly(self):
        process = self.start("count", f"<{'int8,' * 5000}int8>", "--json")
        process.stdout.close()
        self.assertEqual((process.stderr.read(), process.wait()), (b"", 141))

    @parameterized.parameters((signal.SIGINT, 130), (signal.SIGTERM, 143))
    def test_an_interrupted_export_leaves_nothing(self, number, code):
        self.write("g.pb", wire.constant_graph([500_000_000]))
        process = self.start("graph", "g.pb", "--output", "out")
        while process.poll() is None and not list(self.folder.glob(".*/constants.npz")):
            os.sched_yield()
        process.send_signal(number)
        self.assertEqual(
            (process.stderr.read(), process.wait(), self.listing()), (b"", code, ["g.pb"])
        )

    def test_output_is_utf8_whatever_the_locale(self):
        ran = self.spawn(
            *base.COMMAND,
            "count",
            "<é=int8[?],int8>",
            env=base.ENVIRONMENT | {"PYTHONIOENCODING": "ascii"},
            encoding="utf-8",
        )
        self.assertEqual(ran.code, 0, ran.err)
        self.assertContainsInOrder(["é", "≥ 1"], ran.out)


if __name__ == "__main__":
    absltest.main()
