"""The estimate of a secure protocol's cost."""

import math

from absl.testing import absltest, parameterized

from fedcount import Comparison, Payload, Tensor, Transfer


def summed(elements, bits, intrinsic="federated_secure_sum_bitwidth", phase=1):
    tensor = Tensor("x", (elements,), "int64", bits=bits, secure=True)
    return Transfer("up", intrinsic, phase, [tensor])


def traffic(clients, *transfers):
    sent = Payload(transfers)
    return Comparison({"a": sent, "b": sent}, clients=clients).to_dict()["entries"][0]["traffic"]


def estimate(clients, *transfers):
    return traffic(clients, *transfers)["secure_protocol_bytes"]


class SecureProtocolTest(parameterized.TestCase):
    @parameterized.parameters((2**10, 2**20, 1.73), (2**14, 2**24, 1.98))
    def test_the_papers_figures(self, clients, elements, expansion):
        plain = elements * 16 // 8
        self.assertAlmostEqual(estimate(clients, summed(elements, 16)) / plain, expansion, places=2)

    def test_the_formula(self):
        for n in (1, 2, 3, 4, 5, 100, 1024, 1025):
            for b in (0, 1, 2, 3, 10, 11, 12, 32):
                bits = (7 * n - 4) * 256 + 3 * math.ceil(math.log2(n * (2**b - 1) + 1))
                self.assertEqual(estimate(n, summed(3, b)), math.ceil(bits / 8), (n, b))

    def test_an_absurd_width_is_no_absurd_work(self):
        self.assertEqual(estimate(4, summed(8, 10**15)), 24 * 32 + 10**15 + 2)

    def test_a_modular_sum_needs_no_more_bits(self):
        self.assertEqual(
            estimate(100, summed(1000, 8, "federated_secure_modular_sum")), 696 * 32 + 1000
        )

    def test_keys_are_exchanged_once_in_each_phase(self):
        one = summed(8, 6)  # Among 4 clients, each element takes 8 bits.
        self.assertEqual(estimate(4, one, one), 24 * 32 + 16)
        self.assertEqual(estimate(4, one, summed(8, 6, phase=2)), 2 * 24 * 32 + 16)

    def test_only_the_secure_sums_count(self):
        clear = Transfer("up", "federated_sum", 1, [Tensor("y", (None,), "int8")])
        self.assertEqual(estimate(4, summed(8, 6), clear), 24 * 32 + 8)
        self.assertNotIn("secure_protocol_bytes", traffic(4, clear))

    def test_an_unknown_size_stays_unknown(self):
        self.assertIsNone(estimate(4, summed(8, 6), summed(None, 6)))

    def test_flowers_messages_hold_their_protocol_already(self):
        self.assertNotIn("secure_protocol_bytes", traffic(4, summed(8, 32, "train")))


if __name__ == "__main__":
    absltest.main()
