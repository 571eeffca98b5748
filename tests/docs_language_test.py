"""Runs the snippets of the manual that need federated-language."""

from absl.testing import absltest, parameterized

from tests.support import manual


class DocsTest(manual.TestCase):
    @parameterized.parameters(manual.pages("language"))
    def test_page(self, name):
        self.run_page(name, "language")


if __name__ == "__main__":
    absltest.main()
