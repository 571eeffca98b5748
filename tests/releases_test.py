"""What each release offered still works, and what it stored still opens whole.

A folder in `releases/` holds files that the release wrote, and a record of its surface. Its
files must never be edited.
"""

import csv
import io
import json
import shutil

from absl.testing import absltest, parameterized

import fedcount
from tests.support import base, surface

RELEASES = sorted(folder.name for folder in (base.ROOT / "tests/releases").iterdir())


@parameterized.parameters(RELEASES)
class ReleasesTest(base.TestCase):
    def recorded(self, release, part):
        shutil.copytree(base.ROOT / "tests/releases" / release, ".", dirs_exist_ok=True)
        found = json.loads((self.folder / "surface.json").read_text())[part]
        self.assertNotEmpty(found)
        return found.items()

    def test_calls(self, release):
        now = surface.signatures()
        for name, parameters in self.recorded(release, "signatures"):
            with self.subTest(name):
                self.assertContainsSubset(map(tuple, parameters), map(tuple, now[name]))
                positional = [p for p in parameters if p[1] != "KEYWORD_ONLY"]
                self.assertEqual([p for p in now[name] if p[1] != "KEYWORD_ONLY"], positional)
                self.assertNotIn(None, [p[2] for p in now[name] if p not in parameters])

    def test_members(self, release):
        for name, members in self.recorded(release, "members"):
            self.assertContainsSubset(members, surface.members()[name])

    def test_flags(self, release):
        for command, flags in self.recorded(release, "flags"):
            self.assert_holds(surface.flags(command), flags, command)

    def test_json_and_csv(self, release):
        for command, name in self.recorded(release, "outputs"):
            with self.subTest(command):
                now, then = self.output(*command.split()), (self.folder / name).read_text()
                if name.endswith(".json"):
                    self.assert_holds(json.loads(now), json.loads(then))
                    continue
                now, then = (list(csv.reader(io.StringIO(text))) for text in (now, then))
                self.assertEqual([row[: len(then[0])] for row in now], then)

    def test_stored_reports(self, release):
        stored = {"inventory": fedcount.read, "payload": fedcount.payload}
        opened = set()
        for _, name in self.recorded(release, "outputs"):
            then = json.loads((self.folder / name).read_text()) if name.endswith(".json") else {}
            if then.get("kind") in stored:
                then.pop("traffic", None)  # It follows from the command's options.
                self.assert_holds(stored[then["kind"]](name).to_dict(), then)
                opened.add(then["kind"])
        self.assertContainsSubset(["inventory", "payload"], opened)


if __name__ == "__main__":
    absltest.main()
