"""`model=` and `--model`, on rounds that are written out here."""

import itertools

import numpy as np
from absl.testing import absltest, parameterized

import fedcount
from fedcount import FedcountError, Inventory, Payload, Tensor, Transfer
from fedcount._sources.models import labelled
from tests.support import base, wire

_MODEL = {"a/kernel": (4, 6), "a/bias": (6,), "b/kernel": (6, 5), "b/bias": (5,)}
_SHAPES, _NAMES = list(_MODEL.values()), list(_MODEL)


def arrays(shapes):
    return {name: np.zeros(shape, "float32") for name, shape in shapes.items()}


def listed(prefix, shapes, dtype="float32"):
    return [Tensor(f"{prefix}/{at}", shape, dtype) for at, shape in enumerate(shapes)]


def one_round(down, up=(), intrinsic="federated_sum"):
    return Payload(
        [Transfer("down", "federated_broadcast", 1, down), Transfer("up", intrinsic, 1, up)]
    )


def labels(side):
    return [tensor.label for tensor in side]


class WeightLabelsTest(base.TestCase):
    def uploaded(self, tensors, **options):
        sent = one_round(listed("model/trainable", _SHAPES), tensors, **options)
        return labels(labelled(sent, arrays(_MODEL)).up)

    def test_what_follows_the_weights_is_labelled_whatever_its_dtype(self):
        slots = [
            *listed("state/momentum", _SHAPES, "int64"),
            Tensor("state/momentum/step", (), "int32"),
        ]
        self.assertEqual(self.uploaded(slots), [*_NAMES, None])

    def test_flattened_and_padded(self):
        self.assertEqual(self.uploaded(listed("update", [[32], [8], [32], [8]])), _NAMES)

    @parameterized.named_parameters(
        ("concatenated", [[65]]),
        ("in_four_buckets", [[17], [16], [16], [16]]),
        ("in_another_order", _SHAPES[::-1]),
        ("only_a_part", _SHAPES[:2]),
        ("with_one_more", [*_SHAPES, (5,)]),
        ("counters", [(), (), (), ()]),
    )
    def test_no_label(self, shapes):
        self.assertEqual(set(self.uploaded(listed("update", shapes))), {None})

    def test_an_encoding_must_grow_with_its_weight(self):
        def encoded(first, third):
            return [
                *listed("update/0", [[2], [first]]),
                Tensor("update/1/kept", [6], "float32"),
                *listed("update/2", [[2], [third]]),
                Tensor("update/3/kept", [5], "float32"),
            ]

        self.assertEqual(self.uploaded(encoded(7, 9)), [_NAMES[at] for at in (0, 0, 1, 2, 2, 3)])
        self.assertEqual(set(self.uploaded(encoded(9, 7))), {None})

    def test_any_order_of_an_unordered_list_gives_the_right_name_or_none(self):
        model = {"a/w": (4, 6), "a/b": (6,), "c/w": (6, 6), "c/b": (6,), "d/w": (6, 6), "d/b": (6,)}
        sent = one_round(listed("trainable", model.values()))
        for order in itertools.islice(itertools.permutations(model), 0, None, 7):
            found = labelled(sent, Inventory(Tensor(n, model[n], "float32") for n in order))
            self.assertEqual(labels(found.down), ["a/w", "a/b", None, None, None, None])
            self.assertIn("several of the model's weights could be trainable/2", found.warnings[0])

    def test_layers_that_are_not_kept_together(self):
        model = {"a/w": (4, 6), "b/w": (6, 6), "a/b": (6,), "b/b": (6,)}
        found = labelled(
            one_round(listed("trainable", model.values())), fedcount.describe(arrays(model))
        )
        self.assertEqual(labels(found.down), ["a/w", "b/w", None, None])

    def test_names_in_the_round_come_before_order(self):
        model = arrays({"z.weight": (3, 3), "a.weight": (3, 3)})
        down = [Tensor(f"params/{name}/weight", (3, 3), "float32") for name in "az"]
        self.assertEqual(labels(labelled(one_round(down), model).down), ["a.weight", "z.weight"])
        other = [Tensor(f"params/{name}", (3, 3), "float32") for name in "pq"]
        self.assertEqual(labels(labelled(one_round(other), model).down), [None, None])

    def test_one_of_two_models(self):
        down = [*listed("critic/trainable", [(9, 1)]), *listed("actor/trainable", _SHAPES)]
        self.assertEqual(labels(labelled(one_round(down), arrays(_MODEL)).down), [None, *_NAMES])

    def test_another_model_replaces_the_name_and_keeps_the_words(self):
        sent = one_round([Tensor("w/0", (2, 2), "float32", label="feeds result")])
        for name in ("first", "second"):
            sent = labelled(sent, arrays({name: (2, 2)}))
        self.assertEqual(labels(sent.down), ["second; feeds result"])

    @parameterized.parameters(
        (
            "trainable",
            {"b/kernel": (6, 7)},
            r"trainable/2 \[6,5\] where the model has b/kernel \[6,7",
        ),
        ("value", {"b/kernel": (6, 7)}, r"value/2 \[6,5\] where the model has b/kernel \[6,7\]"),
        ("trainable", {"c": (2,)}, r"after trainable/3, there is no place for c \[2\].* 5 tensors"),
    )
    def test_a_model_that_does_not_fit(self, prefix, change, message):
        with self.assertRaisesRegex(FedcountError, message):
            labelled(one_round(listed(prefix, _SHAPES)), arrays(_MODEL | change))

    def test_command(self):
        weights = wire.struct_type([wire.tensor(*shape) for shape in _SHAPES])
        self.write("round.pb", wire.one_round(weights, weights))
        np.savez("model.npz", **arrays(dict(sorted(_MODEL.items()))))
        report = self.json("payload", "round.pb", "--model", "model.npz")
        self.assertEqual([row["label"] for row in report["transfers"][1]["tensors"]], _NAMES)
        self.assertRegex(
            self.output("payload", "round.pb", "--model", "model.npz"),
            "update/2 +b/kernel +float32",
        )
        self.assert_refused(
            "doesn't fit", "payload", "round.pb", "--model=float32[3]", "--save=a.pb"
        )
        self.assert_refused("not a round", "payload", "round.pb", "--model=round.pb")
        self.assertEqual(self.listing(), ["model.npz", "round.pb"])


if __name__ == "__main__":
    absltest.main()
