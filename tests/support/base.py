"""A test case with a folder of its own, that can run the command."""

import contextlib
import io
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple
from unittest import mock

from absl.testing import parameterized

from fedcount._cli import group

ROOT = Path(__file__).absolute().parents[2]
COMMAND = (sys.executable, "-m", "fedcount")
ENVIRONMENT = {key: value for key, value in os.environ.items() if key != "COLUMNS"} | {
    "PYTHONPATH": str(ROOT)
}


class Ran(NamedTuple):
    code: int
    out: str
    err: str


class TestCase(parameterized.TestCase):
    maxDiff = None

    def setUp(self):
        super().setUp()
        self.folder = Path(self.enter_context(tempfile.TemporaryDirectory())).resolve()
        self.addCleanup(os.chdir, os.getcwd())
        os.chdir(self.folder)

    def write(self, name, content):
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    def listing(self):
        return sorted(str(path.relative_to(self.folder)) for path in self.folder.rglob("*"))

    def run_command(self, *arguments, stdin=b"", columns=""):
        out, err = io.StringIO(), io.StringIO()
        with (
            contextlib.redirect_stdout(out),
            contextlib.redirect_stderr(err),
            mock.patch.object(sys, "stdin", io.TextIOWrapper(io.BytesIO(stdin))),
            mock.patch.dict(os.environ, COLUMNS=str(columns)),
        ):
            code = group.run([str(argument) for argument in arguments])
        return Ran(code, out.getvalue(), err.getvalue())

    def output(self, *arguments, **options):
        ran = self.run_command(*arguments, **options)
        self.assertEqual(ran.code, 0, ran.err)
        return ran.out

    def json(self, *arguments, **options):
        return json.loads(self.output(*arguments, "--json", **options))

    def assert_refused(self, pattern, *arguments, **options):
        ran = self.run_command(*arguments, **options)
        self.assertEqual((ran.code, ran.out), (2, ""), ran.err)
        self.assertRegex(ran.err, pattern)

    def assert_holds(self, now, then, place="report"):
        """Asserts that `now` is `then`, but for keys that were added at any depth."""
        if isinstance(then, dict) and isinstance(now, dict):
            for key, value in then.items():
                self.assertIn(key, now, place)
                self.assert_holds(now[key], value, f"{place}/{key}")
        elif isinstance(then, list) and isinstance(now, list):
            self.assertLen(now, len(then), place)
            for at, pair in enumerate(zip(now, then, strict=True)):
                self.assert_holds(*pair, f"{place}/{at}")
        else:
            self.assertEqual((now, type(now)), (then, type(then)), place)

    def spawn(self, *command, **options):
        options = {"capture_output": True, "text": True, "env": ENVIRONMENT} | options
        done = subprocess.run(list(map(str, command)), check=False, timeout=300, **options)
        return Ran(done.returncode, done.stdout, done.stderr)
