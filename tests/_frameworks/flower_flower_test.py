import io
import zlib

import ml_dtypes
import numpy as np
from absl.testing import absltest, parameterized
from flwr.app import Array, ArrayRecord, ConfigRecord, Message, MetricRecord, RecordDict
from flwr.common import ndarrays_to_parameters
from flwr.serverapp import ServerApp

import fedcount
from fedcount._rehearsal.flower import releases


def npy(array, **options):
    stream = io.BytesIO()
    np.lib.format.write_array(stream, array, **options)
    return stream.getvalue()


def listed(source):
    return [(t.path, t.shape, t.dtype, t.role) for t in fedcount.describe(source)]


ONES = npy(np.ones([100, 3], "float32"))


class FlowerTest(parameterized.TestCase):
    @parameterized.named_parameters(
        ("plain", Array(np.ones([100, 3], "float32")), (100, 3), "float32"),
        ("older_api", Array("", (), "numpy.ndarray", ONES), (100, 3), "float32"),
        ("misdeclared", Array("int8", (2,), "numpy.ndarray", ONES), (100, 3), "float32"),
        ("scalar", Array(np.array(True)), (), "bool"),
        ("big_endian", Array(np.ones(2, ">i2")), (2,), "int16"),
        ("bfloat16", Array(np.ones(2, ml_dtypes.bfloat16)), (2,), "bfloat16"),
        ("version_2", Array("", (), "", npy(np.ones(2), version=(2, 0))), (2,), "float64"),
    )
    def test_an_array_is_what_its_header_says(self, array, shape, dtype):
        self.assertEqual(listed(array), [("value", shape, dtype, "model")])

    @parameterized.named_parameters(
        ("compressed", zlib.compress(ONES)),
        ("cut_short", ONES[:-4]),
        ("two_in_a_row", ONES + ONES),
        ("bad_header", ONES.replace(b"shape", b"sh(pe")),
        ("text", npy(np.array(["abc"]))),
        ("pickled", npy(np.array([{}]), allow_pickle=True)),
        ("empty", b""),
    )
    def test_any_other_array_is_its_bytes(self, data):
        array = Array("float32", (100, 3), "numpy.ndarray", data)
        self.assertEqual(listed(array), [("value", (len(data),), "uint8", "state")])

    def test_a_message_and_its_parts(self):
        releases.prepare()
        arrays = ArrayRecord({"w": Array(np.ones(3, "int8"))})
        config = ConfigRecord({"on": True, "name": "é", "blobs": [b"ab", b"c"], "ids": [1, 2]})
        content = RecordDict({"a": arrays, "m": MetricRecord({"loss": 0.5}), "c": config})
        expected = [
            ("a/w", (3,), "int8", "model"),
            ("m/loss", (), "float64", "state"),
            ("c/on", (), "bool", "state"),
            ("c/name", (2,), "uint8", "state"),
            ("c/blobs", (3,), "uint8", "state"),
            ("c/ids", (2,), "int64", "state"),
        ]
        self.assertEqual(listed(content), expected)
        self.assertEqual(listed({"a": arrays}), expected[:1])
        self.assertEqual(
            listed(Message(content, 2, "query.mine")),
            [(f"query.mine/{path}", *rest) for path, *rest in expected],
        )

    def test_masked_vectors_are_a_secure_model(self):
        config = ConfigRecord({"masked_params": [npy(np.ones(7, "int64"))], "nids": [3]})
        held = fedcount.describe([RecordDict({"secaggplus_configs": config})])
        self.assertEqual((held.parameters, held.secure_elements, held.elements), (7, 7, 8))

    def test_the_older_apis_parameters(self):
        parameters = ndarrays_to_parameters([np.ones(1000, "int8"), np.ones([2, 2])])
        self.assertEqual(
            listed(parameters), [("0", (1000,), "int8", "model"), ("1", (2, 2), "float64", "model")]
        )

    def test_an_app_points_to_rehearse(self):
        with self.assertRaisesRegex(TypeError, "rehearse"):
            fedcount.describe(ServerApp())


if __name__ == "__main__":
    absltest.main()
