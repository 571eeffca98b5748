"""TFLite's external buffers, which only a current TensorFlow's schema has."""

import flatbuffers
import numpy as np
from absl.testing import absltest
from tensorflow.lite.python import schema_py_generated as schema

import fedcount
from tests.support import base


def made(kind, **fields):
    value = getattr(schema, f"{kind}T")()
    vars(value).update(fields)
    return value


def model(**buffer_of):
    """The buffers 1 and 3 are the first 40 bytes of `w.bin`, and the buffer 2 the next 40."""
    tensors = [made("Tensor", name=k, shape=[10], externalBuffer=v) for k, v in buffer_of.items()]
    whole = made(
        "Model",
        subgraphs=[made("SubGraph", tensors=tensors)],
        buffers=[made("Buffer")],
        externalBufferGroups=[made("ExternalBufferGroup", name=name) for name in ("", "w.bin")],
        externalBuffers=[
            made("ExternalBuffer", id=key, group=1, offset=offset, length=40)
            for key, offset in ((1, 0), (2, 40), (3, 0))
        ],
    )
    builder = flatbuffers.Builder()
    builder.Finish(whole.Pack(builder), b"TFL3")
    return bytes(builder.Output())


class ExternalTest(base.TestCase):
    def test_tensors_that_share_their_values_count_once(self):
        self.write("w.bin", np.arange(20, dtype="f4").tobytes())
        held = fedcount.read(self.write("m.tflite", model(a=1, same=1, b=2, same_place=3)))
        self.assertEqual([t.role for t in held], ["model", "duplicate", "model", "duplicate"])
        self.assertEqual((held.parameters, held.warnings), (20, ()))
        drawn = self.json("hist", "m.tflite", "--bins", 1, "--percentiles", 0, 100)
        self.assertEqual((drawn["edges"], drawn["counts"]), ([0, 19], [20]))

    def test_a_file_that_is_missing_or_short_gets_a_warning(self):
        self.write("m.tflite", model(a=1, b=2))
        for _ in range(2):
            held = fedcount.read("m.tflite")
            self.assertEqual(held.parameters, 20)
            self.assertRegex(held.warnings[0], "external data w.bin is missing .* or cut short")
            self.write("w.bin", bytes(79))

    def test_a_buffer_that_the_model_does_not_list(self):
        self.assert_refused("a has an external buffer", "count", self.write("m", model(a=9)))


if __name__ == "__main__":
    absltest.main()
