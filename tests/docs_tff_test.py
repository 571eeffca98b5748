"""Runs the examples, and the snippets in the README and the manual."""

import contextlib
import io
import os
import re
import runpy
import shlex
import sys
from unittest import mock

from absl.testing import absltest, parameterized

import fedcount
from fedcount import testing
from tests.support import base, live

PAGES = ["README.md", *sorted(f"docs/{page.name}" for page in base.ROOT.glob("docs/*.md"))]
BLOCK = re.compile(r"^```(\w+)\n(.*?)^```$", re.MULTILINE | re.DOTALL)


def printed_by(function, *arguments, **options):
    with contextlib.redirect_stdout(io.StringIO()) as output:
        function(*arguments, **options)
    return output.getvalue()


class DocsTest(base.TestCase):
    def setUp(self):
        super().setUp()
        self.assertTrue(live.IS_TFF)
        os.symlink(base.ROOT / "examples", "examples")
        self.enter_context(mock.patch.object(sys, "path", [str(base.ROOT / "examples"), *sys.path]))

    def assert_shown(self, output, shown):
        """A line of "..." stands for any lines."""
        pattern = "(?:.*\n)*".join(map(re.escape, shown.split("...\n")))
        if not re.fullmatch(pattern, output):
            self.assertEqual(output, shown)

    def console(self, text):
        for line, shown in re.findall(r"^\$ (.*)\n((?:(?!\$ ).*\n)*)", text, re.MULTILINE):
            command, _, file = line.partition(" > ")
            program, *arguments = shlex.split(command)
            ran = self.run_command(*arguments)
            self.assertEqual((program, ran.code), ("fedcount", int("BROKEN" in ran.out)), ran.err)
            self.write(file, ran.out) if file else self.assert_shown(ran.out, shown)

    @parameterized.parameters(*PAGES)
    def test_page(self, name):
        page = base.ROOT / name
        text = page.read_text()
        variables, printed = {}, None
        for kind, block in BLOCK.findall(text):
            if kind == "python":
                printed = printed_by(exec, block, variables)
            elif kind == "text":
                self.assert_shown(printed, block)
            elif kind == "toml":
                self.write(block.split("\n")[0].removeprefix("# "), block)
            elif kind == "console":
                self.console(block)
        for target, anchor in re.findall(r"\]\(([^)#]*)#?([^)]*)\)", text):
            linked = page.parent / (target or page.name)
            self.assertTrue(linked.exists(), target)
            if anchor:
                headings = re.findall(r"^#+ (.*)", linked.read_text(), re.MULTILINE)
                self.assertIn(anchor, [heading.lower().replace(" ", "-") for heading in headings])

    def test_the_api_page_has_every_public_name(self):
        text = (base.ROOT / "docs/api.md").read_text()
        for name in {*fedcount.__all__, *testing.__all__}:
            self.assertTrue(hasattr(fedcount, name) or hasattr(testing, name))
            self.assertIn(name, text)

    @parameterized.parameters(
        ("count_in_research_code", ["'parameters': 15680", "'parameters': 1663370"]),
        ("server_and_clients", ["6,653,500 bytes", "1,919,752 bytes", "3.5 times"]),
        ("pick_an_aggregator", ["pick: 4 bits"]),
        ("demo", ["1,663,370 parameters", "robust", "1,663,377", "compressed", "1.92 MB", "100%"]),
    )
    def test_example(self, name, expected):
        self.assertContainsInOrder(
            expected, printed_by(runpy.run_path, f"examples/{name}.py", run_name="__main__")
        )


if __name__ == "__main__":
    absltest.main()
