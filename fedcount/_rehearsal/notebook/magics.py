"""The magics that change Python's state, each as IPython does it."""

import contextlib
import getopt
import importlib
import json
import os
import re
import shlex
import shutil
import subprocess
import sys
import types
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from fedcount._core.errors import FedcountError
from fedcount._rehearsal import main_module
from fedcount._rehearsal.notebook.kernel import Kernel
from fedcount._rehearsal.session import Session

# For the parent's Python, which has IPython.
_READ_CELLS = """\
import json, pathlib, sys
sys.path.append(sys.argv[1])
from fedcount._rehearsal import cells
path = pathlib.Path(input())
is_text = path.suffix == ".ipy"
print(json.dumps({1: cells.as_python(path.read_text("utf-8"))} if is_text else cells.read(path)))
"""


class Lines(list[str]):
    """A shell line's output, with the views that IPython gives it."""

    n = nlstr = property("\n".join)
    s = spstr = property(" ".join)
    l = property(list)  # noqa: E741

    def grep(self, pattern: str) -> "Lines":
        return Lines(line for line in self if re.search(pattern, line, re.IGNORECASE))


class Magics:
    """IPython's magics, as a method each.

    Each method takes the rest of its magic's line, with Python's values filled in.
    """

    def __init__(self, kernel: Kernel, session: Session) -> None:
        self._kernel, self._session = kernel, session
        self._kept = set(kernel.user_ns) | {"__builtins__"}
        self._previous_folder = os.getcwd()
        self._pushed_folders: list[str] = []
        self._reloads = False

    def env(self, line: str) -> Any:
        if not line:
            return dict(os.environ)
        if "=" not in line and " " not in line:
            return os.environ[line]
        name, _, value = line.partition("=" if "=" in line else " ")
        os.environ[name.strip()] = value.strip()
        return None

    def pwd(self, line: str) -> str:
        return os.getcwd()

    def cd(self, line: str) -> None:
        """Changes the working folder. As in Jupyter, a missing folder is no error."""
        name = line.removeprefix("-q").strip().strip("'\"").replace("\\ ", " ") or "~"
        folder = self._previous_folder if name == "-" else os.path.expanduser(name)
        if not os.path.isdir(folder):
            self._kernel.skip("%cd")
            return
        self._previous_folder = os.getcwd()
        os.chdir(folder)

    def pushd(self, line: str) -> None:
        self._pushed_folders.append(os.getcwd())
        self.cd(line)

    def popd(self, line: str) -> None:
        os.chdir(self._pushed_folders.pop())

    def reset(self, line: str) -> None:
        if any(not word.startswith("-") for word in line.split()):
            self._kernel.skip("%reset")  # It names IPython's own histories.
            return
        for name in self._kernel.user_ns.keys() - self._kept:
            del self._kernel.user_ns[name]

    def xdel(self, line: str) -> None:
        self._kernel.user_ns.pop(line.removeprefix("-n").strip(), None)

    def pylab(self, line: str) -> None:
        imports = "import numpy, matplotlib, numpy as np; from matplotlib import pylab, pyplot"
        imports += "; plt = pyplot"
        if "--no-import-all" not in line:
            imports += "; from matplotlib.pylab import *; from numpy import *"
        self._kernel.run_python(imports, "<magic>", self._kernel.user_ns)

    def autoreload(self, line: str) -> None:
        self._reloads = line not in ("0", "off")

    def output_of(self, command: str) -> Any:
        """Runs a shell command, and returns the lines that it prints.

        The call is run as the program's own, so that the rules without data hold for it.
        """
        options = (
            f"shell=True, executable={shutil.which('bash')!r}, stdout=-1, stderr=-2, text=True"
        )
        call = f"__import__('subprocess').run({command!r}, {options}).stdout.splitlines()"
        lines = self._kernel.evaluate(call)
        return Lines(lines) if type(lines) is list else lines

    def run(self, line: str) -> None:
        """Runs a script, a module or a notebook, whose variables then are the notebook's too."""
        found, command = getopt.getopt(shlex.split(line), "eintGm:N:")
        options = dict(found)
        if "-m" in options:
            with self._as_a_script(command, os.getcwd()):
                main_module.run(self._session, [options["-m"], *command])
                self._take_variables(vars(sys.modules["__main__"]))
            return
        file = os.path.expanduser(command[0])
        file += "" if os.path.isfile(file) else ".py"
        if file.lower().endswith((".ipynb", ".ipy")):
            self._kernel.run_cells(os.path.abspath(file), self._cells_of(file))
            return
        file = os.path.abspath(file)
        script = types.ModuleType(Path(file).stem if "-n" in options else "__main__")
        namespace = self._kernel.user_ns if "-i" in options else vars(script)
        with self._as_a_script([file, *command[1:]], os.path.dirname(file)):
            if "-i" not in options:
                script.__file__, sys.modules[script.__name__] = file, script
            self._session.run_source(Path(file).read_bytes(), file, namespace)
        self._take_variables(namespace)

    def writefile(self, line: str, cell: str) -> None:
        options, (name, *_) = getopt.gnu_getopt(shlex.split(line), "a", ["append"])
        path = os.path.abspath(os.path.expanduser(name))
        with open(path, "a" if options else "w", encoding="utf-8") as file:
            file.write(cell)
        importlib.invalidate_caches()
        for module in list(sys.modules.values()) if self._reloads else ():
            if object.__getattribute__(module or sys, "__dict__").get("__file__") == path:
                importlib.reload(module)

    def timeit(self, line: str, cell: str) -> None:
        """Runs the cell once. As in IPython, what it binds is gone after it."""
        self._kernel.run_python(cell, "<magic>", dict(self._kernel.user_ns))

    @contextlib.contextmanager
    def _as_a_script(self, arguments: list[str], folder: str) -> Iterator[None]:
        """Lends a script `sys.argv`, `sys.path[0]` and `__main__`. It may exit with success."""
        notebook, own_arguments = sys.modules["__main__"], sys.argv
        sys.argv = arguments
        sys.path.insert(0, folder)
        try:
            yield
        except SystemExit as error:
            if error.code:
                raise
        finally:
            sys.modules["__main__"], sys.argv = notebook, own_arguments
            with contextlib.suppress(ValueError):
                sys.path.remove(folder)

    def _take_variables(self, namespace: dict[str, Any]) -> None:
        names = [name for name in namespace if not name.startswith("__")]
        self._kernel.user_ns.update({name: namespace[name] for name in names})

    def _cells_of(self, file: str) -> dict[int, str]:
        command = [self._session.helper[0], "-c", _READ_CELLS, str(Path(__file__).parents[3])]
        path = os.path.abspath(file)
        done = subprocess.run(
            command, input=path, capture_output=True, text=True, check=False, cwd=os.sep
        )
        if done.returncode:
            raise FedcountError(f"%run {file}: {done.stderr.splitlines()[-1].partition(': ')[2]}")
        return {int(number): python for number, python in json.loads(done.stdout).items()}


OF_A_LINE: dict[str, Callable[[Magics, str], Any]] = {
    "autoreload": Magics.autoreload,
    "cd": Magics.cd,
    "env": Magics.env,
    "popd": Magics.popd,
    "pushd": Magics.pushd,
    "pwd": Magics.pwd,
    "pylab": Magics.pylab,
    "reset": Magics.reset,
    "run": Magics.run,
    "set_env": Magics.env,
    "sx": Magics.output_of,
    "system": Magics.output_of,
    "xdel": Magics.xdel,
}
OF_A_CELL: dict[str, Callable[[Magics, str, str], Any]] = {
    "file": Magics.writefile,
    "timeit": Magics.timeit,
    "writefile": Magics.writefile,
}
