"""`Meter`, on the objects of PyTorch, SciPy, JAX and Flower."""

import runpy
import warnings

import flwr.app
import jax
import numpy as np
import scipy.sparse
import torch
from absl.testing import absltest, parameterized
from flax import nnx
from jax.experimental import sparse

import fedcount
from tests.support import base
from tests.support.meters import sent, total


def stored_bytes(*tensors):
    return sum(tensor.numel() * tensor.element_size() for tensor in tensors)


class MeterTest(parameterized.TestCase):
    def test_a_module_counts_as_its_state_dict(self):
        model = torch.nn.Sequential(
            torch.nn.Linear(4, 4), torch.nn.BatchNorm1d(4), torch.nn.Linear(4, 4)
        )
        model[2].weight = model[0].weight
        model.register_buffer("cache", torch.ones(100), persistent=False)
        model.register_buffer("centre", torch.ones(3))
        state = model.state_dict()
        for message in (model, fedcount.describe(model), {"inner": model}, state):
            self.assertEqual(sent(message).bytes, stored_bytes(*state.values()))
        self.assertEqual([t.path for t in sent(model)], [f"train/{key}" for key in state])
        self.assertEqual(sent(model).parameters, sum(p.numel() for p in model.parameters()))

    def test_a_modules_extra_state_counts(self):
        class Counted(torch.nn.Linear):
            def get_extra_state(self):
                return {"steps": 3}

        self.assertEqual(sent(Counted(1, 1)).bytes, 4 + 4 + 8)

    def test_parameters_can_still_be_used(self):
        model, meter = torch.nn.Linear(2, 2), fedcount.Meter()
        self.assertLen(list(meter.down(model.parameters(), round=torch.tensor(1), client=0)), 2)
        meter.down(1, round=torch.tensor(1), client=0)
        self.assertEqual((meter.recorded.rounds, total(meter.recorded, "down")), (1, 24 + 8))

    @parameterized.named_parameters(
        ("torch_coo", lambda x: torch.tensor(x).to_sparse(), 3 * 4 + 2 * 3 * 8),
        ("torch_csr", lambda x: torch.tensor(x).to_sparse_csr(), 3 * 4 + (4 + 3) * 8),
        ("torch_csc", lambda x: torch.tensor(x).to_sparse_csc(), 3 * 4 + (6 + 3) * 8),
        ("scipy_coo", scipy.sparse.coo_array, 3 * 4 + 2 * 3 * 4),
        ("scipy_csr", scipy.sparse.csr_matrix, 3 * 4 + (4 + 3) * 4),
        ("jax_bcoo", sparse.BCOO.fromdense, 3 * 4 + 2 * 3 * 4),
    )
    def test_a_sparse_tensor_counts_what_it_stores(self, convert, size):
        with warnings.catch_warnings(action="ignore"):
            message = {"w": convert(np.eye(3, 5, dtype="float32"))}
        for up in (sent(message), sent(message, sparse=True)):
            self.assertEqual((up.bytes, up.parameters, up.exact), (size, 3, True))
        # The dense tensor has 15 elements, so an index has 4 bits.
        self.assertEqual(sent(message, sparse="packed").bytes, 3 * 4 + 2)
        self.assertEqual(sent(message, sparse="bitmask", bits="entropy").packed_bytes, 2)

    def test_nonzeros_of_each_library(self):
        mask = np.array([0, 1, 0, 1], "float32")
        self.assertEqual(
            sent(torch.tensor(mask).bfloat16().requires_grad_(), sparse=True).bytes, 12
        )
        self.assertEqual(sent(jax.numpy.array(mask), sparse=True).bytes, 16)
        # Its bias starts at zero.
        self.assertEqual(sent(nnx.Linear(2, 3, rngs=nnx.Rngs(0)), sparse=True).bytes, 6 * 8)

    def test_the_entropy_of_each_library(self):
        values = np.arange(16, dtype="float32") % 4
        narrow = torch.tensor(values).bfloat16().requires_grad_()
        for array in (narrow, jax.numpy.array(values, "bfloat16"), torch.tensor(values).long()):
            self.assertEqual(sent(array, bits="entropy").packed_bytes, 16 * 2 // 8)
        self.assertFalse(sent(torch.ones(3, device="meta"), bits="entropy").exact)

    def test_a_tie_is_seen_in_a_message_that_is_otherwise_like_the_last(self):
        one, other = torch.ones(4, 4), torch.ones(4, 4)
        for _ in range(2):
            self.assertEqual(sent({"a.weight": one, "b.weight": other}).parameters, 32)
        self.assertEqual(sent({"a.weight": one, "b.weight": one.detach()}).parameters, 16)
        self.assertEqual(sent({"a.weight": one, "b.weight": other.to_sparse()}).bytes, 64 + 320)

    def test_unknown_sizes(self):
        self.assertFalse(sent(torch.ones(3, device="meta"), sparse=True).exact)
        self.assertFalse(sent(torch.nn.LazyLinear(3)).exact)
        self.assertFalse(sent(scipy.sparse.dok_array(np.eye(2))).exact)

    def test_plain_values_count_as_in_flower(self):
        values = {"n": 1, "rate": 0.1, "on": True, "name": "né", "key": b"12", "all": [1.0, 2.0]}
        values |= {"names": ["a", "bc"], "flags": [True, False]}
        in_flower = fedcount.describe(flwr.app.ConfigRecord(values))
        self.assertEqual(
            [(t.shape, t.dtype, t.role) for t in sent(values)],
            [(t.shape, t.dtype, t.role) for t in in_flower],
        )

    def test_the_example(self):
        example = runpy.run_path(str(base.ROOT / "examples/plain_loop.py"))
        size, messages = 4 * (785 * 32 + 33 * 10), 4 * 10
        self.assertEqual(total(example["fed_avg"](), "up"), messages * size)
        scaffold = example["scaffold"]()
        self.assertEqual((total(scaffold, "down"), scaffold.warnings), (messages * size * 2, ()))
        self.assertEqual(total(example["fed_avg"](0.01), "up"), messages * 8 * (250 + 1 + 3 + 1))


if __name__ == "__main__":
    absltest.main()
