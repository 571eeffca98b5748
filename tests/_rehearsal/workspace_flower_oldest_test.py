"""A program in a workspace reads back what it wrote, and the user's files stay as they are.

It needs no Flower. Its name has it run once, and on Python 3.11.
"""

import json
import os
import subprocess
import time
import uuid
from pathlib import Path

import psutil
from absl.testing import absltest, parameterized

from fedcount._rehearsal import processes
from tests.support import base, workspaces

_EACH = [(mode, mode) for mode in workspaces.MODES]
_OF_THE_KERNEL = _EACH[:2]
_LARGE = 20_000_000
_WRITES_IN_C = """
import ctypes
def write_in_c(path):
    libc = ctypes.CDLL(None)
    libc.write(libc.open(os.fsencode(path), os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o644), b"C", 1)
"""
_DAEMON = """
import time
to_read, to_write = os.pipe()
if os.fork() == 0:
    os.setsid()
    if os.fork() == 0:
        os.write(to_write, str(os.getpid()).encode())
        os.closerange(0, 100)
        time.sleep(300)
    os._exit(0)
os.wait()
daemon = int(os.read(to_read, 20))
"""


class _Case(base.TestCase):
    def setUp(self):
        super().setUp()
        self.files, self.temporary = self.folder / "files", self.folder / "tmp"
        self.home, self.app = self.files / "home", self.files / "home/work/app"
        self.temporary.mkdir()
        for name in "app/best.npy app/.git/HEAD app/out/1/x common/a.txt store/b".split():
            self.write(f"files/home/work/{name}", "old")
        self.write("files/home/work/common/helper.py", "WIDTH = 7")
        self.far = self.write("files/far/c.txt", "old")
        for name in ("large.pt", "large.log", "out/large.pt"):
            with open(self.app / name, "wb") as file:
                file.truncate(_LARGE)
        (self.app / "data/train").mkdir(parents=True)
        for number in range(510):
            (self.app / f"data/train/{number}.png").touch()
        (self.app / "latest").symlink_to(self.app / "out/1")
        (self.app / "store").symlink_to("../store")
        (self.app / "loop").symlink_to("loop")
        (self.files / "far/alias").symlink_to("../home/work/app/best.npy")
        self.environment = {
            key: value
            for key, value in base.ENVIRONMENT.items()
            if not key.startswith(("XDG_", "HF_", "PYTHONDONTWRITE"))
        } | {"HOME": str(self.home), "TMPDIR": str(self.temporary)}
        self.prepare = None

    def be_a_user(self, bind=None):
        """Has the parent run as someone who isn't root, unless it is or can't be."""
        if workspaces.may_mount():
            for path in (self.folder, *self.folder.rglob("*")):
                os.lchown(path, workspaces.USER, workspaces.USER)
            self.prepare = workspaces.in_own_mounts(as_user=True, bind=bind)

    def need(self, mode):
        if not workspaces.is_granted(mode):
            self.skipTest(f"this system grants no {mode}")

    def outcome(self, mode, code, *, may_change=False, **options):
        """Returns what came of the code, having checked that it left no trace."""
        self.need(mode)
        state = workspaces.state(self.files)
        command = workspaces.command(mode, code, self.app, **options)
        ran = self.spawn(*command, env=self.environment, preexec_fn=self.prepare)
        self.assertEqual(ran.code, 0, ran.err)
        if not may_change:
            self.assertEqual(workspaces.state(self.files), state)
        self.assertEqual(os.listdir(self.temporary), [])
        return json.loads(ran.out)

    def finished(self, mode, code, **options):
        outcome = self.outcome(mode, code, **options)
        self.assertIsNone(outcome.get("error") or outcome["failure"])
        return outcome


