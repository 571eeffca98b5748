"""ONNX files, as onnx and PyTorch write them."""

import io
import tracemalloc
import warnings
from unittest import mock

import numpy as np
import onnx
import torch
from absl.testing import absltest, parameterized
from onnx import TensorProto, helper, numpy_helper

import fedcount
from fedcount._core import limits
from fedcount._formats.onnx import tensors
from fedcount._protos import onnx as declared
from tests.support import base, wire

node = helper.make_node


def array(name, shape, dtype="float32"):
    return numpy_helper.from_array(np.ones(shape, dtype), name)


def graph(nodes=(), initializers=(), **options):
    return helper.make_graph(nodes, "g", [], [], initializers, **options)


def constant(name, **value):
    return node("Constant", [], [name], **value)


def sparse(name):
    indices = numpy_helper.from_array(np.array([0, 7]))
    return helper.make_sparse_tensor(array(name, [2]), indices, [4, 5])


class OnnxTest(base.TestCase):
    def save(self, main, **options):
        return self.write("m.onnx", helper.make_model(main, **options).SerializeToString())

    def rows(self, main, **options):
        return {t.path: (t.elements, t.role) for t in fedcount.read(self.save(main, **options))}

    def assert_draws(self, path, values):
        values = np.ravel(values).astype(np.float64)
        counts, edges = np.histogram(values, 7)
        drawn = self.json("hist", path, "--bins", 7, "--percentiles", 0, 100)
        self.assertEqual((drawn["counts"], drawn["edges"]), (counts.tolist(), edges.tolist()))

    def test_each_declared_field_is_onnxs_own(self):
        pairs = [(declared.schema()["ModelProto"].DESCRIPTOR, onnx.ModelProto.DESCRIPTOR)]
        for ours, real in pairs:
            for field in ours.fields:
                if field.name == "skipped":
                    self.assertNotIn(field.number, real.fields_by_number)
                    continue
                theirs = real.fields_by_number[field.number]
                kind = theirs.TYPE_INT32 if theirs.enum_type else theirs.type
                self.assertEqual(
                    (field.name, field.is_repeated, field.type),
                    (theirs.name, theirs.is_repeated, kind),
                )
                if field.message_type and (field.message_type, theirs.message_type) not in pairs:
                    pairs.append((field.message_type, theirs.message_type))
        self.assertLen(pairs, 10)

    def test_a_model_that_pytorch_exports(self):
        model = torch.nn.Sequential(
            torch.nn.Conv2d(3, 8, 3), torch.nn.Flatten(), torch.nn.Linear(8 * 36, 10)
        )
        output = io.BytesIO()
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            torch.onnx.export(model, (torch.ones(1, 3, 8, 8),), output, dynamo=False)
        path = self.write("any.name", output.getvalue())
        self.assertEqual(
            {t.path: t.shape for t in fedcount.read(path).where(role="model")},
            {name: tuple(p.shape) for name, p in model.named_parameters()},
        )
        self.assert_draws(path, torch.nn.utils.parameters_to_vector(model.parameters()).detach())

    @parameterized.parameters(
        n for n in TensorProto.DataType.values()[1:] if n != TensorProto.STRING
    )
    def test_every_dtype_raw_and_listed(self, number):
        dtype = helper.tensor_dtype_to_np_dtype(number)
        self.assertEqual(tensors.DTYPES[number], dtype.name)
        # An odd count leaves a packed byte half empty, and the longer one is left in the file.
        for count in (7, 20_001):
            values = np.resize([1, 1, 1, 0, 1, 0.5 if "e8m0" in dtype.name else 0, 1], count)
            values = np.maximum(values, 0.5 if "e8m0" in dtype.name else 0).astype(dtype)
            raw = numpy_helper.from_array(values, "w")
            for proto in (raw, helper.make_tensor("w", number, [count], values)):
                path = self.save(graph([node("DequantizeLinear", ["w", "s"], ["y"])], [proto]))
                (tensor,) = fedcount.read(path)
                self.assertEqual((tensor.elements, tensor.bytes), (count, len(raw.raw_data)))
                if dtype.kind not in "bc":
                    self.assert_draws(path, values)

    @parameterized.parameters(TensorProto.INT4, TensorProto.INT2, TensorProto.FLOAT6E3M2)
    def test_negative_values_that_share_a_byte(self, number):
        values = np.array([-2, 1, -1, 0, -2]).astype(helper.tensor_dtype_to_np_dtype(number))
        self.assert_draws(self.save(graph([], [numpy_helper.from_array(values, "w")])), values)

    def test_every_form_of_constant(self):
        nodes = [
            constant("tensor", value=array("", [2, 3])),
            constant("sparse", sparse_value=sparse("")),
            constant("float", value_float=0.0),
            constant("floats", value_floats=[1.0, 2.0]),
            constant("int", value_int=0),
            constant("ints", value_ints=[1, 2, 3]),
            constant("string", value_string="a"),
            constant("strings", value_strings=["a"]),
            constant("text", value=helper.make_tensor("", TensorProto.STRING, [1], [b"a"])),
            node("ConstantOfShape", ["ints"], ["filled"], value=array("", [1])),
            node("Transpose", ["tensor"], ["turned"], perm=[1, 0]),
        ]
        self.assertEqual(
            self.rows(graph(nodes)),
            {
                "tensor": (6, "model"),
                "sparse": (20, "model"),
                "float": (1, "state"),
                "floats": (2, "model"),
                "int": (1, "state"),
                "ints": (3, "state"),
            },
        )

    def test_a_sparse_initializer_counts_whole_with_a_warning(self):
        held = fedcount.read(self.save(graph(sparse_initializer=[sparse("w")])))
        self.assertEqual(held.parameters, 20)
        self.assertRegex(held.warnings[0], "stored sparsely.*: w")

    def test_subgraphs(self):
        body = graph([constant("w", value=array("", [5000]))])
        branches = {
            "then_branch": graph([node("Loop", ["", ""], [], body=body)], [array("w", [2])]),
            "else_branch": graph([], [array("w", [3])]),
        }
        self.assertEqual(
            self.rows(graph([node("If", ["c"], [], "choose", **branches)], [array("w", [1])])),
            {
                "w": (1, "model"),
                "choose/then_branch/w": (2, "model"),
                "choose/else_branch/w": (3, "model"),
                "choose/then_branch/Loop/body/w": (5000, "model"),
            },
        )

    def test_a_function_counts_once_and_what_each_call_passes_it(self):
        passed = constant("bias")
        passed.attribute.add(
            name="value_floats", ref_attr_name="b", type=onnx.AttributeProto.FLOATS
        )
        function = helper.make_function(
            "mine",
            "Layer",
            [],
            [],
            [constant("w", value=array("", [4])), passed],
            [],
            attribute_protos=[helper.make_attribute("b", [0.0])],
        )
        calls = [
            node("Layer", [], [], "one", domain="mine", b=[1.0, 2.0], axes=[0]),
            node("Layer", [], [], "two", domain="mine"),
        ]
        self.assertEqual(
            self.rows(graph(calls), functions=[function]),
            {"one/b": (2, "model"), "Layer/w": (4, "model"), "Layer/b": (1, "model")},
        )

    def test_quantized_weights_against_plain_integers(self):
        nodes = [
            node("DequantizeLinear", ["qdq_bias", "scale"], ["a"]),
            node("Gather", ["table", "ids"], ["rows"]),
            node("DequantizeLinear", ["rows", "scale"], ["b"]),
            node("QLinearConv", ["x", "", "", "kernel", "scale", "zero", "", "", "bias"], ["c"]),
            node("MatMulInteger", ["x", "matrix"], ["product"]),
            node("Add", ["product", "added"], ["d"]),
            node("Cast", ["d"], ["floats"], to=TensorProto.FLOAT),
            node("Mul", ["x_scale", "matrix_scale"], ["both"]),
            node("Mul", ["floats", "both"], ["scaled"]),
            node("Mul", ["scaled", "gain"], ["h"]),
            node("Reshape", ["d", "shape"], ["e"]),
            node("Add", ["ids", "offsets"], ["f"]),
            node("Slice", ["mask", "shape", "shape"], ["cut"]),
            node("Cast", ["cut"], ["g"], to=TensorProto.BOOL),
        ]
        model = {"qdq_bias": "i4", "table": "i2", "kernel": "u1", "bias": "i4", "matrix": "i1"}
        model |= {"added": "i4", "gain": "f4"}
        state = {"ids": "i4", "shape": "i8", "offsets": "i4", "mask": "u1", "flags": "?"}
        scales = {"scale": "f4", "matrix_scale": "f4"}
        held = [array(name, [2], dtype) for name, dtype in (model | state | scales).items()]
        self.assertEqual(
            self.rows(graph(nodes, [*held, array("zero", [], "u1")])),
            dict.fromkeys(model, (2, "model"))
            | dict.fromkeys(state, (2, "state"))
            | dict.fromkeys(scales, (2, "buffer"))
            | {"zero": (1, "state")},
        )

    @parameterized.parameters(
        # 20 inputs are padded to one block of 32.
        ("MatMulNBits", 1, {"K": 20, "N": 5, "bits": 4}, [5, 1, 16], (20, 5), "uint4"),
        ("MatMulNBits", 1, {"K": 32, "N": 5, "bits": 2}, [5, 1, 8], (32, 5), "uint2"),
        ("MatMulBnb4", 1, {"K": 7, "N": 3}, [11], (7, 3), "uint4"),
        ("GatherBlockQuantized", 0, {"bits": 4}, [5, 16], (5, 32), "uint4"),
        ("GatherBlockQuantized", 0, {"bits": 8}, [5, 16], (5, 16), "uint8"),
        ("QMoE", 2, {"expert_weight_bits": 4}, [2, 5, 8], (2, 5, 16), "uint4"),
        ("MatMulNBits", 1, {"K": 64, "N": 5, "bits": 4}, [5, 1, 16], None, "uint8"),
        ("MatMulNBits", 1, {"K": 32, "N": 2, "bits": 4}, [5, 1, 16], None, "uint8"),
        ("MatMulNBits", 1, {"K": 16, "N": 5, "block_size": 16}, [5, 2, 8], None, "uint8"),
        ("MatMulBnb4", 1, {"K": 7, "N": 2}, [11], None, "uint8"),
        ("MatMulPacked", 1, {"K": 32, "N": 5}, [5, 18], None, "uint8"),
        ("MatMulFpQ4", 1, {}, [40], None, "uint8"),
    )
    def test_packed_weights(self, op, at, attributes, stored, shape, dtype):
        inputs = ["x"] * 4
        inputs[at], inputs[max(at + 1, 2)] = "w", "scales"
        product = node(op, inputs, ["y"], domain="com.microsoft", **attributes)
        arrays = [array("w", stored, "u1"), array("scales", [5])]
        weight, scales = held = fedcount.read(self.save(graph([product], arrays)))
        self.assertEqual((weight.shape, weight.dtype), (shape, dtype))
        self.assertEqual((held.bytes, scales.role), (np.prod(stored) + 20, "buffer"))
        self.assertEqual((held.exact, len(held.warnings)), (bool(shape), 0 if shape else 1))

    def test_functions_that_differ_only_in_their_overload(self):
        def function(overload, attribute):
            inner = node("Constant", [], ["c"])
            inner.attribute.add(name="value_floats", ref_attr_name=attribute)
            return helper.make_function("my", "F", [], [], [inner], [], overload=overload)

        calls = [
            node("F", [], [], "one", domain="my", overload="a", first=[1.0] * 100),
            node("F", [], [], "two", domain="my", overload="b", second=[1.0] * 7),
        ]
        self.assertEqual(
            self.rows(graph(calls), functions=[function("a", "first"), function("b", "second")]),
            {"one/first": (100, "model"), "two/second": (7, "model")},
        )

    def test_too_many_tensors_are_refused_before_any_is_listed(self):
        few = graph([constant("c", value_int=1)] * 3, [array("w", [1])] * 3)
        inside = graph([node("If", [], [], then_branch=few, else_branch=few)])
        with (
            mock.patch.object(limits, "TENSORS", limits.TENSORS._replace(most=5)),
            mock.patch.object(tensors.Reader, "stored", side_effect=AssertionError),
        ):
            for main in (few, inside):
                self.assert_refused("limit of 5 tensors", "count", self.save(main))

    def test_a_classical_models_attributes_and_a_training_graph(self):
        weights = {"coefficients": [1.0] * 6, "intercepts": [1.0] * 2, "classlabels_ints": [0, 1]}
        linear = node("LinearClassifier", ["x"], ["y"], domain="ai.onnx.ml", **weights)
        model = helper.make_model(graph([linear]))
        model.training_info.add().algorithm.CopyFrom(graph([], [array("momentum", [5])]))
        held = fedcount.read(self.write("m.onnx", model.SerializeToString()))
        self.assertEqual((held.parameters, held.where(role="optimizer").elements), (8, 5))

    def test_a_compiled_model_is_unknown(self):
        compiled = node("EPContext", [], [], domain="com.microsoft", ep_cache_context=b"...")
        self.assertFalse(fedcount.read(self.save(graph([compiled]))).exact)

    def test_external_data(self):
        values = np.arange(12, dtype="f4").reshape(2, 2, 3)
        held = [numpy_helper.from_array(half, f"w{at}") for at, half in enumerate(values)]
        options = {"save_as_external_data": True, "location": "m.data", "size_threshold": 0}
        onnx.save(helper.make_model(graph([], held)), "m.onnx", **options)
        self.assertEqual((fedcount.read(".").parameters, fedcount.read(".").warnings), (12, ()))
        self.assert_draws("m.onnx", values)
        self.write("m.data", bytes(47))
        self.assertIn("m.data is missing", fedcount.read("m.onnx").warnings[0])
        self.assert_refused("end early", "hist", "m.onnx")
        (self.folder / "m.data").unlink()
        self.assertEqual(fedcount.read("m.onnx").parameters, 12)
        self.assert_refused("m.data: No such file", "hist", "m.onnx")

    def test_external_data_never_leaves_the_folder(self):
        self.write("other", bytes(8))
        proto = TensorProto(name="w", dims=[2], data_type=1, data_location=TensorProto.EXTERNAL)
        proto.external_data.add(key="location", value="../other")
        path = self.write("m/m.onnx", helper.make_model(graph([], [proto])).SerializeToString())
        self.assertEqual(fedcount.read(path).parameters, 2)
        self.assert_refused("leads outside", "hist", path)

    def test_the_weights_are_not_loaded_to_be_counted(self):
        big = array("w", [2_000_000])
        path = self.save(graph([constant("c", value=big)], [big]))
        fedcount.read(path)
        tracemalloc.start()
        self.addCleanup(tracemalloc.stop)
        self.assertEqual(fedcount.read(path).parameters, 4_000_000)
        self.assertLess(tracemalloc.get_traced_memory()[1], 500_000)

    @parameterized.parameters(1, 5000)
    def test_subgraphs_nest_only_so_deep(self, size):
        def nested(levels):
            data = graph([], [array("w", [size])]).SerializeToString()
            for _ in range(levels):
                data = wire.field(1, wire.field(4, "Loop") + wire.field(5, wire.field(6, data)))
            return self.write("m", wire.field(1, 8) + wire.field(7, data) + wire.field(8, b""))

        self.assertEqual(fedcount.read(nested(32)).parameters, size)
        for levels in (33, 50, 400):
            self.assert_refused("limit of 100 levels of nested messages", "count", nested(levels))

    def test_a_cut_file_is_refused_wherever_it_ends(self):
        whole = self.save(graph([constant("c", value_int=1)], [array("w", [9])])).read_bytes()
        for size in range(1, len(whole)):
            self.assert_refused("cut short", "count", self.write("m.onnx", whole[:size]))

    @parameterized.parameters(3, 3000)
    def test_values_must_fit_the_shape(self, size):
        proto = array("w", [size])
        proto.dims[0] -= 1
        self.assert_refused("w has a size that doesn't fit", "count", self.save(graph([], [proto])))


if __name__ == "__main__":
    absltest.main()
