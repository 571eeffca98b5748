"""What a TFF round holds, what never leaves the server, and the labels of derived tensors."""

import collections
import json

import numpy as np
import tensorflow as tf
from absl.testing import absltest, parameterized

import fedcount
from tests.support import base
from tests.support.live import at_clients, at_server, tensor
from tests.support.live import lang as tff

local = tff.tensorflow.computation
STATE = collections.OrderedDict(weights=tensor(10, 5), moments=[tensor(7), tensor(3)])
WEIGHTS, MOMENTS = 10 * 5 * 4, (7 + 3) * 4


def round_of(message):
    """Broadcasts `message(state)`, and sums what the clients have."""

    @tff.federated_computation(at_server(STATE), at_clients(tensor(6)))
    def one_round(state, update):
        return state, tff.federated_broadcast(message(state)), tff.federated_sum(update)

    return one_round


def mapped(function):
    return lambda state: tff.federated_map(local(function), state)


def in_a_tf_function(state):
    return tf.function(lambda state: tf.cast(state["weights"], tf.float16))(state)


def through_a_variable(state):
    variable = tf.Variable(tf.zeros([10, 5]))
    with tf.control_dependencies([variable.assign(state["weights"])]):
        return variable.read_value()


class HeldTest(base.TestCase):
    @parameterized.named_parameters(
        ("a_field", lambda state: state["weights"], MOMENTS),
        ("all", lambda state: state, 0),
        ("an_item", lambda state: state["moments"][1], WEIGHTS + 7 * 4),
        ("a_function", mapped(lambda state: 2 * state["weights"]), MOMENTS),
        ("a_tf_function", mapped(in_a_tf_function), MOMENTS),
        ("a_part_of_a_result", lambda state: mapped(lambda s: s)(state)["weights"], MOMENTS),
    )
    def test_what_never_leaves(self, message, expected):
        sent = fedcount.payload(round_of(message))
        self.assertEqual(sent.held.where(placement="server").bytes, WEIGHTS + MOMENTS)
        self.assertEqual(sent.held.where(placement="clients").bytes, 6 * 4)
        self.assertEqual((sent.never_sent.bytes, sent.never_sent.exact), (expected, True))

    def test_what_a_function_hides_is_unknown(self):
        sent = fedcount.payload(round_of(mapped(through_a_variable)))
        self.assertEqual((sent.never_sent.bytes, sent.never_sent.exact), (0, False))
        self.assertEqual([tensor.path for tensor in sent.never_sent], ["(perhaps more)"])
        self.assertRegex(str(sent), r"never leaves it +≥ 0 +\? +\?")
        self.assertIn("doesn't show whether state/weights", str(sent))

    def test_a_report_keeps_it(self):
        sent = fedcount.payload(round_of(lambda state: state["weights"]))
        self.write("round.json", json.dumps(sent.to_dict()))
        self.assertEqual(fedcount.load("round.json"), sent)
        self.assertRegex(self.output("payload", "round.json"), r"never leaves it +2 +10 +40 B")

    def test_a_signature_points_to_it(self):
        one_round = round_of(lambda state: state["weights"])
        self.assertIn("payload(source).held", fedcount.describe(one_round).warnings[-1])
        with self.assertRaisesRegex(TypeError, r"\.held"):
            fedcount.count_tensors_in_type(one_round)

    def test_a_matrix_that_the_server_computes_is_not_the_gradient(self):
        @tff.federated_computation(at_server(tensor(20, 2)), at_clients(tensor(30, 20)))
        def power_sgd(q, grad):
            product = tff.federated_map(
                local(lambda g, q: g @ q), (grad, tff.federated_broadcast(q))
            )
            p = tff.federated_map(local(lambda p: tf.linalg.qr(p)[0]), tff.federated_mean(product))
            return tff.federated_broadcast(p)

        sent = fedcount.payload(power_sgd)
        self.assertEqual(sent.up[0].label, "computed from grad and q")
        self.assertEqual(
            (sent.down[1].path, sent.down[1].label),
            ("grad", "computed from the result of federated_mean"),
        )

    def test_indices_are_known_by_the_operation_that_gives_them(self):
        @tf.function
        def top_k(x):
            values, at = tf.math.top_k(tf.cast(x, tf.int32), 5)
            return values, tf.cast(at, tf.int64), tf.argsort(x)[:3], tf.random.shuffle(tf.range(9))

        @tff.federated_computation(at_clients(tensor(9)))
        def one_round(x):
            picked = tff.federated_map(local(lambda x: top_k(x)), x)
            return tff.federated_sum(tff.federated_map(local(lambda parts: parts), picked))

        sent = fedcount.payload(one_round)
        are_indices = ["sparse indices" in (tensor.label or "") for tensor in sent.up]
        self.assertEqual(are_indices, [False, True, True, True])
        compared = fedcount.compare({"a": sent, "b": sent}).to_dict()
        self.assertEqual(compared["entries"][0]["parameters"]["up"], 5)

    def test_an_upload_under_error_feedback_is_not_the_residual(self):
        def compress(residual, grad):
            message = collections.OrderedDict(v=tf.cast(residual + grad, np.float16))
            return collections.OrderedDict(msg=message)

        @tff.federated_computation(at_clients(tensor(9)), at_clients(tensor(9)))
        def one_round(residual, grad):
            return tff.federated_sum(tff.federated_map(local(compress), (residual, grad))["msg"])

        (sent,) = fedcount.payload(one_round).up
        self.assertEqual(
            (sent.path, sent.label), ("residual/msg/v", "computed from residual and grad")
        )


if __name__ == "__main__":
    absltest.main()
