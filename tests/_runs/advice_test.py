from absl.testing import absltest, parameterized

from tests.support.runs import exchange, run_of

SAME = ("train/arrays/w",)


class AdviceTest(parameterized.TestCase):
    def test_a_plain_run_has_none(self):
        run = run_of(*(exchange(n, 0, "int8[4]", "int8[4]") for n in (1, 2)))
        self.assertEmpty(run.warnings)

    def test_widening_costs_the_difference_in_every_later_round(self):
        run = run_of(
            exchange(1, 0, "int8[10]", "int8[1]"),
            exchange(2, 0, "float64[10]", "int8[1]"),
            exchange(3, 0, "float64[10]", "int8[1]"),
            rounds=4,
        )
        # Rounds 2 to 4 send 70 bytes more each, of 10 + 3 × 80.
        self.assertRegex(run.warnings[0], "int8 widens to float64 in round 2 .* 210 B .* 84.0%")

    def test_clients_that_differ_from_the_start_do_not_widen(self):
        widths = ["float16[4]", "float32[4]"]
        run = run_of(*(exchange(n, c, widths[c], widths[c]) for n in (1, 2) for c in (0, 1)))
        self.assertEmpty(run.warnings)

    def test_only_what_never_changes_is_said_to_come_back_unchanged(self):
        frozen = exchange(1, 0, "int8[4]", "int8[4]", unchanged=SAME)
        self.assertRegex(run_of(frozen).warnings[0], "unchanged .*train/arrays/w.* 4 B")
        self.assertEmpty(run_of(frozen, exchange(2, 0, "int8[4]", "int8[4]")).warnings)
        self.assertNotIn("unchanged", "".join(run_of(frozen, data=False).warnings))


if __name__ == "__main__":
    absltest.main()
