"""TFLite files, as TensorFlow's converter and its schema write them."""

import flatbuffers
import numpy as np
import tensorflow as tf
from absl.testing import absltest, parameterized
from tensorflow.lite.python import schema_py_generated as schema

import fedcount
from fedcount._formats import tflite
from tests.support import base

TYPES = schema.TensorType
KERNEL = np.random.default_rng(0).normal(size=[64, 32]).astype("f4")
BIAS = np.arange(1, 33, dtype="f4") / 32


class Dense(tf.Module):
    def __init__(self):
        self.kernel, self.bias = tf.Variable(KERNEL), tf.Variable(BIAS)

    @tf.function(input_signature=[tf.TensorSpec([1, 8, 8])])
    def main(self, x):
        return tf.reshape(x, [-1, 64]) @ self.kernel + self.bias

    @tf.function(input_signature=[tf.TensorSpec([2, 64])])
    def other(self, x):
        return tf.nn.relu(x @ self.kernel + self.bias)


def converted(*signatures, **options):
    module = Dense()
    tf.saved_model.save(module, "saved", {name: getattr(module, name) for name in signatures})
    converter = tf.lite.TFLiteConverter.from_saved_model("saved", signatures)
    for name, value in options.items():
        setattr(converter.target_spec if name == "supported_types" else converter, name, value)
    return converter.convert()


def made(kind, **fields):
    value = getattr(schema, f"{kind}T")()
    vars(value).update(fields)
    return value


def tensor(name, shape, buffer, dtype=TYPES.FLOAT32, **fields):
    return made("Tensor", name=name, shape=shape, buffer=buffer, type=dtype, **fields)


def built(tensors, buffers, **fields):
    buffers = [
        b if isinstance(b, schema.BufferT) else made("Buffer", data=list(b)) for b in buffers
    ]
    model = made(
        "Model",
        subgraphs=[made("SubGraph", tensors=tensors)],
        buffers=[made("Buffer"), *buffers],
        **fields,
    )
    builder = flatbuffers.Builder()
    builder.Finish(model.Pack(builder), b"TFL3")
    return bytes(builder.Output())


