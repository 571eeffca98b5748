"""A quick, seeded run of each fuzz target: only FedcountError may come out."""

import hypothesis
from absl.testing import absltest, parameterized
from hypothesis import strategies

from fuzz import targets
from tests.support import base

_SPLICES = strategies.lists(
    strategies.tuples(
        strategies.integers(0, 2000), strategies.integers(0, 3), strategies.binary(max_size=3)
    ),
    max_size=3,
)


class FuzzTest(base.TestCase):
    @parameterized.parameters(*targets.TARGETS)
    def test_damaged_inputs(self, name):
        seeds = targets.TARGETS[name].seeds

        @hypothesis.settings(max_examples=150, derandomize=True, deadline=None, database=None)
        @hypothesis.given(strategies.sampled_from(seeds), _SPLICES)
        def only_fedcount_errors(data, splices):
            for position, removed, added in splices:
                at = position % (len(data) + 1)
                data = data[:at] + added + data[at + removed :]
            targets.attempt(name, data, self.folder)

        only_fedcount_errors()

    @parameterized.parameters(*targets.TARGETS)
    def test_the_first_seed_is_sound_so_damage_reaches_the_whole_parser(self, name):
        run, seeds = targets.TARGETS[name]
        self.assertIsNone(run(seeds[0], self.folder))


if __name__ == "__main__":
    absltest.main()
