"""Runs the commands that a release recorded in `tests/releases/`, beside the files it wrote."""

import csv
import io
import json
import shutil

from tests.support import base

FOLDER = base.ROOT / "tests/releases"
ALL = sorted(folder.name for folder in FOLDER.iterdir())
WITH_REHEARSALS = [name for name in ALL if (FOLDER / name / "app").exists()]


class TestCase(base.TestCase):
    def recorded(self, release, part):
        shutil.copytree(FOLDER / release, ".", dirs_exist_ok=True)
        found = json.loads((self.folder / "surface.json").read_text())[part]
        self.assertNotEmpty(found)
        return found.items()

    def assert_same_outputs(self, release, part, unpinned=()):
        """JSON may have gained keys, and CSV columns at its end."""
        for command, name in self.recorded(release, part):
            with self.subTest(command):
                now, then = self.output(*command.split()), (self.folder / name).read_text()
                if name.endswith(".json"):
                    kept = {k: v for k, v in json.loads(then).items() if k not in unpinned}
                    self.assert_holds(json.loads(now), kept)
                    continue
                now, then = (list(csv.reader(io.StringIO(text))) for text in (now, then))
                self.assertEqual([row[: len(then[0])] for row in now], then)
