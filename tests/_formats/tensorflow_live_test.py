"""Checkpoints, SavedModels and graphs that TensorFlow writes, against what it reads."""

import collections
import hashlib
import json
import os

import numpy as np
import tensorflow as tf
from absl.testing import absltest, parameterized

import fedcount
from tests.support import base, wire

v1 = tf.compat.v1
train = v1.train
# Of the graph that `build` makes: 200 × 3 + 3 × 2 + 2, and 2 that aren't trainable.
TRAINABLE, MODEL = 608, 610


def build(optimizer=None, partitioner=None, resource=False):
    with v1.variable_scope("", use_resource=resource):
        table = v1.get_variable("table", [200, 3], partitioner=partitioner)
        kernel, bias = v1.get_variable("MomentumEncoder/w", [3, 2]), v1.get_variable("Adam", [2])
        mean = v1.get_variable("mean", [2], trainable=False)
        table = tf.convert_to_tensor(table) if partitioner else table
        ids = v1.placeholder(tf.int32, [None], name="ids")
        output = tf.identity(tf.gather(table, ids) @ kernel + bias - mean, name="output")
        if optimizer:
            # Inside a scope, TensorFlow misnames the slots of a partitioned variable.
            with v1.variable_scope("" if partitioner else "update"):
                optimizer().minimize(tf.reduce_sum(output), train.get_or_create_global_step())
    return ids, output


def save(prefix, meta=True, version=2, sharded=False, **options):
    prefix.parent.mkdir()
    with tf.Graph().as_default(), v1.Session() as session:
        build(**options)
        session.run(v1.global_variables_initializer())
        saver = train.Saver(write_version=version, sharded=sharded)
        return saver.save(session, str(prefix), write_meta_graph=meta)


def restore(prefix):
    """Reads by the op, as TensorFlow's plain reader can't join the slices of a V1 file."""
    dtypes = tf.train.load_checkpoint(prefix).get_variable_to_dtype_map()
    values = tf.raw_ops.RestoreV2(
        prefix=prefix,
        tensor_names=list(dtypes),
        shape_and_slices=[""] * len(dtypes),
        dtypes=list(dtypes.values()),
    )
    return {name: value.numpy() for name, value in zip(dtypes, values, strict=True)}


def save_model(folder, *tag_sets):
    with tf.Graph().as_default(), v1.Session() as session:
        ids, output = build(partitioner=v1.fixed_size_partitioner(2, axis=1))
        session.run(v1.global_variables_initializer())
        builder = v1.saved_model.Builder(folder)
        signature = v1.saved_model.predict_signature_def({"ids": ids}, {"y": output})
        builder.add_meta_graph_and_variables(session, tag_sets[0], {"predict": signature})
        for tags in tag_sets[1:]:
            builder.add_meta_graph(tags)
        builder.save()