class FilesTest(_Case):
    @parameterized.named_parameters(*_EACH)
    def test_python_reads_back_what_it_changed(self, mode):
        self.be_a_user()
        code = f"""
            import glob, logging, sqlite3, tempfile, threading
            here, far = Path({str(self.app)!r}), Path({str(self.far)!r})
            assert Path.cwd() == here and Path("large.pt").resolve() == here / "large.pt"
            assert len(list(Path("data").rglob("*.png"))) == 510
            assert sum(len(names) for *_, names in os.walk(far.parent.parent)) == 522
            assert not os.path.islink("large.pt") and os.readlink("latest") == f"{{here}}/out/1"
            saver = threading.Thread(target=(here / "large.pt").write_text, args=["new"])
            saver.start(), saver.join()
            assert Path("large.pt").read_text() == "new"
            logging.basicConfig(filename="large.log"), logging.error("x")
            assert os.path.getsize("large.log") == {_LARGE} + len("ERROR:root:x") + 1
            os.truncate("out/large.pt", 3)
            os.chmod("data/train/1.png", 0o600)
            os.replace("data/train/2.png", here / "data/train/3.png")
            os.remove(b"data/train/4.png")
            sqlite3.connect(here / "data/train/runs.db").execute("create table runs (loss)")
            uri = (here / "data/train/runs.db").as_uri()
            sqlite3.connect(uri, uri=True).execute("drop table runs")
            assert len(glob.glob(f"{{here}}/data/train/*")) == 509
            for path in ("latest/x", "store/b", "../common/a.txt", far, "data/../best.npy"):
                with open(path, "a") as file:
                    assert file.name == str(path)
                    file.write("+")
                assert Path(os.path.realpath(path)).read_text() == "old+", path
            assert (far.parent / "alias").read_text() == "old+"
            shutil.rmtree("data"), shutil.rmtree(here / ".git"), shutil.rmtree(far.parent)
            os.mkdir("data")
            assert os.listdir("data") == [] and not os.path.exists(".git") and not far.exists()
            os.makedirs(os.path.expanduser("~/results/1"))
            os.makedirs(os.path.expanduser("~/.config/library"))
            os.rename("out", "out.old")
            os.symlink(here / "out.old", "newest")
            assert os.path.getsize("newest/large.pt") == 3
            os.replace(tempfile.mkstemp()[1], "moved"), tempfile.mkdtemp()
            Path("made.py").write_text("DEPTH = 2")
            sys.path += ["../common", str(here)]
            say(__import__("helper").WIDTH * __import__("made").DEPTH)
            try:
                open("loop/missing")
            except OSError as error:
                say(error.filename)
        """
        outcome = self.finished(mode, code)
        self.assertEqual(outcome["said"], [14, "loop/missing"])
        self.assertEqual(outcome["protection"], "python" if mode == "python" else "kernel")
        self.assertEqual(outcome["starts"], 1)
        names = "../common/ ../store/ best.npy large.log large.pt made.py moved out.old/ ~/results/"
        self.assertEqual(outcome["discarded"], names.split())

    @parameterized.named_parameters(*_EACH)
    def test_other_processes_share_the_workspace(self, mode):
        code = f"""
            import multiprocessing
            os.system("echo new > best.npy; echo new > latest/x; mkdir logs; rm -rf data large.pt")
            subprocess.run(["touch", "made"], cwd={str(self.far.parent)!r}, check=True)
            line = "open({str(self.far)!r}, 'a').write('+')"
            subprocess.run([sys.executable], input=line, text=True, check=True, env={{}})
            fork = multiprocessing.get_context("fork")
            lock, other = fork.Lock(), fork.Process(target=exec, args=[line])
            other.start(), other.join()
            say([Path("out/1/x").read_text(), open({str(self.far)!r}).read()])
            say([os.path.exists(x) for x in ("data", "logs", {str(self.far.parent / "made")!r})])
        """
        said = self.finished(mode, code)["said"]
        self.assertEqual(said, [["new\n", "old++"], [False, True, True]])

    @parameterized.named_parameters(*_EACH)
    def test_a_command_gets_the_copies_of_what_it_names(self, mode):
        code = """
            from multiprocessing import shared_memory
            os.system("rm data/train/1*; echo new > .git/HEAD; echo new > store/b")
            subprocess.run(["mkdir", "-p", os.path.abspath("logs/1")], check=True)
            Path("large.pt").write_text("new")
            say(subprocess.getoutput(f"cat {os.path.abspath('large.pt')} .git/HEAD store/b"))
            say([len(os.listdir("data/train")), os.listdir("logs")])
            say(shared_memory.SharedMemory(create=True, size=1).name)
        """
        *said, segment = self.finished(mode, code)["said"]
        self.assertEqual(said, ["newnew\nnew", [510 - 111, ["1"]]])
        self.assertFalse(os.path.exists(f"/dev/shm/{segment}"))

    def test_a_folder_of_the_users_is_no_cache_though_a_library_keeps_one_there(self):
        variables = "TORCH_HOME", "HF_HOME", "HF_DATASETS_CACHE"
        self.environment |= dict.fromkeys(variables, str(self.far.parent))
        self.finished("python", f"Path({str(self.far)!r}).write_text('new')")

    @parameterized.named_parameters(*_OF_THE_KERNEL)
    def test_the_kernel_covers_compiled_code_and_subprocesses(self, mode):
        self.be_a_user()
        name = f"/dev/shm/{uuid.uuid4().hex}"
        code = f"""{_WRITES_IN_C}
write_in_c("large.pt"), write_in_c("../common/a.txt"), write_in_c({name!r})
line = "chmod 600 large.log; touch out/large.pt; cd data/train && rm 1*.png"
subprocess.run(line, shell=True, check=True)
say([open(path).read() for path in ("large.pt", "../common/a.txt")])
say([len(os.listdir("data/train")), os.stat("large.log").st_mode & 0o777])
"""
        self.assertEqual(self.finished(mode, code)["said"], [["C", "C"], [510 - 111, 0o600]])
        self.assertFalse(os.path.exists(name))

    def test_an_overlay_covers_any_path(self):
        code = f"{_WRITES_IN_C}\nwrite_in_c({str(self.far)!r}), say(open({str(self.far)!r}).read())"
        self.assertEqual(self.finished("overlay", code)["said"], ["C"])
        self.be_a_user()
        self.assertEqual(self.finished("overlay", code)["said"], ["C"])

    @parameterized.named_parameters(
        ("compiled_code", "landlock", "write_in_c(path)"),
        ("a_subprocess", "landlock", "subprocess.run('chmod 0 $X', shell=True, env={'X': path})"),
        ("python", "python", "__import__('io').FileIO(path, 'w')"),
    )
    def test_a_real_write_ends_the_run_though_its_error_is_caught(self, mode, line):
        path = str(self.app / "large.pt")
        code = f"{_WRITES_IN_C}\npath = {path!r}\ntry: {line}\nexcept BaseException: pass"
        self.assertRegex(self.outcome(mode, code)["error"], "change large.pt, .*--in-place")

    def test_in_place_changes_the_real_files(self):
        code = "Path('best.npy').write_text('new'), say(os.environ.get('WANDB_MODE'))"
        self.environment["WANDB_MODE"] = "online"
        outcome = self.finished("python", code, may_change=True, in_place=True)
        self.assertEqual((outcome["said"], outcome["protection"]), (["online"], None))
        self.assertEqual((self.app / "best.npy").read_text(), "new")

    @parameterized.named_parameters(*_EACH)
    def test_downloads_and_the_libraries_bytecode_are_kept(self, mode):
        library = self.write("files/home/site-packages/library.py", "").parent
        code = f"""
            sys.path += [{str(library)!r}, "../common"]
            import helper, library
            for name in (".cache/huggingface/hub/model", ".cache/mine/best", "site-packages/new"):
                (Path.home() / name).parent.mkdir(parents=True, exist_ok=True)
                (Path.home() / name).write_text("new")
        """
        before = set(self.listing())
        self.finished(mode, code, may_change=True)
        made = [Path(name) for name in sorted(set(self.listing()) - before)]
        kept = [path.name.partition(".cpython")[0] for path in made]
        self.assertEqual(kept, ".cache huggingface hub model __pycache__ library".split())


