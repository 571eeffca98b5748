"""`model=` with PyTorch's models, on a list of arrays in the order of the `state_dict`."""

import torch
from absl.testing import absltest

import fedcount
from tests.support import base


class ModelsTest(base.TestCase):
    def test_a_module_and_its_file(self):
        stack = [torch.nn.Linear(4, 4) for _ in range(11)]
        module = torch.nn.Sequential(torch.nn.BatchNorm1d(4), *stack)
        state = module.state_dict()
        torch.save(state, "model.pt")
        arrays = fedcount.describe({"arrays": [value.numpy() for value in state.values()]})
        sent = fedcount.Payload([fedcount.Transfer("up", "train", 1, arrays)])
        for model in (module, state, "model.pt"):
            labels = [tensor.label for tensor in fedcount.payload(sent, model=model).up]
            self.assertEqual(labels, list(state))


if __name__ == "__main__":
    absltest.main()