class CheckpointTest(base.TestCase):
    @parameterized.named_parameters(
        ("adadelta", train.AdadeltaOptimizer),
        ("adagrad", lambda: train.AdagradOptimizer(1.0)),
        ("adagrad_da", lambda: train.AdagradDAOptimizer(1, train.get_or_create_global_step())),
        ("adam", train.AdamOptimizer),
        ("ftrl", lambda: train.FtrlOptimizer(1.0)),
        ("momentum", lambda: train.MomentumOptimizer(1, 1)),
        ("proximal", lambda: train.ProximalAdagradOptimizer(1.0)),
        ("rmsprop", lambda: train.RMSPropOptimizer(1, centered=True)),
    )
    def test_slots_are_known_with_and_without_the_meta_graph(self, optimizer):
        for meta in (True, False):
            prefix = save(self.folder / str(meta) / "model", meta, optimizer=optimizer)
            report = self.json("count", prefix)
            self.assertEqual(
                {row["path"]: row["shape"] for row in report["tensors"]},
                dict(tf.train.list_variables(prefix)),
            )
            self.assertEqual(report["model"]["elements"], MODEL)
            self.assertEqual(
                report["trainable"] and report["trainable"]["elements"], TRAINABLE if meta else None
            )

    @parameterized.product(version=[1, 2], resource=[False, True], sharded=[False, True])
    def test_sliced_and_sharded_by_any_name(self, version, resource, sharded):
        prefix = save(
            self.folder / "run/model.ckpt-7",
            version=version,
            sharded=sharded,
            resource=resource,
            optimizer=lambda: train.AdamOptimizer(name="Fit"),
            partitioner=v1.fixed_size_partitioner(3),
        )
        expected = restore(prefix)
        os.rename("run", "moved")
        for path in ["moved", "moved/model.ckpt-7", *(self.folder / "moved").iterdir()]:
            held = fedcount.read(path)
            self.assertEqual(
                (held.parameters, held.where(trainable=True).elements), (MODEL, TRAINABLE), path
            )
        self.output("graph", "moved", "--output", "out")
        with np.load("out/variables.npz") as exported:
            np.testing.assert_equal(dict(exported), expected)

    def test_moving_averages_are_not_weights(self):
        with tf.Graph().as_default(), v1.Session() as session:
            build(resource=True)
            train.ExponentialMovingAverage(0.9).apply(v1.trainable_variables())
            session.run(v1.global_variables_initializer())
            train.Saver().save(session, "./model", write_meta_graph=False)
        self.assertEqual(fedcount.read(".").parameters, MODEL)

    def test_a_lookup_table_is_not_weights(self):
        with tf.Graph().as_default(), v1.Session() as session:
            build()
            table = tf.lookup.experimental.MutableHashTable(tf.int64, tf.float32, 0.0)
            session.run([v1.global_variables_initializer(), table.insert([1, 2], [1.0, 2.0])])
            train.Saver().save(session, "./model")
        self.assertEqual(fedcount.read(".").parameters, MODEL)

    def test_tf1_names_inside_a_tf2_checkpoint(self):
        net = tf.Module()
        net.w = tf.Variable(tf.ones([3, 4]), name="w")
        average = tf.train.ExponentialMovingAverage(0.9)
        average.apply([net.w])
        net.shadow = average.average(net.w)
        self.assertEqual(
            fedcount.read(tf.train.Checkpoint(net=net).save("run/ckpt")).parameters, 12
        )

    def test_a_meta_graph_alone_gives_declared_shapes(self):
        with tf.Graph().as_default():
            build(train.AdamOptimizer, v1.fixed_size_partitioner(3))
            train.export_meta_graph("graph.meta")
        held = fedcount.read("graph.meta")
        self.assertEqual((held.parameters, held.where(trainable=True).elements), (MODEL, TRAINABLE))
        self.assert_refused("no weights to draw", "hist", "graph.meta")

    def test_a_training_loops_own_state_is_not_model(self):
        net = tf.Module()
        net.w, net.temperature = tf.Variable(tf.ones([3, 4])), tf.Variable(1.0)
        state = {
            "iter": tf.Variable(0),
            "learning_rate": tf.Variable(0.1),
            "epoch": tf.Variable(1.0),
        }
        rng, data = tf.random.Generator.from_seed(1), iter(tf.data.Dataset.range(3))
        prefix = tf.train.Checkpoint(net=net, rng=rng, data=data, **state).save("run/ckpt")
        whole = fedcount.read(prefix)
        self.assertEqual((whole.parameters, whole.where(role="model").exact), (13, True))
        os.remove(f"{prefix}.data-00000-of-00001")
        self.assertEqual(fedcount.read(prefix).parameters, 13)
        self.assertIn("keys alone", fedcount.read(prefix).warnings[0])

    def test_tensorflow_reads_what_the_tests_own_writer_writes(self):
        wire.checkpoint(self.folder / "c", {"w": np.arange(6, dtype="f4").reshape(2, 3)})
        self.assertEqual(tf.train.load_variable("./c", "w").tolist(), [[0, 1, 2], [3, 4, 5]])


