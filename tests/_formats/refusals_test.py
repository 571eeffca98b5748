"""Sound files of formats that aren't read are named, and never called damaged."""

import lzma
import pickle
import zlib

from absl.testing import absltest, parameterized

import fedcount
from tests.support import base, wire


def core_ml(version):
    """A version, a description with one input, and a neural network."""
    description = wire.field(1, wire.field(1, "image")) + wire.field(10, wire.field(1, "label"))
    return wire.field(1, version) + wire.field(2, description) + wire.field(500, bytes(8))


PICKLE = pickle.dumps({"weights": [1.0]}, 4)
OF_JOBLIB = pickle.dumps(["joblib.numpy_pickle", "NumpyArrayWrapper"], 4)


class RefusalsTest(base.TestCase):
    @parameterized.parameters(
        ("m.mlmodel", core_ml(1), "m.mlmodel", "a Core ML model"),
        ("renamed", core_ml(7), "renamed", "a Core ML model"),
        ("folder/m.mlmodel", core_ml(4), "folder", "a Core ML model"),
        ("m.mlpackage/Data/com.apple.CoreML/model.mlmodel", core_ml(7), "m.mlpackage", "Core ML"),
        ("folder/m.mlmodelc/coremldata.bin", b"\1", "folder", "Core ML"),
        ("m.pkl", OF_JOBLIB, "m.pkl", "a file of joblib"),
        ("m.pkl", zlib.compress(PICKLE, 3), "m.pkl", "a file of joblib"),
        ("m.joblib", lzma.compress(PICKLE), "m.joblib", "a file of joblib"),
        ("folder/m.joblib", PICKLE, "folder", "a file of joblib"),
        ("m.xz", lzma.compress(PICKLE), "m.xz", "a compressed file"),
        ("checkpoint", b"FCv1\1w\4\x08\1\x12\0\0", "checkpoint", "federated-compute"),
    )
    def test_the_error_names_the_format(self, path, content, given, name):
        self.write(path, content)
        with self.assertRaisesRegex(fedcount.FedcountError, name) as caught:
            fedcount.read(given)
        self.assertNotIn("damaged", str(caught.exception))


if __name__ == "__main__":
    absltest.main()
