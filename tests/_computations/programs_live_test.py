"""Small programs, built by the real library, against arithmetic."""

import numpy as np
from absl.testing import absltest, parameterized

import fedcount
from fedcount._computations import intrinsics
from tests.support import base, live, wire
from tests.support.live import at_clients, at_server, lang, tensor, types

INTS = types.StructType([("a", tensor(5, dtype=np.int32)), ("b", tensor(3, dtype=np.int32))])


def program(body, *parameters):
    return lang.federated_computation(body, *parameters)


def rows(inventory):
    return [(tensor.path, tensor.elements) for tensor in inventory]


class ProgramsTest(base.TestCase):
    def test_every_intrinsic_of_the_library_has_a_rule(self):
        package = "tensorflow_federated.python.core.impl" if live.IS_TFF else "federated_language"
        definitions = __import__(f"{package}.compiler.intrinsic_defs", fromlist=["_"])
        self.assertGreater(len(definitions._intrinsic_registry), 20)
        for uri in definitions._intrinsic_registry:
            intrinsics.rule_for(uri)

    @parameterized.parameters("federated_sum", "federated_mean", "federated_min", "federated_max")
    def test_a_value_goes_up_once(self, name):
        sent = fedcount.payload(program(lambda x: getattr(lang, name)(x), at_clients(tensor(7))))
        (transfer,) = sent.transfers
        self.assertEqual((transfer.direction, transfer.intrinsic, transfer.phase), ("up", name, 1))
        self.assertEqual((sent.up.bytes, sent.down.bytes, sent.phases), (28, 0, 1))

    def test_a_function_that_computes_the_result_is_not_returned(self):
        same = program(lambda x: x, tensor())
        mapped = program(lambda items: lang.sequence_map(same, items), types.SequenceType(tensor()))
        self.assertEqual(fedcount.payload(mapped).transfers, ())
        with self.assertRaisesRegex(fedcount.FedcountError, "returns a function"):
            fedcount.payload(program(lambda x: (x, [same]), tensor()))

    def test_a_weighted_mean_sends_the_weight(self):
        mean = program(
            lambda value, weight: lang.federated_mean(value, weight),
            at_clients(tensor(7)),
            at_clients(tensor()),
        )
        self.assertEqual(rows(fedcount.payload(mean).up), [("value", 7), ("weight", 1)])

    def test_dead_code_sends_nothing_and_a_second_call_sends_again(self):
        both = program(
            lambda s, x: (lang.federated_broadcast(s), lang.federated_sum(x)),
            at_server(tensor(9)),
            at_clients(tensor(2)),
        )
        twice = program(
            lambda s, x: (both(s, x)[1], both(s, x)[1]), at_server(tensor(9)), at_clients(tensor(2))
        )
        sent = fedcount.payload(twice)
        self.assertEqual((rows(sent.down), rows(sent.up)), ([], [("x", 2), ("x#2", 2)]))
        self.assertEqual(
            [t.path for transfer in sent.transfers for t in transfer.tensors], ["x", "x#2"]
        )

    def test_phases(self):
        def echo(x):
            back = lang.federated_broadcast(lang.federated_sum(x))
            return lang.federated_broadcast(lang.federated_sum(back)), lang.federated_max(x)

        sent = fedcount.payload(program(echo, at_clients(tensor())))
        self.assertEqual(
            [(t.phase, t.direction) for t in sent.transfers],
            [(1, "up"), (1, "up"), (2, "down"), (2, "up"), (3, "down")],
        )
        self.assertEqual(sent.phases, 2)
        self.assertEqual(
            fedcount.payload(
                program(lambda s: lang.federated_broadcast(s), at_server(tensor()))
            ).phases,
            0,
        )

    @parameterized.parameters(
        ("federated_secure_sum_bitwidth", 10, [10, 10]),
        ("federated_secure_sum_bitwidth", {"a": 3, "b": 12}, [3, 12]),
        ("federated_secure_sum", 255, [8, 8]),
        ("federated_secure_sum", {"a": 256, "b": 1}, [9, 1]),
    )
    def test_secure_widths(self, name, bound, bits):
        sent = fedcount.payload(program(lambda x: getattr(lang, name)(x, bound), at_clients(INTS)))
        self.assertEqual([(t.bits, t.secure) for t in sent.up], [(width, True) for width in bits])
        self.assertEqual(
            (sent.up.bytes, sent.up.packed_bytes), (32, -(-(5 * bits[0] + 3 * bits[1]) // 8))
        )

    def test_a_width_through_an_argument(self):
        values = at_clients(tensor(8, dtype=np.int32))
        inner = program(
            lambda x, bits: lang.federated_secure_sum_bitwidth(x, bits), values, np.int32
        )
        self.assertEqual(fedcount.payload(program(lambda x: inner(x, 6), values)).up[0].bits, 6)
        open_ended = fedcount.payload(inner)
        self.assertEqual((open_ended.up[0].bits, open_ended.up[0].secure), (32, True))
        self.assertRegex(" ".join(open_ended.warnings), "not a constant for x")

    @parameterized.parameters("federated_select", "federated_secure_select")
    def test_select(self, name):
        table = types.StructType([("row", tensor(16)), ("rest", tensor(1000))])
        row = program(lambda table, key: table[0], table, np.int32)

        def fetch(table, keys):
            return getattr(lang, name)(keys, lang.federated_value(99, lang.SERVER), table, row)

        sent = fedcount.payload(
            program(fetch, at_server(table), at_clients(tensor(5, dtype=np.int32)))
        )
        self.assertEqual([(t.direction, t.phase) for t in sent.transfers], [("up", 1), ("down", 1)])
        self.assertEqual((rows(sent.up), rows(sent.down)), ([("keys", 5)], [("table", 80)]))
        self.assertEqual(sent.up.secure_elements, 0)

    def test_arguments_that_travel_by_no_intrinsic(self):
        def placed_at(placement):
            return program(
                lambda rate, x: (lang.federated_value(rate, placement), x),
                tensor(),
                at_clients(tensor()),
            )

        self.assertIn(
            "unplaced argument rate", fedcount.payload(placed_at(lang.CLIENTS)).warnings[0]
        )
        self.assertEqual(
            fedcount.payload(placed_at(lang.SERVER)).warnings, ("the computation sends nothing",)
        )
        same = program(lambda x: lang.federated_sum(x), at_clients(tensor(), all_equal=True))
        self.assertIn("same at every client", fedcount.payload(same).warnings[0])

    def test_an_unknown_shape_is_never_zero(self):
        sent = fedcount.payload(
            program(lambda s: lang.federated_broadcast(s), at_server([tensor(None), tensor(2)]))
        )
        self.assertEqual(([t.elements for t in sent.down], sent.down.exact), ([None, 2], False))

    def test_a_saved_computation_is_the_librarys_own_format(self):
        original = program(lambda x: lang.federated_secure_sum(x, 9), at_clients(INTS))
        fedcount.save_computation(original, "round.pb")
        proto = (
            lang.framework.serialize_computation(original) if live.IS_TFF else original.to_proto()
        )
        self.assertEqual(type(proto).FromString((self.folder / "round.pb").read_bytes()), proto)
        self.assertEqual(fedcount.payload("round.pb"), fedcount.payload(original))
        self.assertEqual(fedcount.read("round.pb"), fedcount.describe(original))
        with self.assertRaisesRegex(fedcount.FedcountError, "nowhere/round.pb: No such"):
            fedcount.save_computation(original, "nowhere/round.pb")
        self.assertEqual(self.listing(), ["round.pb"])

    def test_the_tests_own_writer_writes_real_computations(self):
        real = program(lambda x: x, tensor())
        proto = lang.framework.serialize_computation(real) if live.IS_TFF else real.to_proto()
        written = type(proto).FromString(wire.one_round(wire.tensor(2), wire.tensor(3), bits=5))
        summed = getattr(written, "lambda").result.struct.element[1].value.call
        self.assertEqual(summed.function.intrinsic.uri, "federated_secure_sum_bitwidth")
        self.assertEqual(
            summed.argument.struct.element[1].value.literal.value.int32_list.value, [5]
        )


if __name__ == "__main__":
    absltest.main()
