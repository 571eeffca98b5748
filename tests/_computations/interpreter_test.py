"""Computations that are deep, exponential, damaged or from the future."""

import random

from absl.testing import absltest, parameterized

import fedcount
from tests.support import base, wire

T = wire.tensor(10)
ARG = wire.reference("arg")


def clients_to_server(body):
    return wire.computation(wire.at("clients", T), wire.at("server", T), body)


class InterpreterTest(base.TestCase):
    def payload(self, data):
        return fedcount.payload(self.write("round.pb", data))

    def test_nesting_far_past_protobufs_limit(self):
        body = wire.upload(T, ARG)
        for _ in range(3000):
            body = wire.call(wire.lambda_("arg", body), ARG)
        self.assertEqual(self.payload(clients_to_server(body)).up.elements, 10)

    def test_a_type_nested_past_protobufs_limit(self):
        deep = T
        for _ in range(1000):
            deep = wire.struct_type([deep])
        self.assertEqual(self.payload(wire.one_round(deep, deep)).down.elements, 10)

    def test_a_lambda_sees_the_names_from_where_it_was_written(self):
        locals_ = [
            ("x", wire.upload(T, ARG, "federated_min")),
            ("f", wire.lambda_("_", wire.reference("x"))),
            ("x", wire.upload(T, ARG, "federated_max")),
        ]
        sent = self.payload(
            clients_to_server(wire.block(locals_, wire.call(wire.reference("f"), ARG)))
        )
        self.assertEqual([transfer.intrinsic for transfer in sent.transfers], ["federated_min"])

    def test_a_struct_that_shares_itself_is_answered(self):
        doubled = wire.items([wire.reference("x")] * 2)
        result = wire.reference("x")
        for _ in range(60):
            result = wire.select(result, 1)
        body = wire.block([("x", wire.upload(T, ARG)), *[("x", doubled)] * 60], result)
        self.assertEqual(self.payload(clients_to_server(body)).up.elements, 10)

    @parameterized.parameters(
        (wire.upload(T, ARG, "federated_teleport"), "intrinsic 'federated_teleport' is unknown"),
        (wire.reference("ghost"), "refers to 'ghost'"),
        (wire.select(wire.items([ARG]), 1), "item 1 that isn't there"),
        (wire.call(ARG, ARG), "function from outside"),
        (wire.lambda_("x", wire.upload(T, ARG)), "returns a function"),
        (wire.field(13, b""), "kind that is unknown"),
        (wire.field(9, wire.field(1, ARG) + wire.field(2, "name")), "selects by name"),
        (wire.secure_sum(T, ARG, -1), "negative"),
    )
    def test_what_cannot_be_counted_is_an_error(self, body, message):
        with self.assertRaisesRegex(fedcount.FedcountError, f"round.pb: .*{message}"):
            self.payload(clients_to_server(body))

    def test_every_cut_is_an_error(self):
        whole = wire.one_round(T, T)
        for length in range(len(whole)):
            with self.assertRaises(fedcount.FedcountError):
                self.payload(whole[:length])

    def test_random_bytes_are_no_computation(self):
        for seed in range(300):
            with self.assertRaises(fedcount.FedcountError):
                self.payload(b"\x0a" + random.Random(seed).randbytes(seed % 12))

    def test_wrong_kinds(self):
        path = self.write("round.pb", wire.one_round(T, T))
        with self.assertRaisesRegex(TypeError, "only for an aggregator factory"):
            fedcount.payload(path, "float32")
        with self.assertRaisesRegex(TypeError, "expected a process"):
            fedcount.payload(3)
        with self.assertRaisesRegex(fedcount.FedcountError, "holds tensors, but no round"):
            fedcount.payload(self.write("graph.pb", wire.constant_graph([2])))


if __name__ == "__main__":
    absltest.main()
