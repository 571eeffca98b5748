"""What each release offered still works, and what it stored still opens whole.

A folder in `releases/` holds files that the release wrote, and a record of its surface. Its
files must never be edited.
"""

import json

from absl.testing import absltest, parameterized

import fedcount
from tests.support import releases, surface


@parameterized.parameters(releases.ALL)
class ReleasesTest(releases.TestCase):
    def test_calls(self, release):
        now = surface.signatures()
        for name, parameters in self.recorded(release, "signatures"):
            with self.subTest(name):
                offered = [tuple(p) for p in parameters if not p[0].startswith("_")]
                self.assertContainsSubset(offered, map(tuple, now[name]))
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
        self.assert_same_outputs(release, "outputs")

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


@parameterized.parameters(releases.WITH_REHEARSALS)
class StoredRunsTest(releases.TestCase):
    def test_a_stored_run_opens_whole(self, release):
        names = [name for _, name in self.recorded(release, "rehearsals")]
        names = [name for name in names if name.startswith("run") and name.endswith(".json")]
        for name, run in fedcount.compare({name: name for name in names}).entries.items():
            then = json.loads((self.folder / name).read_text())
            then.pop("traffic", None)
            self.assert_holds(run.to_dict(), then, name)


if __name__ == "__main__":
    absltest.main()
