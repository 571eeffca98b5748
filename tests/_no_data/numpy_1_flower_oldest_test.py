"""NumPy 1 widens float32 beside a count above 65,535, so the data decides an average's dtype."""

from absl.testing import absltest

from tests.support import flower_scripts

_SCRIPT = """
def load():
    return range(50_000)
class Client(fl.client.NumPyClient):
    def fit(self, parameters, config):
        return parameters, len(load()), {}
simulate(lambda cid: Client())
"""


class NumPy1Test(flower_scripts.TestCase):
    python = flower_scripts.environment("1.5")

    def test_later_rounds_count_at_their_narrowest_and_are_not_known(self):
        script = self.script(_SCRIPT)
        down = self.rehearse(script, data=False, loaders=["main:load"]).total.down
        # Two rounds of two clients, and ten elements.
        self.assertEqual((down.elements, down.bytes, down.exact), (40, 40 * 4, False))
        self.assertEqual(self.rehearse(script).total.down.bytes, 20 * 4 + 20 * 8)


if __name__ == "__main__":
    absltest.main()
