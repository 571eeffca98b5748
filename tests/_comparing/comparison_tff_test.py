"""`compare` takes TFF's own objects."""

import asyncio

import numpy as np
import tensorflow_federated as tff
from absl.testing import absltest

import fedcount
from tests.support import base, live  # noqa: F401


class ComparisonTest(base.TestCase):
    def test_a_process_and_a_function_that_builds_one(self):
        values = tff.TensorType(np.int32, [1000])
        modular = tff.aggregators.SecureModularSumFactory(modulus=256)
        plain = tff.aggregators.SumFactory().create(values)
        entries = {"plain": plain, "modular": lambda: modular.create(values)}
        first, second = fedcount.compare(entries, clients=10).to_dict()["entries"]
        self.assertEqual(first["traffic"]["server_per_round"]["up"], 10 * 4000)
        self.assertEqual(second["traffic"]["secure_protocol_bytes"], 66 * 32 + 1000)
        with self.assertRaisesRegex(TypeError, r"modular: .*payload\(factory, value_type\)"):
            fedcount.compare({"plain": plain, "modular": modular})

    def test_a_log_that_tff_wrote(self):
        async def write():
            log = tff.program.CSVFileReleaseManager(self.folder / "log.csv")
            await log.release({"evaluation": {"accuracy": np.float32(0.1)}}, key=0)
            for number in range(1, 5):
                metrics = {"train": {"loss": 1.0, "counts": np.ones(3)}, "round_number": number}
                if number % 2 == 0:
                    metrics["evaluation"] = {"accuracy": np.float32(0.225 * number)}
                await log.release(metrics, key=number)

        loop = asyncio.new_event_loop()
        self.addCleanup(loop.close)
        loop.run_until_complete(write())
        sent = fedcount.payload(tff.aggregators.SumFactory(), "float32[100]")
        logs = dict.fromkeys("ab", "log.csv")
        options = {"clients": 3, "scores": logs, "score": "accuracy", "target": 0.9}
        report = fedcount.compare(dict.fromkeys("ab", sent), **options).to_dict()
        curve = [(at["rounds"], at["both"]) for at in report["entries"][0]["curve"]]
        self.assertEqual(curve, [(0, 0), (2, 2 * 3 * 400), (4, 4 * 3 * 400)])
        self.assertEqual((report["entries"][0]["to_target"]["rounds"], report["warnings"]), (4, []))


if __name__ == "__main__":
    absltest.main()
