from absl.testing import absltest, parameterized

from fedcount import FedcountError
from fedcount._core import quantities, units


class QuantitiesTest(parameterized.TestCase):
    @parameterized.parameters(
        *[(text, 2_000_000) for text in ["2MB", "2 mb", "2_000_000", "16 Mbit", " 2\u00a0MB "]],
        *[
            (text, 2_000_000)
            for text in ["2,000,000", "2 000 000 B", "2e6", "2 megabytes", "２ＭＢ"]
        ],
        ("1.5 MiB", 1_572_864),
        ("2 KB", 2000),
        ("1 Kibit", 128),
        ("0.1 kB", 100),
        ("1.3 KiB", 1331),
        ("4.35 GB", 4_350_000_000),
        (0, 0),
        (2e6, 2_000_000),
    )
    def test_size(self, value, expected):
        self.assertEqual(quantities.parse_size(value), expected)

    @parameterized.parameters(
        ("2 Mb", "bits or bytes"),
        ("2 Gib", "bits or bytes"),
        ("1,5 MB", "comma"),
        ("1,500 MB", "comma"),
        ("2M", "no unit"),
        ("-1 MB", "negative"),
        (-1, "negative"),
        ("2 parsecs", "unknown unit"),
        ("MB", "not a size"),
        ("", "not a size"),
        ("1.5", "whole number"),
        ("1.000.000", "not a size"),
        (float("inf"), "not inf"),
        ("2 MB/s", "unknown unit"),
        ("1 2 MB", "not a size"),
        ("10⁷ B", "not a size"),
    )
    def test_bad_size(self, value, cause):
        with self.assertRaisesRegex(FedcountError, cause):
            quantities.parse_size(value)

    def test_true_is_no_size(self):
        with self.assertRaises(TypeError):
            quantities.parse_size(True)

    @parameterized.parameters(
        ("10Mbit/s", 1_250_000),
        ("10 Mbps", 1_250_000),
        ("10 mbps", 1_250_000),
        ("2 MB/s", 2_000_000),
        ("2 MBps", 2_000_000),
        ("1 KiB/sec", 1024),
    )
    def test_rate(self, text, expected):
        self.assertEqual(quantities.parse_rate(text), expected)

    @parameterized.parameters(
        ("10", "not a rate"),
        ("10 MB", "not a rate"),
        ("10 Mb/s", "bits or bytes"),
        ("0 bit/s", "more than 0"),
    )
    def test_bad_rate(self, text, cause):
        with self.assertRaisesRegex(FedcountError, cause):
            quantities.parse_rate(text)

    def test_a_percentage_needs_its_sign(self):
        self.assertEqual(quantities.parse_percent("2.5 %") * 40, 1)
        for value in (5, 0.05, "5"):
            with self.assertRaisesRegex(FedcountError, "fraction or a percentage"):
                quantities.parse_percent(value)

    @parameterized.parameters(
        (999, True, "999 B"),
        (1000, True, "1.00 kB"),
        (999_999, True, "1.00 MB"),
        (1_048_576, True, "1.05 MB"),
        (1_999_999, False, "≥ 1.99 MB"),
        (None, True, "?"),
    )
    def test_written_size(self, amount, exact, expected):
        self.assertEqual(units.size(amount, exact), expected)

    def test_a_share_is_all_or_nothing_only_when_it_is(self):
        shares = [units.share(part, 100_000) for part in (0, 1, 99_999, 100_000)]
        self.assertEqual(shares, ["0%", "<0.1%", ">99.9%", "100%"])


if __name__ == "__main__":
    absltest.main()
