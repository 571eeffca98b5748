"""What can be checked of the manual without running it."""

import re
import shutil

from absl.testing import absltest, parameterized

from tests.support import base, manual, releases, surface
from tools import reference


def text_of(page):
    return " ".join((base.ROOT / page).read_text().split())


def keys_in(value):
    """Yields each key of a JSON value, at any depth."""
    if isinstance(value, dict):
        yield from value
        value = list(value.values())
    for item in value if isinstance(value, list) else ():
        yield from keys_in(item)


class DocsTest(base.TestCase):
    @parameterized.parameters(*manual.PAGES)
    def test_links(self, name):
        page = base.ROOT / name
        for target, anchor in re.findall(r"\]\(([^)#]*)#?([^)]*)\)", page.read_text()):
            linked = page.parent / (target or page.name)
            self.assertTrue(linked.exists(), target)
            if anchor:
                headings = re.findall(r"^#+ (.*)", linked.read_text(), re.MULTILINE)
                slugs = [re.sub(r"[^\w -]", "", h.lower()).replace(" ", "-") for h in headings]
                self.assertIn(anchor, slugs)

    @parameterized.parameters(*reference.PAGES)
    def test_a_generated_page_is_fresh(self, page):
        written = (reference.FOLDER / page).read_text("utf-8")
        self.assertEqual(written, reference.fresh(page), "run `make docs`")

    def test_the_api_page_has_each_member_under_its_class(self):
        sections = re.split(r"(?m)^### ", (reference.FOLDER / "api.md").read_text())
        for name, members in surface.members().items():
            (section,) = (s for s in sections if name == s.partition("\n")[0])
            # Every sequence has the first two, and the methods for output are told once for all.
            for member in set(members) - {"count", "index"}:
                if not member.startswith("to_"):
                    self.assertRegex(section, rf"(?m)^- `[\w, ]*\b{member}\b", name)

    def test_the_manual_is_short(self):
        words = {page: len(text_of(page).split()) for page in manual.PAGES}
        self.assertLessEqual(sum(words.values()), 24_000, words)

    @parameterized.parameters(
        "count model.index",
        "payload secure.pb --include * --clients 2 --rounds 2 --uplink 1Mbps",
        "compare int8 int32",
        "compare run.json secure.pb --clients 2 --rounds 2 --uplink 1Mbps",
        "compare run.json secure.pb --clients 2 --scores log.csv --scores log.csv --target 0.5",
        "check",
        "hist model.index",
    )
    def test_the_json_page_has_each_key_and_column(self, command):
        for release in ("0.1.0", "0.2.0"):
            shutil.copytree(releases.FOLDER / release, ".", dirs_exist_ok=True)
        self.write("log.csv", "round,accuracy\n1,0.4\n2,0.6\n")
        header = self.output(*command.split(), "--csv").splitlines()[0]
        names = {*keys_in(self.json(*command.split())), *header.split(",")}
        # The page spells out the columns of the first of traffic's three totals.
        names = {re.sub("^(client|server)_per_run_", "server_per_round_", name) for name in names}
        self.assertContainsSubset(names, re.findall(r'`"?(\w+)', text_of("docs/reference/json.md")))

    def test_each_benchmark_is_run_and_has_a_section(self):
        folder = base.ROOT / "benchmarks"
        # `make bench-flower` runs the last two.
        names = {file.stem for file in folder.glob("[!_]*.py")} - {"measure", "wire", "script_wire"}
        listed = re.findall(r'"(\w+)"', (folder / "__main__.py").read_text())
        self.assertContainsSubset(names, listed)
        page = (base.ROOT / "docs/benchmarks.md").read_text()
        self.assertCountEqual(re.findall(r"(?m)^## .* \(`(\w+)`\)$", page), names)


if __name__ == "__main__":
    absltest.main()
