"""`make demo`, where TFF can't be installed."""

import sys

from absl.testing import absltest

from tests.support import base


class DemoTest(base.TestCase):
    def test_says_what_it_left_out(self):
        ran = self.spawn(sys.executable, base.ROOT / "examples/demo.py")
        self.assertEqual(ran.code, 0, ran.err)
        self.assertContainsInOrder(
            ["1,663,370 parameters", "6,653,480", "6,653,484", "Left out"], ran.out
        )


if __name__ == "__main__":
    absltest.main()
