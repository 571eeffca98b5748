"""`--python`, with this interpreter as the other one, and no framework."""

import sys

import psutil
from absl.testing import absltest

import fedcount
from fedcount._sources import builders, resolve
from tests.support import base

SOURCES = """\
import collections, os, sys
import numpy as np
from neighbour import WIDTH

print("printing and reading leave the channel alone", sys.stdin.read())
Pair = collections.namedtuple("Pair", "w b")
NEST = {"layer": Pair(np.ones([WIDTH, 2], "f2"), np.ones(2)), "tags": [np.array(["a"])]}
TEXT = "float32[7]"

def sized(rows, columns=3):
    return {"w": np.ones([rows, columns])}

def broken():
    return 1 / 0

def dies(status=3):
    if status:
        os._exit(status)
    return TEXT

class Network:
    def __call__(self, *inputs):
        open("called", "w").close()

network = Network()
"""


class InterpretersTest(base.TestCase):
    def setUp(self):
        super().setUp()
        self.write("a/sources.py", SOURCES)
        self.write("a/neighbour.py", "WIDTH = 5")
        self.python = resolve.interpreter(sys.executable)

    def built(self, text):
        return resolve.command_line(text, python=self.python)

    def test_each_folder_has_its_own_modules(self):
        self.write("b/sources.py", SOURCES)
        self.write("b/neighbour.py", "WIDTH = 9")
        held = [self.built(f"{folder}/sources.py:NEST").inventory() for folder in "ab"]
        self.assertEqual([t.path for t in held[0]], ["layer/w", "layer/b", "tags/0"])
        self.assertEqual([one.where(path="layer/w").bytes for one in held], [20, 36])
        self.assertEqual(self.built("a/sources.py:TEXT").inventory().parameters, 7)

    def test_errors(self):
        self.write("a/typo.py", "x = 1\ny = (")
        self.write("a/half.py", "x = 'int8'\nraise KeyError")
        for text, message in {
            "a/half.py:y": "raised KeyError at half.py, line 2",
            "a/half.py:x": "raised KeyError at half.py, line 2",
            "a/sources.py:broken": "raised ZeroDivisionError at sources.py, line 14",
            "a/typo.py:x": "raised SyntaxError at typo.py, line 2",
            "a/sources.py:NESTT": "no name 'NESTT'; did you mean 'NEST'",
            "a/sources.py:sized": "missing 1 required positional argument",
            "a/sources.py:network": "calling it may run a model",
            "a/absent.py:x": "no such file",
        }.items():
            with self.subTest(text), self.assertRaisesRegex((ValueError, TypeError), message):
                self.built(text)
        self.assertNotIn("called", self.listing())

    def test_keyword_arguments_and_a_child_that_dies(self):
        build = builders.of("a/sources.py:sized", ["rows"], python=self.python)
        self.assertEqual(build({"rows": 4}).inventory().parameters, 12)
        for keys, message in ((["row"], "did you mean 'rows'"), (["columns"], "give that one")):
            with self.assertRaisesRegex(fedcount.FedcountError, message):
                builders.of("a/sources.py:sized", keys, python=self.python)
        build = builders.of("a/sources.py:dies", ["status"], python=self.python)
        with self.assertRaisesRegex(fedcount.FedcountError, "ended with status 3"):
            build({"status": 3})
        self.assertEqual(build({"status": 0}).inventory().parameters, 7)

    def test_each_call_reads_the_file_anew_and_leaves_no_process(self):
        before = psutil.Process().children()
        for size in (3, 40):
            self.write("m.py", f"TYPE = 'int8[{size}]'")
            self.assertEqual(fedcount.describe("m.py:TYPE", python=sys.executable).bytes, size)
        self.assertEqual(psutil.Process().children(), before)

    def test_what_is_no_python_or_no_reference(self):
        self.write("echo", "#!/bin/sh\necho hello").chmod(0o755)
        self.assert_refused("gave no answer", "count", "a/sources.py:TEXT", "--python", "./echo")
        self.assert_refused("is no program", "count", "a/sources.py:TEXT", "--python", "absent")
        with self.assertRaisesRegex(TypeError, 'must be "file.py:name", not dict'):
            fedcount.describe({}, python=sys.executable)


if __name__ == "__main__":
    absltest.main()
