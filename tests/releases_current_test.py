"""Each release's app and its budgets still give what that release gave."""

from absl.testing import absltest, parameterized

from tests.support import releases


@parameterized.parameters(releases.WITH_REHEARSALS)
class RehearsalsTest(releases.TestCase):
    def test_json_and_csv(self, release):
        # A new rehearsal may word its warnings anew. A stored one keeps them.
        self.assert_same_outputs(release, "rehearsals", unpinned=["warnings"])


if __name__ == "__main__":
    absltest.main()
