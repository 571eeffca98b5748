"""A library that the fork server has imported early changes no figure."""

from absl.testing import absltest, parameterized

import fedcount
from tests.support import base, flower_apps

_APP = """
@server.main()
def main(grid, context):
    grid.send_and_receive(ask(grid, "train", context.run_config["size"] * FACTOR))
@client.train()
def train(message, context):
    return answer(message, np.ones(1))
"""


class PreloadingTest(base.TestCase):
    @parameterized.named_parameters(
        # Only a fork has PyTorch before the app's import, so this shows that forks are used.
        ("forked", "FACTOR = 3 if 'torch' in sys.modules else 0\nimport torch", {}, False),
        (
            "environment",
            "os.environ['TORCH_LOGS'] = 'graph'\nimport torch\n"
            "FACTOR = 3 if torch._logging._internal.log_state.artifact_names else 0",
            {},
        ),
        (
            "own_module",
            "from torchgen import FACTOR  # No import torch.",
            {"trial/torchgen.py": "FACTOR = 3"},
        ),
    )
    def test_sizes(self, start, files, data=True):
        app = flower_apps.write(self, start, _APP, project="[tool.flwr.app.config]\nsize = 1")
        for name, text in files.items():
            self.write(name, text)
        swept = fedcount.sweep(app, {"size": [5]}, data=data)
        self.assertEqual(swept.errors, {})
        self.assertEqual(swept.entries["size=5"].heaviest.down.parameters, 15)


if __name__ == "__main__":
    absltest.main()
