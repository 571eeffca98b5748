"""Runs the snippets in the README and the manual, and the examples in docstrings.

A snippet runs with TFF, unless the last `<!-- needs: NAME -->` above it on its page names
another suite. A `>>>` example runs with TFF, unless its docstring mentions a later framework.
"""

import contextlib
import doctest
import importlib
import io
import os
import pkgutil
import re
import shlex
import sys
from unittest import mock

import fedcount
from tests.support import base

PAGES = [
    "README.md",
    *sorted(str(p.relative_to(base.ROOT)) for p in base.ROOT.glob("docs/**/*.md")),
]
_BLOCK = re.compile(r"^<!-- needs: (\w+) -->$|^```(\w+)\n(.*?)^```$", re.MULTILINE | re.DOTALL)
_OF_A_LATER_FRAMEWORK = re.compile(r"\b(torch|jax|nnx|drjax|flwr)\.|rehearse\(|record\(")


def printed_by(function, *arguments, **options):
    with contextlib.redirect_stdout(io.StringIO()) as output:
        function(*arguments, **options)
    return output.getvalue()


def blocks(page, suite):
    needed = "tff"
    for marker, kind, block in _BLOCK.findall((base.ROOT / page).read_text()):
        needed = marker or needed
        if needed == suite and kind in ("python", "text", "toml", "console"):
            yield kind, block


def pages(suite):
    return [page for page in PAGES if any(blocks(page, suite))]


def docstring_examples(suite):
    for found in pkgutil.walk_packages(fedcount.__path__, "fedcount."):
        source = found.module_finder.find_spec(found.name).loader.get_source(found.name)
        if ">>> " in source:
            for test in doctest.DocTestFinder().find(importlib.import_module(found.name)):
                code = "".join(example.source for example in test.examples)
                if code and suite == ("current" if _OF_A_LATER_FRAMEWORK.search(code) else "tff"):
                    yield test


class TestCase(base.TestCase):
    def setUp(self):
        super().setUp()
        os.symlink(base.ROOT / "examples", "examples")
        self.enter_context(mock.patch.object(sys, "path", [str(base.ROOT / "examples"), *sys.path]))

    def assert_shown(self, output, shown):
        """A line of "..." stands for any lines, but some line with a figure must be shown."""
        self.assertRegex(shown, r"\d")
        pattern = "(?:.*\n)*".join(map(re.escape, shown.split("...\n")))
        if not re.fullmatch(pattern, output):
            self.assertEqual(output, shown)

    def console(self, text):
        lines = re.findall(r"^\$ (.*)\n((?:(?!\$ ).*\n)*)", text, re.MULTILINE)
        self.assertNotEmpty(lines)
        for line, shown in lines:
            command, _, file = line.partition(" > ")
            program, *arguments = shlex.split(command)
            ran = self.run_command(*arguments)
            code = 1 if re.search("BROKEN|UNKNOWN", shown) else 0
            self.assertEqual((program, ran.code), ("fedcount", code), ran.err)
            self.write(file, ran.out) if file else self.assert_shown(ran.out, shown)

    def run_page(self, page, suite):
        variables, printed = {}, ""
        for kind, block in blocks(page, suite):
            if kind == "text":
                self.assert_shown(printed, block)
                printed = ""
                continue
            self.assertEqual(printed, "", "the page doesn't show what this prints")
            if kind == "python":
                printed = printed_by(exec, block, variables)
            elif kind == "toml":
                self.write(block.split("\n")[0].removeprefix("# "), block)
            else:
                self.console(block)
        self.assertEqual(printed, "", "the page doesn't show what this prints")

    def run_docstrings(self, suite, **libraries):
        tests = list(docstring_examples(suite))
        self.assertNotEmpty(tests)
        for test in tests:
            with self.subTest(test.name):
                test.globs, report = {"fedcount": fedcount, **libraries}, []
                failed, _ = doctest.DocTestRunner(verbose=False).run(test, out=report.append)
                self.assertEqual(failed, 0, "".join(report))
