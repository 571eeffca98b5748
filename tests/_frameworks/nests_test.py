import collections
import dataclasses
import datetime
import functools
import pathlib
import types

import numpy as np
from absl.testing import absltest

import fedcount

Weights = collections.namedtuple("Weights", ["trainable", "non_trainable"])


@dataclasses.dataclass
class State:
    weights: Weights
    step: object
    nothing: None = None


class NestsTest(absltest.TestCase):
    def test_containers_give_paths_and_flags(self):
        same = np.zeros([2, 3], np.float16)
        state = State(Weights([same, same], {"mean": np.zeros(4)}), np.int32(1))
        self.assertEqual(
            [(t.path, t.bytes, t.trainable) for t in fedcount.describe((state, np.array(["a"])))],
            [
                ("0/weights/trainable/0", 12, True),
                ("0/weights/trainable/1", 12, True),
                ("0/weights/non_trainable/mean", 32, False),
                ("0/step", 4, None),
                ("1", None, None),
            ],
        )

    def test_wrong_kinds(self):
        cases = [
            (3, "can't describe int"),
            (None, "can't describe NoneType"),
            ({"a": [None, "text"], "b": 1}, "a/1 is str"),
            ({"a": [np.zeros(1), object()]}, "a/1 is object"),
            ([np.zeros(1), types.SimpleNamespace(w=[np.zeros(1)])], "1 is SimpleNamespace"),
            (pathlib.Path("model.keras"), "fedcount.read"),
            (lambda x: x, "must take no arguments"),
        ]
        for value, message in cases:
            with self.subTest(message), self.assertRaisesRegex(TypeError, message):
                fedcount.describe(value)

    def test_plain_numbers_and_text_beside_tensors_are_left_out_with_one_warning(self):
        held = fedcount.describe({"epoch": 3, "w": np.zeros(2), "lr": 0.1, "run": {"name": "a"}})
        self.assertEqual((held.elements, held.exact, len(held.warnings)), (2, True, 1))
        self.assertEndsWith(held.warnings[0], "left out: epoch, lr, run/name")

    def test_so_is_any_object_that_holds_only_such_things(self):
        options = types.SimpleNamespace(
            rate=0.1, classes={"a", "b"}, layer=State, act=np.dtype("f4")
        )
        held = fedcount.describe({"w": np.zeros(2), "options": options, "day": datetime.date.min})
        self.assertEqual((held.elements, held.exact), (2, True))
        self.assertEndsWith(held.warnings[0], "left out: options, day")

    def test_a_network_is_never_called(self):
        calls = []

        class Network:
            def __call__(self, *arguments, **options):
                return self.forward(*arguments, **options)

            def forward(self, inputs=None):
                calls.append(inputs)

        network = Network()
        for value in (network, network.forward, functools.partial(network, 1), lambda: network):
            with self.assertRaisesRegex(TypeError, "run a model.*pass a model, its weights"):
                fedcount.describe(value)
        self.assertEmpty(calls)

    def test_what_only_builds_is_called(self):
        def build(width=3, **options):
            return {"w": np.zeros(width)}

        class Builder:
            def __call__(self):
                return build()

        for value in (build, functools.partial(build, 3), functools.cache(build), Builder()):
            self.assertEqual(fedcount.describe(value).elements, 3)

    def test_a_cycle_is_an_error_and_depth_is_not(self):
        nest = [np.zeros(2)]
        for _ in range(10_000):
            nest = [nest]
        self.assertEqual(fedcount.describe(nest).elements, 2)
        nest.append(nest)
        with self.assertRaisesRegex(fedcount.FedcountError, "contains itself"):
            fedcount.describe(nest)


if __name__ == "__main__":
    absltest.main()
