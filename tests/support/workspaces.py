"""Runs a few lines of Python as a rehearsal's program, in each kind of workspace.

As a program, this is the parent: it takes a job as JSON, and prints what came of it.
"""

import ctypes
import functools
import json
import os
import subprocess
import sys
import textwrap
from pathlib import Path

from tests.support import base

MODES = {"overlay": ["overlay", "landlock"], "landlock": ["landlock"], "python": []}
USER, SHARED_GROUP = 54321, 54322

_PARENT = """
import json, subprocess, sys
from fedcount._core.errors import FedcountError
from fedcount._rehearsal import launching, parent, workspace
from fedcount._rehearsal.request import Request

CHILD = '''
from fedcount._rehearsal import child, programs
programs.run = lambda session: exec(session.request.target, {"session": session})
child.main()
'''
job = json.loads(sys.argv[1])
workspace.KERNEL_HELP = job["kernel_help"]
starts = []

def launch(request):
    starts.append(request)
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    return launching.Interpreter(request, CHILD, {}, **pipes)

request = Request(job["code"], job["folder"], **job["options"])
try:
    log = parent.ChildRunner(200, None).run(request, launch)
except FedcountError as error:
    print(json.dumps({"error": str(error)}))
else:
    said = [json.loads(text) for text in log.warnings]
    failure = log.failure and f"{log.failure.error}: {log.failure.output}"
    result = dict(said=said, discarded=log.discarded, protection=log.protection)
    print(json.dumps(result | {"failure": failure, "starts": len(starts)}))
"""
_PRELUDE = """\
import json, os, shutil, subprocess, sys
from pathlib import Path
from fedcount._runs import events
say = lambda value: session.channel.emit(events.Warned(json.dumps(value)))
os.chdir(session.request.folder)
"""


def command(mode, code, folder, **options):
    """Returns the command of a parent that runs `code`, which may `say` values as JSON."""
    code = _PRELUDE + textwrap.dedent(code)
    job = {"kernel_help": MODES[mode], "code": code, "folder": str(folder), "options": options}
    return [sys.executable, "-c", _PARENT, json.dumps(job)]


@functools.cache
def is_granted(mode):
    if mode == "python":
        return True
    if sys.platform != "linux":
        return False
    if mode == "landlock":
        return ctypes.CDLL(None).syscall(444, None, 0, 1) >= 2
    return _may_unshare("--map-root-user --mount")


@functools.cache
def may_mount():
    """Whether this is root, with all of root's privileges."""
    return os.geteuid() == 0 and _may_unshare("--mount")


def _may_unshare(options):
    trial = subprocess.run(f"unshare {options} true", shell=True, check=False, capture_output=True)
    return trial.returncode == 0


def state(folder):
    """Returns all that a change to a file or folder in `folder` would show in."""
    return {
        str(path): (status.st_mode, status.st_size, status.st_ctime_ns, status.st_ino)
        for path in (folder, *folder.rglob("*"))
        for status in [path.lstat()]
    }


def in_own_mounts(*, as_user, bind=None):
    """Returns what root calls between fork and exec, to get mounts of its own, and to be USER.

    Python may lie in a folder that only root can enter. That one is covered by an open one which
    has only what the tests need, so no permission of the machine changes.
    """
    libc = ctypes.CDLL(None, use_errno=True)
    needed = [Path(one).resolve() for one in (sys.base_prefix, sys.prefix, base.ROOT)]

    def mount(source, target, kind, flags, options=None):
        result = libc.mount(os.fsencode(source), os.fsencode(target), kind, flags, options)
        assert result == 0, os.strerror(ctypes.get_errno())

    def prepare():
        assert libc.unshare(0x20000) == 0
        mount("none", "/", None, 0x44000)
        if bind:
            mount(*bind, None, 0x1000)
        if not as_user:
            return
        os.umask(0o022)
        held = {path: os.open(path, os.O_PATH) for path in needed}
        for path, descriptor in sorted(held.items()):
            for above in reversed(path.parents):
                if above.exists() and not above.stat().st_mode & 0o001:
                    mount("tmpfs", above, b"tmpfs", 0, b"mode=755")
            if not path.exists():
                path.mkdir(parents=True)
                mount(f"/proc/self/fd/{descriptor}", path, None, 0x5000)
        os.setgroups([SHARED_GROUP])
        os.setgid(USER)
        os.setuid(USER)

    return prepare
