"""`Meter`, on NumPy's arrays and plain values."""

import concurrent.futures
import copy
import gc
import io
import itertools
import json
import os
import pickle
import random
import tracemalloc
import weakref
from unittest import mock

import numpy as np
from absl.testing import absltest, parameterized

import fedcount
import fedcount.testing
from fedcount._core import run_totals
from tests.support import base
from tests.support.meters import sent, total


class Unreadable:
    shape, dtype = (5,), np.dtype("float32")

    def __array__(self, *args, **kwargs):
        raise AssertionError("its values were read")


class MessagesTest(parameterized.TestCase):
    @parameterized.named_parameters(
        ("array", np.ones([3, 2], "float32"), 24, 6),
        ("nest", {"w": [np.ones(3, "int8")], "n": 7, "ok": True, "none": None}, 3 + 8 + 1, 3),
        ("numpy_number", np.float32(0.5), 4, 0),
        ("floats", [1, 0.5, 2], 24, 0),
        ("rows", [[1, 2], [3]], 24, 0),
        ("set", {1, 2, 3}, 24, 0),
        ("text", "float32[9] é", 13, 0),
        ("texts", ["ab", b"cde", bytearray(2), memoryview(np.ones(2))], 23, 0),
        ("ciphertexts", [1 << 2047, 5], 256 + 8, 0),
        ("type", fedcount.describe("float16[10]"), 20, 10),
        ("nested_type", (fedcount.describe("float16[10]"), 1), 28, 10),
        ("function", lambda: {"w": np.ones(2), "n": 1}, 24, 2),
        ("ragged", np.array([np.ones(2), np.ones(3)], object), 40, 5),
        ("values_unread", Unreadable(), 20, 5),
    )
    def test_size(self, message, size, parameters):
        up = sent(message)
        self.assertEqual((up.bytes, up.parameters, up.exact), (size, parameters, True))

    @parameterized.parameters((object(),), ({"a": [np.ones(1), random.Random()]},), ([iter([1])],))
    def test_what_has_no_size_is_refused_and_counts_nothing(self, message):
        meter = fedcount.Meter()
        with self.assertRaisesRegex(TypeError, "object|a/1 is Random|0 is an iterator"):
            meter.down(message, round=1, client=1)
        self.assertEqual((meter.recorded.rounds, meter.recorded.clients), (0, 0))

    def test_a_buffer_counts_whole_and_a_file_is_refused(self):
        meter, buffer = fedcount.Meter(), io.BytesIO()
        buffer.write(b"a\nb")
        self.assertIs(meter.up(buffer, round=1, client=1), buffer)
        self.assertEqual((meter.recorded.heaviest.up.bytes, buffer.write(b"c")), (3, 1))
        with open(__file__, "rb") as file, self.assertRaisesRegex(TypeError, "BufferedReader"):
            sent(file)

    def test_an_object_of_settings_is_not_left_out(self):
        options = type("Options", (), {})()
        options.rate = 0.1
        with self.assertRaisesRegex(TypeError, "options is Options"):
            sent({"w": np.ones(1), "options": options})

    def test_an_unknown_size_is_a_lower_bound(self):
        up = sent([np.ones(2), np.array(["ab", "c"])])
        self.assertEqual((up.bytes, up.exact), (16, False))

    def test_sparse_and_bits(self):
        message = {"w": np.array([0, 1, 0, 2, 3], "float32"), "i": np.ones(1, "int8"), "loss": 0.0}
        self.assertEqual(sent(message, sparse=True).bytes, 3 * (4 + 4) + (1 + 4) + 8)
        packed = sent(message, bits=8)
        self.assertEqual((packed.bytes, packed.packed_bytes), (20 + 1 + 8, 5 + 1 + 8))
        self.assertEqual(sent(message, sparse=True, bits=8).packed_bytes, 3 * (1 + 4) + 5 + 8)
        self.assertFalse(sent(fedcount.describe("float32[3]"), sparse=True).exact)

    @parameterized.parameters(
        ({"bits": 0}, ValueError),
        ({"bits": "8"}, TypeError),
        ({"sparse": "yes"}, TypeError),
        ({"name": ""}, ValueError),
        ({"name": 1}, TypeError),
        ({"client": [1]}, TypeError),
        ({"round": np.ones(2)}, TypeError),
    )
    def test_bad_options(self, options, error):
        meter = fedcount.Meter()
        with self.assertRaisesRegex(error, next(iter(options))):
            meter.up(1, **{"round": 1, "client": 1} | options)
        self.assertEqual(meter.recorded.rounds, 0)

    def test_it_returns_the_message_and_keeps_none_of_it(self):
        meter, message = fedcount.Meter(), {"w": np.ones(3)}
        alive = weakref.ref(message["w"])
        gc.disable()
        self.addCleanup(gc.enable)
        self.assertIs(meter.down(message, round=1, client=1, sparse=True), message)
        del message
        self.assertIsNone(alive())
        self.assertEqual(list(meter.up(iter([4, 5]), round=1, client=1)), [4, 5])


