"""What is refused before an app runs."""

from absl.testing import absltest, parameterized

import fedcount
from tests.support import base, flower_apps


class AppsTest(base.TestCase):
    @parameterized.parameters(
        ({}, "no such folder, file or module; a target is"),
        ({"x": ""}, "as it is a file"),
        ({"x/app.py": ""}, "has no pyproject.toml"),
        ({"x/pyproject.toml": "tool = 3"}, "has no serverapp; .*tool.flwr.app.components"),
        ({"x/pyproject.toml": "[["}, "not valid TOML"),
    )
    def test_no_app(self, files, message):
        for name, text in files.items():
            self.write(name, text)
        self.assert_refused(f"x: .*{message}", "rehearse", "x")

    @parameterized.parameters("count", "payload")
    def test_another_command_points_to_rehearse(self, command):
        self.assert_refused("Flower app.*fedcount rehearse", command, flower_apps.write(self))

    @parameterized.parameters(
        ({"nodes": 0}, fedcount.FedcountError, "nodes must be 1 or more"),
        ({"rounds": 1.5}, TypeError, "rounds must be a whole number"),
        ({"stop_after": True}, TypeError, "stop_after must be a whole number"),
        ({"run_config": 3}, TypeError, "run_config must be a mapping"),
        ({"data": "no"}, TypeError, "data must be True or False"),
        ({"loaders": ["app:load"]}, fedcount.FedcountError, "--no-data"),
    )
    def test_bad_arguments(self, options, kind, message):
        with self.assertRaisesRegex(kind, message):
            fedcount.rehearse(flower_apps.write(self), **options)


if __name__ == "__main__":
    absltest.main()
