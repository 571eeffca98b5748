"""`--python` with a model of a framework that the standalone file doesn't read."""

import sys

from absl.testing import absltest

from fedcount._sources import resolve
from tests.support import base

TIED = """\
from torch import nn

def model():
    net = nn.Sequential(nn.Embedding(10, 4), nn.Linear(4, 10, bias=False))
    net[1].weight = net[0].weight
    return net

def state():
    return model().state_dict()
"""


class PyTorchTest(base.TestCase):
    def test_it_counts_as_it_does_in_this_process(self):
        self.write("tied.py", TIED)
        python = resolve.interpreter(sys.executable)
        for text in ("tied.py:model", "tied.py:state"):
            held = resolve.command_line(text, python=python).inventory()
            self.assertEqual((held.parameters, held.elements), (40, 80))
            self.assertEqual(held.to_dict(), resolve.command_line(text).inventory().to_dict())


if __name__ == "__main__":
    absltest.main()