class TfliteTest(base.TestCase):
    def read(self, data):
        return fedcount.read(self.write("m", data))

    def assert_draws(self, values):
        counts, edges = np.histogram(np.asarray(values, np.float64), 5)
        drawn = self.json("hist", "m", "--bins", 5, "--percentiles", 0, 100)
        self.assertEqual((drawn["counts"], drawn["edges"]), (counts.tolist(), edges.tolist()))

    def test_each_field_and_dtype_is_the_schemas_own(self):
        class Slots:
            def __getattr__(self, name):
                return lambda slot, *_: found.append(slot)

        for kind, fields in tflite.FIELDS.items():
            for field, number in fields.items():
                name, found = f"{kind}Add{field.title().replace('_', '')}", []
                if "external" not in name.lower() or hasattr(schema, name):
                    getattr(schema, name)(Slots(), 0)
                    self.assertEqual(found, [number], name)
        for name, number in vars(TYPES).items():
            if name.isupper():
                self.assertEqual(tflite.DTYPES[number], name.lower().replace("string", "str"))

    def test_floats_with_a_shape_constant_and_metadata(self):
        held = self.read(converted("main"))
        self.assertEqual((held.parameters, held.where(role="model").bytes), (2080, 4 * 2080))
        self.assertEqual({t.dtype for t in held.where(role="state")}, {"int32"})
        self.assert_draws([*KERNEL.flat, *BIAS])

    @parameterized.named_parameters(
        ("weights", {}, {"int8": 2048, "float32": 32}),
        ("halves", {"supported_types": [tf.float16]}, {"float16": 2080}),
        (
            "everything",
            {"representative_dataset": lambda: [[KERNEL[:, :1].reshape(1, 8, 8)]]},
            {"int8": 2048, "int32": 32},
        ),
    )
    def test_quantized(self, options, expected):
        held = self.read(converted("main", optimizations=[tf.lite.Optimize.DEFAULT], **options))
        by_dtype = held.where(role="model").group_by("dtype")
        self.assertEqual({dtype: part.elements for dtype, part in by_dtype.items()}, expected)

    def test_signatures_that_share_weights_count_them_once(self):
        held = self.read(converted("main", "other"))
        self.assertEqual(held.parameters, 2080)
        self.assertEqual(held.where(role="duplicate", dtype="float32").elements, 2080)

    def test_of_tensors_that_share_a_buffer_the_weight_counts(self):
        tensors = [tensor("axes", [2], 1, TYPES.INT32), tensor("b", [2], 1), tensor("c", [2], 1)]
        self.assertEqual(
            [t.role for t in self.read(built(tensors, [bytes(8)]))],
            ["duplicate", "model", "duplicate"],
        )

    def test_only_tensors_with_values_count(self):
        tensors = [
            tensor("input", [9], 0),
            tensor("activation", [9], 1),
            tensor("words", [1], 2, TYPES.STRING),
            tensor("scalar", [], 3),
        ]
        held = self.read(built(tensors, [b"", b"text", bytes(4), b"metadata"]))
        self.assertEqual([(t.path, t.role) for t in held], [("scalar", "state")])

    def test_four_bits(self):
        scaled = made("QuantizationParameters", scale=[0.5])
        held = self.read(
            built([tensor("w", [3], 1, TYPES.INT4, quantization=scaled)], [b"\x7f\x08"])
        )
        self.assertEqual((held.parameters, held.bytes), (3, 2))
        self.assert_draws([-1, 7, -8])

    def test_four_bits_that_an_early_converter_gave_a_byte_each(self):
        scaled = made("QuantizationParameters", scale=[0.5])
        held = self.read(built([tensor("w", [3], 1, TYPES.INT4, quantization=scaled)], [bytes(3)]))
        self.assertEqual((held.parameters, held.bytes), (3, 3))

    def test_values_past_the_flatbuffers_end(self):
        head = built([tensor("w", [32], 1)], [made("Buffer", offset=1024, size=128)])
        whole = head.ljust(1024, b"\0") + BIAS.tobytes()
        self.assertEqual(self.read(whole).parameters, 32)
        self.assert_draws(BIAS)
        self.assert_refused("cut short", "count", self.write("m", whole[:-1]))

    def test_a_sparse_tensor_counts_whole_with_a_warning(self):
        sparse = tensor("w", [4, 5], 1, sparsity=made("SparsityParameters"))
        held = self.read(built([sparse], [bytes(8)]))
        self.assertEqual(held.parameters, 20)
        self.assertIn("stored sparsely", held.warnings[0])

    def test_a_compiled_model_is_unknown(self):
        codes = [made("OperatorCode", customCode="edgetpu-custom-op")]
        self.assertFalse(self.read(built([], [], operatorCodes=codes)).exact)

    def test_damage(self):
        for entry, message in [
            (tensor("w", [3], 1), "w has a size that doesn't fit"),
            (tensor("w", [2], 2), "w has a buffer that isn't there"),
            (tensor("w", [-1], 1), "no definite shape"),
        ]:
            self.assert_refused(message, "count", self.write("m", built([entry], [bytes(8)])))

    def test_a_small_file_that_lists_one_table_a_million_times(self):
        def repeated(table):
            builder.StartVector(4, 1001, 4)
            for _ in range(1001):
                builder.PrependUOffsetTRelative(table)
            return builder.EndVector()

        builder = flatbuffers.Builder()
        tensors = repeated(tensor("w", [1], 0).Pack(builder))
        schema.SubGraphStart(builder)
        schema.SubGraphAddTensors(builder, tensors)
        subgraphs = repeated(schema.SubGraphEnd(builder))
        schema.ModelStart(builder)
        schema.ModelAddSubgraphs(builder, subgraphs)
        builder.Finish(schema.ModelEnd(builder), b"TFL3")
        path = self.write("m", bytes(builder.Output()))
        self.assert_refused("limit of 1,000,000 tensors", "count", path)

    def test_a_cut_file_never_counts_for_less(self):
        whole, refused = converted("main"), 0
        sizes = [*range(1, 600), *range(600, len(whole), 7)]
        for size in sizes:
            try:
                self.assertEqual(self.read(whole[:size]).parameters, 2080)
            except fedcount.FedcountError:
                refused += 1
        self.assertGreater(refused, 0.98 * len(sizes))


if __name__ == "__main__":
    absltest.main()
