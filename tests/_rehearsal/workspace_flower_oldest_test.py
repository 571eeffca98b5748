"""A program in a workspace reads back what it wrote, and the user's files stay as they are."""

import ctypes
import json
import os
import shutil
import signal
import subprocess
import sys
import textwrap
import time
from pathlib import Path

from absl.testing import absltest, parameterized

from fedcount._rehearsal import workspace
from tests.support import base, flower_apps

_OVERLAY, _LANDLOCK, _NEITHER = ("overlay",), ("landlock",), ()
_EACH = (("overlay", _OVERLAY), ("landlock", _LANDLOCK), ("neither", _NEITHER))
_LARGE = 20_000_000
_START = """\
import json, logging, os, shutil, sqlite3, subprocess, sys, threading
from pathlib import Path
from fedcount._rehearsal import workspace
space, use_kernel, real = json.loads(sys.argv[1])
folders = workspace.enter(workspace.Workspace(*space), use_kernel)
"""


def _kernel_has(use_kernel):
    if sys.platform != "linux":
        return False
    if use_kernel == _LANDLOCK:
        return ctypes.CDLL(None).syscall(444, None, 0, 1) >= 2
    trial = ["unshare", "--map-root-user", "--mount", "true"]
    return shutil.which("unshare") and subprocess.run(trial, check=False).returncode == 0


def _state(folder):
    return {
        path: (status.st_mode, status.st_size, status.st_mtime_ns, status.st_ino)
        for path in (folder, *folder.rglob("*"))
        for status in [path.lstat()]
    }