class RunTest(base.TestCase):
    def test_labels_are_numbered_as_they_come(self):
        meter = fedcount.Meter()
        for size, (number, client) in enumerate([(5, "b"), (6, "a"), ("x", "b"), (4, ("c", 1))]):
            meter.up(bytes(size), round=number, client=client)
        meter.down(bytes(9), round=np.int64(6), client="b")
        sizes = {key: one.down.bytes + one.up.bytes for key, one in meter.recorded.payloads.items()}
        self.assertEqual(sizes, {(1, 0): 0, (2, 0): 9, (2, 1): 1, (3, 0): 2, (4, 2): 3})

    def test_names_and_scores_are_kept_and_stored(self):
        meter = fedcount.Meter()
        meter.score(round="start", accuracy=np.float32(0.25))
        for number in (10, 20):
            meter.score(round=number, loss=float("nan") if number == 10 else 1)
            for client in ("ann", ("bo", np.int64(2))):
                meter.up(
                    meter.down(bytes(number), round=number, client=client) * 2,
                    round=number,
                    client=client,
                )
            meter.score(round=number, accuracy=number / 40)
        run = meter.recorded
        self.assertEqual((run.client_names, run.round_names), (("ann", ("bo", 2)), (10, 20)))
        keys = "round name clients down_bytes up_bytes cumulative_bytes scores".split()
        self.assertEqual(
            [[row[key] for key in keys] for row in run.series()],
            [
                [0, None, 0, 0, 0, 0, {"accuracy": 0.25}],
                [1, 10, 2, 20, 40, 60, {"accuracy": 0.25}],
                [2, 20, 2, 40, 80, 180, {"loss": 1, "accuracy": 0.5}],
            ],
        )
        self.write("run.json", json.dumps(run.to_dict(), allow_nan=False))
        self.assertEqual(fedcount.load("run.json"), run)

    @parameterized.parameters(({},), ({"accuracy": "0.9"},), ({"accuracy": np.ones(2)},))
    def test_bad_scores(self, scores):
        with self.assertRaisesRegex((TypeError, ValueError), "accuracy"):
            fedcount.Meter().score(round=1, **scores)

    def test_reading_the_total_adds_up_each_message_once(self):
        meter, plus, added = fedcount.Meter(), run_totals.plus, []

        def counting(total, messages):
            added.extend(messages := list(messages))
            return plus(total, messages)

        with mock.patch.object(run_totals, "plus", counting):
            for number in range(1, 101):
                meter.up(bytes(number), round=number, client=0)
                self.assertEqual(meter.recorded.total.up.bytes, number * (number + 1) // 2)
        self.assertLen(added, 100)

    @parameterized.parameters(range(5))
    def test_messages_may_come_in_any_order(self, seed):
        chance, meter, expected = random.Random(seed), fedcount.Meter(), {}
        first = itertools.product(range(6), range(2))
        late = ((chance.randrange(6), chance.randrange(2)) for _ in range(40))
        for number, client in (*first, *late):
            size = 10 if len(expected) < 12 else chance.choice([10, 20])
            meter.up(bytes(size), round=number, client=client)
            expected[number + 1, client] = expected.get((number + 1, client), 0) + size
            sizes = {key: one.up.bytes for key, one in meter.recorded.payloads.items()}
            self.assertEqual(sizes, expected)
            self.assertEqual(meter.recorded.total.up.bytes, sum(expected.values()))

    def test_a_download_after_an_upload_opens_a_phase(self):
        meter = fedcount.Meter()
        for send in (meter.down, meter.down, meter.up, meter.down, meter.up, meter.down, meter.up):
            send(1, round=1, client=1)
        payload = meter.recorded.payloads[1, 0]
        self.assertEqual([one.phase for one in payload.transfers], [1, 1, 1, 2, 2, 3, 3])
        self.assertEqual((payload.down.bytes, payload.up.bytes), (32, 24))

    @parameterized.named_parameters(
        ("rounds", lambda at: {"round": at // 4, "client": at % 4}),
        ("one_round", lambda at: {"round": 0, "client": 0}),
    )
    def test_memory_does_not_grow_with_equal_messages(self, place):
        def held_after(count):
            meter, message = fedcount.Meter(), np.ones(3)
            for at in range(count):
                meter.up(meter.down(message, **place(at)), **place(at))
            gc.collect()
            with_it = tracemalloc.get_traced_memory()[0]
            self.assertEqual(total(meter.recorded, "up"), count * 24)
            del meter
            gc.collect()
            return with_it - tracemalloc.get_traced_memory()[0]

        tracemalloc.start()
        self.addCleanup(tracemalloc.stop)
        self.assertLess(held_after(1000), held_after(100) + 2000)

    def test_threads(self):
        meter = fedcount.Meter()

        def client(name):
            for number in range(100):
                meter.up(bytes(name), round=number, client=name)

        with concurrent.futures.ThreadPoolExecutor(8) as pool:
            list(pool.map(client, range(8)))
        run = meter.recorded
        self.assertEqual((run.rounds, run.clients, total(run, "up")), (100, 8, 100 * 28))

    def test_no_copy_loses_a_message(self):
        meter = fedcount.Meter()
        self.assertIs(copy.deepcopy({"meter": meter})["meter"], meter)
        with self.assertRaisesRegex(TypeError, "process that made it"):
            pickle.dumps(meter)
        if hasattr(os, "fork"):
            code = (
                "import os, fedcount; meter = fedcount.Meter()\n"
                "os.wait() if os.fork() else meter.up(1, round=1, client=1)"
            )
            self.assertIn("process that made it", self.spawn(base.COMMAND[0], "-c", code).err)

    def test_it_has_all_that_a_run_has(self):
        meter = fedcount.Meter()
        for number, client in itertools.product(range(3), "ab"):
            meter.down(np.ones(100, "float32"), round=number, client=client, name="model")
            meter.up(np.ones(100, "float32"), round=number, client=client, name="update", bits=4)
        run = meter.recorded
        self.assertNotRegex(str(run), r"\?|Flower|wire|rehears|node")
        fedcount.testing.assert_payload(run, max_up=50, max_total=2700)
        with self.assertRaisesRegex(AssertionError, "update/value"):
            fedcount.testing.assert_payload(run, max_up=49)
        self.write("run.json", json.dumps(run.to_dict()))
        compared = fedcount.compare({"live": run, "stored": "run.json"})
        self.assertEqual(compared.entries["stored"].to_dict(), run.to_dict())
        self.assertRegex(str(compared), r"stored +400 B +50 B .* 2\.70 kB")

    def test_errors_about_a_model_point_to_it(self):
        with self.assertRaisesRegex(TypeError, "fedcount.Meter"):
            fedcount.payload({"w": np.ones(1)})
        with self.assertRaisesRegex(TypeError, "pass its `recorded`"):
            fedcount.compare({"a": fedcount.Meter(), "b": fedcount.Meter()})
        np.savez("model.npz", w=np.ones(1))
        self.assert_refused("fedcount.Meter", "payload", "model.npz")
        self.assert_refused("fedcount.Meter", "compare", "model.npz", "int8", "--clients", "2")


if __name__ == "__main__":
    absltest.main()
