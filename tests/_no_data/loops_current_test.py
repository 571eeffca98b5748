"""Plain loops with a `Meter` and no data: what is absent, what is known, and what decides it."""

import textwrap
from unittest import mock

from absl.testing import absltest, parameterized

import fedcount
from fedcount._no_data import memory
from tests.support import base

_OPENING = """\
import glob, importlib, json, os, pathlib, random, sys, time
import fedcount
import numpy as np
meter = fedcount.Meter()
def send(message, **options):
    meter.up(message, round=0, client=0, **options)
"""


class LoopsTest(base.TestCase):
    def rehearse(self, code, **options):
        self.write("main.py", _OPENING + textwrap.dedent(code))
        run = fedcount.rehearse("main.py", data=False, **options)
        self.warnings = "\n".join(run.warnings)
        return run

    def sent(self, code):
        """Returns the dtype and the shape of each tensor that is sent, by its path."""
        run = self.rehearse(code)
        self.assertTrue(run.complete, run.warnings)
        tensors = (one for transfer in run.payloads[1, 0].transfers for one in transfer.tensors)
        return {one.path.removeprefix("train/"): (one.dtype, one.shape) for one in tensors}

    def test_what_is_absent_is_stood_in_for_anywhere_and_listed_in_one_line(self):
        found = self.sent("""
            import absent_plots
            try:
                import absent_speedups
            except ImportError:
                absent_speedups = None
            importlib.import_module("absent_plots.themes").use("dark")
            def rows():
                from absent_resampling.over import Resampler
                with open("data/rows.json") as file:
                    return Resampler().resample(json.load(file))
            try:
                absent_plots.scatter(rows())
            except KeyboardInterrupt:
                pass
            except OSError:
                sys.exit("there are no rows")
            try:
                width = len(open("cache.txt").read())
            except OSError:
                width = 3
            send({"w": np.ones(width if absent_speedups is None else 9)})
        """)
        self.assertEqual(found, {"w": ("float64", (3,))})
        listed = "the modules absent_plots, absent_resampling; the file data/rows.json\n"
        self.assertIn(listed, self.warnings + "\n")

    def test_what_an_absent_file_or_folder_decides_is_unknown(self):
        found = self.sent("""
            config = json.loads(pathlib.Path("config.json").read_text())
            classes = glob.glob("images/*"), list(pathlib.Path("images").glob("*/*.png"))
            send({
                "hidden": np.zeros((config["hidden"], 10), "float32"),
                "by default": np.zeros((4, config.get("width", 7))),
                "optional": np.zeros(2 if config["bias"] is None else 3),
                "globbed": np.zeros((5, len(classes[0]), len(classes[1]))),
                "listed": np.zeros(len(os.listdir("images"))),
            })
        """)
        shapes = {"hidden": (None, 10), "by default": (4, None), "globbed": (5, None, None)}
        shapes |= {"optional": (None,), "listed": (None,)}
        self.assertEqual({path: shape for path, (_, shape) in found.items()}, shapes)
        self.assertEqual(found["hidden"][0], "float32")

    def test_a_skipped_download_leaves_its_folder_with_unknown_files(self):
        found = self.sent("""
            from torchvision.datasets import MNIST
            MNIST("data/raw", download=True)
            os.mkdir("data/shards")
            from torchvision import datasets
            datasets.__dict__["CIFAR10"]("data/other"), vars(datasets)["SVHN"]
            send({"known": np.ones(2), "files": np.ones(len(os.listdir("data/raw")))})
        """)
        self.assertEqual(found, {"known": ("float64", (2,)), "files": ("float64", (None,))})

    @parameterized.parameters(
        ("import own_package", "No module named 'own_package'"),
        ("import numpy.absent", "No module named 'numpy.absent'"),
    )
    def test_an_import_that_no_data_or_install_would_mend_fails(self, line, error):
        self.write("src/own_package/__init__.py", "")
        with self.assertRaisesRegex(fedcount.FedcountError, error):
            self.rehearse(f"{line}\nsend(1)")

    def test_known_elements_stay_and_the_deciding_line_is_named(self):
        run = self.rehearse("""
            x, w = np.load("x.npy"), np.zeros((20, 3), "float32")
            w = w - 0.1 * x.mean()
            rank = int(abs(w).sum())
            kept = w[:rank]
            send({"dense": w, "kept": kept})
            send(np.sign(w), name="signs", bits=1)
            send(w, name="sparse", sparse="bitmask")
        """)
        tensors = {t.path: t for one in run.payloads[1, 0].transfers for t in one.tensors}
        dense = tensors["train/dense"]
        self.assertEqual((dense.dtype, dense.elements, dense.bytes), ("float32+", 60, None))
        self.assertEqual(tensors["train/kept"].shape, (None, 3))
        self.assertRegex(self.warnings, r"`rank = .*`\) makes the size of train/kept unknown")
        [signs] = (one for path, one in tensors.items() if path.startswith("signs"))
        self.assertEqual((signs.elements, signs.bits), (60, 1))
        sparse = {
            path.rpartition("/")[2]: t.elements for path, t in tensors.items() if "spa" in path
        }
        self.assertEqual(sparse, {"values": None, "mask": 60})

    @parameterized.parameters(
        ("np.random.choice(clients, 3, replace=False)", 10_000, True),
        ("[clients[at] for at in np.random.permutation(9)[:3]]", None, True),
        ("random.sample(clients, 3)", 60, False),
        ("[one for one in clients[:3] if x.mean() > 0]", None, False),
    )
    def test_drawn_clients_count_unless_the_data_or_a_deadline_drops_them(
        self, drawn, deadline, is_known
    ):
        run = self.rehearse(f"""
            class Client:
                def __init__(self, name):
                    self.name, self.weights = name, [np.ones(5)]
            x, clients = np.load("x.npy"), [Client(name) for name in range(9)]
            for number in range(2):
                for client in {drawn}:
                    started = time.time()
                    client.weights[0] -= x.mean()
                    if {deadline} is None or time.time() - started < {deadline}:
                        meter.up(client.weights, round=number, client=client.name)
        """)
        up = run.total.up
        self.assertEqual((up.exact, up.bytes), (True, 2 * 3 * 40) if is_known else (False, 0))
        if is_known:
            self.assertEqual(run.heaviest.up.bytes, 40)

    def test_a_loop_that_stops_at_a_budget_of_unknown_sizes_counts_no_later_round(self):
        run = self.rehearse("""
            x = np.load("x.npy")
            for number in range(3):
                meter.up({"kept": x[x > 0], "dense": np.ones(5)}, round=number, client=0)
                if meter.recorded.total.up.bytes > 1000:
                    break
        """)
        self.assertEqual((run.total.up.exact, run.total.up.bytes), (False, 40))

    def test_a_progress_bar_that_is_stood_in_for_gives_its_items(self):
        code = """
            from tqdm.auto import tqdm
            for number in (bar := tqdm(range(4))):
                bar.set_description(f"round {number}")
                meter.up(np.ones(5), round=number, client=0)
        """
        up = self.rehearse(code, stubs=["tqdm"]).total.up
        self.assertEqual((up.exact, up.bytes), (True, 4 * 40))

    def test_runs_go_one_at_a_time_where_memory_is_short(self):
        with mock.patch.object(memory, "for_a_second_run", return_value=1) as share:
            found = self.sent("""
                x = np.load("x.npy")
                rate = 0.1 if x.max() > 0 else 0.2
                send({"known": np.ones(4), "by a test": np.ones(1 if x.min() > 0 else 2)})
            """)
        self.assertEqual(found, {"known": ("float64", (4,)), "by a test": ("float64", (None,))})
        share.assert_called_once()


if __name__ == "__main__":
    absltest.main()