@absltest.skipUnless(workspaces.may_mount(), "only root can set these up")
class UnusualFoldersTest(_Case):
    def share(self, folder):
        for path in (folder, *folder.rglob("*")):
            os.lchown(path, 0, workspaces.SHARED_GROUP)
            if not path.is_symlink():
                path.chmod(0o2775 if path.is_dir() else 0o664)

    def assert_covers(self, *paths):
        code = f"""
            for path in {[str(path) for path in paths]}:
                subprocess.run(["touch", os.path.relpath(path) + ".new"], check=True)
                with open(path, "a") as file:
                    file.write("+")
                say(open(path).read())
        """
        outcome = self.finished("overlay", code)
        self.assertEqual(outcome["said"], ["old+"] * len(paths))
        self.assertEqual(outcome["protection"], "kernel")
        return outcome

    def test_a_project_of_a_shared_group(self):
        self.be_a_user()
        self.share(self.app)
        self.assertEqual(self.assert_covers("best.npy", self.app / "out/1/x")["starts"], 1)

    def test_a_shared_groups_folder_elsewhere(self):
        self.be_a_user()
        self.share(self.far.parent)
        self.assert_covers(self.far)

    def test_a_project_below_a_folder_that_only_root_can_list(self):
        self.be_a_user()
        os.chown(self.files, 0, 0)
        self.files.chmod(0o711)
        code = f"Path('best.npy').write_text('new'), say(open({str(self.far)!r}).read())"
        for mode in ("overlay", "python"):
            outcome = self.finished(mode, code)
            self.assertEqual((outcome["said"], outcome["starts"]), (["old"], 1))

    def test_a_mount_inside_the_project(self):
        bind = self.far.parent, self.app / "out/1"
        self.prepare = workspaces.in_own_mounts(as_user=False, bind=bind)
        self.assert_covers("best.npy", "out/1/c.txt")
        self.be_a_user(bind)
        self.assert_covers("best.npy", "out/1/c.txt")