class WorkspaceTest(base.TestCase):
    def setUp(self):
        super().setUp()
        self.app = self.write("home/app/best.npy", "best").parent.resolve()
        for name in ("app/train.log", "app/.git/HEAD", "app/out/1/x", "common/a.txt", "store/b"):
            self.write(f"home/{name}", "old")
        self.write("home/common/helper.py", "WIDTH = 7")
        for name in ("large.pt", "large.log", "out/large.pt"):
            with open(self.app / name, "wb") as file:
                file.truncate(_LARGE)
        (self.app / "data/train").mkdir(parents=True)
        for number in range(600):
            os.link(self.app / "out/1/x", self.app / f"data/train/{number}.png")
        (self.app / "latest").symlink_to(self.app / "out/1")
        (self.app / "store").symlink_to("../store")
        (self.app / "far").symlink_to(self.app.parent / "store/b")
        (self.app / "loop").symlink_to("loop")

    def run_in(self, use_kernel, code, *folders, before=(), **options):
        """Returns what the code prints, as JSON, having checked that it left no trace."""
        state = _state(self.app.parent)
        with workspace.created(*map(str, folders or [self.app])) as space:
            given = json.dumps([space, use_kernel, str(self.app)])
            done = subprocess.run(
                [*before, sys.executable, "-c", _START + textwrap.dedent(code), given],
                capture_output=True,
                check=False,
                env=base.ENVIRONMENT | options,
            )
        self.assertEqual(done.returncode, 0, done.stderr.decode())
        self.assertEqual(_state(self.app.parent), state)
        self.assertFalse(os.path.exists(space.root))
        return json.loads(space.with_real_paths(done.stdout) or "null")

    def need(self, use_kernel):
        if not _kernel_has(use_kernel):
            self.skipTest(f"this system grants no {use_kernel[0]}")

    @parameterized.named_parameters(*_EACH)
    def test_python_reads_back_what_it_changed(self, use_kernel):
        code = f"""
            assert len(list(Path("data").rglob("*.png"))) == 600
            saver = threading.Thread(target=Path("large.pt").write_text, args=["new"])
            saver.start(), saver.join()
            assert Path("large.pt").read_text() == "new"
            logging.basicConfig(filename="large.log")
            logging.error("x")
            assert os.path.getsize("large.log") == {_LARGE} + len("ERROR:root:x") + 1
            os.truncate("out/large.pt", 3)
            os.chmod("data/train/1.png", 0o600)
            os.replace("data/train/2.png", "data/train/3.png")
            os.remove(b"data/train/4.png")
            sqlite3.connect("data/train/runs.db").execute("create table runs (loss)")
            assert len(os.listdir("data/train")) == 599
            shutil.rmtree("data"), shutil.rmtree(".git"), os.mkdir("data")
            assert os.listdir("data") == [] and not os.path.exists(".git")
            for path in ("latest/x", "store/b", "far", "../common/a.txt"):
                with open(path, "a") as file:
                    file.write("+")
                assert Path(path).read_text().startswith("old+"), path
            os.makedirs("../results/1")
            os.rename("out", "out.old")
            assert os.path.getsize("out.old/large.pt") == 3
            sys.path.append("../common")
            print(__import__("helper").WIDTH)
        """
        self.assertEqual(self.run_in(use_kernel, code), 7)

    @parameterized.named_parameters(*_EACH)
    def test_a_subprocess_changes_only_the_copy(self, use_kernel):
        code = """
            line = "echo new > best.npy; echo new > latest/x; : > train.log; rm -rf data large.pt"
            subprocess.run(line, shell=True, check=True)
            print(json.dumps([Path("best.npy").read_text(), os.path.exists("data")]))
        """
        self.assertEqual(self.run_in(use_kernel, code), ["new\n", False])

    @parameterized.named_parameters(
        ("overlay", _OVERLAY, (), [4, 0]),
        ("overlay_of_a_user", _OVERLAY, ("unshare", "--map-user=9", "--map-group=9"), [4, 0]),
        ("landlock", _LANDLOCK, (), [_LARGE, 600]),
    )
    def test_linux_keeps_a_subprocess_from_large_files(self, use_kernel, before, seen):
        self.need(use_kernel)
        code = """
            os.system(f"echo new > large.pt; rm -f data/train/*; echo new > '{real}/best.npy'")
            print([os.path.getsize("large.pt"), len(os.listdir("data/train"))])
        """
        self.assertEqual(self.run_in(use_kernel, code, before=before), seen)

    def test_an_overlay_takes_what_is_written_to_a_real_path(self):
        self.need(_OVERLAY)
        code = """
            Path(real, "best.npy").write_text("new")
            outside = Path(real).parent / "common/a.txt"
            outside.write_text("newer")
            print(json.dumps([Path("best.npy").read_text(), outside.read_text()]))
        """
        elsewhere = str(self.write("temporary/x", "").parent)
        self.assertEqual(self.run_in(_OVERLAY, code, TMPDIR=elsewhere), ["new", "newer"])

    def test_a_copy_refuses_a_write_to_a_real_path(self):
        code = """
            os.makedirs(f"{real}/out", exist_ok=True)
            try:
                open(f"{real}/best.npy", "w")
            except PermissionError as error:
                print(json.dumps(str(error)))
        """
        self.assertRegex(self.run_in(_NEITHER, code), "give it a relative path.*best.npy")

    @parameterized.named_parameters(*_EACH)
    def test_a_scripts_folder_may_lie_in_or_beside_the_working_one(self, use_kernel):
        code = """
            os.system(f"echo new > '{folders[1]}/best.npy'; echo new > made")
            print(json.dumps([os.getcwd(), Path(folders[1], "best.npy").read_text()]))
        """
        for working in (self.app.parent, self.app.parent / "common"):
            seen = self.run_in(use_kernel, code, working, self.app)
            self.assertEqual(seen, [str(working), "new\n"])

    def test_paths_are_as_long_from_any_checkout(self):
        other = self.write("some/other/chéck out, b:c/x", "").parent
        code = "print(len(os.fsencode(os.getcwd())))"
        self.assertEqual(self.run_in(_OVERLAY, code, other), self.run_in(_NEITHER, code))

    def test_it_is_removed_when_its_maker_is_killed(self):
        code = """
            import os, sys
            from fedcount._rehearsal import workspace
            with workspace.created(".") as space:
                os.makedirs(f"{space.root}/closed/x"), os.chmod(f"{space.root}/closed", 0)
                print(space.root, flush=True)
                os.kill(os.getpid(), 9)
        """
        done = subprocess.run(
            [sys.executable, "-c", textwrap.dedent(code)],
            stdout=subprocess.PIPE,
            text=True,
            check=False,
            env=base.ENVIRONMENT,
        )
        self.assertEqual(done.returncode, -signal.SIGKILL)
        root, deadline = Path(done.stdout.strip()), time.monotonic() + 30
        while root.exists() and time.monotonic() < deadline:
            time.sleep(0.02)
        self.assertFalse(root.exists())


class RehearsalTest(base.TestCase):
    def test_a_rehearsal_changes_nothing_and_names_the_real_files(self):
        code = """
            import logging, subprocess, threading
            logging.basicConfig(filename="train.log", filemode="w")
            subprocess.run(["rm", "-rf", "results"], check=True)
            @server.main()
            def main(grid, context):
                saver = threading.Thread(target=np.save, args=["best.npy", np.ones(5)])
                saver.start(), saver.join()
                assert os.path.getsize("best.npy") == 128 + 5 * 8
                grid.send_and_receive(ask(grid, "train", 3))
                open(os.path.abspath("missing.csv"))
            @client.train()
            def train(message, context):
                return answer(message)
        """
        app = flower_apps.write(self, code)
        for name in ("best.npy", "train.log", "results/1.txt"):
            self.write(f"trial/{name}", "old")
        state = _state(app)
        ran = self.run_command("rehearse", app, "--no-data", columns=1000)
        self.assertIn(f"app.py:{flower_apps.line_of(app, 'missing.csv')}", ran.out + ran.err)
        self.assertIn(f"'{app}/missing.csv'", ran.out + ran.err)
        self.assertEqual(_state(app), state)


if __name__ == "__main__":
    absltest.main()
