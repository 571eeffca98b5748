"""Where an app's number of nodes comes from."""

import os
from unittest import mock

from absl.testing import absltest, parameterized

from fedcount._rehearsal.flower import apps
from fedcount._rehearsal.request import Request
from tests.support import base, flower_apps

OWN = "[tool.flwr.federations.a]\noptions.num-supernodes = 7"
TWO = f"[tool.flwr.federations]\ndefault = 'b'\nb.options.num-supernodes = 9\n{OWN}"
MOVED = "[superlink]\ndefault = 'b'\na.options.num-supernodes = 3\nb.options.num-supernodes = 10"


class NodesTest(base.TestCase):
    def setUp(self):
        super().setUp()
        self.enter_context(mock.patch.dict(os.environ, FLWR_HOME=str(self.folder / "home")))

    @parameterized.parameters(
        ("", None, None, (2, "default")),
        (OWN, None, None, (7, "app")),
        (TWO, MOVED, None, (9, "app")),
        ("", MOVED, None, (10, "flower_config")),
        ("", MOVED.replace("'b'", "'remote'"), None, (2, "default")),
        (OWN, "[[", 5, (5, "given")),
    )
    def test_the_number_and_its_source(self, project, config, given, expected):
        if config:
            self.write("home/config.toml", config)
        app = flower_apps.write(self, project=project)
        request = apps.prepare(Request(str(app), ".", nodes=given))
        self.assertEqual((request.nodes, request.clients_from), expected)

    @parameterized.parameters(
        ("[[", "not valid TOML"), (MOVED.replace("10", "0"), "num-supernodes must be 1 or more")
    )
    def test_a_bad_config_is_named(self, config, message):
        self.write("home/config.toml", config)
        self.assert_refused(f"config.toml: {message}", "rehearse", flower_apps.write(self))


if __name__ == "__main__":
    absltest.main()
