import tracemalloc

import h5py
import numpy as np
from absl.testing import absltest, parameterized

from tests.support import base, wire

_CHANCE = np.random.default_rng(0)
# Past 2^18 values in one narrow range, the percentiles take further passes.
_MANY = 600_000


class HistogramTest(base.TestCase):
    @parameterized.named_parameters(
        ("normal", _CHANCE.normal(size=_MANY).astype("f4")),
        ("crowded", 1 + _CHANCE.random(_MANY) * 1e-9),
        ("mostly_zero", _CHANCE.normal(size=_MANY) * (_CHANCE.random(_MANY) < 0.015)),
        ("half", _CHANCE.normal(size=999).astype("f2")),
        ("integers", _CHANCE.integers(-128, 127, 5000, "i1")),
        ("constant", np.full(_MANY, -3.0)),
        ("one", np.array([7.0])),
    )
    def test_equals_numpy(self, values):
        np.savez("w.npz", *np.array_split(values, 3))
        wide = values.astype(np.float64)
        for options, bins, between in [
            ([], 50, [1, 99]),
            (["--bins=7", "--percentiles=0,62.5"], 7, [0, 62.5]),
        ]:
            counts, edges = np.histogram(wide, bins, np.percentile(wide, between))
            drawn = self.json("hist", "w.npz", *options)
            self.assertEqual((drawn["edges"], drawn["counts"]), (edges.tolist(), counts.tolist()))
            self.assertEqual(drawn["below"] + sum(drawn["counts"]) + drawn["above"], values.size)

    def test_nan_and_infinity_are_counted_not_drawn(self):
        np.savez("w.npz", good=[1.0, 2.0], bad=[np.nan, np.inf, -np.inf])
        drawn = self.json("hist", "w.npz", "--percentiles", 0, 100)
        self.assertEqual((drawn["nan"], drawn["infinite"], sum(drawn["counts"])), (1, 2, 2))
        self.assertIn(
            "Not drawn: 1 NaN, 2 infinite.", self.output("hist", "w.npz", "--percentiles", 0, 100)
        )
        self.assert_refused("no finite value", "hist", "w.npz", "--exclude", "good")
        self.assert_refused("'nope' matches no tensor", "hist", "w.npz", "--include", "nope")
        self.assert_refused("the lower first", "hist", "w.npz", "--percentiles", 9, 1)

    def test_memory_does_not_grow_with_the_file(self):
        weights = _CHANCE.normal(size=[2, 3_000_000]).astype("f4")
        wire.checkpoint(self.folder / "c", {"w": weights})
        np.savez("w.npz", weights)
        with h5py.File("w.weights.h5", "w") as file:
            file["vars/0"] = weights
        self.write(
            "w.safetensors", wire.safetensors({"w": ("F32", weights.shape, weights.tobytes())})
        )
        counts = np.histogram(
            weights.astype("f8"), 50, np.percentile(weights.astype("f8"), [1, 99])
        )[0]
        for source in ("c", "w.npz", "w.weights.h5", "w.safetensors"):
            tracemalloc.start()
            self.addCleanup(tracemalloc.stop)
            self.assertEqual(self.json("hist", source)["counts"], counts.tolist())
            self.assertLess(tracemalloc.get_traced_memory()[1], weights.nbytes * 0.75, source)
            tracemalloc.stop()


if __name__ == "__main__":
    absltest.main()
