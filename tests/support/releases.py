"""Runs the commands that a release recorded in `tests/releases/`, beside the files it wrote."""

import csv
import io
import json
import shutil

from tests.support import base

FOLDER = base.ROOT / "tests/releases"
ALL = sorted(folder.name for folder in FOLDER.iterdir())
WITH_REHEARSALS = [name for name in ALL if (FOLDER / name / "app").exists()]


def _as_json(cells):
    """Writes the first cells of a limit's CSV row as its JSON has them."""
    return '{}", "unit": "{}", "figure": {}, "exact": {}, "limit": {}, "headroom": {}'.format(
        *cells.split(",")
    )


# Where a release's result was corrected: the file that holds it, and each text with its correction.
_CORRECTED = {
    # A list of unknown length has one dimension.
    ("0.2.0", "run-without-data.json"): {'losses", "shape": null': 'losses", "shape": [null]'},
    # 0.3.0 held a Meter's 36 weights at bits=8 to their 144 bytes of float32. In the whole run, 6
    # messages of 144 bytes go down and 6 of 36 come up. A limit on growth is 5% above its figure.
    ("0.3.0", "check.csv"): {
        "max_up,bytes,144,true,1000,856": "max_up,bytes,36,true,1000,964",
        "max_total,bytes,1728,true,10000,8272": "max_total,bytes,1080,true,10000,8920",
        "(up),bytes,144,true,151,7": "(up),bytes,36,true,37,1",
        "(total),bytes,1728,true,1814,86": "(total),bytes,1080,true,1134,54",
    },
}
_CORRECTED["0.3.0", "check.json"] = {
    _as_json(wrong): _as_json(right) for wrong, right in _CORRECTED["0.3.0", "check.csv"].items()
}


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
                for wrong, right in _CORRECTED.get((release, name), {}).items():
                    self.assertIn(wrong, then)
                    then = then.replace(wrong, right)
                if name.endswith(".json"):
                    kept = {k: v for k, v in json.loads(then).items() if k not in unpinned}
                    self.assert_holds(json.loads(now), kept)
                    continue
                now, then = (list(csv.reader(io.StringIO(text))) for text in (now, then))
                self.assertEqual([row[: len(then[0])] for row in now], then)