class ProcessesTest(_Case):
    def assert_ends(self, pid):
        self.assertFalse(psutil.pid_exists(pid) and psutil.Process(pid).status() != "zombie")

    @parameterized.named_parameters(
        ("finishes", "", {}),
        ("is_ended", "", {"ends_with_its_run": True}),
        ("crashes", "os.kill(os.getpid(), 11)", {"in_place": True}),
    )
    def test_no_daemon_outlives_a_program_that(self, last, options):
        self.need("landlock")
        outcome = self.outcome("landlock", f"{_DAEMON}\nsay(daemon)\n{last}", **options)
        self.assertEqual((outcome["failure"] or "")[:7], "SIGSEGV" if last else "")
        self.assert_ends(*outcome["said"])

    @parameterized.named_parameters(*_OF_THE_KERNEL)
    def test_nothing_is_left_when_fedcount_is_killed(self, mode):
        self.need(mode)
        (self.home / ".nv").mkdir()  # A cache, through which the program can reach this test.
        os.mkfifo(pipe := self.home / ".nv/pipe")
        code = f"""{_DAEMON}
os.makedirs("closed/x"), os.chmod("closed", 0)
Path({str(pipe)!r}).write_text(f"{{daemon}} {{os.getpid()}} {{os.getppid()}}")
time.sleep(300)
"""
        command = workspaces.command(mode, code, self.app)
        with subprocess.Popen(command, env=self.environment) as parent:
            started = [psutil.Process(int(pid)) for pid in pipe.read_text().split()]
            parent.kill()
        deadline = time.monotonic() + 120
        while any(map(processes._is_alive, started)) and time.monotonic() < deadline:
            time.sleep(0.02)
        for process in started:
            self.assert_ends(process.pid)
        self.assertEqual(list(self.temporary.rglob("*")), [])

    def test_a_daemon_is_known_by_its_mark(self):
        marks = [{processes.MARK: mark, "PATH": os.defpath} for mark in "ab"]
        ours, others = (subprocess.Popen(["cat"], env=x, stdin=subprocess.PIPE) for x in marks)
        with ours, others:
            processes.end_marked("a", [psutil.Process(ours.pid), psutil.Process(others.pid)])
            self.assertEqual(ours.wait(), -9)
        self.assertEqual(others.returncode, 0)


if __name__ == "__main__":
    absltest.main()
