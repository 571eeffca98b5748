"""Finding a program's source files."""

from absl.testing import absltest

from fedcount._rehearsal import sources
from tests.support import base


class SourcesTest(base.TestCase):
    def test_a_checkout_of_a_library_beside_the_script_is_not_followed(self):
        main = self.write("main.py", "import fedcount, torch, model")
        for name in ("fedcount/__init__.py", "torch/__init__.py", "model.py"):
            self.write(name, "")
        found = sources.imported_by(sources.Source(main), self.folder)
        self.assertEqual([module.path.name for module in found], ["main.py", "model.py"])


if __name__ == "__main__":
    absltest.main()