class GraphTest(base.TestCase):
    @parameterized.parameters(
        ([["a"]], None, ["a"]),
        ([["serve"], []], None, []),
        ([["train"], ["serve"]], None, ["serve"]),
        ([["serve"], ["gpu", "serve"]], "serve,gpu", ["gpu", "serve"]),
        ([["serve"], []], "", []),
    )
    def test_picks_a_meta_graph(self, tag_sets, option, expected):
        save_model("m", *tag_sets)
        self.assertCountEqual(
            self.json("graph", "m", *["--tags", option] * (option is not None))["tags"], expected
        )
        self.assertEqual(fedcount.read("m").parameters, MODEL)

    def test_lists_the_tags_where_it_cannot_pick(self):
        save_model("m", ["a"], ["b"])
        self.assert_refused("pass --tags 'a' or 'b'", "graph", "m")
        self.assert_refused("no meta graph has the tags 'c'", "graph", "m", "--tags", "c")

    def test_export_equals_tensorflow(self):
        save_model("m", ["serve"])
        self.assertRegex(
            self.output("graph", "m", "--output", "out"),
            r"(?s)Signature predict.*ids +input +int32 +\[\?\]",
        )
        with tf.Graph().as_default(), v1.Session() as session:
            graph = v1.saved_model.load(session, ["serve"], "m").graph_def
        self.assertEqual(v1.GraphDef.FromString((self.folder / "out/graph.pb").read_bytes()), graph)
        ops, report = (
            json.loads((self.folder / f"out/{name}.json").read_text()) for name in ("ops", "report")
        )
        self.assertEqual(
            [(op["name"], op["op"], op["inputs"]) for op in ops],
            [(n.name, n.op, list(n.input)) for n in graph.node],
        )
        self.assertEqual(
            next(op["attrs"] for op in ops if op["name"] == "ids"),
            {"_output_shapes": [[None]], "dtype": "int32", "shape": [None]},
        )
        self.assertEqual(report["op_counts"], collections.Counter(node.op for node in graph.node))
        with np.load("out/variables.npz") as exported:
            np.testing.assert_equal(
                exported["table"], tf.train.load_variable("m/variables/variables", "table")
            )
        self.assert_refused("already exists", "graph", "m", "--output", "out")

    def test_a_changed_file_is_named_and_nothing_is_written(self):
        save_model("m", ["serve"])
        data = self.folder / "m/variables/variables.data-00000-of-00001"
        files = {"variables/" + data.name: hashlib.sha256(data.read_bytes()).hexdigest()}
        manifest = self.write("m/.source.json", json.dumps({"files": files}))
        self.assertEqual(self.json("graph", "m")["source"], {"files": files})
        data.write_bytes(data.read_bytes()[:-1] + b"?")
        self.assert_refused("variables.data-00000-of-00001 has changed", "graph", "m")
        manifest.unlink()
        before = self.listing()
        self.assert_refused("fails its checksum", "graph", "m", "--output", "new/out")
        self.assertEqual(self.listing(), before)

    @parameterized.parameters(False, True)
    def test_constants(self, as_text):
        @tf.function
        def inner(x):
            return x * tf.constant([1.0, 2.0, 3.0])

        with tf.Graph().as_default() as graph:
            for dtype in ("float16", "bfloat16", "float64", "int8", "uint16", "uint64", "int64"):
                tf.constant(3, tf.as_dtype(dtype), [2, 2], name=dtype)
            v1.constant([1.0, 2.0], shape=[5], name="short")
            tf.constant(1 + 2j, shape=[2], name="complex")
            tf.constant([True, False], name="flags")
            tf.constant("text", name="text")
            inner(tf.constant(0.5, name="scalar"))
        proto = graph.as_graph_def()
        path = tf.io.write_graph(proto, ".", "graph.bin", as_text=as_text)
        self.assertEqual(fedcount.read(path).parameters, 3 * 4 + 5 + 3)
        self.output("graph", path, "--output", "out")
        with np.load("out/constants.npz") as exported:
            for node in proto.node:
                if node.op == "Const" and node.name != "text":
                    expected = tf.make_ndarray(node.attr["value"].tensor)
                    self.assertEqual(exported[node.name].tolist(), expected.tolist(), node.name)
        self.assertEqual(v1.GraphDef.FromString((self.folder / "out/graph.pb").read_bytes()), proto)

    def test_a_module_by_any_of_its_files_and_among_versions(self):
        module = tf.Module()
        module.open = tf.Variable(tf.ones([2, 3]), shape=tf.TensorShape(None), name="open")
        module.fixed = tf.Variable(tf.ones([4]), trainable=False, name="fixed")
        tf.saved_model.save(tf.Module(), "versions/9")
        tf.saved_model.save(module, "versions/10")
        os.remove("versions/10/variables/variables.data-00000-of-00001")
        for path in ("", "10", "10/saved_model.pb", "10/variables", "10/variables/variables.index"):
            held = fedcount.read(f"versions/{path}")
            self.assertEqual(
                {(t.path, t.elements, t.trainable) for t in held},
                {("open", 6, True), ("fixed", 4, False)},
            )
        os.remove("versions/10/variables/variables.index")
        self.assert_refused("variables.index is missing", "count", "versions/10")


if __name__ == "__main__":
    absltest.main()
